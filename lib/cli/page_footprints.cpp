// The elements that one workgroup touches, for the page to draw. The access tracer gives each access's offset
// and guards as expressions. They are evaluated for a sample launch, at each thread, trip and element of a
// tile. Nothing runs, so an offset that depends on data or on a variable has no picture, and a guard that
// does is taken to be true. The page says so, and also where the allowance of work cut a loop short.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <tuple>

#include "cli/explain.hpp"
#include "cli/page.hpp"
#include "heddle/views.hpp"
#include "serialize/schema.hpp"

namespace heddle::cli {
namespace {

/// Operations evaluated, for the whole kernel: about a second.
constexpr int64_t kAllowance = 60'000'000;
/// Marking an element counts as so many, which bounds the memory and the size of the page.
constexpr int64_t kCostOfMark = 64;
constexpr int64_t kCostOfTrip = 16;
constexpr int64_t kCostOfIndex = 8;  // for an element of a tile of indices, or of one that it is made from
constexpr int64_t kLargestSample = 512;

/// The element of an operand that an element of a tile is made from. Both count in row-major order.
uint64_t place_in_operand(Op op, const Shape& tile, const Shape& operand, uint64_t flat) {
  if (op == Op::Reshape) return flat;
  if (op == Op::Transpose) {
    const uint64_t columns = tile.back(), rows = operand.back();
    return flat - flat % (rows * columns) + flat % columns * rows + flat / columns % rows;
  }
  uint64_t place = 0, stride = 1;
  for (size_t back = 1; back <= operand.size(); ++back) {
    const uint32_t extent = operand[operand.size() - back];
    place += flat % extent * stride;
    stride *= extent;
    flat /= tile[tile.size() - back];
  }
  return place;
}

/// The values of the leaves, at one point of one launch.
class Sample {
 public:
  /// Integers that are not given get one value: the largest power of two that the assumptions allow.
  Sample(const Graph& graph, const runtime::Inputs& given, uint32_t thread_count) : graph_(graph) {
    threads = graph.has_fixed_threads() ? graph.threads : Dim3{thread_count, 1, 1};
    const auto holds = [&](const Assumption& assumption) { return at(assumption.condition) != 0; };
    for (int64_t value = kLargestSample; value > 0 && !is_allowed_; value /= 2) {
      choose(given, value);
      is_allowed_ = std::ranges::all_of(graph.assumptions, holds);
    }
    if (!is_allowed_) choose(given, kLargestSample);
  }

  int64_t at(Expr e) const {
    return evaluate(graph_.exprs, e, [this](const Expression& leaf) { return bits_of(leaf); }).as_integer();
  }
  /// The bits of a tile's elements.
  std::vector<uint64_t> elements_of(Expr tile) const {
    const ExprPool& pool = graph_.exprs;
    const std::vector<Expr> parts = parts_of(pool, tile);
    std::map<Expr, std::vector<uint64_t>> known;
    for (const Expr part : parts | std::views::reverse) {
      const Expression& e = pool[part];
      const auto element = [&](uint64_t flat) {
        if (e.operands().empty()) return e.op == Op::Iota ? flat : bits_of(e);
        std::array<uint64_t, 3> in{};
        std::ranges::transform(e.operands(), in.begin(), [&](Expr operand) {
          return known[operand][place_in_operand(e.op, pool.shape(part), pool.shape(operand), flat)];
        });
        return evaluate(e.op, e.type, pool.type(e.operand[e.op == Op::Select ? 1 : 0]), in[0], in[1], in[2]);
      };
      std::vector<uint64_t>& elements = known[part];
      while (elements.size() < element_count(pool.shape(part))) elements.push_back(element(elements.size()));
    }
    return known[tile];
  }
  void set(Expr value, int64_t number) {
    values_[graph_.exprs[value].payload] = Scalar::of_integer(graph_.exprs.type(value), number).bits;
  }

