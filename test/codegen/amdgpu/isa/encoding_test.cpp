#include "amdgpu/isa/encoding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <random>
#include <set>
#include <sstream>

#include "amdgpu/isa/fields.hpp"
#include "heddle/error.hpp"
#include "support/catch.hpp"
#include "support/tools.hpp"

namespace heddle::amdgpu::isa {
namespace {

constexpr std::array kGenerations = {Generation::Gfx90a, Generation::Gfx942, Generation::Gfx950,
                                     Generation::Gfx11, Generation::Gfx12};

const char* processor(Generation generation) {
  return std::array{"gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"}[static_cast<size_t>(generation)];
}

/// Draws instructions with no regard for the rules, so that why_illegal() is tested with the rest.
class Sampler {
 public:
  explicit Sampler(Generation generation) : generation_(generation) {}

  /// Up to `count` legal results of `draw`.
  void add_legal(std::vector<Instruction>& samples, size_t count, const auto& draw) {
    const size_t before = samples.size();
    Instruction in;
    for (int tries = 0; tries < 30000 && samples.size() < before + count; ++tries) {
      in = draw();
      if (why_illegal(in, generation_).empty()) samples.push_back(in);
    }
    if (samples.size() == before) FAIL_CHECK("no legal form of " << to_text(in, generation_));
  }

  Instruction draw(Opcode opcode) {
    const OpcodeInfo& row = info(opcode);
    Instruction in = with_operands(opcode);
    if (row.is_salu()) add_immediate(in, row);
    if (row.is_mfma()) add_mfma_modifiers(in, row);
    if (row.is_valu() && !row.is_mfma()) add_alu_modifiers(in, row);
    if (row.format >= Format::Smem) add_memory_modifiers(in, row);
    return in;
  }

  Instruction draw_dual(Opcode first, Opcode second) {
    Instruction in = with_operands(first);
    const Instruction other = with_operands(second);
    in.encoding = Encoding::Dual;
    in.partner = {second, other.dst, {other.src[0], other.src[1], other.src[2]}};
    in.literal = random_() | 0x10000;
    return in;
  }

 private:
  unsigned below(unsigned end) { return random_() % end; }
  bool one_in(unsigned count) { return below(count) == 0; }
  uint8_t seldom(unsigned end) { return one_in(4) ? below(end) : 0; }

  Operand operand(bool mostly_scalar) {
    if (!one_in(3)) {
      if (mostly_scalar) return one_in(3) ? kVcc : sgpr(4 * below(26));
      return is_rdna(generation_) ? vgpr(below(one_in(2) ? 128 : 256)) : vgpr(2 * below(128));
    }
    const std::array others = {sgpr(below(128)),
                               sgpr(4 * below(26)),
                               vgpr(below(256)),
                               agpr(2 * below(128)),
                               kLiteral,
                               kNone,
                               kM0,
                               kExec,
                               kNull,
                               small_integer(static_cast<int>(below(81)) - 16),
                               sgpr(235 + below(19))};
    return others[below(others.size())];
  }

  Instruction with_operands(Opcode opcode) {
    const OpcodeInfo& row = info(opcode);
    const bool is_scalar = row.is_salu() || row.format == Format::Smem;
    Instruction in{.opcode = opcode, .literal = static_cast<uint32_t>(one_in(4) ? below(3) : random_())};
    if (row.dst != Type::None) in.dst = operand(is_scalar || row.has(kScalarDst));
    if (row.is_valu() && row.has(kWritesExec) && one_in(2)) in.dst = kExec;
    if (row.has(kCarryOut)) in.carry = operand(true);
    for (unsigned i = 0; i < kMaxSources; ++i) {
      if (row.src[i] != Type::None)
        in.src[i] = operand(is_scalar || row.src[i] == Type::Mask || (row.is_vmem() && i >= 2));
    }
    if (row.has(kMiddleLiteral)) in.src[1] = kLiteral;
    if (row.has(kLastLiteral)) in.src[2] = kLiteral;
    return in;
  }

