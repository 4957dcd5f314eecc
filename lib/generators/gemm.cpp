// GEMM. The work is a list of tiles of d, each of which takes a number of steps along k. A schedule deals the
// steps out to workgroups. One that has all of a tile's steps finishes it: scales it, adds c, runs the
// epilogue and stores. One that has only some leaves its sums in a slot of the workspace, and a second launch
// adds each tile's slots, in a fixed order, and finishes it. So no workgroup waits for another, nothing is
// atomic, and results repeat from run to run.
//
// A column-major d is worked out as its transpose, transpose(b) @ transpose(a), so that the rows of a tile
// always lie along memory. Only the parameters and the epilogue see the problem as it was given.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "generators/draft.hpp"
#include "narrow.hpp"

namespace heddle::generators {
namespace {

constexpr int64_t kMostGridRows = 65535;  // on any target
constexpr int kMostSplits = 64;           // that are chosen unasked
constexpr uint32_t kFixUpRows = 16;       // of a workgroup of the second launch
constexpr uint32_t kScaleBlock = ops::MatMul::kScaleBlock;

Type sum_type(const Gemm& problem) { return product_type(problem.a.type); }

/// Of alpha, beta and the tile that the epilogue gets.
Type scaled_type(const Gemm& problem) {
  return is_float(problem.a.type) || problem.d.type == i32 ? sum_type(problem) : f32;
}

void check_types(const Gemm& problem) {
  const Type a = problem.a.type, b = problem.b.type;
  check((is_float(a) || is_narrow(a) || a == i8) && a != e8m0, "gemm",
        fmt::format("a must hold floats with a sign, i8, i4 or u4, not {}", name_of(a)));
  check(can_multiply(a, b), "gemm",
        fmt::format("a and b must hold one type, or narrow ones of one kind, not {} and {}", name_of(a),
                    name_of(b)));
  const Matrix c = problem.c.value_or(problem.d);
  check(problem.d.type != boolean && c.type != boolean, "gemm", "c and d must hold numbers, not bool");
  check(!c.scaled && !problem.d.scaled && (!has_scales(problem) || (is_narrow(a) && is_float(a))), "gemm",
        "only an a or a b of narrow floats can be scaled");
}

void check_problem(const Gemm& problem, const GemmTiling& tiling, const Target& target) {
  check_types(problem);
  check(tiling.m > 0 && tiling.n > 0 && tiling.k > 0, "gemm", "a tile's extents must be at least 1");
  const auto whole = [](Type type) { return is_packed(type) ? group_of(type).elements : 1; };
  const uint32_t step =
      has_scales(problem) ? kScaleBlock : std::max(whole(problem.a.type), whole(problem.b.type));
  check(tiling.k % step == 0, "gemm",
        fmt::format("a step along k must be a multiple of {}, not {}", step, tiling.k));
  check((problem.d.transposed ? tiling.m : tiling.n) % whole(problem.d.type) == 0, "gemm",
        "a tile must cover whole bytes of d");
  check(tiling.threads > 0 && tiling.threads % target.wave_size == 0, "gemm",
        fmt::format("the threads must be whole waves of {}, not {}", target.wave_size, tiling.threads));
  check(!problem.parts || problem.schedule != Schedule::Tiles, "gemm",
        "parts are for the schedules SplitK and StreamK");
}

/// A matrix parameter, which is read as if it lay as d does.
class Operand {
 public:
  Operand(Draft& k, const std::string& name, const Matrix& matrix, const Gemm& problem, const Value& batch,
          const Value& rows, const Value& columns)
      : transposed_(matrix.transposed),
        lies_as_d_(transposed_ == problem.d.transposed),
        extents_{batch, transposed_ ? columns : rows, transposed_ ? rows : columns},
        strides_(strides_for(k, name, matrix)),
        array_(k.tensor(name, matrix.type, {extents_.begin(), extents_.end()},
                        {.strides = {strides_.begin(), strides_.end()}, .alignment = problem.alignment})) {}

  /// They lie as [batch, lines, blocks of k], however the matrix does. A matrix that the batches share has
  /// one set of them.
  void declare_scales(Draft& k, const std::string& name, const Value& lines, const Value& depth,
                      uint32_t alignment) {
    const Value blocks = cdiv(depth, kScaleBlock), all = wide(lines) * wide(blocks);
    const Value batch = strides_.empty() ? all : select(strides_[0] == 0, 0, all);
    scales_ = k.tensor(name, e8m0, {extents_[0], lines, blocks},
                       {.strides = {batch, blocks, 1}, .alignment = alignment});
  }

