// Each access becomes an address under constraints (sites.cpp). Those that differ by even steps are rolled
// into one (reroll.cpp), and projected onto the launch (project.cpp). The needs of all the arithmetic on the
// way go through the same two steps, and become the conditions.
#include "ranges/ranges.hpp"

#include "ranges/classify.hpp"
#include "ranges/opaque.hpp"
#include "ranges/reroll.hpp"
#include "ranges/sites.hpp"
#include "recover/recover.hpp"

namespace heddle::ranges {
namespace {

/// An index that depends on data and spans this much is taken as knowing no bounds.
constexpr int64_t kUnboundedSpan = 1 << 30;
constexpr size_t kMostConditions = 256;

template <class Item>
void sort_unique(std::vector<Item>& items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

Range dense_range(BufferId buffer, Poly alive, Poly low, Poly end) {
  return {.buffer = buffer, .alive = alive, .low = low, .end = end, .runs = {{low}, end - low}};
}

/// One range around two, of which either may be empty.
Range hull_of(const Range& a, const Range& b) {
  const auto pick = [&](Poly first, Poly second, Poly both) {
    return a.alive == b.alive ? both : select(a.alive, select(b.alive, both, first), second);
  };
  Range hull = dense_range(a.buffer == b.buffer ? a.buffer : BufferId{}, either(a.alive, b.alive),
                           pick(a.low, b.low, min(a.low, b.low)), pick(a.end, b.end, max(a.end, b.end)));
  return hull;
}

void add_range(std::vector<Range>& ranges, Range range) {
  const auto same = std::ranges::find_if(ranges, [&](const Range& other) {
    return other.low == range.low && other.end == range.end && other.runs == range.runs &&
           other.filled == range.filled && other.gapped == range.gapped;
  });
  if (same == ranges.end()) return ranges.push_back(std::move(range));
  same->is_sure =
      same->alive == range.alive ? same->is_sure || range.is_sure : same->is_sure && range.is_sure;
  same->alive = either(same->alive, range.alive);
  std::ranges::copy(range.lines, std::back_inserter(same->lines));
}

/// Gives up the gaps between ranges, first in the buffers that have most.
void limit_count(std::vector<Range>& ranges) {
  while (ranges.size() > kMostRanges) {
    std::map<BufferId, std::vector<size_t>> by_buffer;
    for (size_t i = 0; i < ranges.size(); ++i) by_buffer[ranges[i].buffer].push_back(i);
    std::vector<size_t> merged = std::ranges::max_element(by_buffer, {}, [](const auto& entry) {
                                   return entry.second.size();
                                 })->second;
    if (merged.size() == 1) merged = {ranges.size() - 2, ranges.size() - 1};
    for (; merged.size() > 1; merged.pop_back()) {
      Range& kept = ranges[merged[0]];
      Range hull = hull_of(kept, ranges[merged.back()]);
      hull.lines = std::move(kept.lines);
      std::ranges::copy(ranges[merged.back()].lines, std::back_inserter(hull.lines));
      kept = std::move(hull);
      ranges.erase(ranges.begin() + static_cast<ptrdiff_t>(merged.back()));
    }
  }
}

class Deriver {
 public:
  Deriver(Graph& graph, Algebra& algebra)
      : graph_(graph), algebra_(algebra), atoms_(algebra), reader_(graph, atoms_) {}

  /// The graph is only right for launches that meet the premises.
  void derive(Derivation& result, std::span<const Expr> premises) {
    // First, while there is room for their formulas.
    for (const Access& access : global_accesses(graph_)) {
      if (access.kind != AccessKind::Write) add_range(result.coarse.reads, whole(access.buffer));
      if (access.writes()) add_range(result.coarse.writes, whole(access.buffer));
    }
    limit_count(result.coarse.reads);
    limit_count(result.coarse.writes);
    try {
      sites_ = find_sites(graph_, atoms_, reader_);
      std::vector<bool> sees_launch(sites_.size());
      for (size_t i = 0; i < sites_.size(); ++i)
        sees_launch[i] = sites_[i].kind != AccessKind::Write && !reads_own_write(sites_, i, atoms_, reader_);
      result.precise = {conditions(premises), ranges_of([&](size_t i) { return sees_launch[i]; }),
                        ranges_of([&](size_t i) { return sites_[i].writes(); })};
      result.classification = classify(graph_, result.precise, sites_, sees_launch, atoms_);
    } catch (const TooLarge&) {
      result.precise = result.coarse;
      result.classification = classify(graph_, result.precise, {}, {}, atoms_);
    }
    result.variables = reader_.variables();
  }

 private:
  /// All the bytes that a buffer may have.
  Range whole(BufferId id) {
    auto found = wholes_.find(id);
    if (found == wholes_.end()) {
      Range range = dense_range(id, 0, 0, kEndOfMemory);
      try {
        if (id) range = extent_of(id).value_or(range);
      } catch (const TooLarge&) {  // NOLINT(bugprone-empty-catch): any byte it is
      }
      found = wholes_.emplace(id, std::move(range)).first;
    }
    return found->second;
  }

  std::optional<Range> extent_of(BufferId id) {
    const Buffer& buffer = graph_[id];
    if (buffer.extent != Buffer::Extent::Declared) {
      if (!buffer.parameter) return std::nullopt;
      const auto bound = [&](Input::Kind kind) {
        return algebra_.input({kind, buffer.parameter.index}, {0, kEndOfMemory});
      };
      return dense_range(id, 0, bound(Input::Kind::AllocationBegin), bound(Input::Kind::AllocationEnd));
    }
    const IndexMap& map = graph_[graph_[buffer.view].map];
    const int64_t size = size_of(graph_[buffer.view].element);
    const Poly address = reader_.address_of(id);
    Conjunction known;
    if (!buffer.parameter) known.add(address - 1);
    Conjunction filled;
    Poly low = address;
    Poly end = address + size;
    for (size_t axis = 0; axis < map.from.size(); ++axis) {
      const Reading extent = reader_.exact(graph_[map.from[axis]].size);
      const Reading stride = reader_.congruent(std::get<maps::Strided>(map.how).strides[axis]);
      if (extent.form.varies() || stride.form.varies()) return std::nullopt;
      for (const Need& need : reader_.needs_in(reader_.join(extent.needs, stride.needs))) {
        if (need.form.varies()) return std::nullopt;
        if (need.within.low != INT64_MIN) known.add(need.form.constant - need.within.low);
        if (need.within.high != INT64_MAX) known.add(Poly(need.within.high) - need.form.constant);
      }
      filled.add(extent.form.constant - 1);
      const Poly reach = (extent.form.constant - 1) * stride.form.constant * size;
      const bool rises = stride.form.constant.range().low >= 0;
      low = low + (rises ? 0 : min(reach, 0));
      end = end + (rises ? reach : max(reach, 0));
    }
    const Poly is_known = known.value();
    return dense_range(id, select(is_known, filled.value(), 0), select(is_known, low, 0),
                       select(is_known, end, kEndOfMemory));
  }

  template <class Wanted>
  std::vector<Range> ranges_of(Wanted wanted) {
    std::vector<Family> families;
    for (uint32_t i = 0; i < sites_.size(); ++i) {
      const Site& site = sites_[i];
      if (!wanted(i)) continue;
      const bool is_certain = !site.has_riddle() && site.kind != AccessKind::Atomic && site.buffer;
      families.push_back({{site.buffer.index, site.address ? site.width : 0, is_certain ? 1 : 0},
                          site.address.value_or(0),
                          site.constraints(),
                          {i}});
    }
    std::vector<Range> ranges;
    for (const Family& family : reroll(atoms_, std::move(families))) {
      Range range = range_of(family);
      if (range.alive.range().high < 0) continue;
      for (const uint32_t member : family.members) range.lines.push_back(sites_[member].line);
      add_range(ranges, std::move(range));
      limit_count(ranges);
    }
    for (Range& range : ranges) sort_unique(range.lines);
    return ranges;
  }

  Range range_of(const Family& family) {
    const Site& site = sites_[family.members[0]];
    Image image = Projector(atoms_, family.constraints).image_of(family.form);
    const auto& [low, high] = image.bounds;
    const bool is_declared = site.buffer && graph_[site.buffer].extent == Buffer::Extent::Declared;
    const bool depends_on_data =
        family.form.depends_on_data() ||
        std::ranges::any_of(family.constraints, [&](const Constraint& constraint) {
          return constraint.form.depends_on_data() && share_an_atom(constraint.form, family.form);
        });
    if (!site.address || !low || !high ||
        (depends_on_data && !is_declared && (*high - *low).sample(kLargeLaunch) >= kUnboundedSpan)) {
      Range range = whole(site.buffer);
      image.alive.add(range.alive);
      range.alive = image.alive.value();
      return range;
    }

    Range range = dense_range(site.buffer, image.alive.value(), *low, *high + site.width);
    const std::optional<Runs> runs = runs_of(image.lattice, site.width);
    range.gapped = runs_of(image.gapped, site.width);
    if (image.filled.is_false() || !runs) {
      range.runs = std::exchange(range.gapped, {}).value_or(runs.value_or(range.runs));
    } else {
      range.runs = *runs;
      range.is_sure = image.is_exact && family.kind[2] != 0;
      if (range.is_sure || range.gapped) range.filled = image.filled.value();
    }
    if (site.buffer && (is_declared ? !is_always_exact(image) || site.has_riddle() : depends_on_data)) {
      const Range outer = whole(site.buffer);
      range.low = max(range.low, outer.low);
      range.end = min(range.end, outer.end);
    }
    return range;
  }

  static bool share_an_atom(Form a, Form b) {
    return std::ranges::find_first_of(a.addends(), b.addends(), {}, &Addend::atom, &Addend::atom) !=
           a.addends().end();
  }

  static std::optional<Runs> runs_of(std::optional<Lattice> lattice, int64_t width) {
    if (!lattice) return std::nullopt;
    std::vector<Stride>& strides = lattice->strides;
    strides.insert(strides.begin(), {1, width});
    merge_strides(*lattice);
    const auto run = std::ranges::find(strides, Poly(1), &Stride::step);
    const Poly run_bytes = run != strides.end() ? run->count : 1;
    if (run != strides.end()) strides.erase(run);
    if (strides.size() > kMostStrides) return std::nullopt;
    return Runs{*std::move(lattice), run_bytes};
  }

  /// A fact's needs are tested under the facts before it, and an address's under all.
  std::vector<Family> needs() {
    std::vector<Family> families;
    for (uint32_t i = 0; i < sites_.size(); ++i) {
      const Site& site = sites_[i];
      size_t shared = 0;  // with the site before, whose needs are noted
      while (i > 0 && shared < std::min(site.facts.size(), sites_[i - 1].facts.size()) &&
             site.facts[shared] == sites_[i - 1].facts[shared]) {
        ++shared;
      }
      // What is tested under fewer facts holds under more.
      Needs tested = nullptr;
      for (size_t at = 0; at <= site.facts.size(); ++at) {
        const Needs here = at < site.facts.size() ? site.facts[at].needs : site.needs;
        for (const Need& need : reader_.needs_in(at < shared ? nullptr : here, tested))
          families.push_back({{need.within.low, need.within.high}, need.form, site.constraints(at), {i}});
        tested = reader_.join(tested, here);
      }
      if (site.buffer && graph_[site.buffer].extent != Buffer::Extent::WholeSpace &&
          !graph_[site.buffer].parameter)
        families.push_back({{1, INT64_MAX}, reader_.address_of(site.buffer), site.constraints(), {i}});
    }
    return families;
  }

  /// It is asked of every thread in the grid.
  void add_premise(std::vector<Family>& families, Expr premise) {
    for (const Fact& fact : reader_.facts(premise, true)) {
      if (fact.riddle != 0 || fact.constraint.is_inequation) throw TooLarge{};
      families.push_back({{0, INT64_MAX}, fact.constraint.form});
      for (const Need& need : reader_.needs_in(fact.needs))
        families.push_back({{need.within.low, need.within.high}, need.form});
    }
  }

  std::vector<Condition> conditions(std::span<const Expr> premises) {
    std::vector<Family> families = needs();
    for (const Expr premise : premises) add_premise(families, premise);
    std::vector<Condition> all;
    for (const Family& family : reroll(atoms_, std::move(families))) {
      const Image image = Projector(atoms_, family.constraints).hull_of(family.form);
      if (image.alive.is_false()) continue;
      const auto& [low, high] = image.bounds;
      const uint32_t line = family.members.empty() ? graph_.place.line : sites_[family.members[0]].line;
      const int64_t least = family.kind[0];
      const int64_t most = family.kind[1];
      const auto add = [&](std::optional<Poly> value, Interval within) {
        add_condition(all, image.alive, {{}, value.value_or(0), value ? within : Interval{1, 1}, line});
      };
      add(low, {least, INT64_MAX});
      add(high, {INT64_MIN, most});
    }
    return all;
  }

  /// With no bound, a condition still says that the value does not overflow.
  static void add_condition(std::vector<Condition>& all, const Conjunction& alive, Condition condition) {
    auto& [low, high] = condition.within;
    const Poly value = condition.value;
    if (low != INT64_MIN && alive.implies(value - low)) return;
    if (high != INT64_MAX && alive.implies(Poly(high) - value)) return;
    const bool is_finite = value.range().low != INT64_MIN && value.range().high != INT64_MAX;
    const bool is_unbounded = low == INT64_MIN && high == INT64_MAX;
    if (is_unbounded && is_finite) return;

    if (low != INT64_MIN) low = (Poly(low) - value.constant).constant;
    if (high != INT64_MAX) high = (Poly(high) - value.constant).constant;
    // The constant must not overflow it either.
    if (is_unbounded) (value.constant < 0 ? low : high) -= value.constant;
    condition.value.constant = 0;
    condition.alive = alive.value();
    // Bounds that a sane launch meets may as well be asked of the launches of either.
    const auto is_near = [](int64_t a, int64_t b) {
      return a == b || std::min(std::abs(a / 2), std::abs(b / 2)) > kUnboundedSpan / 4;
    };
    const auto same = std::ranges::find_if(all, [&](const Condition& other) {
      return other.value == condition.value &&
             (other.alive == condition.alive || (is_near(other.within.low, condition.within.low) &&
                                                 is_near(other.within.high, condition.within.high)));
    });
    if (all.size() > kMostConditions) throw TooLarge{};
    if (same == all.end()) return all.push_back(condition);
    same->alive = either(same->alive, condition.alive);
    same->within = {std::max(same->within.low, low), std::min(same->within.high, high)};
  }

  Graph& graph_;
  Algebra& algebra_;
  Atoms atoms_;
  Reader reader_;
  std::vector<Site> sites_;
  std::map<BufferId, Range> wholes_;
};

/// Whether some loop that touches global memory may have an index that is not its counter.
bool has_hidden_counters(const Graph& graph, const Block& block) {
  return std::ranges::any_of(block, [&](NodeId id) {
    const Node& node = graph[id];
    if (node.as<ops::For>() == nullptr && node.as<ops::Loop>() == nullptr) {
      return std::ranges::any_of(blocks_of(node),
                                 [&](const Block* inner) { return has_hidden_counters(graph, *inner); });
    }
    bool touches = false;
    bool counts = false;
    for_each_node(graph, {id}, [&](NodeId inner) {
      const ViewId view = source_of(graph[inner]) ? source_of(graph[inner]) : view_of(graph[inner]);
      touches |= view ? address_type(graph[graph[view].buffer].space) == u64
                      : graph[inner].as<ops::Opaque>() != nullptr;
      const auto* assign = graph[inner].as<ops::Assign>();
      counts |= assign != nullptr && is_integer(graph[assign->variable].type) &&
                graph[assign->variable].shape.empty();
    });
    return touches && counts;
  });
}

}  // namespace

Derivation derive_ranges(Graph& graph) {
  Derivation result{std::make_unique<Algebra>()};
  const auto loads_tile = [](const Node& node) { return bool{loaded_tile(node)}; };
  if (has_hidden_counters(graph, graph.control.body) &&
      std::ranges::none_of(graph.control.nodes, loads_tile)) {
    // Counting finds more dead loads than the pipeline does, and the code still makes those. A tile's cannot
    // be kept.
    Graph counted = graph;
    for (Node& node : counted.control.nodes) {
      if (auto* load = node.as<ops::Load>()) load->from.order = Order::Volatile;
    }
    const std::vector<Expr> premises = count_loops(counted);
    Deriver(counted, *result.algebra).derive(result, premises);
  } else {
    Deriver(graph, *result.algebra).derive(result, {});
  }
  return result;
}

}  // namespace heddle::ranges
