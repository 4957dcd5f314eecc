// A product. Each operand, and each tile of scales, is written to a staging buffer, unless it lies in one
// already, and read back a step of k at a time in the matrix instruction's fragments; reading past the
// extents gives the zeros that pad it. A warpgroup's tensor cores read it there themselves. An operand whose
// fragments a thread already holds, such as the product before, stays in registers. Operands too large for
// shared memory go through it in several slabs of k. With no instruction for the type, a loop over k does
// FMAs.
#include "tiles/product.hpp"

#include <algorithm>
#include <bit>

#include "heddle/views.hpp"
#include "matrix_instructions.hpp"
#include "tiles/descriptors.hpp"

namespace heddle::tiles {
namespace {

class Multiplier {
 public:
  Multiplier(Graph& graph, const Target& target, BlockWriter& out, TileMemory& memory, Elements& elements,
             const ops::MatMul& op, const ProductLayout* product)
      : graph_(graph),
        pool_(graph.exprs),
        target_(target),
        out_(out),
        memory_(memory),
        elements_(elements),
        product_(product),
        shape_(shape_of_product(graph, op)),
        depth_(shape_.k),
        step_(product != nullptr ? product->step() : 1) {
    const std::array factors = factors_of(op);
    for (size_t i = 0; i < factors.size(); ++i) {
      if (factors[i]) operands_.push_back({factors[i], pool_.type(factors[i]), i, k_axis_of(i)});
    }
  }

  void add_to(Fragment& sum, const ProductPlan& plan) {
    for (size_t i = 0; i < operands_.size(); ++i)
      prepare(operands_[i], plan.operands[i], plan.staged[operands_[i].factor]);
    const uint32_t slab = slab_depth();
    for (uint32_t begin = 0; begin < depth_; begin += slab) {
      const uint32_t length = std::min(slab, depth_ - begin);
      for (Operand& operand : operands_) stage(operand, begin, length);
      if (product_ == nullptr) {
        multiply_by_elements(sum, begin, length);
      } else if (product_->warpgroups) {
        multiply_by_warpgroups(sum, begin, length);
      } else {
        for (uint32_t k = begin; k < begin + length; k += step_) multiply_fragments(sum, k);
      }
    }
  }

 private:
  struct Operand {
    enum class Home : uint8_t { Fragments, Halves, Staged, Elsewhere };

    Expr tile;
    Type type;
    size_t factor;
    int k_axis;
    Home home = Home::Elsewhere;
    Points first_step;  // the fragments for k = 0, or the halves
    Fragment whole;     // of one that is elsewhere
    int axis = 0;       // that is contiguous when such a one is staged
    ViewId staged;
    uint32_t staged_from = 0;  // the k at which that view begins
  };

  const Layout& fragments_of(const Operand& operand) const { return product_->factors[operand.factor]; }

  /// In the elements of its tile.
  uint32_t along(const Operand& operand, uint32_t k) const { return shape_.along(operand.factor, k); }

  Points fragments_at(const Operand& operand, uint32_t k) {
    return shifted(pool_, operand.first_step, operand.k_axis, along(operand, k));
  }

  void prepare(Operand& operand, const Layout& layout, ViewId staged) {
    const Shape& shape = pool_.shape(operand.tile);
    const bool by_warpgroups = product_ != nullptr && product_->warpgroups;
    const bool has_fragments = product_ != nullptr && (!by_warpgroups || operand.k_axis == 1);
    if (has_fragments) operand.first_step = memory_.spread(fragments_of(operand), shape).points;
    if (staged && (!by_warpgroups || can_be_read_by_warpgroups(operand, staged))) {
      operand.home = Operand::Home::Staged;
      operand.staged = staged;
    } else if (!staged && has_fragments && is_in_fragments(operand)) {
      operand.home = Operand::Home::Fragments;
    } else if (!staged && has_fragments && take_in_halves(operand)) {
      operand.home = Operand::Home::Halves;
    } else {
      operand.whole = memory_.spread(layout, shape);
      const Points& points = operand.whole.points;
      operand.whole.values = staged ? memory_.load(staged, points) : elements_.at(operand.tile, points);
      const bool lies_as_held =
          product_ != nullptr &&
          lies_either_way(target_, *product_, operand.type, shape[1 - operand.k_axis]) &&
          !layout.registers.empty() && layout.registers[0].stride == 1;
      operand.axis = lies_as_held ? layout.registers[0].axis : operand.k_axis;
      const bool is_too_narrow = by_warpgroups && shape[operand.axis] < ops::WarpgroupMma::kStep;
      if (is_too_narrow || 2 * slab_of(operand, step_).bytes() > memory_.budget())
        operand.axis = operand.k_axis;
    }
  }

