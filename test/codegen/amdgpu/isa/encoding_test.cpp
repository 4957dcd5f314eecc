#include "amdgpu/isa/encoding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>
#include <random>

#include "heddle/error.hpp"
#include "support/catch.hpp"
#include "support/tools.hpp"

namespace heddle::amdgpu::isa {
namespace {

/// Draws instructions with no regard for the rules, so that why_illegal() is tested with the rest.
class Sampler {
 public:
  Instruction draw(Opcode opcode) {
    const OpcodeInfo& row = info(opcode);
    Instruction in{.opcode = opcode};
    if (row.dst != Type::None)
      in.dst = operand(row.is_salu() || row.format == Format::Smem || row.has(kScalarDst));
    if (row.has(kCarryOut)) in.carry = operand(true);
    for (unsigned i = 0; i < 4; ++i) {
      const bool scalar = row.is_salu() || row.format == Format::Smem || row.src[i] == Type::Mask ||
                          (row.is_vmem() && i >= 2);
      if (row.src[i] != Type::None) in.src[i] = operand(scalar);
      if (in.src[i].is_literal()) in.literal = one_in(4) ? below(3) : random_();
    }
    if (row.has(kOneEncoding) && row.format == Format::Vop2)
      in.src[1 + below(2)] = kLiteral, in.literal = random_();
    if (row.is_salu()) add_immediate(in, row);
    if (row.is_valu()) add_alu_modifiers(in, row);
    if (row.access != Access::None || row.format == Format::Ds) add_memory_modifiers(in, row);
    return in;
  }

 private:
  unsigned below(unsigned end) { return random_() % end; }
  bool one_in(unsigned count) { return below(count) == 0; }
  uint8_t seldom(unsigned end) { return one_in(4) ? below(end) : 0; }

  Operand operand(bool mostly_scalar) {
    if (!one_in(3)) return !mostly_scalar ? vgpr(2 * below(128)) : one_in(3) ? kVcc : sgpr(4 * below(26));
    const std::array others = {sgpr(below(128)),
                               sgpr(4 * below(26)),
                               vgpr(below(256)),
                               agpr(2 * below(128)),
                               kLiteral,
                               kNone,
                               kM0,
                               kExec,
                               small_integer(static_cast<int>(below(81)) - 16),
                               sgpr(235 + below(19))};
    return others[below(others.size())];
  }

  void add_immediate(Instruction& in, const OpcodeInfo& row) {
    if (row.format == Format::Sopk || in.opcode == Opcode::s_waitcnt || in.opcode == Opcode::s_nop)
      in.immediate = below(0x10000);
    if (row.format == Format::Sopp && row.has(kBranch)) in.immediate = static_cast<int16_t>(random_());
    if (in.opcode == Opcode::s_set_gpr_idx_on) in.immediate = below(16);
  }

  void add_alu_modifiers(Instruction& in, const OpcodeInfo& row) {
    if (row.is_mfma()) {
      if (one_in(2)) in.dst = agpr(32 * below(8)), in.src[2] = agpr(32 * below(8));
      in.cbsz = seldom(5), in.abid = seldom(16), in.blgp = seldom(8);
      return;
    }
    if (row.format <= Format::Vopc) in.encoding = static_cast<Encoding>(below(4));
    in.neg = seldom(8), in.abs = seldom(8), in.neg_hi = seldom(8), in.op_sel = seldom(16),
    in.op_sel_hi = below(8);
    in.omod = seldom(4), in.clamp = one_in(4);
    in.dpp = {static_cast<uint16_t>(one_in(4) ? below(256) : 256 + below(96)), seldom(16), seldom(16),
              one_in(2)};
    const auto select = [&] { return static_cast<Sdwa::Select>(below(7)); };
    in.sdwa = {select(), static_cast<Sdwa::Unused>(below(3)), {select(), select()}, seldom(4)};
  }

  void add_memory_modifiers(Instruction& in, const OpcodeInfo& row) {
    in.immediate = one_in(4) ? 0 : static_cast<int32_t>(random_()) >> (10 + below(16));
    in.sc0 = row.format != Format::Ds && one_in(2);
    if (row.is_vmem()) in.sc1 = one_in(2), in.nt = one_in(2);
    if (row.format != Format::Mubuf) return;
    in.offen = one_in(2), in.idxen = one_in(2), in.lds = one_in(4);
    if (row.is_atomic() && one_in(2)) in.dst = in.src[1];
  }

