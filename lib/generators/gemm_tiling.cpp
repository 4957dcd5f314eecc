// Picks a GEMM's tiles by an estimate of its time: the rounds of workgroups that the compute units must run,
// times the cost of one, which is its products plus its loads. Large tiles load less for each product, and
// small ones waste less at the edges and fill more compute units. The weights are not measured on a GPU.
#include <algorithm>
#include <bit>
#include <cmath>

#include "generators/draft.hpp"
#include "matrix_instructions.hpp"
#include "narrow.hpp"
#include "tiles/layouts.hpp"

namespace heddle::generators {
namespace {

constexpr int64_t kAssumedSize = 4096;  // of an extent that is given at launch
constexpr uint32_t kLeastSide = 16;
constexpr uint32_t kWarpgroupRows = 64, kWarpgroupThreads = 128;
constexpr double kLoadCost = 64;  // of one element, in products on the matrix cores

double assumed(const Size& size) {
  return static_cast<double>(std::max<int64_t>(size.value.value_or(kAssumedSize), 1));
}

/// The product of a column-major d is worked out transposed.
bool suits_warpgroups(const Gemm& problem, uint32_t m, uint32_t n) {
  return (problem.d.transposed ? n : m) >= kWarpgroupRows;
}

double time_of(const Gemm& problem, uint32_t m, uint32_t n, bool has_warpgroups) {
  const double tiles = std::ceil(assumed(problem.m) / m) * std::ceil(assumed(problem.n) / n) *
                       (problem.batch.value ? assumed(problem.batch) : 1);
  // The other schedules fill the compute units by cutting k.
  const double rounds =
      problem.schedule == Schedule::Tiles ? std::ceil(tiles / problem.compute_units) : tiles;
  const double slowdown = has_warpgroups && !suits_warpgroups(problem, m, n) ? 1.5 : 1;
  return rounds * (slowdown * m * n + kLoadCost * (m + n));
}

/// The operands as they reach the matrix cores.
tiles::ProductShape multiplied(const Gemm& problem, const Target& target) {
  const Type a = problem.a.type, b = problem.b.type;
  if (!is_narrow(a) && !is_narrow(b)) return {{a, a}};
  const tiles::ProductShape narrow{{a, b}, has_scales(problem)};
  const Type wide = is_float(a) ? bf16 : i8;
  return tiles::instruction_for(target, narrow) != nullptr ? narrow : tiles::ProductShape{{wide, wide}};
}

/// A line of 128 bytes, or less where k is short or two steps' tiles would not fit in shared memory.
uint32_t step_for(const Gemm& problem, const GemmTiling& tiling, uint32_t least, const Target& target) {
  const auto [a, b] = multiplied(problem, target).types;
  const uint32_t bits = std::bit_ceil(std::max(stored_bits_of(a), stored_bits_of(b)));
  uint32_t step = 1024 / bits;
  while (step > least && (step / 2.0 >= assumed(problem.k) ||
                          2 * (tiling.m + tiling.n) * step * bits / 8 > target.shared_bytes))
    step /= 2;
  return step;
}

}  // namespace

GemmTiling tiling_for(const Gemm& problem, const Target& target) {
  check(problem.compute_units > 0, "gemm", "compute_units must be at least 1");
  if (problem.tiling) return *problem.tiling;
  const tiles::ProductShape product = multiplied(problem, target);
  const MatrixInstruction* instruction = tiles::instruction_for(target, product);
  const bool has_warpgroups = target.has_warpgroup_products && size_of(product.types[0]) == 2;
  // Without matrix cores each product is an instruction of a thread's own, and the code grows with the tile.
  const uint32_t most = instruction != nullptr ? 128 : 64;

  GemmTiling best{most, most};
  for (uint32_t m = most; m >= kLeastSide; m /= 2) {
    for (uint32_t n = most; n >= kLeastSide; n /= 2) {
      if (time_of(problem, m, n, has_warpgroups) < time_of(problem, best.m, best.n, has_warpgroups))
        best = {m, n};
    }
  }
  best.k = instruction != nullptr ? step_for(problem, best, std::max(instruction->k, kLeastSide), target) : 8;
  if (has_scales(problem)) best.k = std::max(best.k, ops::MatMul::kScaleBlock);
  // A wave gets at least one 16 x 16 square, and a thread at most 64 sums, or 16 without matrix cores.
  const uint32_t area = best.m * best.n;
  const uint32_t busy = std::min(area / (kLeastSide * kLeastSide), 4U) * target.wave_size;
  best.threads = std::max(busy, area / (instruction != nullptr ? 64 : 16));
  if (has_warpgroups && suits_warpgroups(problem, best.m, best.n))
    best.threads = std::max(best.threads, kWarpgroupThreads);
  return best;
}

}  // namespace heddle::generators