  /// One step of a product, of which this is the left or the right operand.
  Value factor(const Value& batch, const Index& lines, const Value& step, uint32_t depth,
               bool is_left) const {
    const Index inner = window(step * depth, depth);
    const Value tile = is_left ? load(batch, lines, inner) : load(batch, inner, lines);
    if (!scales_) return tile;
    const Value scales =
        (*scales_)[{batch, lines, window(step * (depth / kScaleBlock), depth / kScaleBlock)}];
    return scaled(tile, is_left ? scales : transpose(scales));
  }

  Value load(const Value& batch, const Index& rows, const Index& columns) const {
    return lies_as_d_ ? array_[{batch, rows, columns}] : transpose(array_[{batch, columns, rows}]);
  }

  /// Of d itself.
  void store(const GemmTile& tile) const { array_[{tile.batch, tile.rows, tile.columns}] = tile.values; }

  void assume_distinct(Draft& k, const std::string& name) const {
    if (!strides_.empty()) k.assume_distinct(name, extents_, strides_);
  }

 private:
  std::vector<Value> strides_for(Draft& k, const std::string& name, const Matrix& matrix) const {
    if (!matrix.leading && !matrix.batch_stride) return {};
    const Value leading = matrix.leading ? k.size("ld" + name, *matrix.leading) : extents_[2];
    k.assume(leading >= extents_[2], fmt::format("ld{0} is less than the length of a {1} of {0}", name,
                                                 transposed_ ? "column" : "row"));
    const Value batch = matrix.batch_stride ? k.size("stride_" + name, *matrix.batch_stride, i64)
                                            : wide(leading) * wide(extents_[1]);
    return {batch, leading, k.let(i32, 1)};
  }

  bool transposed_, lies_as_d_;
  std::vector<Value> extents_;
  std::vector<Value> strides_;  // none if it has no gaps
  Array array_;
  std::optional<Array> scales_;
};

GemmTiling as_d_lies(GemmTiling tiling, const Gemm& problem) {
  if (problem.d.transposed) std::swap(tiling.m, tiling.n);
  return tiling;
}

GemmTile turned(const GemmTile& tile) {
  return {transpose(tile.values), tile.batch, tile.columns, tile.rows};
}

/// The first element of a tile of d.
struct Corner {
  Value batch, row, column;
};

/// Builds one kernel of a GEMM. All have the same parameters, which the constructor declares.
class GemmKernel {
 public:
  GemmKernel(const Gemm& problem, const GemmTiling& tiling, const std::string& suffix)
      : problem_(problem),
        tiling_(as_d_lies(tiling, problem)),
        k_("gemm", suffix),
        size_{k_.size("batch", problem.batch), k_.size("m", problem.m), k_.size("n", problem.n),
              k_.size("k", problem.k)},
        alpha_(k_.factor("alpha", problem.alpha, scaled_type(problem))),
        beta_(k_.factor("beta", problem.beta, scaled_type(problem))),
        a_(k_, "a", problem.a, problem, size_.batch, size_.m, size_.k),
        b_(k_, "b", problem.b, problem, size_.batch, size_.k, size_.n),
        c_(declare_c()),
        d_(k_, "d", problem.d, problem, size_.batch, size_.m, size_.n),
        down_(cdiv(is_turned() ? size_.n : size_.m, tiling_.m)),
        across_(cdiv(is_turned() ? size_.m : size_.n, tiling_.n)),
        tiles_(wide(size_.batch) * wide(down_) * wide(across_)),
        steps_(cdiv(size_.k, tiling.k)) {
    d_.assume_distinct(k_, "d");
    if (problem.a.scaled) a_.declare_scales(k_, "a_scale", size_.m, size_.k, problem.alignment);
    if (problem.b.scaled) b_.declare_scales(k_, "b_scale", size_.n, size_.k, problem.alignment);
    if (problem.schedule == Schedule::SplitK) declare_splits();
    if (problem.schedule == Schedule::StreamK) declare_streams();
    if (problem.epilogue) {
      epilogue_ = problem.epilogue(k_, size_);
      check(epilogue_ != nullptr, "gemm", "the epilogue gave no function");
    }
    k_.threads(tiling.threads);
  }

  Graph whole_tiles() {
    const Corner corner = corner_of(spread_tiles(1));
    finish(corner, multiply(corner, 0, steps_), tiling_.m);
    return k_.done();
  }

  Graph split_tiles() {
    const Place place = spread_tiles(parts_);
    const Value part = k_.group().z, each = cdiv(steps_, parts_);
    const Value first = convert(min(wide(part) * wide(each), wide(steps_)), i32);
    const Value sums = multiply(corner_of(place), first, first + min(each, steps_ - first));
    keep(wide(number_of(place)) * wide(parts_) + wide(part), sums);
    return k_.done();
  }

