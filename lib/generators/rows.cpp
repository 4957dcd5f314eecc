// Operations on rows. Each is written once, as folds of its rows and then a sweep that writes, and RowKernel
// makes that serve any length. Short rows are loaded once, several to a workgroup, and stay in registers. A
// long one is read again by each fold and by the sweep, a tile at a time. Where several workgroups share a
// row, each fold is a launch of its own, which leaves each part's result in the workspace for the later ones.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "generators/draft.hpp"

namespace heddle::generators {
namespace {

constexpr uint32_t kThreads = 256;
constexpr uint32_t kMostHeldWords = 8192;  // of a row that stays in registers
constexpr uint32_t kUsualTile = 2048;      // elements
constexpr uint32_t kMostParts = 1024;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Task {
  std::string name;
  uint32_t folds = 0;
  bool gives_rows = true;  // or one element for each
  bool needs_floats = false;
};

Type result_type(const Rows& rows) { return rows.result.value_or(rows.type); }

Type working_type(const Rows& rows) {
  const Type result = result_type(rows);
  if (is_float(result) || is_float(rows.type)) return result == f64 || rows.type == f64 ? f64 : f32;
  const Type wider = size_of(result) >= size_of(rows.type) ? result : rows.type;
  return is_narrow(wider) ? i32 : wider;
}

/// Whether converting between two integer types changes some value.
bool wraps(Type from, Type to) {
  if (from == i4) return is_integer(to) && !is_signed(to);
  return is_integer(from) && is_integer(to) &&
         (greatest_of(from) > greatest_of(to) || (is_signed(from) && !is_signed(to)));
}

/// Builds the kernel for one launch: the one that makes a given fold, or else the last, which writes y.
class RowKernel {
 public:
  /// From a tile of x in the working type, and its columns.
  using Map = std::function<Value(const Value& x, const Index& columns)>;

  RowKernel(const Task& task, const Rows& rows, uint32_t launch, const Target& target)
      : task_(task),
        rows_(rows),
        type_(working_type(rows)),
        launch_(launch),
        k_(task.name, launch < task.folds ? fmt::format("_fold_{}", launch) : ""),
        count_(k_.size("rows", rows.rows)),
        length_(k_.size("length", rows.length)),
        x_(declare("x", rows.type, rows.ldx)),
        y_(task.gives_rows ? declare("y", result_type(rows), rows.ldy)
                           : k_.tensor("y", result_type(rows), {count_},
                                       {.alignment = rows.alignment, .noalias = true})) {
    if (rows.parts > 1) workspace_ = k_.workspace(type_, {task.folds, count_, rows.parts});
    choose_tile(target);
    first_ = k_.group().x * height_;
    begin_ = k_.let(i32, 0);
    end_ = length_;
    if (rows.parts > 1) {
      const Value each = wide(cdiv(cdiv(length_, width_), rows.parts)) * width_;
      const Value begin = wide(k_.group().y) * each;
      begin_ = convert(min(begin, wide(length_)), i32);
      end_ = convert(min(begin + each, wide(length_)), i32);
    }
  }

  Draft& builder() { return k_; }
  Type type() const { return type_; }
  Value length() const { return length_; }

  /// Gives a column, with each row's result.
  Value fold(ReduceOp op, const Map& map = {}) { return fold(op, map, rows_.parts); }

  /// The sum of what lies before this workgroup's part of the row.
  Value sum_before() { return rows_.parts == 1 ? column_of(0) : fold(ReduceOp::Sum, {}, k_.group().y); }

  /// Moves each element of a tile one column to the right, with 0 in the first.
  Value shifted(const Value& tile) {
    if (width_ == 1) return column_of(0);
    return concat(column_of(0), tile[{window(0, height_), window(0, width_ - 1)}], 1);
  }

  void write_rows(const Map& map) {
    if (launch_ < task_.folds) return;
    sweep([&](const Value& x, const Index& columns) {
      const Value y = rounded(map(x, columns), type_, result_type(rows_));
      y_[{own_rows(), columns}] = y;
    });
  }

  void write_column(const Value& column) {
    if (launch_ < task_.folds) return;
    y_[own_rows()] = reshape(rounded(column, type_, result_type(rows_)), {height_});
  }

