#include <bit>
#include <random>

#include "heddle/error.hpp"
#include "ptx/syntax.hpp"
#include "support/catch.hpp"

namespace heddle::ptx_syntax {
namespace {

using Kind = Operand::Kind;

const std::string kHeader = ".version 8.1\n.target sm_80, debug\n.address_size 64\n";
const std::string kModule = kHeader + R"(
.file 1 "a \" b.cu"
.extern .func (.param .b32 r) later(.param .b64 a);
.extern .shared .align 16 .b8 dynamic[];
.const .align 4 .s32 table[][3] = {{1, -2}, {0x10, 010, 0b11}};
.global .u64 pointer = generic(table)+4;
.visible .entry k(.param .u32 n, .param .u64 .ptr .global .align 1 x, .param .align 8 .b8 s[24]) .reqntid 32, 4
{
  .reg .pred p; .reg .b32 %r<1000000000>; .reg .v2 .f32 v;
  .loc 1 2 3, function_name $L__info, inlined_at 1 4 5
  @!p ld.global.L2::128B.v2.f32 v, [ %r7 + -8 ]; /* a
  comment */ bra DONE;
  { .reg .b64 %r7; bra DONE; DONE: mov.b64 %r7, -1.5e-3; }
DONE:
  setp.lt.f32 p|_, v.y, 0f3F800000;
  mov.u32 %r7, %tid.x;
}
.section .debug_info { .b8 1 .b32 .debug_abbrev }
)";

std::string error_in(const std::string& text) {
  try {
    parse(text, "f.ptx");
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace

TEST_CASE("a module's declarations are read") {
  const Module module = parse(kModule, "f.ptx");
  CHECK(module.target == "sm_80");
  CHECK(module.minor_version == 1);
  REQUIRE(module.functions.size() == 2);
  CHECK_FALSE(module.functions[0].has_body);
  const Function& kernel = module.functions[1];
  CHECK(kernel.required_threads == std::array<uint32_t, 3>{32, 4, 1});
  CHECK(module.variables[kernel.parameters[1].index].alignment == 8);
  CHECK(module.variables[kernel.parameters[2].index].bytes == 24);

  const Variable &table = module.variables[3], &pointer = module.variables[4];
  CHECK(table.bytes == 24);
  std::vector<int64_t> values(6);
  for (const auto& element : table.initialiser)
    values[element.index] = static_cast<int64_t>(element.value.value);
  CHECK(values == std::vector<int64_t>{1, -2, 0, 16, 8, 3});
  CHECK(pointer.initialiser.at(0).value.index == 3);
  CHECK(pointer.initialiser.at(0).value.value == 4);
}

TEST_CASE("names resolve by scope") {
  const Function kernel = parse(kModule, "f.ptx").functions[1];
  const auto& body = kernel.body;
  REQUIRE(body.size() == 6);
  CHECK(body[0].mnemonic() == "ld.global.L2::128B.v2.f32");
  CHECK(body[0].guard.value_or(Operand{}).negated);
  CHECK(body[0].operands[1].value == static_cast<uint64_t>(-8));
  CHECK(kernel.labels[body[1].operands[0].index].position == 4);
  CHECK(kernel.labels[body[2].operands[0].index].position == 3);
  CHECK(body[3].operands[0].index != body[5].operands[0].index);
  CHECK(body[0].operands[1].elements[0].index == body[5].operands[0].index);
  CHECK(std::bit_cast<double>(body[3].operands[1].value) == -1.5e-3);
  CHECK(body[4].operands[0].kind == Kind::Pair);
  CHECK(body[4].operands[1].index == body[0].operands[0].elements[1].index);
  CHECK(body[5].operands[1].name == "%tid.x");
  CHECK(body[1].place.line == 15);
}

TEST_CASE("a byte-order mark and CRLF change nothing") {
  std::string text = "\xEF\xBB\xBF";
  for (char c : kModule) text += c == '\n' ? std::string("\r\n") : std::string(1, c);
  CHECK(parse(text, "f.ptx").functions[1].body[1].place.line == 15);
}

TEST_CASE("a mistake is told with its line and column") {
  const auto in_body = [](const std::string& body) {
    return error_in(kHeader + ".entry k() {\n" + body + "}");
  };
  CHECK(error_in("") == "f.ptx:1:1: expected '.version', found the end of the file");
  CHECK(in_body("bra NOWHERE;") == "f.ptx:5:5: 'NOWHERE' is not declared");
  CHECK(in_body("ret") == "f.ptx:5:4: expected an operand, found '}'");
  CHECK(in_body(".reg .b33 r;") == "f.ptx:5:6: expected a type, found '.b33'");
  CHECK(in_body("A: A: ret;") == "f.ptx:5:4: the label 'A' is defined twice");
  CHECK(in_body("/* ret;") == "f.ptx:5:1: this comment does not end");
  CHECK_THAT(in_body("bar.sync 99999999999999999999;"), HEDDLE_CONTAINS("5:10") && HEDDLE_CONTAINS("number"));
  CHECK_THAT(in_body(".local .b8 a[99999999][99999999];"), HEDDLE_CONTAINS("too large"));
  CHECK_THAT(in_body(std::string(100000, '{')), HEDDLE_CONTAINS("nest"));
  CHECK_THAT(error_in(kHeader + ".const .b8 a[1] = {1, 2};"), HEDDLE_CONTAINS("too many values"));
}

TEST_CASE("cut or damaged text parses or gives an Error with a place") {
  std::mt19937 random(1);
  int errors = 0;
  for (size_t at = 0; at < kModule.size(); ++at) {
    std::string damaged = kModule;
    damaged[at] = at % 4 == 0 ? static_cast<char>(random()) : kModule[random() % kModule.size()];
    for (const std::string& text : {kModule.substr(0, at), damaged}) {
      const std::string error = error_in(text);
      errors += error.empty() ? 0 : 1;
      if (!error.empty() && error.find(": ") < std::string("f.ptx:1:1").size()) FAIL(error);
    }
  }
  CHECK(errors > 500);
}

}  // namespace heddle::ptx_syntax