  void add_immediate(Instruction& in, const OpcodeInfo& row) {
    if (row.format == Format::Sopk || row.has(kImmediate)) in.immediate = below(one_in(2) ? 0x100 : 0x10000);
    if (row.format == Format::Sopp && row.has(kBranch)) in.immediate = static_cast<int16_t>(random_());
    if (in.opcode == Opcode::s_set_gpr_idx_on) in.immediate = below(16);
  }

  void add_mfma_modifiers(Instruction& in, const OpcodeInfo& row) {
    if (one_in(2)) in.dst = agpr(32 * below(8)), in.src[2] = agpr(32 * below(8));
    in.cbsz = seldom(5), in.abid = seldom(16), in.blgp = seldom(8);
    if (row.has(kScaled)) in.op_sel = below(16);
  }

  void add_alu_modifiers(Instruction& in, const OpcodeInfo& row) {
    in.encoding = static_cast<Encoding>(below(4));
    in.neg = seldom(8), in.abs = seldom(8), in.neg_hi = seldom(8), in.op_sel = one_in(2) ? below(16) : 0,
    in.op_sel_hi = below(8);
    in.omod = seldom(4), in.clamp = one_in(4);
    in.dpp = {static_cast<uint16_t>(one_in(4) ? below(256) : 256 + below(112)),
              seldom(16),
              seldom(16),
              one_in(2),
              one_in(4),
              one_in(4)};
    if (row.has(kImmediate)) in.immediate = below(256);
    if (in.encoding == Encoding::Dpp && one_in(4)) {
      in.dpp = {.control = Dpp::kEightLanes, .fetch_inactive = one_in(2), .vop3 = one_in(4)};
      in.immediate = below(1 << 24);
    }
    const auto select = [&] { return static_cast<Sdwa::Select>(below(7)); };
    in.sdwa = {select(), static_cast<Sdwa::Unused>(below(3)), {select(), select()}, seldom(4)};
  }

  void add_memory_modifiers(Instruction& in, const OpcodeInfo& row) {
    in.sc0 = one_in(3), in.sc1 = one_in(3), in.nt = one_in(3), in.scope = seldom(4), in.th = seldom(8);
    if (row.access == Access::None && row.dst == Type::None) return;
    if (row.access != Access::None || row.format == Format::Ds)
      in.immediate = one_in(4) ? 0 : static_cast<int32_t>(random_()) >> (7 + below(19));
    in.lds = one_in(4);
    if (in.lds) in.dst = kNone;
    if (row.format != Format::Mubuf) return;
    in.offen = one_in(2), in.idxen = one_in(2);
    if (!in.offen && !in.idxen) in.src[0] = kNone;
    if (row.is_atomic() && one_in(2)) in.dst = in.src[1];
  }