 private:
  Array declare(const std::string& name, Type type, const std::optional<Size>& leading) {
    TensorOptions options{.alignment = rows_.alignment};
    if (leading) {
      const Value stride = k_.size("ld" + name, *leading);
      k_.assume(stride >= length_, fmt::format("ld{} is less than the length of a row", name));
      options.strides = {stride, 1};
    }
    return k_.tensor(name, type, {count_, length_}, options);
  }

  void choose_tile(const Target& target) {
    const int64_t length = rows_.length.value.value_or(INT32_MAX);
    is_held_ = rows_.parts == 1 && length * (size_of(type_) > 4 ? 2 : 1) <= kMostHeldWords;
    if (is_held_) {
      width_ = std::bit_ceil(static_cast<uint32_t>(std::max<int64_t>(length, 1)));
      const int64_t count = std::clamp<int64_t>(rows_.rows.value.value_or(kUsualTile), 1, kUsualTile);
      height_ = std::clamp(kUsualTile / 2 / width_, 1U, std::bit_ceil(static_cast<uint32_t>(count)));
    }
    const bool is_shared = task_.gives_rows || launch_ < task_.folds;
    k_.grid(cdiv(count_, height_), is_shared ? rows_.parts : 1)
        .threads(std::clamp(height_ * width_ / 4, target.wave_size, kThreads));
  }

  Index own_rows() const { return window(first_, height_); }

  Value column_of(const Arg& value) { return k_.broadcast(k_.let(type_, value), {height_, 1}); }

  Value identity_of(ReduceOp op) {
    if (op == ReduceOp::Sum) return k_.let(type_, 0);
    if (is_float(type_)) return k_.let(type_, op == ReduceOp::Min ? kInfinity : -kInfinity);
    const Value greatest = k_.let(type_, greatest_of(type_));
    return op == ReduceOp::Min ? greatest : ~greatest;
  }

  Value load(const Value& start) { return convert(x_[{own_rows(), window(start, width_)}], type_); }

  void sweep(const std::function<void(const Value& x, const Index& columns)>& visit) {
    if (!is_held_) {
      return k_.for_range(begin_, end_, width_,
                          [&](Value start) { visit(load(start), window(start, width_)); });
    }
    if (!held_) held_ = load(begin_);
    visit(*held_, window(begin_, width_));
  }

  /// Over the first `parts` parts.
  Value fold(ReduceOp op, const Map& map, const Arg& parts) {
    if (rows_.parts == 1) return fold_own(op, map);
    const uint32_t number = folded_++;
    if (number < launch_) {
      const Value all = workspace_.value()[{number, own_rows(), window(0, rows_.parts)}];
      return k_.reduce(op, select(k_.iota(rows_.parts) < parts, all, identity_of(op)), 1);
    }
    if (number == launch_) {
      const Value own = fold_own(op, map);
      workspace_.value()[{number, own_rows(), window(k_.group().y, 1)}] = own;
    }
    return column_of(0);  // which this launch does not use
  }

  Value fold_own(ReduceOp op, const Map& map) {
    const Op combine = op == ReduceOp::Sum ? Op::Add : op == ReduceOp::Min ? Op::Min : Op::Max;
    const int64_t length = rows_.length.value.value_or(0);
    const bool ends_inside = length == 0 || length % width_ != 0;
    // What lies outside a tensor of e8m0 does not read as 0.
    const bool is_masked = ends_inside && (map || op != ReduceOp::Sum || rows_.type == e8m0);
    Var each = k_.var("each", k_.broadcast(identity_of(op), {height_, width_}));
    sweep([&](const Value& x, const Index& columns) {
      Value term = map ? map(x, columns) : x;
      if (is_masked) term = select(k_.iota(width_) < length_ - columns.start, term, identity_of(op));
      each = is_held_ ? term : k_.apply(combine, each, term);
    });
    const Value all = k_.reduce(op, each, 1);
    // So that a row of NaN gives the same at every length.
    return op == ReduceOp::Sum ? all : k_.apply(combine, all, identity_of(op));
  }

