// The layouts are written here from the registers' side, and in the simulator from the matrices'.
#include <cmath>
#include <random>

#include "amdgpu/isa/encoding.hpp"
#include "registers.hpp"
#include "sim/amdgpu/narrow_floats.hpp"
#include "sim/arithmetic.hpp"

namespace heddle::test {
namespace {

using namespace amdgpu::isa;
using HEDDLE_CONTAINS;

constexpr unsigned kA = 8, kB = 16, kScales = 24, kSums = 32;

/// One matrix instruction on small random numbers, whose sums are exact.
class Trial {
 public:
  Trial(const Chip& chip, const Instruction& instruction)
      : chip_(chip), in_(instruction), row_(info(in_.opcode)), shape_(row_.matrix) {}

  void check() {
    const std::vector<double> a = fill_factor(0), b = fill_factor(1);
    const unsigned width = row_.has(kNarrowSums) ? 16 : shape_.input == Element::F64 ? 64 : 32;
    const unsigned count = shape_.blocks * shape_.m * shape_.n / chip_.lanes();
    const bool pads = chip_.generation == Generation::Gfx11;
    const auto bit_of = [&](unsigned i) { return pads ? 32 * i + 4 * in_.op_sel : width * i; };
    for (unsigned lane = 0; lane < chip_.lanes(); ++lane) {
      for (unsigned i = 0; i < count; ++i)
        registers_.set(kSums, lane, bit_of(i), width, sum_bits((lane + i) % 5));
    }
    registers_.run(chip_, to_text(in_, chip_.generation));
    unsigned wrong = 0;
    for (unsigned lane = 0; lane < chip_.lanes(); ++lane) {
      for (unsigned i = 0; i < count; ++i) {
        const unsigned row = row_of_sum(lane, i), column = row / shape_.m * shape_.n + lane % shape_.n;
        double sum = (lane + i) % 5;
        for (unsigned k = 0; k < shape_.k; ++k) sum += a[row * shape_.k + k] * b[column * shape_.k + k];
        if (registers_.get(kSums, lane, bit_of(i), width) != sum_bits(sum)) ++wrong;
      }
    }
    INFO(chip_.name << ": " << to_text(in_, chip_.generation));
    CHECK(wrong == 0);
  }

 private:
  /// Counted through all blocks.
  unsigned row_of_sum(unsigned lane, unsigned i) const {
    const unsigned group = lane / shape_.n, groups = chip_.lanes() / shape_.n;
    const unsigned run = chip_.generation == Generation::Gfx12            ? 8
                         : row_.is_wmma() || shape_.input == Element::F64 ? 1
                                                                          : 4;
    return (i / run * groups + group) * run + i % run;
  }

  uint64_t sum_bits(double value) const {
    if (row_.has(kNarrowSums)) return bits_in(shape_.input, value);
    return bits_in(shape_.input == Element::F64  ? Element::F64
                   : shape_.input <= Element::I8 ? Element::I32
                                                 : Element::F32,
                   value);
  }

  static uint64_t bits_in(Element element, double value) {
    switch (element) {
      case Element::F16: return sim::to_f16(value);
      case Element::Bf16: return sim::to_bf16(value);
      case Element::F32:
      case Element::Xf32: return std::bit_cast<uint32_t>(static_cast<float>(value));
      case Element::F64: return std::bit_cast<uint64_t>(value);
      default: return static_cast<uint32_t>(static_cast<int32_t>(value));
    }
  }

  /// Gives the scaled values by block, then row of A or column of B, then k.
  std::vector<double> fill_factor(unsigned source) {
    const Element element = source == 0 ? shape_.input : shape_.second_input;
    const bool is_narrow = element == Element::Fp8 || element == Element::Bf8,
               chooses = row_.has(kChoosesFormats);
    const auto format = static_cast<MatrixFormat>(chooses ? (source == 0 ? in_.cbsz : in_.blgp)
                                                  : element == Element::Bf8 ? 1
                                                                            : 0);
    const unsigned width = is_narrow ? bits_of(format) : element == Element::I4 ? 4 : 8 * size_of(element);
    const bool is_unsigned = row_.has(kChoosesSigns) && (in_.neg >> source & 1) == 0;
    std::vector<double> values(size_t{shape_.blocks} * shape_.m * shape_.k);
    for (double& value : values)
      value = is_unsigned ? (1U << width) - 1 - random_() % 9 : static_cast<double>(random_() % 9) - 4;

    const unsigned count = 32 * source_registers(in_, source, chip_.generation) / width;
    for (unsigned lane = 0; lane < chip_.lanes(); ++lane) {
      const unsigned group = chip_.generation == Generation::Gfx11 ? 0 : lane / shape_.m;
      const unsigned row = shape_.blocks > 1 ? lane : lane % shape_.m;
      for (unsigned i = 0; i < count; ++i) {
        const unsigned k = chooses && width == 8 ? 16 * group + i % 16 + i / 16 * shape_.k / 2
                                                 : (group * count + i) % shape_.k;
        const double value = values[row * shape_.k + k];
        const uint64_t bits =
            is_narrow ? to_narrow(value, sim::amdgpu::narrow_float(format, chip_.generation), false)
                      : bits_in(element, value);
        registers_.set(source == 0 ? kA : kB, lane, i * width, width, bits);
      }
    }
    for (unsigned lane = 0; lane < chip_.lanes() && row_.has(kScaled); ++lane) {
      const int exponent = static_cast<int>(random_() % 4) + (source == 0 ? 124 : -127);
      registers_.set(kScales + source, lane, 8 * (in_.op_sel >> 2 * source & 3), 8, 127 + exponent);
      for (unsigned k = 0; k < 32; ++k)
        values[lane % shape_.m * shape_.k + lane / shape_.m * 32 + k] *= std::ldexp(1.0, exponent);
    }
    return values;
  }