  Generation generation_;
  std::mt19937 random_{1};
};

std::vector<Instruction> legal_samples(Generation generation, size_t each) {
  Sampler sampler(generation);
  std::vector<Instruction> samples;
  for (size_t i = 0; i < kOpcodeCount; ++i) {
    const auto opcode = static_cast<Opcode>(i);
    if (has(generation, opcode)) sampler.add_legal(samples, each, [&] { return sampler.draw(opcode); });
  }
  if (!is_rdna(generation)) return samples;
  for (const Opcode first : std::span(kDualOpcodes).first(kFirstOfDual)) {
    for (const Opcode second : kDualOpcodes) {
      if (second != Opcode::Count)
        sampler.add_legal(samples, each / 4, [&] { return sampler.draw_dual(first, second); });
    }
  }
  return samples;
}

std::vector<uint32_t> words_of(const Instruction& instruction, Generation generation) {
  std::vector<uint32_t> words;
  encode(instruction, words, generation);
  return words;
}

std::vector<std::string> lines_of(const std::vector<Instruction>& instructions, Generation generation) {
  std::vector<std::string> lines(instructions.size());
  std::ranges::transform(instructions, lines.begin(),
                         [&](const Instruction& in) { return to_text(in, generation); });
  return lines;
}

/// The words that llvm-mc makes of each line; none where it refuses.
std::vector<std::vector<uint32_t>> assembled(const std::vector<std::string>& lines, Generation generation) {
  std::string text;
  for (const std::string& line : lines) text += ".long 0\n" + line + "\n";
  const test::ScratchFolder folder;
  test::write_file(folder / "all.s", text);
  test::shell(fmt::format(
      "cd {} && {} -triple=amdgcn-amd-amdhsa -mcpu={} -show-encoding all.s > all.txt 2> errors.txt",
      folder / "", test::llvm_tool("llvm-mc"), processor(generation)));
  std::vector<std::vector<uint32_t>> all;
  std::istringstream listing(test::read_file(folder / "all.txt"));
  for (std::string line; std::getline(listing, line);) {
    if (line.starts_with("\t.long")) all.emplace_back();
    const size_t start = line.find("encoding: [");
    if (start == std::string::npos) continue;
    for (size_t at = start + 11, i = 0; at < line.size(); at += 5, ++i) {
      if (i % 4 == 0) all.back().push_back(0);
      all.back().back() |= std::stoul(line.substr(at, 4), nullptr, 16) << 8 * (i % 4);
    }
  }
  REQUIRE(all.size() == lines.size());
  return all;
}

TEST_CASE("llvm-mc agrees with the encoder, the decoder and the printer on every row") {
  if (test::llvm_tool("llvm-mc").empty()) return;
  for (const Generation generation : kGenerations) {
    const std::vector<Instruction> samples = legal_samples(generation, 24);
    const std::vector<std::string> lines = lines_of(samples, generation);
    const std::vector<std::vector<uint32_t>> theirs = assembled(lines, generation);
    std::set<Opcode> reported;
    for (size_t i = 0; i < samples.size(); ++i) {
      const std::vector<uint32_t> ours = words_of(samples[i], generation);
      const std::optional<Instruction> decoded = decode(ours, generation);
      const bool agrees = ours == theirs[i] && ours.size() == size_in_words(samples[i], generation) &&
                          decoded && to_text(*decoded, generation) == lines[i];
      if (agrees || !reported.insert(samples[i].opcode).second) continue;
      FAIL_CHECK(fmt::format("{}: `{}` is {:08x}, to llvm-mc {:08x}, and decodes as `{}`",
                             processor(generation), lines[i], fmt::join(ours, " "), fmt::join(theirs[i], " "),
                             decoded ? to_text(*decoded, generation) : ""));
    }
  }
}

TEST_CASE("llvm-mc refuses the rows that a generation lacks") {
  if (test::llvm_tool("llvm-mc").empty()) return;
  std::array<std::vector<Instruction>, kGenerationCount> samples;
  for (const Generation generation : kGenerations)
    samples[static_cast<size_t>(generation)] = legal_samples(generation, 4);
  for (const Generation lacking : kGenerations) {
    std::vector<std::string> lines;
    for (const Generation having : kGenerations) {
      for (const Instruction& in : samples[static_cast<size_t>(having)]) {
        if (has(lacking, in.opcode) || in.encoding == Encoding::Dual) continue;
        CHECK(!why_illegal(in, lacking).empty());
        lines.push_back(to_text(in, having));
      }
    }
    // An assembler may take the mnemonic as another name for a row that the generation has.
    const std::vector<std::vector<uint32_t>> theirs = assembled(lines, lacking);
    for (size_t i = 0; i < lines.size(); ++i) {
      if (!theirs[i].empty() && !decode(theirs[i], lacking))
        FAIL_CHECK(processor(lacking) << " has " << lines[i]);
    }
  }
}

TEST_CASE("whatever decodes also encodes, to the same instruction") {
  std::mt19937 random(2);
  for (const Generation generation : kGenerations) {
    size_t decoded = 0;
    for (int i = 0; i < 200000; ++i) {
      std::array<uint32_t, kMaxWords> words{};
      for (uint32_t& word : words) word = random();
      words[1] &= random();
      const std::optional<Instruction> in = decode(words, generation);
      if (!in) continue;
      ++decoded;
      const std::string text = to_text(*in, generation);
      const std::optional<Instruction> again = decode(words_of(*in, generation), generation);
      if (!again || to_text(*again, generation) != text) FAIL_CHECK(processor(generation) << ": " << text);
      if (decode(std::span(words).first(size_in_words(*in, generation) - 1), generation))
        FAIL_CHECK("decodes when cut short: " << text);
    }
    CHECK(decoded > 30000);
  }
}

TEST_CASE("an instruction is legal on just the generations whose assembler takes it") {
  if (test::llvm_tool("llvm-mc").empty()) return;
  using enum Opcode;
  std::vector<Instruction> cases = {
      {v_add_f32, vgpr(0), {sgpr(0), sgpr(1)}},
      {v_fma_f32, vgpr(0), {sgpr(0), sgpr(1), sgpr(2)}},
      {v_lshlrev_b64, vgpr(0), {sgpr(0), sgpr(2)}},
      {v_cndmask_b32, vgpr(0), {sgpr(0), vgpr(1), kVcc}},
      {.opcode = v_fma_f32, .dst = vgpr(0), .src = {kLiteral, vgpr(1), vgpr(2)}, .literal = 100},
      {v_add_f64, vgpr(1), {vgpr(2), vgpr(4)}},
      {.opcode = global_load_dword, .src = {vgpr(2)}, .lds = true},
      {s_mov_b64, sgpr(1), {sgpr(2)}},
      {scratch_load_dword, vgpr(0)},
      {scratch_load_dword, vgpr(0), {vgpr(1), kNone, sgpr(0)}},
      {.opcode = v_mov_b32, .dst = vgpr(0), .src = {vgpr(1)}, .encoding = Encoding::Sdwa},
      {.opcode = v_mov_b32,
       .dst = vgpr(0),
       .src = {vgpr(1)},
       .encoding = Encoding::Dpp,
       .dpp = {Dpp::kRowBcast15}},
      {.opcode = v_mov_b32,
       .dst = vgpr(0),
       .src = {vgpr(1)},
       .encoding = Encoding::Dpp,
       .dpp = {Dpp::kRowXmask + 1}},
  };
  const std::array<Instruction, 6> accesses = {
      {{s_load_dword, sgpr(0), {sgpr(2)}},
       {ds_read_b32, vgpr(0), {vgpr(2)}},
       {flat_load_dword, vgpr(0), {vgpr(2)}},
       {global_load_dword, vgpr(0), {vgpr(2)}},
       {scratch_load_dword, vgpr(0), {vgpr(2)}},
       {buffer_load_dword, vgpr(0), {kNone, kNone, sgpr(0), sgpr(4)}}}};
  for (Instruction access : accesses) {
    for (const int bits : {0, 12, 16, 20, 23}) {
      for (const int offset : {-(1 << bits) - 1, -(1 << bits), (1 << bits) - 1, 1 << bits}) {
        access.immediate = offset;
        cases.push_back(access);
      }
    }
  }
  for (const Generation generation : kGenerations) {
    const std::vector<std::string> lines = lines_of(cases, generation);
    const std::vector<std::vector<uint32_t>> theirs = assembled(lines, generation);
    for (size_t i = 0; i < cases.size(); ++i) {
      INFO(processor(generation) << ": " << lines[i]);
      // llvm-mc cuts some offsets short without a word.
      const std::optional<Instruction> decoded = decode(theirs[i], generation);
      const bool taken = !theirs[i].empty() && (!decoded || decoded->immediate == cases[i].immediate);
      CHECK(why_illegal(cases[i], generation).empty() == taken);
      if (!taken) CHECK_THROWS_AS(words_of(cases[i], generation), InternalError);
    }
  }
}

TEST_CASE("a selection between constants may write a high half") {
  const Instruction select{.opcode = Opcode::v_cndmask_b16,
                           .dst = vgpr(0),
                           .src = {small_integer(0), small_integer(4), sgpr(1)},
                           .op_sel = 8};
  CHECK(decode(words_of(select, Generation::Gfx11), Generation::Gfx11).value().op_sel == 8);
}

TEST_CASE("a branch that reaches too far is refused") {
  CHECK_THROWS_AS(words_of({.opcode = Opcode::s_branch, .immediate = 0x8000}, Generation::Gfx942),
                  InternalError);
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