  const Task& task_;
  const Rows& rows_;
  Type type_;
  uint32_t launch_;
  Draft k_;
  Value count_, length_;
  Array x_, y_;
  std::optional<Array> workspace_;
  uint32_t height_ = 1, width_ = kUsualTile;
  bool is_held_ = false;
  Value first_;        // of the workgroup's rows
  Value begin_, end_;  // of its columns
  std::optional<Value> held_;
  uint32_t folded_ = 0;
};

Kernels generate(const Task& task, const Rows& rows, const Target& target,
                 const std::function<void(RowKernel&)>& write) {
  for (const Type type : {rows.type, result_type(rows)}) {
    check(
        task.needs_floats ? is_float(type) : type != boolean, task.name,
        fmt::format("x and y must hold {}, not {}", task.needs_floats ? "floats" : "numbers", name_of(type)));
  }
  check(
      task.gives_rows || !is_packed(result_type(rows)), task.name,
      fmt::format("y has one element for each row, so it cannot hold packed {}", name_of(result_type(rows))));
  check(rows.parts >= 1 && rows.parts <= kMostParts, task.name,
        fmt::format("parts must be from 1 to {}, not {}", kMostParts, rows.parts));
  check(task.gives_rows || !rows.ldy, task.name, "y has one element for each row, so it takes no ldy");
  Kernels kernels;
  for (uint32_t launch = rows.parts == 1 ? task.folds : 0; launch <= task.folds; ++launch) {
    RowKernel kernel(task, rows, launch, target);
    write(kernel);
    kernels.push_back(kernel.builder().done());
  }
  return kernels;
}

}  // namespace

Kernels reduce(ReduceOp op, const Rows& rows, const Target& target) {
  check(op == ReduceOp::Sum || !wraps(rows.type, result_type(rows)), "reduce",
        fmt::format("{} cannot hold every minimum or maximum of {}", name_of(result_type(rows)),
                    name_of(rows.type)));
  return generate({.name = "reduce", .folds = 1, .gives_rows = false}, rows, target,
                  [&](RowKernel& row) { row.write_column(row.fold(op)); });
}

Kernels scan(Prefix prefix, const Rows& rows, const Target& target) {
  return generate({.name = "scan", .folds = 1}, rows, target, [&](RowKernel& row) {
    Var before = row.builder().var("before", row.sum_before());
    row.write_rows([&](const Value& x, const Index&) {
      const Value sums = before + scan_sum(prefix == Prefix::Inclusive ? x : row.shifted(x), 1);
      before += reduce_sum(x, 1);
      return sums;
    });
  });
}

Kernels softmax(const Rows& rows, const Target& target) {
  return generate({.name = "softmax", .folds = 2, .needs_floats = true}, rows, target, [](RowKernel& row) {
    // A row that is all masked must compute neither inf - inf nor 0 / 0.
    const Value greatest = row.fold(ReduceOp::Max), peak = select(greatest == -kInfinity, 0, greatest);
    const auto weight = [&](const Value& x, const Index&) { return exp(x - peak); };
    const Value total = row.fold(ReduceOp::Sum, weight), share = select(total == 0, 0, 1 / total);
    row.write_rows([&](const Value& x, const Index& columns) { return weight(x, columns) * share; });
  });
}

Kernels layer_norm(const LayerNorm& norm, const Rows& rows, const Target& target) {
  const Type weights = norm.weights.value_or(rows.type);
  check(is_float(weights), "layer_norm", fmt::format("the weights must be floats, not {}", name_of(weights)));
  return generate(
      {.name = "layer_norm", .folds = 2, .needs_floats = true}, rows, target, [&](RowKernel& row) {
        Draft& k = row.builder();
        const Value epsilon = k.factor("epsilon", norm.epsilon, row.type());
        const Array gain = k.tensor("gain", weights, {row.length()}, {.alignment = rows.alignment});
        const Array bias = k.tensor("bias", weights, {row.length()}, {.alignment = rows.alignment});
        const Value count = convert(row.length(), row.type());
        const Value mean = row.fold(ReduceOp::Sum) / count;
        // Around the mean, since the difference of two large sums would lose the variance.
        const auto square = [&](const Value& x, const Index&) { return (x - mean) * (x - mean); };
        const Value scale = rsqrt(row.fold(ReduceOp::Sum, square) / count + epsilon);
        row.write_rows([&](const Value& x, const Index& columns) {
          const Value scaled = (x - mean) * scale * convert(gain[columns], row.type());
          return scaled + convert(bias[columns], row.type());
        });
      });
}

}  // namespace heddle::generators