  std::string describe() const {
    std::vector<std::string> scalars;
    for (ParameterId id{0}; graph_.parameters.contains(id); ++id.index) {
      if (!graph_[id].tensor && !graph_[id].definition && is_integer(graph_[id].type))
        scalars.push_back(fmt::format("{}={}", graph_[id].name, to_string(parameters_[id.index])));
    }
    return fmt::format("the {} threads of workgroup ({}) of {}{}{}{}", fmt::join(threads, " x "),
                       fmt::join(group_, ", "), fmt::join(groups_, " x "), scalars.empty() ? "" : ", with ",
                       fmt::join(scalars, " "), is_allowed_ ? "" : ", which an assumption forbids");
  }

  Dim3 threads{};
  Dim3 thread{};

 private:
  void choose(const runtime::Inputs& given, int64_t value) {
    parameters_.clear();
    for (const Parameter& parameter : graph_.parameters) {
      const auto input = given.find(parameter.name);
      const Scalar* scalar = input != given.end() ? std::get_if<Scalar>(&input->second) : nullptr;
      const bool is_size = is_integer(parameter.type) && size_of(parameter.type) > 1;
      parameters_.push_back(scalar ? *scalar
                                   : Scalar::of_integer(parameter.type, parameter.tensor ? 0
                                                                        : is_size        ? value
                                                                                         : 1));
    }
    for (uint32_t axis = 0; axis < 3 && !graph_.foreign; ++axis) {
      groups_[axis] = std::clamp<int64_t>(at(graph_.grid[axis]), 1, INT32_MAX);
      group_[axis] = (groups_[axis] - 1) / 2;
    }
    for (ParameterId id{0}; graph_.parameters.contains(id); ++id.index) {
      if (graph_[id].definition)
        parameters_[id.index] = Scalar::of_integer(graph_[id].type, at(graph_[id].definition));
    }
  }

  uint64_t bits_of(const Expression& leaf) const {
    switch (leaf.op) {
      case Op::Constant: return leaf.payload;
      case Op::Parameter: return parameters_[leaf.payload].bits;
      case Op::Thread: return thread[leaf.payload];
      case Op::Threads: return threads[leaf.payload];
      case Op::Group: return group_[leaf.payload];
      case Op::Groups: return groups_[leaf.payload];
      case Op::Value: return values_.at(leaf.payload);
      default: return 0;  // an address
    }
  }

  const Graph& graph_;
  std::vector<Scalar> parameters_;
  Dim3 groups_ = {2, 1, 1};
  Dim3 group_{};
  std::map<uint64_t, uint64_t> values_;
  bool is_allowed_ = false;
};

/// The accesses of one kind that one line makes to one buffer.
struct Site {
  std::map<int64_t, bool> elements;  // by their offsets: whether one is touched on the first trip
  std::string offset;                // of the first access, in words
  uint32_t accesses = 0;
  uint32_t undrawn = 0;
  bool may_be_fewer = false;
  bool is_cut_short = false;
};

/// Marks the elements of one access.
class Marker {
 public:
  Marker(AccessTrace& trace, Sample& sample, const Access& access, Site& site, int64_t allowance)
      : trace_(trace),
        graph_(trace.graph()),
        sample_(sample),
        access_(access),
        site_(site),
        allowance_(allowance),
        element_(size_of(graph_[graph_[access.buffer].view].element)),
        cost_(kCostOfMark * std::max<int64_t>(access.size / element_, 1)) {}

  void run() {
    const Footprint& footprint = trace_.footprint(access_);
    const std::vector<Expr>& indices = footprint.path[0].indices;
    if (!element_of(graph_, access_)) find_axes(indices);
    for (const NodeId id : trace_.loops_around(access_.node)) {
      const auto* loop = graph_[id].as<ops::For>();
      if (loop == nullptr || !needs(loop->begin) || !needs(loop->step)) continue;
      known_.insert(loop->counter);
      loops_.push_back({loop, needs(loop->end)});
    }
    offset_ = footprint.offset;
    if (!needs(offset_) || !std::ranges::all_of(picked_, [&](const Picked& axis) {
          return needs(axis.by) && needs(axis.extent);
        }))
      return void(++site_.undrawn);
    std::vector<Expr> guards = footprint.guards;
    guards.push_back(is_inside(graph_, access_.view, indices));
    for (const Expr guard : guards) needs(guard) ? guards_.push_back(guard) : void(site_.may_be_fewer = true);
    mark_threads();
  }