  bool is_in_fragments(const Operand& operand) {
    for (uint32_t k = 0; k < depth_; k += step_) {
      if (!elements_.are_local(operand.tile, fragments_at(operand, k))) return false;
    }
    return true;
  }

  /// Where both halves of a wave need the same run of k, each may hold half of it, as a product leaves it.
  bool take_in_halves(Operand& operand) {
    Layout halves = fragments_of(operand);
    if (halves.threads[1].axis != Digit::kBroadcast) return false;
    halves.registers[0].size /= 2;
    halves.threads[1] = {2, operand.k_axis, halves.registers[0].size};
    Operand half = operand;
    half.first_step = memory_.spread(halves, pool_.shape(operand.tile)).points;
    if (!is_in_fragments(half)) return false;
    operand = std::move(half);
    return true;
  }

  std::vector<Expr> join_halves(const Operand& operand, std::span<const Expr> own) {
    const uint32_t distance = target_.wave_size / 2;
    const size_t run = fragments_of(operand).registers[0].size * size_of(operand.type) / 8;  // in words
    const Expr is_lower = pool_.with(Op::Eq, pool_.with(Op::And, graph_.flat_thread(), distance), 0);
    std::vector<Expr> words(2 * own.size());
    for (size_t i = 0; i < own.size(); ++i) {
      const Expr other = pool_.fresh(u32);
      out_.emit(ops::Shuffle{other, ops::Shuffle::Mode::Xor, own[i], pool_.integer(u32, distance)});
      const size_t at = i + i / run * run;
      words[at] = pool_.select(is_lower, own[i], other);
      words[at + run] = pool_.select(is_lower, other, own[i]);
    }
    return words;
  }

  bool can_be_read_by_warpgroups(const Operand& operand, ViewId staged) {
    return describe_operand(graph_, staged, operand.k_axis) && is_wholly_inside(graph_, staged);
  }

  OperandShape slab_of(const Operand& operand, uint32_t length) const {
    OperandShape slab{pool_.shape(operand.tile), operand.type, operand.axis};
    slab.shape[operand.k_axis] = along(operand, length);
    return slab;
  }

  uint64_t bytes_of_slabs(uint32_t length) const {
    uint64_t bytes = 0;
    for (const Operand& operand : operands_) {
      if (operand.home != Operand::Home::Elsewhere) continue;
      const OperandShape slab = slab_of(operand, length);
      bytes += product_ != nullptr
                   ? slab.bytes()
                   : TileMemory::padded_bytes(slab.shape[1 - slab.axis], length, operand.type);
    }
    return bytes;
  }

  /// Slabs begin at multiples of a power of two, where a warpgroup's descriptors can.
  uint32_t slab_depth() const {
    uint32_t length = std::bit_ceil(std::max(depth_, step_));
    if (product_ != nullptr && product_->warpgroups) length = std::min(length, ops::WarpgroupMma::kMostDepth);
    while (length > step_ && bytes_of_slabs(std::min(length, depth_)) > memory_.budget()) length /= 2;
    return length;
  }

  void stage(Operand& operand, uint32_t begin, uint32_t length) {
    if (operand.home != Operand::Home::Elsewhere) return;
    const OperandShape shape = slab_of(operand, length);
    operand.staged = product_ != nullptr ? memory_.stage(target_, shape)
                                         : memory_.stage(shape.shape, shape.type, shape.axis);
    operand.staged_from = begin;
    Fragment slab = operand.whole;
    slab.points = shifted(pool_, std::move(slab.points), operand.k_axis, -int64_t{along(operand, begin)});
    memory_.store(operand.staged, slab);
  }