  Graph add_splits() {
    k_.grid(tiles_, tiling_.m / strip());
    const Value tile = k_.group().x, first = wide(tile) * wide(parts_);
    Var sums = k_.var("sums", kept(first));
    k_.for_range(1, parts_, [&](Value part) { sums += kept(first + wide(part)); });
    finish_strip(tile, sums);
    return k_.done();
  }

  /// A workgroup's share may begin inside one tile and end inside another. It has a slot for each: the first
  /// for a tile that another began, and the second for one that it began itself.
  Graph stream_tiles() {
    k_.grid(cdiv(all_steps_, share_));
    const Value worker = k_.group().x, begin = worker * share_;
    const Value end = begin + min(share_, all_steps_ - begin);
    k_.for_range(begin / span_, (end - 1) / span_ + 1, [&](Value tile) {
      const Corner corner = corner_of(place_of(tile));
      const Value first = max(begin - tile * span_, 0), last = min(end - tile * span_, span_);
      const Value sums = multiply(corner, first, min(last, steps_));
      k_.when(
          last - first == span_, [&] { finish(corner, sums, tiling_.m); },
          [&] { keep(2 * wide(worker) + wide(first == 0), sums); });
    });
    return k_.done();
  }

  /// There is a workgroup for each end of a share. The first that falls inside a tile finishes that tile.
  Graph add_streams() {
    k_.grid(cdiv(all_steps_, share_) - 1, tiling_.m / strip());
    const Value worker = k_.group().x, end = (worker + 1) * share_;
    const Value tile = end / span_, begin = tile * span_;
    k_.when((begin < end) & (begin >= end - share_), [&] {
      Var sums = k_.var("sums", kept(2 * wide(worker) + 1));
      k_.for_range(worker + 1, (begin + span_ - 1) / share_ + 1,
                   [&](Value later) { sums += kept(2 * wide(later)); });
      finish_strip(tile, sums);
    });
    return k_.done();
  }

 private:
  /// Of a tile, counted in tiles.
  struct Place {
    Value batch, down, across;
  };

  bool is_turned() const { return problem_.d.transposed; }

  std::optional<Operand> declare_c() {
    if (problem_.beta.value == 0.0) return std::nullopt;
    return Operand(k_, "c", problem_.c.value_or(problem_.d), problem_, size_.batch, size_.m, size_.n);
  }

  void declare_parts(const Value& chosen) {
    parts_ = problem_.parts ? k_.size("parts", *problem_.parts) : chosen;
    k_.assume(parts_ >= 1, "parts must be at least 1");
  }

  /// Unasked, as many as fill the compute units and leave each two steps.
  void declare_splits() {
    const Value filling = convert(min(problem_.compute_units / max(tiles_, 1), kMostSplits), i32);
    declare_parts(max(min(filling, steps_ / 2), 1));
    k_.assume(parts_ <= kMostGridRows, fmt::format("a tile can be split in {} parts at most", kMostGridRows));
    k_.assume(tiles_ <= INT32_MAX, "there are more than 2^31 - 1 tiles");
    workspace_ = k_.workspace(sum_type(problem_), {tiles_ * wide(parts_), tiling_.m, tiling_.n});
  }

  void declare_streams() {
    declare_parts(k_.size("compute_units", problem_.compute_units));
    span_ = max(steps_, 1);
    k_.assume(convert(tiles_, f64) * convert(span_, f64) <= INT32_MAX,
              "stream-K takes at most 2^31 - 1 steps in all");
    all_steps_ = convert(tiles_, i32) * span_;
    share_ = max(cdiv(all_steps_, parts_), 1);
    workspace_ = k_.workspace(sum_type(problem_), {2 * wide(cdiv(all_steps_, share_)), tiling_.m, tiling_.n});
  }

  /// Gives each tile `depth` workgroups, along z. A single matrix gets a grid of its own shape, which the
  /// compiler can order for the cache. Batches lie along x, the only axis that is long enough for any number.
  Place spread_tiles(const Arg& depth) {
    const Size& width = is_turned() ? problem_.m : problem_.n;
    if (problem_.batch.value == 1 && width.value.value_or(0) <= kMostGridRows * tiling_.n) {
      k_.grid(down_, across_, depth);
      return {k_.let(i32, 0), k_.group().x, k_.group().y};
    }
    k_.grid(tiles_, 1, depth);
    return place_of(k_.group().x);
  }