 private:
  struct Counted {
    const ops::For* loop;
    bool has_end;
  };

  /// An axis that a tile indexes.
  struct Picked {
    Expr index;
    Expr extent;
    Expr by;
  };

  void find_axes(const std::vector<Expr>& indices) {
    known_.insert(indices.begin(), indices.end());
    const std::vector<Expr> extents = extents_of(graph_, access_.view);
    const Selection* selection = selection_of(graph_[access_.node]);
    for (uint32_t axis = 0; axis < indices.size(); ++axis) {
      if (selection != nullptr && std::ranges::binary_search(selection->axes, axis)) {
        picked_.push_back({indices[axis], extents[axis], selection->indices[picked_.size()]});
        for (const Expr part : parts_of(graph_.exprs, picked_.back().by))
          cost_of_picks_ += kCostOfIndex * static_cast<int64_t>(element_count(graph_.exprs.shape(part)));
      } else {
        tile_.push_back(indices[axis]);
        shape_.push_back(graph_.exprs.as_integer(extents[axis]).value_or(1));
      }
    }
  }

  /// Whether it can be evaluated. If so, notes what that takes.
  bool needs(Expr e) {
    const std::vector<Expr> parts = parts_of(graph_.exprs, e);
    const auto is_unknown = [&](Expr part) {
      const Op op = graph_.exprs[part].op;
      return op == Op::Pack || op == Op::Unpack || (op == Op::Value && !known_.contains(part));
    };
    if (std::ranges::any_of(parts, is_unknown)) return false;
    cost_ += std::ssize(parts);
    differs_by_thread_ |=
        std::ranges::any_of(parts, [&](Expr part) { return graph_.exprs[part].op == Op::Thread; });
    return true;
  }

  void mark_threads() {
    const auto [x, y, z] = differs_by_thread_ ? sample_.threads : Dim3{1, 1, 1};
    const int64_t share = allowance_ / (int64_t{x} * y * z);
    int64_t left = allowance_;
    for (uint32_t flat = 0; flat < x * y * z; ++flat) {
      // Where a thread's share is too small for one element, the first threads get one each.
      work_ = left > 0 ? std::max(share, cost_ + kCostOfTrip * std::ssize(loops_)) : 0;
      left -= work_;
      sample_.thread = {flat % x, flat / x % y, flat / x / y};
      mark_trips(0, true);
    }
  }

  bool spend(int64_t work) {
    work_ -= work;
    site_.is_cut_short |= work_ < 0;
    return work_ >= 0;
  }

  void mark_trips(size_t depth, bool is_first) {
    if (depth == loops_.size()) return picked_.empty() ? mark_tile(is_first) : mark_picks(is_first);
    const auto [loop, has_end] = loops_[depth];
    const int64_t begin = sample_.at(loop->begin), step = sample_.at(loop->step);
    const int64_t end = has_end ? sample_.at(loop->end) : INT64_MAX;
    for (int64_t counter = begin; counter < end && spend(kCostOfTrip);) {
      sample_.set(loop->counter, counter);
      mark_trips(depth + 1, is_first && counter == begin);
      site_.is_cut_short |= !has_end;
      if (!has_end || step <= 0 || __builtin_add_overflow(counter, step, &counter)) break;
    }
  }

  void mark_picks(bool is_first) {
    if (!spend(cost_of_picks_)) return;
    std::vector<std::vector<uint64_t>> picks;
    picks.reserve(picked_.size());
    for (const Picked& axis : picked_) picks.push_back(sample_.elements_of(axis.by));
    for (size_t pick = 0; pick < picks[0].size() && spend(cost_); ++pick) {
      bool is_inside = true;
      for (size_t i = 0; i < picked_.size(); ++i) {
        const int64_t index = Scalar{graph_.exprs.type(picked_[i].by), picks[i][pick]}.as_integer();
        is_inside &= index >= 0 && index < sample_.at(picked_[i].extent);
        sample_.set(picked_[i].index, index);
      }
      if (is_inside) mark_tile(is_first);
    }
  }