  std::mt19937 random_{1};
};

std::vector<Instruction> legal_samples() {
  constexpr size_t kPerOpcode = 40;
  Sampler sampler;
  std::vector<Instruction> samples;
  for (size_t i = 0; i < kOpcodeCount; ++i) {
    const size_t before = samples.size();
    for (int tries = 0; tries < 30000 && samples.size() < before + kPerOpcode; ++tries) {
      const Instruction in = sampler.draw(static_cast<Opcode>(i));
      if (why_illegal(in).empty()) samples.push_back(in);
    }
    if (samples.size() == before) FAIL_CHECK("no legal form of " << kOpcodes[i].name);
  }
  return samples;
}

std::vector<uint32_t> words_of(const Instruction& instruction) {
  std::vector<uint32_t> words;
  encode(instruction, words);
  return words;
}

TEST_CASE("llvm-mc agrees with the encoder, the decoder and the printer on every row") {
  const std::string assembler = test::llvm_tool("llvm-mc");
  if (assembler.empty()) return;
  const std::vector<Instruction> samples = legal_samples();
  std::string text;
  for (const Instruction& in : samples) text += to_text(in) + "\n.p2align 3\n";
  const test::ScratchFolder folder;
  test::write_file(folder / "all.s", text);
  const test::Finished run =
      test::shell(fmt::format("cd {} && {} -triple=amdgcn-amd-amdhsa -mcpu=gfx942 -filetype=obj all.s -o "
                              "all.o && {} -O binary -j .text all.o all.bin",
                              folder / "", assembler, test::llvm_tool("llvm-objcopy")));
  INFO(run.output.substr(0, 4000));
  REQUIRE(run.status == 0);
  const std::string bytes = test::read_file(folder / "all.bin");
  REQUIRE(bytes.size() == 8 * samples.size());

  for (size_t i = 0; i < samples.size(); ++i) {
    std::vector<uint32_t> theirs(size_in_words(samples[i]));
    std::memcpy(theirs.data(), &bytes[8 * i], 4 * theirs.size());
    const std::vector<uint32_t> ours = words_of(samples[i]);
    if (ours != theirs) {
      FAIL_CHECK(fmt::format("{}: {:08x}, but llvm-mc gives {:08x}", to_text(samples[i]),
                             fmt::join(ours, " "), fmt::join(theirs, " ")));
      continue;
    }
    const std::optional<Instruction> decoded = decode(theirs);
    if (!decoded || to_text(*decoded) != to_text(samples[i]))
      FAIL_CHECK("decodes wrongly: " << to_text(samples[i]));
  }
}

TEST_CASE("whatever decodes also encodes, to the same instruction") {
  std::mt19937 random(2);
  size_t decoded = 0;
  for (int i = 0; i < 300000; ++i) {
    std::array<uint32_t, 2> words = {static_cast<uint32_t>(random()), static_cast<uint32_t>(random())};
    words[1] &= random();
    const std::optional<Instruction> in = decode(words);
    if (!in) continue;
    ++decoded;
    const std::optional<Instruction> again = decode(words_of(*in));
    if (!again || to_text(*again) != to_text(*in)) FAIL_CHECK(to_text(*in));
    if (size_in_words(*in) == 2 && decode(std::span(words).first(1)))
      FAIL_CHECK("decodes when cut short: " << to_text(*in));
  }
  CHECK(decoded > 50000);
}

TEST_CASE("the encoder refuses what the hardware lacks") {
  const std::array<Instruction, 5> illegal = {{
      {Opcode::v_add_f32, vgpr(0), {sgpr(0), sgpr(1)}},
      {Opcode::v_fma_f32, vgpr(0), {kLiteral, vgpr(1), vgpr(2)}},
      {Opcode::v_add_f64, vgpr(1), {vgpr(2), vgpr(4)}},
      {.opcode = Opcode::global_load_dword, .dst = vgpr(0), .src = {vgpr(2)}, .immediate = 4096},
      {.opcode = Opcode::s_branch, .immediate = 0x8000},
  }};
  for (const Instruction& in : illegal) CHECK_THROWS_AS(words_of(in), InternalError);
}

TEST_CASE("constants read back as the bits that were asked for") {
  CHECK(inline_constant(0xfff0, Type::F16) == small_integer(-16));
  CHECK(!inline_constant(0xffffffff, Type::B64));
  CHECK(!inline_constant(0x3c00, Type::B16));
  CHECK(!literal_constant(0x3ff0000000000001, Type::F64));
  CHECK(constant_bits(inline_constant(0xc010000000000000, Type::F64).value(), Type::F64, 0) ==
        0xc010000000000000);
  CHECK(constant_bits(kLiteral, Type::F64, literal_constant(0x4008000000000000, Type::F64).value()) ==
        0x4008000000000000);
}

}  // namespace
}  // namespace heddle::amdgpu::isa
