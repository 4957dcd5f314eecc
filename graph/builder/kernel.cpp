// The kernel's header, and the end of its building.
#include <algorithm>
#include <bit>
#include <utility>

#include "builder/names.hpp"
#include "builder/state.hpp"
#include "heddle/verify.hpp"
#include "heddle/views.hpp"

namespace heddle {

Builder::Builder(std::string name, Site site) : state_(std::make_unique<State>(*this, site)) {
  State& s = *state_;
  if (!builder::is_identifier(name)) s.fail("'{}' cannot name a kernel: use letters, digits and '_'", name);
  s.graph.name = std::move(name);
  s.graph.place = s.place();
}

Builder::~Builder() = default;

Builder::State& Builder::at(const Site& site) {
  // A call through `emplace_back` or `std::plus` has its site in the standard library. The caller's last line
  // tells more.
  const bool is_in_library = site.file != state_->site.file &&
                             std::string_view(site.file).find("/include/c++/") != std::string_view::npos;
  if (!is_in_library) state_->site = site;
  if (state_->finished) state_->fail("this builder has finished its kernel");
  return *state_;
}

Graph Builder::finish(Site site) {
  State& s = at(site);
  if (!s.at_top_level()) s.fail("finish() was called inside a block");
  if (!s.graph.grid[0]) s.fail("kernel '{}' needs a grid(...)", s.graph.name);
  if (!s.has_threads) s.fail("kernel '{}' needs threads(...)", s.graph.name);
  for (const auto& [id, type, place] : s.later_scalars) {
    if (s.graph.parameters.contains(id)) {
      const Parameter& parameter = s.graph[id];
      if (parameter.type == type && !parameter.tensor) continue;
    }
    throw Error(s.graph.location(place),
                fmt::format("parameter {} did not turn out to be a scalar of {}", id.index, name_of(type)));
  }
  // A later scalar may have turned out to be derived.
  for (const Expr count : s.graph.grid) {
    if (!s.graph.foreign) s.check_launch_time(count, "the grid", State::Sees::Scalars);
  }
  s.finished = true;
  s.graph.control.body = std::move(s.block());
  if (!s.jumps.empty()) builder::remove_jumps(s.graph, s.jumps);
  s.keep_unwritten_variables_alive();
  s.check_tiles();
  s.check_fences();
  // Its parameters can only be held against those that it declares once all are there.
  if (s.graph.foreign) verify(s.graph);
  return std::move(s.graph);
}

void Builder::State::check_parameter(std::string_view name, bool derived) const {
  if (!builder::is_identifier(name)) fail("'{}' cannot name a parameter: use letters, digits and '_'", name);
  if (builder::is_reserved(name)) fail("'{}' is a reserved word", name);
  if (!at_top_level()) fail("parameter '{}' must be declared at the top level", name);
  uint32_t of_its_kind = 0;
  for (const Parameter& parameter : graph.parameters) {
    if (parameter.definition && !derived) fail("parameter '{}' must come before the derived ones", name);
    of_its_kind += bool(parameter.definition) == derived;
    if (of_its_kind >= kMaxParameters) fail("a kernel has at most {} parameters", kMaxParameters);
    if (parameter.name == name) fail("there is already a parameter named '{}'", name);
  }
}

void Builder::State::check_launch_time(Expr e, std::string_view what, Sees sees) const {
  if (pool[e].is_tile()) fail("{} must be a scalar, not the tile {}", what, describe(e));
  const auto is_visible = [&](const Expression& x) {
    if (x.op == Op::Groups) return sees == Sees::DerivedAndGroups;
    if (x.op != Op::Parameter) return x.op < Op::Thread || x.op > Op::Value;
    const ParameterId id{static_cast<uint32_t>(x.payload)};
    if (!graph.parameters.contains(id)) return sees != Sees::DerivedAndGroups;
    if (graph[id].definition) return sees == Sees::DerivedAndGroups;
    return !graph[id].tensor || sees != Sees::Scalars;
  };
  // Operands have lower ids than their users, so a heap visits each once, with its duplicates in a row.
  std::vector<Expr> heap = {e};
  for (Expr last; !heap.empty();) {
    std::pop_heap(heap.begin(), heap.end());
    const Expr next = heap.back();
    heap.pop_back();
    if (std::exchange(last, next) == next) continue;
    const Expression& x = pool[next];
    if (is_narrow(x.type))
      fail("{} cannot use {}, since no launcher works in it", what, heddle::name_of(x.type));
    if (!is_visible(x)) fail("{} may depend on scalar parameters only", what);
    for (const Expr operand : x.operands()) {
      heap.push_back(operand);
      std::push_heap(heap.begin(), heap.end());
    }
  }
}

void Builder::State::check_alignment(uint32_t bytes) const {
  if (!std::has_single_bit(bytes)) fail("an alignment must be a power of two, not {}", bytes);
}

Value Builder::scalar(std::string name, Type type, Site site) {
  State& s = at(site);
  s.check_parameter(name, false);
  if (is_narrow(type))
    s.fail("a scalar parameter cannot be {0}; take an f32, and convert it with {0}(...)", name_of(type));
  return s.wrap(s.graph.value_of(s.graph.parameters.add({std::move(name), type, s.place()})));
}

Value Builder::later_scalar(uint32_t position, Type type, Site site) {
  State& s = at(site);
  if (position >= 2 * kMaxParameters) s.fail("a kernel has at most {} parameters", kMaxParameters);
  s.later_scalars.push_back({{position}, type, s.place()});
  return s.wrap(s.pool.parameter({position}, type));
}

Array Builder::tensor(std::string name, Type element, const Args& extents, const TensorOptions& options,
                      Site site) {
  State& s = at(site);
  s.check_parameter(name, false);
  if (extents.size() > kMaxTileRank) s.fail("a tensor has at most {} axes", kMaxTileRank);
  if (!options.strides.empty() && options.strides.size() != extents.size()) {
    s.fail("'{}' needs a stride for each of its axes: {}, not {}", name, extents.size(),
           options.strides.size());
  }
  const auto launch_integers = [&](const Args& args, std::string_view what) {
    std::vector<Expr> exprs;
    for (const Arg& arg : args) {
      exprs.push_back(s.integer(arg, what));
      s.check_launch_time(exprs.back(), what, State::Sees::Scalars);
    }
    return exprs;
  };
  std::vector<Expr> sizes = launch_integers(extents, "a tensor's extent");
  std::vector<Expr> strides = launch_integers(options.strides, "a tensor's stride");
  if (options.packed && (element != u8 || !is_packed(*options.packed)))
    s.fail("'packed' says which 4- or 6-bit type a tensor of u8 holds");
  const bool packs = is_packed(element);
  if (packs) s.pack_tensor(name, element, sizes, strides);
  const Place place = s.place();
  const BufferId id = s.located(
      [&] { return add_tensor(s.graph, std::move(name), packs ? u8 : element, sizes, strides, place); });
  Buffer& buffer = s.graph[id];
  if (options.alignment != 0) s.check_alignment(options.alignment);
  buffer.alignment = std::max(buffer.alignment, options.alignment);
  buffer.noalias = options.noalias;
  buffer.packed = packs ? element : options.packed;
  const Array array(this, buffer.view, 0);
  return packs ? State::packed_as(array, element) : array;
}

Builder& Builder::grid(const Arg& x, const Arg& y, const Arg& z) {
  State& s = at(x.at);
  if (s.graph.grid[0]) s.fail("the grid is already given");
  const std::array counts = {s.integer(x, "the grid"), s.integer(y, "the grid"), s.integer(z, "the grid")};
  for (const Expr count : counts) s.check_launch_time(count, "the grid", State::Sees::Scalars);
  s.graph.grid = counts;
  return *this;
}

Builder& Builder::threads(const Arg& x, const Arg& y, const Arg& z) {
  State& s = at(x.at);
  if (s.has_threads) s.fail("the threads are already given");
  const auto count = [&](const Arg& arg) {
    return static_cast<uint32_t>(s.constant(arg, "the number of threads", 1, kMaxThreads));
  };
  s.graph.threads = {count(x), count(y), count(z)};
  if (s.graph.thread_count() > kMaxThreads) {
    s.fail("a workgroup has at most {} threads, not {}", kMaxThreads, s.graph.thread_count());
  }
  s.has_threads = true;
  return *this;
}

Builder& Builder::sync(Sync mode, Site site) {
  State& s = at(site);
  if (mode != s.graph.sync && s.graph.sync == Sync::Manual) s.fail("the kernel is already sync(manual)");
  s.graph.sync = mode;
  return *this;
}

void Builder::assume(const Arg& condition, std::string otherwise) {
  State& s = at(condition.at);
  if (!s.at_top_level()) s.fail("'assume' belongs at the top level, because it is checked at launch");
  const Expr e = s.condition(condition, "the condition of 'assume'");
  s.check_launch_time(e, "the condition of 'assume'", State::Sees::Addresses);
  s.graph.assumptions.push_back({e, s.place(), std::move(otherwise)});
  s.end_statement();
}

Axes Builder::group(Site site) {
  State& s = at(site);
  return {s.wrap(s.pool.group(0)), s.wrap(s.pool.group(1)), s.wrap(s.pool.group(2))};
}

Axes Builder::groups(Site site) {
  State& s = at(site);
  return {s.wrap(s.pool.groups(0)), s.wrap(s.pool.groups(1)), s.wrap(s.pool.groups(2))};
}

Axes Builder::thread(Site site) {
  State& s = at(site);
  if (!s.has_threads) s.fail("'thread' cannot be used before threads(...) is given");
  const auto along = [&](uint32_t axis) { return s.wrap(s.pool.thread(axis, s.graph.threads[axis])); };
  return {along(0), along(1), along(2)};
}

Axes Builder::threads(Site site) {
  State& s = at(site);
  if (!s.has_threads) s.fail("'threads' cannot be used before threads(...) is given");
  const auto along = [&](uint32_t axis) { return s.wrap(s.graph.threads_along(axis)); };
  return {along(0), along(1), along(2)};
}

}  // namespace heddle