  const Chip& chip_;
  Instruction in_;
  const OpcodeInfo& row_;
  MatrixShape shape_;
  Registers registers_;
  std::mt19937 random_{1};
};

std::vector<Instruction> variants_of(Opcode opcode, Generation generation) {
  const OpcodeInfo& row = info(opcode);
  Instruction in{opcode, vgpr(kSums), {vgpr(kA), vgpr(kB), vgpr(kSums)}};
  if (row.has(kScaled)) in.src[3] = vgpr(kScales), in.src[4] = vgpr(kScales + 1);
  std::vector<Instruction> variants = {in};
  for (uint8_t i = 0; i < 5 && row.has(kChoosesFormats); ++i) {
    in.cbsz = i, in.blgp = (i + 2) % 5, in.op_sel = row.has(kScaled) ? 3 * i + 1 : 0;
    variants.push_back(in);
  }
  for (in.neg = 1; in.neg < 4 && row.has(kChoosesSigns); ++in.neg) variants.push_back(in);
  if (row.has(kNarrowSums) && generation == Generation::Gfx11) variants.emplace_back(variants[0]).op_sel = 4;
  return variants;
}

TEST_CASE("every matrix instruction multiplies, on every chip that has it") {
  if (llvm_tool("llvm-mc").empty()) return;
  for (const Chip& chip : sim::amdgpu::chips()) {
    for (size_t i = 0; i < kOpcodeCount; ++i) {
      const auto opcode = static_cast<Opcode>(i);
      if (!info(opcode).is_matrix() || !has(chip.generation, opcode)) continue;
      for (const Instruction& in : variants_of(opcode, chip.generation)) Trial(chip, in).check();
    }
  }
}

TEST_CASE("WMMA saturates if asked, and needs every lane and on gfx11 repeated factors") {
  if (llvm_tool("llvm-mc").empty()) return;
  const Chip& chip = chip_named("gfx1100");
  const std::string product = "v_wmma_i32_16x16x16_iu8 v[32:39], v[8:11], v[8:11], v[32:39] clamp";
  Registers registers;
  for (const unsigned lane : {0, 16}) registers.set(kA, lane, 0, 8, 200);
  registers.set(kSums, 0, 0, 32, INT32_MAX - 5);
  registers.run(chip, product);
  CHECK(registers.get(kSums, 0) == INT32_MAX);
  registers.set(kA, 16, 0, 8, 201);
  CHECK_THROWS_WITH(registers.run(chip, product), HEDDLE_CONTAINS("do not repeat"));
  CHECK_THAT(report_of(chip,
                       "v_mov_b32 v2, 0; v_mov_b32 v3, 0; s_mov_b32 exec_lo, 1; v_wmma_i32_16x16x16_iu4 "
                       "v[0:7], v[2:3], v[2:3], 0"),
             HEDDLE_CONTAINS("not active"));
}

TEST_CASE("only gfx90a flushes the subnormals of a product of 16-bit floats") {
  if (llvm_tool("llvm-mc").empty()) return;
  for (const std::string_view name : {"gfx90a", "gfx942"}) {
    INFO(name);
    Registers registers;
    registers.set(kA, 0, 0, 16, 0x0200);  // 2^-15
    registers.set(kA, 1, 0, 16, 0x0400);  // 2^-14, the least normal number
    registers.set(kSums, 2, 0, 32, 5);
    registers.run(chip_named(name), "v_mfma_f32_16x16x16f16 v[32:35], v[8:9], v[8:9], v[32:35]");
    const bool flushes = name == "gfx90a";
    CHECK(registers.get(kSums, 0) == std::bit_cast<uint32_t>(flushes ? 0 : 0x1p-30F));
    CHECK(registers.get(kSums + 1, 1) == std::bit_cast<uint32_t>(0x1p-28F));
    CHECK(registers.get(kSums, 2) == (flushes ? 0 : 5));
  }
}

TEST_CASE("a transposed read gives each of 16 lanes a column") {
  if (llvm_tool("llvm-mc").empty()) return;
  std::mt19937_64 random(1);
  std::vector<uint64_t> lds(64);
  Registers registers;
  for (unsigned lane = 0; lane < 64; ++lane) registers.set(8, lane, 0, 64, lds[lane] = random());
  registers.run(chip_named("gfx950"),
                "v_lshlrev_b32 v2, 3, v0; ds_write_b64 v2, v[8:9]; ds_read_b64_tr_b4 v[12:13], v2;"
                "ds_read_b64_tr_b8 v[16:17], v2; ds_read_b64_tr_b16 v[24:25], v2; s_waitcnt lgkmcnt(0)");
  for (const unsigned width : {4, 8, 16}) {
    const unsigned count = 64 / width;
    for (unsigned element = 0; element < 64 * count; ++element) {
      const unsigned lane = element / (16 * count) * 16 + element % 16, row = element / 16 % count;
      REQUIRE(registers.get(8 + width, lane, row * width, width) ==
              (lds[element / count] >> element % count * width) % (1U << width));
    }
  }
}

}  // namespace
}  // namespace heddle::test
