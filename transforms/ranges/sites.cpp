// One walk over the control graph. The branches and loops around a node are only read once an access is found
// in them. Loops at the same depth count their trips with the same atom, so that two loops with the same
// bounds give the same facts and addresses.
#include "ranges/sites.hpp"

#include <algorithm>
#include <map>

#include "coordinates/index.hpp"
#include "heddle/views.hpp"
#include "ranges/opaque.hpp"

namespace heddle::ranges {
namespace {

constexpr uint32_t kDeepestMerge = 64;
constexpr uint64_t kFirstNodeRiddle = uint64_t{1} << 40;  // above those that name an expression

bool is_global(const Buffer& buffer) {
  return buffer.space == Space::Global || buffer.space == Space::Generic;
}

class Finder {
 public:
  Finder(Graph& graph, Atoms& atoms, Reader& reader)
      : graph_(graph),
        pool_(graph.exprs),
        atoms_(atoms),
        reader_(reader),
        held_(graph.control.variables.size()),
        windows_(graph),
        context_{.facts = reader.grid_facts()} {}

  void walk(const Block& block) {
    for (const NodeId id : block) std::visit([&](const auto& op) { visit(op, id); }, graph_[id].operation);
  }

  std::vector<Site> sites;

 private:
  /// A block that is being walked, and the node that holds it.
  struct Frame {
    NodeId node;
    bool is_second = false;
  };

  void walk_within(const Block& block, Frame frame) {
    frames_.push_back(frame);
    const size_t ordered = context_.ordered_after;
    walk(block);
    context_.ordered_after = ordered;
    frames_.pop_back();
    if (marks_.size() <= frames_.size()) return;
    context_.facts.resize(marks_.back().first);
    context_.loops.resize(marks_.back().second);
    marks_.pop_back();
  }

  // What variables hold is followed through branches, and forgotten at loops.

  void hold(VariableId variable, Expr value) {
    log_.emplace_back(variable, std::exchange(held_[variable.index], value));
  }

  /// Takes back the assignments since `mark`, and gives the values that they left.
  std::map<VariableId, Expr> undo(size_t mark) {
    std::map<VariableId, Expr> left;
    for (; log_.size() > mark; log_.pop_back()) {
      const auto [variable, before] = log_.back();
      left.emplace(variable, std::exchange(held_[variable.index], before));
    }
    return left;
  }

  void forget_assigned(NodeId loop) {
    for_each_node(graph_, {loop}, [this](NodeId id) {
      const auto* assign = graph_[id].as<ops::Assign>();
      if (assign != nullptr && held_[assign->variable.index]) hold(assign->variable, {});
    });
  }

  void visit(const ops::Assign& op, NodeId) {
    const Variable& variable = graph_[op.variable];
    if (!is_float(variable.type) && variable.shape.empty()) hold(op.variable, op.value);
  }

  void visit(const ops::Read& op, NodeId) {
    if (const Expr value = held_[op.variable.index]) reader_.alias(op.result, value);
  }

  void visit(const ops::If& op, NodeId id) {
    const size_t mark = log_.size();
    walk_within(op.then, {id});
    std::map<VariableId, Expr> first = undo(mark);
    walk_within(op.otherwise, {id, true});
    std::map<VariableId, Expr> second = undo(mark);
    for (const auto& [variable, value] : second) first.emplace(variable, held_[variable.index]);
    for (const auto& [variable, a] : first) {
      const Expr b = second.emplace(variable, held_[variable.index]).first->second;
      const auto is_shallow = [&](Expr e) { return e && pool_[e].depth < kDeepestMerge; };
      const bool merges = is_shallow(a) && is_shallow(b) && is_shallow(op.condition);
      hold(variable, merges ? pool_.select(op.condition, a, b) : Expr{});
    }
  }

  void visit(const ops::For& op, NodeId id) {
    forget_assigned(id);
    const size_t mark = log_.size();
    walk_within(op.body, {id});
    undo(mark);
  }

  void visit(const ops::Loop& op, NodeId id) {
    forget_assigned(id);
    const size_t mark = log_.size();
    walk_within(op.head, {id});
    walk_within(op.tail, {id, true});
    undo(mark);
  }

  void visit(const ops::Independent& op, NodeId) { walk(op.body); }

  void visit(const ops::Barrier& op, NodeId) {
    if (op.scope != Scope::Wave && op.orders_global) context_.ordered_after = sites.size();
  }

  // The facts of the frames.

  void append(Facts& facts, Expr condition, bool value) {
    const Facts& more = reader_.facts(condition, value);
    facts.insert(facts.end(), more.begin(), more.end());
  }