  void mark_tile(bool is_first) {
    for (uint64_t flat = 0, count = element_count(shape_); flat < count && spend(cost_); ++flat) {
      uint64_t rest = flat;
      for (size_t axis = shape_.size(); axis-- > 0; rest /= shape_[axis]) {
        if (graph_.exprs[tile_[axis]].op == Op::Value)
          sample_.set(tile_[axis], static_cast<int64_t>(rest % shape_[axis]));
      }
      if (!std::ranges::all_of(guards_, [&](Expr guard) { return sample_.at(guard) != 0; })) continue;
      const int64_t offset = std::clamp(sample_.at(offset_), INT64_MIN / 4, INT64_MAX / 4);
      for (int64_t at = offset / element_; at <= (offset + access_.size - 1) / element_; ++at)
        site_.elements[at] |= is_first;
    }
  }

  AccessTrace& trace_;
  Graph& graph_;
  Sample& sample_;
  const Access& access_;
  Site& site_;
  const int64_t allowance_;
  const int64_t element_;  // bytes
  int64_t cost_;           // of one element

  std::set<Expr> known_;
  std::vector<Counted> loops_;
  std::vector<Picked> picked_;
  int64_t cost_of_picks_ = 0;
  std::vector<Expr> tile_;  // the indices on the other axes
  Shape shape_;
  Expr offset_;
  std::vector<Expr> guards_;
  bool differs_by_thread_ = false;
  int64_t work_ = 0;  // that the thread has left
};

/// Rows of [first element, count, whether on the first trip].
Json runs_of(const std::map<int64_t, bool>& elements) {
  std::vector<std::vector<int64_t>> runs;
  for (const auto& [at, is_first] : elements) {
    if (runs.empty() || runs.back()[0] + runs.back()[1] != at || (runs.back()[2] != 0) != is_first)
      runs.push_back({at, 0, is_first});
    ++runs.back()[1];
  }
  return runs;
}

std::vector<int64_t> values_of(const Sample& sample, std::span<const Expr> exprs) {
  std::vector<int64_t> values;
  for (const Expr e : exprs) values.push_back(sample.at(e));
  return values;
}

Json buffer_of(const Graph& graph, const Sample& sample, BufferId id, const std::vector<Json>& sites) {
  const Buffer& buffer = graph[id];
  const View& view = graph[buffer.view];
  Json json = Json()
                  .set("name", buffer.name)
                  .set("space", yaml::names_of(buffer.space)[static_cast<size_t>(buffer.space)])
                  .set("element", name_of(view.element))
                  .set("sites", sites);
  if (buffer.extent != Buffer::Extent::Declared) return json;
  return json.set("extents", values_of(sample, extents_of(graph, buffer.view)))
      .set("strides", values_of(sample, std::get<maps::Strided>(graph[view.map].how).strides));
}

}  // namespace

Json footprints_of(Graph graph, const runtime::Inputs& given, uint32_t threads) {
  simplify(graph);
  AccessTrace trace(graph);
  Sample sample(graph, given, threads);
  std::map<BufferId, std::map<std::pair<uint32_t, AccessKind>, Site>> sites;
  for (const Access& access : trace.accesses()) {
    Site& site = sites[access.buffer][{graph[access.node].place.line, access.kind}];
    if (site.accesses++ == 0) site.offset = describe_offset(trace, access);
    Marker(trace, sample, access, site, kAllowance / std::ssize(trace.accesses())).run();
  }
  std::vector<Json> buffers;
  for (const auto& [buffer, by_line] : sites) {
    std::vector<Json> listed;
    for (const auto& [key, site] : by_line) {
      listed.push_back(Json()
                           .set("line", key.first)
                           .set("verb", verb_for(key.second))
                           .set("offset", site.offset)
                           .set("accesses", site.accesses)
                           .set("undrawn", site.undrawn)
                           .set("may_be_fewer", site.may_be_fewer)
                           .set("is_cut_short", site.is_cut_short)
                           .set("runs", runs_of(site.elements)));
    }
    buffers.push_back(buffer_of(graph, sample, buffer, listed));
  }
  return Json().set("launch", sample.describe()).set("buffers", buffers);
}

}  // namespace heddle::cli