  std::vector<Expr> local_values(const Operand& operand, const Points& points) {
    std::vector<Expr> values = elements_.at(operand.tile, points);
    const Expr zero = pool_.constant({operand.type, 0});
    const Expr depth = pool_.integer(i32, along(operand, depth_));
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = pool_.select(pool_.apply(Op::Lt, points[i][operand.k_axis], depth), values[i], zero);
    return values;
  }

  std::vector<Expr> words_of(const Operand& operand, uint32_t k) {
    k -= operand.staged_from;
    if (operand.staged && target_.has_matrix_loads && product_->has_whole_steps) {
      if (auto words =
              memory_.load_matrices(operand.staged, fragments_of(operand), operand.k_axis, along(operand, k)))
        return *std::move(words);
    }
    const Points points = fragments_at(operand, k);
    std::vector<Expr> words = operand.staged ? memory_.load_packed(operand.staged, points)
                                             : memory_.pack(local_values(operand, points));
    for (Expr& word : words) {
      if (pool_.type(word) == f32) word = pool_.bitcast(word, u32);
    }
    return operand.home == Operand::Home::Halves ? join_halves(operand, words) : words;
  }

  /// A word for each of so many fragments, if the instruction takes scales.
  std::vector<Expr> scales_of(size_t factor, uint32_t k, size_t fragments) {
    constexpr int64_t kOne = 127;
    if (!product_->instruction->a.is_scaled()) return {};
    const auto operand = std::ranges::find(operands_, factor, &Operand::factor);
    if (operand == operands_.end()) return std::vector(fragments, pool_.integer(u32, kOne));
    const Points points = fragments_at(*operand, k - operand->staged_from);
    std::vector<Expr> scales =
        operand->staged ? memory_.load(operand->staged, points) : local_values(*operand, points);
    for (Expr& scale : scales) scale = pool_.convert(pool_.bitcast(scale, u8), u32);
    return scales;
  }

  static std::vector<Expr> part(const std::vector<Expr>& all, size_t index, size_t parts) {
    const auto size = static_cast<ptrdiff_t>(all.size() / parts);
    return {all.begin() + static_cast<ptrdiff_t>(index) * size,
            all.begin() + static_cast<ptrdiff_t>(index + 1) * size};
  }

  /// Puts fresh values in place of one part of the sum, and gives them.
  std::vector<Expr> renew(Fragment& sum, size_t index, size_t parts) {
    std::vector<Expr> results(sum.values.size() / parts);
    for (size_t r = 0; r < results.size(); ++r)
      sum.values[index * results.size() + r] = results[r] = pool_.fresh(product_->instruction->accumulator);
    return results;
  }

  void multiply_fragments(Fragment& sum, uint32_t k) {
    const std::vector<Expr> a = words_of(operands_[0], k);
    const std::vector<Expr> b = words_of(operands_[1], k);
    const size_t rows = product_->rows, columns = product_->columns, repeats = product_->repeats;
    const std::vector<Expr> a_scales = scales_of(2, k, rows), b_scales = scales_of(3, k, columns);
    for (size_t repeat = 0; repeat < repeats; ++repeat) {
      for (size_t i = 0; i < rows * columns; ++i) {
        ops::Mma mma{{},
                     product_->instruction->op,
                     part(a, i / columns * repeats + repeat, rows * repeats),
                     part(b, i % columns * repeats + repeat, columns * repeats),
                     part(sum.values, i, rows * columns)};
        if (!a_scales.empty()) {
          mma.a.push_back(a_scales[i / columns]);
          mma.b.push_back(b_scales[i % columns]);
        }
        if (product_->swapped) std::swap(mma.a, mma.b);
        mma.results = renew(sum, i, rows * columns);
        out_.emit(std::move(mma));
      }
    }
  }