  void enter(const ops::For& loop, NodeId id) {
    const Reading begin = reader_.exact(loop.begin);
    const Reading end = reader_.exact(loop.end);
    const Reading step = reader_.exact(loop.step);
    const size_t depth = context_.loops.size();
    if (trips_.size() == depth) trips_.push_back(atoms_.index(std::nullopt));
    const Needs needs = reader_.join(reader_.join(begin.needs, end.needs), step.needs);
    const bool is_counted =
        !step.form.varies() && !begin.form.depends_on_data() && !end.form.depends_on_data();
    // A step below 1 is a fault.
    const Poly stride = is_counted ? max(step.form.constant, 1) : 1;
    const Form counter = is_counted ? begin.form + trips_[depth] * stride : reader_.exact(loop.counter).form;
    reader_.define(loop.counter, counter);
    reader_.add_loop_facts(context_.facts, end.form - counter - 1, stride, needs);
    if (!is_counted) reader_.add_fact(context_.facts, counter - begin.form, nullptr);
    context_.loops.emplace_back(id, trips_[depth]);
  }

  void enter(Frame frame) {
    marks_.emplace_back(context_.facts.size(), context_.loops.size());
    const Node& node = graph_[frame.node];
    if (const auto* branch = node.as<ops::If>())
      return append(context_.facts, branch->condition, !frame.is_second);
    if (const auto* counted = node.as<ops::For>()) return enter(*counted, frame.node);
    context_.facts.push_back({.riddle = kFirstNodeRiddle + frame.node.index});
    if (frame.is_second) append(context_.facts, node.as<ops::Loop>()->condition, true);
  }

  Site& add_site(AccessKind kind, BufferId buffer, NodeId id) {
    while (marks_.size() < frames_.size()) enter(frames_[marks_.size()]);
    Site& site = sites.emplace_back(context_);
    site.kind = kind;
    site.buffer = buffer;
    site.line = graph_[id].place.line;
    if (graph_.sync == Sync::Lockstep) site.ordered_after = sites.size() - 1;
    return site;
  }

  // Addresses.

  Form use(Site& site, const Reading& reading) {
    site.needs = reader_.join(site.needs, reading.needs);
    return reading.form;
  }

  /// A tile drops the elements that are outside. For a lone element that would be a fault, so its extents
  /// only serve to bound an index that nothing else bounds well.
  void keep_inside(Site& site, ViewId view, std::span<const Form> indices) {
    if (graph_[site.buffer].extent != Buffer::Extent::Declared) return;
    const std::vector<DimensionId>& axes = graph_[graph_[view].map].from;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (!site.is_tile && !indices[axis].is_loose()) continue;
      const Reading extent = reader_.exact(graph_[axes[axis]].size);
      const Form room = extent.form - indices[axis] - 1;
      const Needs needs = reader_.join(extent.needs, std::exchange(site.needs, nullptr));
      if (needs != nullptr || room.range().low < 0) site.facts.push_back({{room}, needs});
      if (indices[axis].range().low < 0) site.facts.push_back({{indices[axis]}});
    }
  }

  void locate(Site& site, ViewId view, std::vector<Form> indices, NodeId id) {
    for (;; view = graph_[view].parent) {
      keep_inside(site, view, indices);
      const IndexMap& map = graph_[graph_[view].map];
      if (std::holds_alternative<maps::Transpose>(map.how)) {
        std::swap(indices.back(), indices[indices.size() - 2]);
        continue;
      }
      const auto* slice = std::get_if<maps::Slice>(&map.how);
      if (slice == nullptr) break;
      std::vector<Form> outer;
      for (size_t axis = 0, kept = 0; axis < slice->starts.size(); ++axis) {
        const Form start = use(site, reader_.exact(slice->starts[axis]));
        outer.push_back(slice->kept[axis] ? start + indices[kept++] : start);
      }
      indices = std::move(outer);
    }
    // What a reshaped tile drops at the edges of its parents is not followed.
    if (site.is_tile && graph_[view].parent) site.facts.push_back({.riddle = kFirstNodeRiddle + id.index});

    const Strides strides = strides_of(graph_, view);
    Form address = use(site, reader_.congruent(strides.base)) + reader_.address_of(site.buffer);
    for (size_t axis = 0; axis < indices.size(); ++axis)
      address = address + atoms_.product(indices[axis], use(site, reader_.congruent(strides.steps[axis])));
    site.address = address;
  }

  void add_element(AccessKind kind, const Element& element, std::span<const Expr> values, NodeId id) {
    const BufferId buffer = graph_[element.view].buffer;
    if (!is_global(graph_[buffer])) return;
    if (graph_[buffer].space == Space::Generic && windows_.is_local(element.indices[0])) return;
    Site& site = add_site(kind, buffer, id);
    site.width = size_of(pool_.type(values[0])) * std::ssize(values);
    if (element.guard) append(site.facts, element.guard, true);
    // A pointer's offset wraps as its address does.
    const bool is_pointer = graph_[buffer].extent != Buffer::Extent::Declared;
    std::vector<Form> indices;
    for (const Expr index : element.indices) {
      const bool is_offset = is_pointer && size_of(pool_.type(index)) == 8;
      indices.push_back(use(site, is_offset ? reader_.congruent(index) : reader_.exact(index)));
    }
    locate(site, element.view, std::move(indices), id);
  }

