#include "tiles/layouts.hpp"
#include "matrix_instructions.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

namespace heddle::tiles {
namespace {

constexpr int kRow = 0;
constexpr int kColumn = 1;
constexpr std::array kSwapped{kColumn, kRow};

void push(std::vector<Digit>& digits, Digit digit) {
  if (digit.size > 1) digits.push_back(digit);
}

// The greatest power of two that divides the extent and is at most `limit`.
uint32_t run_length(uint32_t extent, uint64_t limit) {
  return static_cast<uint32_t>(
      std::min<uint64_t>(extent & -extent, std::bit_floor(std::max<uint64_t>(limit, 1))));
}

// How many waves lie down and across a product of so many fragments.
std::pair<uint32_t, uint32_t> arrange(uint32_t waves, uint32_t rows, uint32_t columns,
                                      const MatrixInstruction& mma, bool whole_rows) {
  std::pair<uint32_t, uint32_t> best;
  std::pair<uint32_t, uint32_t> least{UINT32_MAX, 0};
  for (uint32_t down = std::min(waves, rows); down > 0; --down) {
    const uint32_t across = std::min(waves / down, columns);
    const uint32_t own_rows = ceil_div(rows, down);
    const uint32_t own_columns = ceil_div(columns, across);
    const std::pair cost{own_rows * own_columns,
                         whole_rows ? across : own_rows * mma.m + own_columns * mma.n};
    if (cost < least) std::tie(least, best) = std::pair{cost, std::pair{down, across}};
  }
  return best;
}

// The same for warpgroups, of four waves down. Each takes a part that the hardware can address and hold.
std::optional<std::pair<uint32_t, uint32_t>> arrange_warpgroups(const Target& target,
                                                                const ProductShape& shape) {
  using Mma = ops::WarpgroupMma;
  if (!target.has_warpgroup_products || size_of(shape.operand) != 2 || shape.threads % Mma::kThreads != 0 ||
      shape.m % Mma::kRows != 0 || shape.n % 8 != 0 || shape.k % Mma::kStep != 0)
    return std::nullopt;
  const uint32_t groups = shape.threads / Mma::kThreads;
  const uint32_t down = std::gcd(groups, shape.m / Mma::kRows);
  const uint32_t across = std::min(std::bit_floor(groups / down), shape.n / 8);
  const uint32_t sums = shape.m / down * shape.n / across / Mma::kThreads;
  const bool suits = (across == 1 || std::has_single_bit(shape.n)) && shape.n / across <= Mma::kMostColumns &&
                     sums <= spare_registers(target, shape.threads);
  if (!suits || 2 * down * across <= groups) return std::nullopt;
  return std::pair{4 * down, across};
}

// Where a lane holds one short run of k, it takes those of several instructions as one wide run. The sum over
// k does not mind which instruction gets which part, as long as both operands agree.
void widen_runs(ProductLayout& p, const ProductShape& shape, uint32_t registers) {
  if (p.a.registers.size() > 1) return;
  const uint32_t size = size_of(shape.operand);
  const uint32_t bytes = count_of(p.a.registers) * size;
  // A step's operands must still fit, in shared memory and beside the sums.
  const uint64_t staged = uint64_t{shape.m + shape.n + 16} * p.instruction->k * size;
  const uint64_t sums = count_of(p.c.registers) * p.rows * p.columns;
  const uint64_t held = uint64_t{p.rows + p.columns} * bytes / 4;
  const uint64_t room =
      std::min(shape.shared_bytes / staged, sums < registers ? (registers - sums) / held : UINT32_MAX);
  p.repeats =
      run_length(ceil_div(shape.k, p.instruction->k), std::min<uint64_t>(kWidestAccess / bytes, room));
  for (Layout* operand : {&p.a, &p.b}) {
    operand->registers[0].size *= p.repeats;
    operand->threads[1].stride *= p.repeats;
  }
}

// Likewise two fragments of the result take alternate runs of columns. A lane then has one run of twice the
// length, which it can store, or multiply again, as it is.
void pair_columns(ProductLayout& p) {
  const uint32_t run = p.c.registers[0].size;
  const uint32_t lanes = p.b.threads[0].size;
  p.b.threads[0] = {lanes / run, kColumn, 2 * run};
  p.b.threads.insert(p.b.threads.begin(), {run, kColumn, 1});
  p.c.threads[1].stride = 2 * run;
  for (Layout* layout : {&p.b, &p.c}) layout->registers.push_back({2, kColumn, run});
}

}  // namespace

Layout blocked(const Shape& shape, Type type, uint32_t threads, int axis, int also, uint32_t widest) {
  uint32_t spare = std::bit_floor(threads);
  const uint64_t each = element_count(shape) / spare;
  const uint32_t longest = widest / size_of(type);
  const bool transposes = also != Digit::kBroadcast && also != axis;
  Layout layout;
  Shape covered(shape.size(), 1);
  const uint32_t reserved =
      transposes ? run_length(shape[also], std::min<uint64_t>(each / 2, longest / 2)) : 1;
  covered[axis] = run_length(shape[axis], std::min<uint64_t>(each / reserved, longest));
  push(layout.registers, {covered[axis], axis, 1});
  const auto deal = [&](int a, uint32_t most) {
    const uint32_t along = std::min({spare, most, std::bit_ceil(ceil_div(shape[a], covered[a]))});
    push(layout.threads, {along, a, covered[a]});
    spare /= along;
    covered[a] *= along;
  };
  if (transposes) {
    covered[also] = run_length(shape[also], std::min<uint64_t>(each / covered[axis], longest));
    push(layout.registers, {covered[also], also, 1});
    // The lanes that store at once then fill whole pieces of eight rows, which a swizzle can keep apart.
    deal(axis, 8);
    deal(also, longest / covered[also]);
  }

  std::vector<int> order{axis};
  for (int other = static_cast<int>(shape.size()); other-- > 0;) {
    if (other != axis) order.push_back(other);
  }
  for (const int a : order) {
    deal(a, spare);
    push(layout.registers, {ceil_div(shape[a], covered[a]), a, covered[a]});
  }
  return layout;
}

Layout moved(const Layout& layout, std::span<const int> axes) {
  const auto move = [&](Digit digit) {
    const int axis = digit.axis == Digit::kBroadcast ? Digit::kBroadcast : axes[digit.axis];
    return Digit{digit.size, axis, axis == Digit::kBroadcast ? 0 : digit.stride};
  };
  Layout result;
  for (const Digit& digit : layout.threads) result.threads.push_back(move(digit));
  for (const Digit& digit : layout.registers) {
    if (move(digit).axis != Digit::kBroadcast) result.registers.push_back(move(digit));
  }
  return result;
}

const MatrixInstruction* instruction_for(const Target& target, Type operand) {
  const auto op = std::ranges::find_if(target.matrix_ops,
                                       [&](MatrixOp each) { return describe(each).operand == operand; });
  return op == target.matrix_ops.end() ? nullptr : &describe(*op);
}

uint32_t spare_registers(const Target& target, uint32_t threads) {
  constexpr uint32_t kMostOfThread = 256, kForAddresses = 40;
  const uint32_t waves = ceil_div(threads, target.costs.simds * target.wave_size);
  return std::min(kMostOfThread, target.costs.registers / waves) - kForAddresses;
}

uint32_t ProductLayout::step() const { return instruction->k * repeats; }

bool suits_warpgroups(const Target& target, const ProductShape& shape) {
  return arrange_warpgroups(target, shape).has_value();
}

std::optional<ProductLayout> product_layout(const Target& target, const ProductShape& shape) {
  const MatrixInstruction* found = instruction_for(target, shape.operand);
  if (found == nullptr) return std::nullopt;
  const MatrixInstruction& mma = *found;

  ProductLayout p{&mma, mma.c.registers.front().axis == kRow, mma.a, mma.b, mma.c};
  if (p.swapped) p = {&mma, true, moved(mma.b, kSwapped), moved(mma.a, kSwapped), moved(mma.c, kSwapped)};
  const uint32_t m = p.swapped ? mma.n : mma.m;
  const uint32_t n = p.swapped ? mma.m : mma.n;
  const auto groups = shape.by_warpgroups ? arrange_warpgroups(target, shape) : std::nullopt;
  const auto [down, across] = groups ? *groups
                                     : arrange(shape.threads / target.wave_size, ceil_div(shape.m, m),
                                               ceil_div(shape.n, n), mma, shape.whole_rows);
  p.rows = ceil_div(shape.m, m * down);
  p.columns = ceil_div(shape.n, n * across);
  widen_runs(p, shape, spare_registers(target, shape.threads));
  p.has_whole_steps = shape.k % p.step() == 0;
  const uint32_t together =
      p.c.registers.size() == 1 && size_of(shape.operand) == 2 && p.columns % 2 == 0 ? 2 : 1;
  if (together == 2) pair_columns(p);

  const Digit waves_down{down, kRow, m}, rows{p.rows, kRow, m * down};
  const Digit waves_across{across, kColumn, n * p.columns},
      columns{p.columns / together, kColumn, n * together};
  push(p.a.threads, waves_down);
  push(p.a.registers, rows);
  push(p.b.threads, {down});
  push(p.b.threads, waves_across);
  push(p.b.registers, columns);
  push(p.c.threads, waves_down);
  push(p.c.threads, waves_across);
  push(p.c.registers, columns);
  push(p.c.registers, rows);
  if (groups) {
    p.warpgroups = Layout{{{ops::WarpgroupMma::kThreads}}};
    push(p.warpgroups->threads, {down / 4, kRow, ops::WarpgroupMma::kRows});
    push(p.warpgroups->threads, waves_across);
    push(p.warpgroups->registers, rows);
  }
  return p;
}

}  // namespace heddle::tiles
