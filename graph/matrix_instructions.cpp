// The layouts are those of AMD's matrix instruction calculator, of Composable Kernel's tests for the scaled
// instruction, and of the PTX manual. In all of them b lies as the transpose of an a would.
#include "matrix_instructions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "heddle/control.hpp"

namespace heddle {
namespace {

using Targets = std::span<const std::string_view>;
using Types = std::array<Type, 2>;

constexpr int kRow = 0;
constexpr int kColumn = 1;

constexpr std::string_view kCdna[] = {"gfx90a", "gfx942", "gfx950"};
constexpr std::string_view kFromCdna3[] = {"gfx942", "gfx950"};
constexpr std::string_view kCdna2[] = {"gfx90a"}, kCdna3[] = {"gfx942"}, kCdna4[] = {"gfx950"};
constexpr std::string_view kRdna3[] = {"gfx1100"}, kRdna4[] = {"gfx1201"};
constexpr std::string_view kNvidia[] = {"sm_80", "sm_90"}, kAmpere[] = {"sm_80"}, kHopper[] = {"sm_90"};

Layout transposed(Layout layout) {
  for (std::vector<Digit>* digits : {&layout.threads, &layout.registers}) {
    for (Digit& digit : *digits) {
      if (digit.axis != Digit::kBroadcast) digit.axis = 1 - digit.axis;
    }
  }
  return layout;
}

/// `a_layout(type)` is the layout of an operand of that type, were it a.
MatrixInstruction make(std::string_view family, std::array<uint32_t, 3> shape, Types types,
                       const std::function<Layout(Type)>& a_layout, Layout c, std::string mnemonic,
                       Targets targets) {
  const auto [m, n, k] = shape;
  const auto [a, b] = types;
  return {.name = fmt::format("{}_{}x{}x{}_{}{}{}", family, m, n, k, name_of(a), a == b ? "" : "_",
                              a == b ? "" : name_of(b)),
          .mnemonic = std::move(mnemonic),
          .targets = targets,
          .m = m,
          .n = n,
          .k = k,
          .a = {a, a_layout(a)},
          .b = {b, transposed(a_layout(b))},
          .accumulator = product_type(a),
          .c = std::move(c)};
}

// On AMD's matrix cores 16 lanes lie along m or n, and the groups of 16 share out the other axis.

Layout in_runs(uint32_t groups, uint32_t k) {
  return {{{16, kRow, 1}, {groups, kColumn, k / groups}}, {{k / groups, kColumn, 1}}};
}
Layout sums_in_runs(uint32_t groups) { return transposed(in_runs(groups, 16)); }
Layout sums_in_turns(uint32_t groups) {
  return {{{16, kColumn, 1}, {groups, kRow, 1}}, {{16 / groups, kRow, groups}}};
}

MatrixInstruction mfma(Types types, uint32_t k, std::string mnemonic, Targets targets) {
  return make(
      "mfma", {16, 16, k}, types, [k](Type) { return in_runs(4, k); },
      types[0] == f64 ? sums_in_turns(4) : sums_in_runs(4), std::move(mnemonic), targets);
}

/// An operand of 8 bits comes in two halves of k.
MatrixInstruction scaled_mfma(Types types) {
  const auto layout_of = [](Type type) {
    Layout layout = in_runs(4, is_packed(type) ? tile_length(type, 128) : 64);
    if (!is_packed(type)) layout.registers.push_back({2, kColumn, 64});
    return layout;
  };
  MatrixInstruction scaled = make("mfma_scale", {16, 16, 128}, types, layout_of, sums_in_runs(4),
                                  "v_mfma_scale_f32_16x16x128_f8f6f4", kCdna4);
  scaled.a.scales = {{{16, kRow, 1}, {4, kColumn, 1}}};
  scaled.b.scales = transposed(scaled.a.scales);
  return scaled;
}

/// Both halves of the wave hold all of each operand.
MatrixInstruction rdna3_wmma(Types types, std::string mnemonic) {
  const auto layout_of = [](Type type) {
    return Layout{{{16, kRow, 1}, {2}}, {{tile_length(type, 16), kColumn, 1}}};
  };
  return make("wmma3", {16, 16, 16}, types, layout_of, sums_in_turns(2), std::move(mnemonic), kRdna3);
}

/// AMD numbers the k of 16-bit operands in another order, but in the same one for both, so the sums are
/// equal.
MatrixInstruction rdna4_wmma(Types types, uint32_t k, std::string mnemonic) {
  return make(
      "wmma4", {16, 16, k}, types, [k](Type type) { return in_runs(2, tile_length(type, k)); },
      sums_in_runs(2), std::move(mnemonic), kRdna4);
}

// On NVIDIA's, four lanes hold a word of k each, and eight such groups lie along m or n.

MatrixInstruction mma(Types types, std::string_view spelled, Targets targets) {
  const uint32_t word = 4 / size_of(types[0]), k = 256 / stored_bits_of(types[0]);
  const auto layout_of = [word](Type) {
    return Layout{{{4, kColumn, word}, {8, kRow, 1}}, {{word, kColumn, 1}, {2, kColumn, 4 * word}}};
  };
  MatrixInstruction mma = make("mma", {16, 8, k}, types, layout_of,
                               {{{4, kColumn, 2}, {8, kRow, 1}}, {{2, kColumn, 1}, {2, kRow, 8}}},
                               fmt::format("mma.sync.aligned.m16n8k{}.row.col.{}", k, spelled), targets);
  mma.a.layout.registers.insert(mma.a.layout.registers.begin() + 1, {2, kRow, 8});
  return mma;
}

MatrixInstruction f64_mma() {
  const auto layout_of = [](Type) { return Layout{{{4, kColumn, 1}, {8, kRow, 1}}, {{1, kColumn, 1}}}; };
  return make("mma", {8, 8, 4}, {f64, f64}, layout_of, {{{4, kColumn, 2}, {8, kRow, 1}}, {{2, kColumn, 1}}},
              "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64", kNvidia);
}

/// For each way to give a and b the first or the second of two types.
void add_narrow_pairs(std::vector<MatrixInstruction>& all, size_t a, size_t b) {
  const auto of = [&](Type first, Type second) {
    return Types{a == 0 ? first : second, b == 0 ? first : second};
  };
  const auto spell = [&](fmt::format_string<const char*, const char*> pattern, const char* first,
                         const char* second) {
    return fmt::format(pattern, +(a == 0 ? first : second), +(b == 0 ? first : second));
  };
  const std::string fp8_mfma = spell("v_mfma_f32_16x16x32_{}_{}", "fp8", "bf8");
  all.push_back(mfma(of(f8e4m3fnuz, f8e5m2fnuz), 32, fp8_mfma, kCdna3));
  all.push_back(mfma(of(f8e4m3, f8e5m2), 32, fp8_mfma, kCdna4));
  all.push_back(rdna4_wmma(of(f8e4m3, f8e5m2), 16, spell("v_wmma_f32_16x16x16_{}_{}", "fp8", "bf8")));
  all.push_back(mma(of(f8e4m3, f8e5m2), spell("f32.{}.{}.f32", "e4m3", "e5m2"), kHopper));
  all.push_back(rdna3_wmma(of(i4, u4), "v_wmma_i32_16x16x16_iu4"));
  all.push_back(rdna4_wmma(of(i4, u4), 32, "v_wmma_i32_16x16x32_iu4"));
  all.push_back(mma(of(i4, u4), spell("s32.{}.{}.s32", "s4", "u4"), kAmpere));
}

/// Of those for the same types, the shallower come first.
std::vector<MatrixInstruction> list_instructions() {
  std::vector<MatrixInstruction> all;
  for (const auto& [type, k, mnemonic, targets] :
       std::initializer_list<std::tuple<Type, uint32_t, const char*, Targets>>{
           {f16, 16, "v_mfma_f32_16x16x16_f16", kCdna},
           {f16, 32, "v_mfma_f32_16x16x32_f16", kCdna4},
           {bf16, 16, "v_mfma_f32_16x16x16_bf16", kCdna},
           {bf16, 32, "v_mfma_f32_16x16x32_bf16", kCdna4},
           {i8, 16, "v_mfma_i32_16x16x16i8", kCdna2},
           {i8, 32, "v_mfma_i32_16x16x32_i8", kFromCdna3},
           {i8, 64, "v_mfma_i32_16x16x64_i8", kCdna4},
           {f32, 4, "v_mfma_f32_16x16x4_f32", kCdna},
           {f64, 4, "v_mfma_f64_16x16x4_f64", kCdna}})
    all.push_back(mfma({type, type}, k, mnemonic, targets));
  for (const auto& [type, wmma, ptx] : {std::tuple{f16, "v_wmma_f32_16x16x16_f16", "f32.f16.f16.f32"},
                                        {bf16, "v_wmma_f32_16x16x16_bf16", "f32.bf16.bf16.f32"},
                                        {i8, "v_wmma_i32_16x16x16_iu8", "s32.s8.s8.s32"}}) {
    all.push_back(rdna3_wmma({type, type}, wmma));
    all.push_back(rdna4_wmma({type, type}, 16, fmt::format("{}_gfx12", wmma)));
    all.push_back(mma({type, type}, ptx, kNvidia));
  }
  all.push_back(f64_mma());
  for (size_t i = 0; i < 4; ++i) add_narrow_pairs(all, i / 2, i % 2);
  constexpr std::array kScaled{f8e4m3, f8e5m2, f6e2m3, f6e3m2, f4e2m1};
  for (const Type a : kScaled) {
    for (const Type b : kScaled) all.push_back(scaled_mfma({a, b}));
  }
  for (size_t i = 0; i < all.size(); ++i) all[i].op = static_cast<MatrixOp>(i);
  return all;
}

}  // namespace

uint32_t MatrixOperand::words() const {
  return count_of(layout.registers) * size_of(type) / size_of(word()) + (is_scaled() ? 1 : 0);
}

bool MatrixInstruction::is_on(std::string_view target) const {
  return std::ranges::find(targets, target) != targets.end();
}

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