  /// Of an index tile only the bounds are known, and so which of those elements it picks is a riddle.
  void add_tile(AccessKind kind, const Selection& selection, NodeId id) {
    const ViewId view = selection.view;
    if (!is_global(graph_[graph_[view].buffer])) return;
    Site& site = add_site(kind, graph_[view].buffer, id);
    site.width = size_of(graph_[view].element);
    site.is_tile = true;
    if (!selection.axes.empty()) site.facts.push_back({.riddle = kFirstNodeRiddle + id.index});
    std::vector<Form> indices;
    auto picked = selection.indices.begin();
    for (const DimensionId axis : graph_[graph_[view].map].from) {
      if (std::ranges::binary_search(selection.axes, indices.size())) {
        indices.push_back(atoms_.unknown(pool_[as_index(pool_, *picked++)].range));
        continue;
      }
      const int64_t last = pool_.as_integer(graph_[axis].size).value() - 1;
      const auto [place, is_new] = places_.try_emplace({indices.size(), last});
      if (is_new) place->second = atoms_.index(last);
      indices.push_back(place->second);
    }
    locate(site, view, std::move(indices), id);
  }

  void visit(const ops::Load& op, NodeId id) { add_element(AccessKind::Read, op.from, op.results, id); }
  void visit(const ops::Store& op, NodeId id) { add_element(AccessKind::Write, op.to, op.values, id); }
  void visit(const ops::Atomic& op, NodeId id) {
    add_element(AccessKind::Atomic, op.at, {&op.operand, 1}, id);
  }
  void visit(const ops::LoadTile& op, NodeId id) { add_tile(AccessKind::Read, {op.view}, id); }
  void visit(const ops::StoreTile& op, NodeId id) { add_tile(AccessKind::Write, {op.view}, id); }
  void visit(const ops::Gather& op, NodeId id) { add_tile(AccessKind::Read, op.from, id); }
  void visit(const ops::Scatter& op, NodeId id) { add_tile(AccessKind::Write, op.to, id); }
  void visit(const ops::AtomicTile& op, NodeId id) { add_tile(AccessKind::Atomic, op.at, id); }
  void visit(const ops::CopyTile& op, NodeId id) { add_tile(AccessKind::Read, {op.from}, id); }
  void visit(const ops::Copy& op, NodeId id) {
    Element from = op.from;
    if (op.to.guard) from.guard = from.guard ? pool_.both(from.guard, op.to.guard) : op.to.guard;
    add_element(AccessKind::Read, from, std::vector(op.bytes / 4, pool_.integer(u32, 0)), id);
  }

  void visit(const ops::Opaque& op, NodeId id) {
    if (const Expr same = meaning_of(graph_, op)) reader_.alias(op.results[0], same);
    const GlobalEffect effect = global_effect_of(graph_, op);
    if (effect.writes) {
      add_site(effect.reads ? AccessKind::Atomic : AccessKind::Write, {}, id);
    } else if (effect.reads) {
      Site& site = add_site(AccessKind::Read, {}, id);
      if (!effect.address) return;
      if (effect.guard) append(site.facts, effect.guard, true);
      site.width = effect.bytes;
      site.address = use(site, reader_.congruent(effect.address));
    }
  }

  template <class Other>
  void visit(const Other&, NodeId) {}

  Graph& graph_;
  ExprPool& pool_;
  Atoms& atoms_;
  Reader& reader_;
  std::vector<Expr> held_;
  std::vector<std::pair<VariableId, Expr>> log_;  // what each change of held_ replaced
  LocalWindows windows_;
  std::vector<Frame> frames_;
  std::vector<std::pair<size_t, size_t>>
      marks_;  // the facts and loops before each frame that has been entered
  Site context_;
  std::vector<Form> trips_;
  std::map<std::pair<size_t, int64_t>, Form> places_;  // in a tile, by axis and last index
};

}  // namespace

std::vector<Constraint> Site::constraints(size_t count) const {
  std::vector<Constraint> all;
  all.reserve(facts.size());
  for (const Fact& fact : std::span(facts).first(std::min(count, facts.size())))
    all.push_back(fact.constraint);
  return all;
}

std::vector<Site> find_sites(Graph& graph, Atoms& atoms, Reader& reader) {
  Finder finder(graph, atoms, reader);
  finder.walk(graph.control.body);
  return std::move(finder.sites);
}

}  // namespace heddle::ranges