  Place place_of(const Value& tile) {
    const Value down = max(down_, 1), across = max(across_, 1), column = tile / down;
    if (problem_.batch.value == 1) return {k_.let(i32, 0), tile % down, column};
    return {column / across, tile % down, column % across};
  }

  Value number_of(const Place& place) const {
    return (place.batch * across_ + place.across) * down_ + place.down;
  }

  Corner corner_of(const Place& place) const {
    return {place.batch, place.down * tiling_.m, place.across * tiling_.n};
  }

  /// As in BLAS, a and b are not read where alpha is 0.
  Value multiply(const Corner& corner, const Arg& first, const Arg& last) {
    Var sums = k_.var("sums", k_.zeros(sum_type(problem_), {tiling_.m, tiling_.n}));
    k_.for_range(first, select(alpha_ == 0, 0, last), [&](Value step) {
      const Index rows = window(corner.row, tiling_.m), columns = window(corner.column, tiling_.n);
      const Value left = (is_turned() ? b_ : a_).factor(corner.batch, rows, step, tiling_.k, true);
      const Value right = (is_turned() ? a_ : b_).factor(corner.batch, columns, step, tiling_.k, false);
      sums += matmul(left, right);
    });
    return sums;
  }

  void finish(const Corner& corner, const Value& sums, uint32_t rows) {
    const Type type = scaled_type(problem_);
    GemmTile tile{convert(sums, type), corner.batch, window(corner.row, rows),
                  window(corner.column, tiling_.n)};
    if (problem_.alpha.value != 1.0) tile.values = alpha_ * tile.values;
    if (c_) tile.values = plus_c(tile);
    if (epilogue_) tile.values = is_turned() ? transpose(after_epilogue(turned(tile))) : after_epilogue(tile);
    tile.values = rounded(tile.values, type, problem_.d.type);
    d_.store(tile);
  }

  Value after_epilogue(const GemmTile& tile) {
    return k_.broadcast(convert(epilogue_(tile), scaled_type(problem_)),
                        {tile.rows.length.value(), tile.columns.length.value()});
  }

  Value plus_c(const GemmTile& tile) {
    const auto sum = [&] {
      const Value old = convert(c_.value().load(tile.batch, tile.rows, tile.columns), scaled_type(problem_));
      return tile.values + (problem_.beta.value == 1.0 ? old : beta_ * old);
    };
    if (problem_.beta.value) return sum();
    return k_.choose(beta_ != 0, sum, [&] { return tile.values; });
  }

  void keep(const Value& slot, const Value& sums) {
    workspace_.value()[{slot, window(0, tiling_.m), window(0, tiling_.n)}] = sums;
  }

  // The second launch cuts each tile into strips, along y, since it has little else to run side by side.

  uint32_t strip() const { return tiling_.m % kFixUpRows == 0 ? kFixUpRows : tiling_.m; }

  Value kept(const Value& slot) {
    return workspace_.value()[{slot, window(k_.group().y * strip(), strip()), window(0, tiling_.n)}];
  }

  void finish_strip(const Value& tile, const Value& sums) {
    Corner corner = corner_of(place_of(tile));
    corner.row = corner.row + k_.group().y * strip();
    finish(corner, sums, strip());
  }

  const Gemm& problem_;
  GemmTiling tiling_;
  Draft k_;
  GemmSizes size_;
  Value alpha_, beta_;
  Operand a_, b_;
  std::optional<Operand> c_;
  Operand d_;
  Value down_, across_, tiles_;  // counts of tiles; the last is an i64
  Value steps_;                  // of a tile
  Value parts_;
  Value span_, all_steps_, share_;  // of stream-K, where a tile counts as a step even if k is 0
  std::optional<Array> workspace_;
  std::function<Value(const GemmTile&)> epilogue_;
};

}  // namespace

Kernels gemm(const Gemm& problem, const Target& target) {
  const GemmTiling tiling = tiling_for(problem, target);
  check_problem(problem, tiling, target);
  Kernels kernels;
  const auto add = [&](const std::string& suffix, Graph (GemmKernel::*build)()) {
    GemmKernel kernel(problem, tiling, suffix);
    kernels.push_back((kernel.*build)());
  };
  switch (problem.schedule) {
    case Schedule::Tiles: add("", &GemmKernel::whole_tiles); break;
    case Schedule::SplitK:
      add("", &GemmKernel::split_tiles);
      add("_fix_up", &GemmKernel::add_splits);
      break;
    case Schedule::StreamK:
      add("", &GemmKernel::stream_tiles);
      add("_fix_up", &GemmKernel::add_streams);
      break;
  }
  return kernels;
}

}  // namespace heddle::generators