  void multiply_by_warpgroups(Fragment& sum, uint32_t begin, uint32_t length) {
    const Operand &a = operands_[0], &b = operands_[1];
    const size_t rows = product_->rows;
    std::vector<std::vector<Expr>> a_words(rows);
    for (uint32_t k = begin; !a.staged && k < begin + length; k += step_) {
      const std::vector<Expr> words = words_of(a, k);
      for (size_t row = 0; row < rows; ++row)
        std::ranges::copy(part(words, row, rows), std::back_inserter(a_words[row]));
    }
    const auto view = [&](const Operand& operand, Expr first, uint32_t extent) {
      std::array<Subscript, 2> subscripts;
      subscripts[operand.k_axis] = {pool_.integer(i32, begin - operand.staged_from),
                                    pool_.integer(i32, length)};
      subscripts[1 - operand.k_axis] = {first, pool_.integer(i32, extent)};
      return slice(graph_, operand.staged, subscripts);
    };
    const Shape shape{pool_.shape(a.tile)[0], pool_.shape(b.tile)[1]};
    const Points corners = memory_.spread(product_->warpgroups.value(), shape).points;
    const ViewId b_view = view(b, corners[0][1], product_->columns * product_->instruction->n);
    for (size_t row = 0; row < rows; ++row) {
      ops::WarpgroupMma mma{
          .a_words = std::move(a_words[row]), .b = b_view, .c = part(sum.values, row, rows)};
      if (a.staged) mma.a = view(a, corners[row][0], ops::WarpgroupMma::kRows);
      if (std::ranges::all_of(mma.c, [zero = pool_.real(f32, 0)](Expr e) { return e == zero; }))
        mma.c.clear();
      mma.results = renew(sum, row, rows);
      out_.emit(std::move(mma));
    }
  }

  // For each element of the sum, the operand's element at k.
  std::vector<Expr> elements_at(const Operand& operand, Points points, Expr k) {
    k = pool_.with(Op::Add, k, -int64_t{operand.staged_from});
    for (size_t i = operand.k_axis; i < points.coordinates.size(); i += 2) points.coordinates[i] = k;
    std::vector<Expr> values = memory_.load(operand.staged, points);
    for (Expr& value : values) value = pool_.convert(value, product_type(operand.type));
    return values;
  }

  void multiply_by_elements(Fragment& sum, uint32_t begin, uint32_t length) {
    std::vector<VariableId> sums;
    sums.reserve(sum.values.size());
    for (const Expr value : sum.values) sums.push_back(out_.variable("sum", value));
    const Expr k = pool_.fresh(i32);
    Block body = out_.nested([&] {
      const std::vector<Expr> a = elements_at(operands_[0], sum.points, pool_.with(Op::Add, k, begin));
      const std::vector<Expr> b = elements_at(operands_[1], sum.points, pool_.with(Op::Add, k, begin));
      for (size_t i = 0; i < sums.size(); ++i)
        out_.assign(sums[i], pool_.apply(Op::Fma, a[i], b[i], out_.read(sums[i])));
    });
    out_.emit(ops::For{k, pool_.integer(i32, 0), pool_.integer(i32, length), pool_.integer(i32, 1), 1,
                       std::move(body)});
    for (size_t i = 0; i < sums.size(); ++i) sum.values[i] = out_.read(sums[i]);
  }

  Graph& graph_;
  ExprPool& pool_;
  const Target& target_;
  BlockWriter& out_;
  TileMemory& memory_;
  Elements& elements_;
  const ProductLayout* product_;
  ProductShape shape_;
  uint32_t depth_;
  uint32_t step_;
  std::vector<Operand> operands_;  // the factors that it has
};

}  // namespace

void lower_product(Graph& graph, const Target& target, BlockWriter& out, TileMemory& memory,
                   Elements& elements, const ops::MatMul& op, const ProductPlan& plan, Fragment& sum) {
  Multiplier(graph, target, out, memory, elements, op, plan.layout).add_to(sum, plan);
}

}  // namespace heddle::tiles
