#include "matrix_instructions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "heddle/control.hpp"

namespace heddle {
namespace {

using Targets = std::vector<std::string_view>;

constexpr int kRow = 0;
constexpr int kColumn = 1;

// v_mfma_*_16x16xK: sixteen lanes lie along m or n, and each of the four such rows holds a run of k.
MatrixInstruction mfma(Type operand, uint32_t k, std::string mnemonic, Targets targets) {
  const uint32_t run = k / 4;
  return {.name = fmt::format("mfma_16x16x{}_{}", k, name_of(operand)),
          .mnemonic = std::move(mnemonic),
          .targets = std::move(targets),
          .operand = operand,
          .accumulator = product_type(operand),
          .m = 16,
          .n = 16,
          .k = k,
          .a = {{{16, kRow, 1}, {4, kColumn, run}}, {{run, kColumn, 1}}},
          .b = {{{16, kColumn, 1}, {4, kRow, run}}, {{run, kRow, 1}}},
          .c = {{{16, kColumn, 1}, {4, kRow, 4}}, {{4, kRow, 1}}}};
}

// mma.sync.m16n8kK: four lanes hold a word of k each, and eight such groups lie along m or n.
MatrixInstruction mma(Type operand, std::string_view types, Targets targets) {
  const uint32_t word = 4 / size_of(operand);
  return {
      .name = fmt::format("mma_16x8x{}_{}", 8 * word, name_of(operand)),
      .mnemonic = fmt::format("mma.sync.aligned.m16n8k{}.row.col.{}", 8 * word, types),
      .targets = std::move(targets),
      .operand = operand,
      .accumulator = product_type(operand),
      .m = 16,
      .n = 8,
      .k = 8 * word,
      .a = {{{4, kColumn, word}, {8, kRow, 1}}, {{word, kColumn, 1}, {2, kRow, 8}, {2, kColumn, 4 * word}}},
      .b = {{{4, kRow, word}, {8, kColumn, 1}}, {{word, kRow, 1}, {2, kRow, 4 * word}}},
      .c = {{{4, kColumn, 2}, {8, kRow, 1}}, {{2, kColumn, 1}, {2, kRow, 8}}}};
}

std::vector<MatrixInstruction> list_instructions() {
  const Targets cdna = {"gfx90a", "gfx942", "gfx950"}, nvidia = {"sm_80", "sm_90"};
  std::vector<MatrixInstruction> all = {
      mfma(f16, 16, "v_mfma_f32_16x16x16_f16", cdna),
      mfma(bf16, 16, "v_mfma_f32_16x16x16_bf16", cdna),
      mfma(i8, 32, "v_mfma_i32_16x16x32_i8", {"gfx942", "gfx950"}),
      mfma(f32, 4, "v_mfma_f32_16x16x4_f32", cdna),
      mma(f16, "f32.f16.f16.f32", nvidia),
      mma(bf16, "f32.bf16.bf16.f32", nvidia),
      mma(i8, "s32.s8.s8.s32", nvidia),
  };
  for (size_t i = 0; i < all.size(); ++i) all[i].op = static_cast<MatrixOp>(i);
  return all;
}

}  // namespace

std::span<const MatrixInstruction> matrix_instructions() {
  static const std::vector<MatrixInstruction> instructions = list_instructions();
  return instructions;
}

std::string_view name_of(MatrixOp op) { return describe(op).name; }

std::optional<MatrixOp> matrix_op_named(std::string_view name) {
  const std::span<const MatrixInstruction> all = matrix_instructions();
  const auto found = std::ranges::find(all, name, &MatrixInstruction::name);
  return found == all.end() ? std::nullopt : std::optional(found->op);
}

}  // namespace heddle
