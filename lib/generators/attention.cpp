// Attention with an online softmax. A workgroup holds a tile of queries and walks along the keys, keeping for
// each query the greatest score so far, the sum of the weights, and the weighted sum of the values. Where a
// sequence has few queries, the tile takes those of all the heads in a group, which then read their keys
// once.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "generators/draft.hpp"
#include "tiles/layouts.hpp"

namespace heddle::generators {
namespace {

constexpr uint32_t kMostHeadSize = 256;
constexpr uint32_t kLeastSide = 16;

struct Tiling {
  uint32_t tokens, heads;  // whose queries a workgroup has
  uint32_t keys;           // of a step
  uint32_t threads;

  uint32_t rows() const { return tokens * heads; }
};

/// The least power of two that covers the size, within bounds.
uint32_t side_for(const Size& size, uint32_t most) {
  return std::bit_ceil(
      static_cast<uint32_t>(std::clamp<int64_t>(size.value.value_or(most), kLeastSide, most)));
}

Tiling tiling_of(const Attention& problem, const Target& target) {
  const bool has_cores = tiles::instruction_for(target, {{problem.type, problem.type}}) != nullptr;
  const uint32_t head_bytes = problem.head_size * size_of(problem.type);
  // Of queries and of keys alike. The sums must fit in registers, and the keys and values in shared memory.
  const uint32_t most_side = !has_cores || head_bytes > 512 ? 16 : head_bytes > 256 ? 32 : 64;
  Tiling tiling{side_for(problem.queries, most_side), 1, side_for(problem.keys, most_side), 0};
  const int64_t queries = problem.queries.value.value_or(0);
  if (queries > 0 && queries <= most_side / problem.group && (queries == 1 || problem.group > 1))
    tiling = {static_cast<uint32_t>(queries), problem.group, tiling.keys, 0};
  // Gathered keys pass through registers, which many wide rows of sums have all but filled.
  if (problem.paged && tiling.rows() > kLeastSide && head_bytes > 128)
    tiling.keys = std::max(tiling.keys / 2, kLeastSide);
  // A wave with 16 whole rows keeps its weights in registers. Fewer than 128 threads would load too slowly.
  tiling.threads = std::max(side_for(tiling.rows(), most_side) / kLeastSide * target.wave_size, 128U);
  return tiling;
}

void check_problem(const Attention& problem) {
  check(problem.type == f16 || problem.type == bf16 || problem.type == f32, "attention",
        fmt::format("the tensors must hold f16, bf16 or f32, not {}", name_of(problem.type)));
  check(problem.head_size >= 1 && problem.head_size <= kMostHeadSize, "attention",
        fmt::format("head_size must be from 1 to {}, not {}", kMostHeadSize, problem.head_size));
  check(problem.group >= 1, "attention", "group must be at least 1");
  if (!problem.paged) return;
  check(problem.paged->page_size >= 1, "attention", "page_size must be at least 1");
  check(!problem.keys.value, "attention", "with a paged cache, the tensor 'lengths' stands in place of keys");
}

class AttentionKernel {
 public:
  AttentionKernel(const Attention& problem, const Tiling& tiling)
      : problem_(problem),
        tiling_(tiling),
        k_("attention"),
        batch_(k_.size("batch", problem.batch)),
        queries_(k_.size("queries", problem.queries)),
        kv_heads_(k_.size("kv_heads", problem.kv_heads)),
        heads_(kv_heads_ * k_.size("group", problem.group)),
        scale_(k_.factor("scale", problem.scale.value_or(1 / std::sqrt(problem.head_size)), f32)),
        q_(declare("q", {batch_, queries_, heads_}, strides_for("q", problem.q_strides))),
        cache_(declare_cache()),
        out_(declare_out()) {
    k_.assume(wide(kv_heads_) * problem.group <= INT32_MAX, "there are more than 2^31 - 1 heads");
    const Value blocks = cdiv(queries_, tiling.tokens);
    k_.grid(wide(batch_) * wide(blocks), heads_ / tiling.heads).threads(tiling.threads);
    sequence_ = problem.batch.value == 1 ? k_.let(i32, 0) : k_.group().x / max(blocks, 1);
    first_ = (k_.group().x - sequence_ * blocks) * tiling.tokens;
    head_ = k_.group().y * tiling.heads;
  }

  Graph build() {
    const uint32_t rows = tiling_.rows();
    const Value length =
        cache_.lengths ? min(max((*cache_.lengths)[sequence_], 0), cache_.keys) : cache_.keys;
    // Each query after those of this tile hides one key from them.
    const Value later = max(queries_ - first_ - tiling_.tokens, 0);
    const Value end = problem_.causal ? length - later : length;
    const Value query = reshape(k_.load(own(q_)), {rows, problem_.head_size});
    const Value gain = scale_ * std::numbers::log2e;

    // A finite start keeps a query that sees no key from computing inf - inf.
    Var peak = k_.var("peak", k_.zeros(f32, {rows, 1}) + std::numeric_limits<float>::lowest());
    Var total = k_.var("total", k_.zeros(f32, {rows, 1}));
    Var sums = k_.var("sums", k_.zeros(f32, {rows, problem_.head_size}));
    k_.for_range(0, end, tiling_.keys, [&](Value start) {
      const std::vector<Index> at = keys_from(start, length);
      const Value score = masked(matmul(query, transpose(k_.load({cache_.k, at}))) * gain, start, length);
      const Value higher = max(peak, reduce_max(score, 1));
      const Value weight = exp2(score - higher), fade = exp2(peak - higher);
      total = total * fade + reduce_sum(weight, 1);
      sums = sums * fade + matmul(convert(weight, problem_.type), k_.load({cache_.v, at}));
      peak = higher;
    });
    const Value mean = convert(sums * select(total == 0, 0, 1 / total), problem_.type);
    const bool has_three_axes = tiling_.tokens > 1 && tiling_.heads > 1;
    k_.store(own(out_), has_three_axes ? reshape(mean, {tiling_.tokens, tiling_.heads, -1}) : mean);
    return k_.done();
  }

