#include "tiles/layouts.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

#include "matrix_instructions.hpp"
#include "narrow.hpp"
#include "rounding.hpp"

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
    const uint32_t own_rows = divide_up(rows, down);
    const uint32_t own_columns = divide_up(columns, across);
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
  if (!target.has_warpgroup_products || size_of(shape.types[0]) != 2 || shape.threads % Mma::kThreads != 0 ||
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

bool computes_transpose(const MatrixInstruction& mma) { return mma.c.registers.front().axis == kRow; }

bool serves(const MatrixInstruction& mma, const ProductShape& shape) {
  const size_t first = computes_transpose(mma) ? 1 : 0;
  return mma.a.type == shape.types[first] && mma.b.type == shape.types[1 - first] &&
         (mma.a.is_scaled() || !shape.is_scaled);
}

// How many instructions' operands fit at once, in shared memory and beside the sums.
uint64_t room_for_steps(const ProductLayout& p, const ProductShape& shape, uint32_t registers) {
  const MatrixInstruction& mma = *p.instruction;
  const uint32_t size = size_of(mma.accumulator) / 4;
  const uint64_t bits = std::max(stored_bits_of(mma.a.type), stored_bits_of(mma.b.type));
  const uint64_t staged = (shape.m + shape.n + 16) * bits * mma.k / 8;
  const uint64_t sums = count_of(mma.c.registers) * p.rows * p.columns * size;
  const uint64_t held = uint64_t{p.rows + p.columns} * std::max(mma.a.words(), mma.b.words()) * size;
  return std::min(shape.shared_bytes / staged, sums < registers ? (registers - sums) / held : UINT32_MAX);
}

// Where a lane holds one short run of k, it takes those of several instructions as one wide run. The sum over
// k does not mind which instruction gets which part, as long as both operands agree.
void widen_runs(ProductLayout& p, const ProductShape& shape, uint64_t room) {
  const MatrixOperand& a = p.instruction->a;
  if (a.layout.registers.size() > 1 || a.is_scaled()) return;
  const uint32_t bytes = a.words() * size_of(a.word());
  p.repeats =
      run_length(divide_up(shape.k, p.instruction->k), std::min<uint64_t>(kWidestAccess / bytes, room));
  for (const size_t factor : {0, 1}) {
    p.factors[factor].registers[0].size *= p.repeats;
    for (Digit& digit : p.factors[factor].threads) {
      if (digit.axis == k_axis_of(factor)) digit.stride *= p.repeats;
    }
  }
}

// Nor does the instruction mind which column of b a lane has. They are dealt so that a lane's sums, of so
// many fragments together, are one run of a row. It can store that, or multiply it again, as it is.
void deal_columns(ProductLayout& p, uint32_t together) {
  Digit& own = p.c.registers[0];
  Digit& groups = p.c.threads[1];
  const bool take_turns = own.stride != 1;
  if (together == 1 && !take_turns) return;
  own.stride = 1;
  groups.stride = together * own.size;
  const std::array lanes{take_turns ? groups : own, take_turns ? own : groups};
  const Digit fragments{together, kColumn, own.size};
  for (const size_t factor : {1, 3}) {
    Layout& b = p.factors[factor];
    if (b.threads.empty()) continue;
    b.threads[0] = lanes[1];
    b.threads.insert(b.threads.begin(), lanes[0]);
    push(b.registers, fragments);
  }
  push(p.c.registers, fragments);
}

ProductLayout one_instruction(const MatrixInstruction& mma) {
  if (!computes_transpose(mma))
    return {&mma, false, {mma.a.layout, mma.b.layout, mma.a.scales, mma.b.scales}, mma.c};
  const auto turn = [](const Layout& layout) { return moved(layout, kSwapped); };
  return {&mma,
          true,
          {turn(mma.b.layout), turn(mma.a.layout), turn(mma.b.scales), turn(mma.a.scales)},
          turn(mma.c)};
}

ProductLayout lay_out(const Target& target, const MatrixInstruction& mma, const ProductShape& shape) {
  ProductLayout p = one_instruction(mma);
  const uint32_t m = p.swapped ? mma.n : mma.m;
  const uint32_t n = p.swapped ? mma.m : mma.n;
  const auto groups = shape.by_warpgroups ? arrange_warpgroups(target, shape) : std::nullopt;
  const auto [down, across] = groups ? *groups
                                     : arrange(shape.threads / target.wave_size, divide_up(shape.m, m),
                                               divide_up(shape.n, n), mma, shape.whole_rows);
  p.rows = divide_up(shape.m, m * down);
  p.columns = divide_up(shape.n, n * across);
  widen_runs(p, shape, room_for_steps(p, shape, spare_registers(target, shape.threads)));
  p.has_whole_steps = shape.k % p.step() == 0;
  // The result of 16-bit or narrow floats is most often stored in 16 bits.
  const bool has_short_runs = p.swapped && is_float(shape.types[0]) && size_of(shape.types[0]) <= 2 &&
                              2 * p.c.registers[0].size < kWidestAccess;
  const uint32_t together = has_short_runs && shape.pairs_columns && p.columns % 2 == 0 ? 2 : 1;
  if (p.swapped) deal_columns(p, together);

  const Digit waves_down{down, kRow, m}, rows{p.rows, kRow, m * down};
  const Digit waves_across{across, kColumn, n * p.columns},
      columns{p.columns / together, kColumn, n * together};
  for (size_t a = 0; a < kFactors && !p.factors[a].threads.empty(); a += 2) {
    push(p.factors[a].threads, waves_down);
    push(p.factors[a].registers, rows);
    push(p.factors[a + 1].threads, {down});
    push(p.factors[a + 1].threads, waves_across);
    push(p.factors[a + 1].registers, columns);
  }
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
    const uint32_t along = std::min({spare, most, std::bit_ceil(divide_up(shape[a], covered[a]))});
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
    push(layout.registers, {divide_up(shape[a], covered[a]), a, covered[a]});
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

uint32_t ProductShape::along(size_t factor, uint32_t depth) const {
  return is_scale(factor) ? depth / ops::MatMul::kScaleBlock : tile_length(types[factor], depth);
}

ProductShape shape_of_product(const Graph& graph, const ops::MatMul& op) {
  const ExprPool& pool = graph.exprs;
  return {.types = operand_types(pool, op),
          .is_scaled = op.a_scale || op.b_scale,
          .m = pool.shape(op.a)[0],
          .n = pool.shape(op.b)[1],
          .k = depth_of(pool, op),
          .threads = graph.thread_count()};
}

const MatrixInstruction* instruction_for(const Target& target, const ProductShape& shape) {
  const auto op =
      std::ranges::find_if(target.matrix_ops, [&](MatrixOp each) { return serves(describe(each), shape); });
  return op == target.matrix_ops.end() ? nullptr : &describe(*op);
}

uint32_t spare_registers(const Target& target, uint32_t threads) {
  constexpr uint32_t kForAddresses = 40;
  const uint32_t waves = divide_up(threads, target.unit.simds * target.wave_size);
  return std::min(target.unit.thread_registers, target.unit.registers / waves) - kForAddresses;
}

uint32_t ProductLayout::step() const { return instruction->k * repeats; }

bool suits_warpgroups(const Target& target, const ProductShape& shape) {
  return arrange_warpgroups(target, shape).has_value();
}

// A deeper instruction is faster, where k needs no padding for it and its operands fit.
std::optional<ProductLayout> product_layout(const Target& target, const ProductShape& shape) {
  std::optional<ProductLayout> best;
  for (const MatrixOp op : target.matrix_ops) {
    const MatrixInstruction& mma = describe(op);
    if (!serves(mma, shape) || (best && shape.k % mma.k != 0)) continue;
    ProductLayout layout = lay_out(target, mma, shape);
    if (!best || room_for_steps(layout, shape, spare_registers(target, shape.threads)) > 0)
      best = std::move(layout);
  }
  return best;
}

}  // namespace heddle::tiles