 private:
  struct Cache {
    Array k, v;
    Value keys;  // of every sequence, or the most that a row of the table can list
    std::optional<Array> table, lengths;
  };

  std::vector<Value> strides_for(const std::string& name, const std::optional<HeadStrides>& strides) {
    if (!strides) return {};
    return {k_.size(name + "_outer_stride", strides->outer, i64),
            k_.size(name + "_token_stride", strides->token, i64),
            k_.size(name + "_head_stride", strides->head, i64), k_.let(i64, 1)};
  }

  std::vector<Value> with_features(std::vector<Value> extents) {
    extents.push_back(k_.let(i32, problem_.head_size));
    return extents;
  }

  Array declare(const std::string& name, const std::vector<Value>& outer, const std::vector<Value>& strides) {
    const std::vector<Value> extents = with_features(outer);
    return k_.tensor(name, problem_.type, {extents.begin(), extents.end()},
                     {.strides = {strides.begin(), strides.end()}, .alignment = problem_.alignment});
  }

  Cache declare_cache() {
    const std::vector<Value> strides = strides_for("kv", problem_.kv_strides);
    if (!problem_.paged) {
      const Value keys = k_.size("keys", problem_.keys);
      return {declare("k", {batch_, keys, kv_heads_}, strides),
              declare("v", {batch_, keys, kv_heads_}, strides), keys};
    }
    const std::vector extents{k_.size("pages", problem_.paged->pages),
                              k_.size("page_size", problem_.paged->page_size), kv_heads_};
    const Value width = k_.size("table_width", problem_.paged->table_width);
    return {declare("k", extents, strides), declare("v", extents, strides),
            convert(min(wide(width) * wide(extents[1]), INT32_MAX), i32),
            k_.tensor("table", i32, {batch_, width}), k_.tensor("lengths", i32, {batch_})};
  }

  Array declare_out() {
    const std::vector<Value> strides = strides_for("out", problem_.out_strides);
    if (!strides.empty()) k_.assume_distinct("out", with_features({batch_, queries_, heads_}), strides);
    return declare("out", {batch_, queries_, heads_}, strides);
  }

  Index features() const { return window(0, problem_.head_size); }

  /// The workgroup's part of q or out. It has two axes unless it has several tokens and several heads.
  Subscripted own(const Array& tensor) const {
    const bool keeps_heads = tiling_.heads > 1, keeps_tokens = tiling_.tokens > 1 || !keeps_heads;
    return {tensor,
            {sequence_, keeps_tokens ? window(first_, tiling_.tokens) : Index(first_),
             keeps_heads ? window(head_, tiling_.heads) : Index(head_), features()}};
  }

  /// The subscripts of a step's keys or values. Those past the sequence's end read as 0, whatever its last
  /// page holds there.
  std::vector<Index> keys_from(const Value& start, const Value& length) {
    const Value head = tiling_.heads == problem_.group ? k_.group().y : head_ / problem_.group;
    if (!problem_.paged) return {sequence_, window(start, tiling_.keys), head, features()};
    const uint32_t page_size = problem_.paged->page_size;
    const Value offset = k_.iota(tiling_.keys), token = offset + start;
    const Value listed = cache_.table.value()[{sequence_, token / page_size}];
    return {select(offset < length - start, listed, -1), token % page_size, head, features()};
  }

  Value masked(const Value& score, const Value& start, const Value& length) {
    const std::optional<int64_t> keys = problem_.keys.value;
    if (!problem_.causal && keys && *keys % tiling_.keys == 0) return score;
    Value seen = length - start;
    if (problem_.causal) {
      // A row past the last query sees too much, and is never stored.
      const Value token = reshape(k_.iota(tiling_.rows()) / tiling_.heads, {-1, 1});
      seen = seen - (queries_ - 1 - first_) + token;
    }
    return select(k_.iota(tiling_.keys) < seen, score, -std::numeric_limits<double>::infinity());
  }

  const Attention& problem_;
  Tiling tiling_;
  Draft k_;
  Value batch_, queries_, kv_heads_, heads_, scale_;
  Array q_;
  Cache cache_;
  Array out_;
  Value sequence_, first_, head_;  // of the workgroup's first query
};

}  // namespace

Kernels attention(const Attention& problem, const Target& target) {
  check_problem(problem);
  Kernels kernels;
  kernels.push_back(AttentionKernel(problem, tiling_of(problem, target)).build());
  return kernels;
}

}  // namespace heddle::generators
