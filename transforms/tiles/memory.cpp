// Wide accesses. A run of points can move in one access when its first byte is aligned and its elements are
// all inside or all outside. That is a condition on the view alone: its address, its strides, and the starts
// and extents along the contiguous axis. Where folding cannot decide it, both the wide and the narrow
// accesses are made, under a branch that the whole workgroup takes the same way.
#include "tiles/memory.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "expression/displaced.hpp"
#include "heddle/views.hpp"
#include "matrix_instructions.hpp"
#include "rounding.hpp"
#include "tiles/layouts.hpp"

namespace heddle::tiles {
namespace {

constexpr uint32_t kWord = 4;

Expr is_multiple(ExprPool& pool, Expr e, uint64_t power_of_two) {
  // Without the terms that are known multiples, as a loop's counter often is, the test can leave the loop.
  while (pool[e].op == Op::Add) {
    const auto is_known = [&](Expr term) {
      return pool[term].trailing_zeros >= std::countr_zero(power_of_two);
    };
    const Expr left = pool[e].operand[0], right = pool[e].operand[1];
    if (!is_known(left) && !is_known(right)) break;
    e = is_known(right) ? left : right;
  }
  return pool.with(Op::Eq, pool.with(Op::And, pool.convert(e, i32), static_cast<int64_t>(power_of_two - 1)),
                   0);
}

bool lies_beyond(const ExprPool& pool, std::span<const Expr> point, std::span<const Expr> origin, size_t axis,
                 size_t distance) {
  for (size_t a = 0; a < point.size(); ++a) {
    if (a != axis && point[a] != origin[a]) return false;
  }
  const Displaced start = displaced(pool, origin[axis]);
  return displaced(pool, point[axis]) ==
         Displaced{start.stem, start.distance + static_cast<int64_t>(distance)};
}

bool is_run(const ExprPool& pool, const Points& points, size_t axis, size_t first, size_t width,
            size_t step) {
  if (pool[points[first][axis]].trailing_zeros < std::countr_zero(width)) return false;
  for (size_t i = 1; i < width; ++i) {
    if (!lies_beyond(pool, points[first + i * step], points[first], axis, i)) return false;
  }
  return true;
}

// Whether no view on the path begins or ends inside a run.
Expr cuts_no_run(Graph& graph, ViewId view, size_t axis, size_t width) {
  ExprPool& pool = graph.exprs;
  Expr condition = pool.truth(true);
  for (; view; view = graph[view].parent) {
    const IndexMap& map = graph[graph[view].map];
    condition = pool.both(condition, is_multiple(pool, graph[map.from[axis]].size, width));
    if (const auto* slice = std::get_if<maps::Slice>(&map.how)) {
      size_t outer = 0;
      for (size_t kept = 0; !slice->kept[outer] || kept++ < axis;) ++outer;
      axis = outer;
      condition = pool.both(condition, is_multiple(pool, slice->starts[axis], width));
    } else if (std::holds_alternative<maps::Transpose>(map.how)) {
      if (axis + 2 >= map.from.size()) axis = 2 * map.from.size() - 3 - axis;
    } else if (!std::holds_alternative<maps::Strided>(map.how)) {
      // A reshape or a reinterpretation keeps a run of the last axis together, and scales its length.
      if (axis + 1 != map.from.size() || map.to.empty()) return pool.truth(false);
      axis = map.to.size() - 1;
      width = std::max<size_t>(
          1, width * size_of(graph[view].element) / size_of(graph[graph[view].parent].element));
    }
  }
  return condition;
}

Expr is_aligned(Graph& graph, ViewId view, size_t axis, uint32_t bytes) {
  ExprPool& pool = graph.exprs;
  Buffer& buffer = graph[graph[view].buffer];
  if (buffer.space == Space::Shared && buffer.offset.value_or(0) % bytes != 0) return pool.truth(false);
  if (buffer.space == Space::Shared) buffer.alignment = std::max(buffer.alignment, bytes);

  const Strides strides = strides_of(graph, view);
  const std::vector<Expr> extents = extents_of(graph, view);
  Expr condition = buffer.alignment >= bytes ? pool.truth(true)
                                             : is_multiple(pool, graph.value_of(buffer.parameter), bytes);
  for (size_t other = 0; other < extents.size(); ++other) {
    if (other != axis && !pool.is(extents[other], 1))
      condition = pool.both(condition, is_multiple(pool, strides.steps[other], bytes));
  }
  return pool.both(condition, is_multiple(pool, strides.base, bytes));
}

std::optional<size_t> unit_axis(Graph& graph, ViewId view) {
  const std::vector<Expr> steps = strides_of(graph, view).steps;
  const std::vector<Expr> extents = extents_of(graph, view);
  for (size_t axis = steps.size(); axis-- > 0;) {
    if (graph.exprs.is(steps[axis], size_of(graph[view].element)) && !graph.exprs.is(extents[axis], 1))
      return axis;
  }
  return std::nullopt;
}

/// What the lanes name in each LoadMatrices, and the words that it gives.
struct MatrixLoads {
  Layout rows;
  uint32_t words;
};

// Each word of a fragment is a thread's share of a square of eight 16-byte rows. So the digits that count
// words become lanes, as far as the four squares of one load go, and eight more lanes name the rows.
MatrixLoads rows_of_squares(const Layout& fragments, int across_rows) {
  Layout rows{{{8, across_rows, 1}}, {fragments.registers.begin() + 1, fragments.registers.end()}};
  uint32_t squares = 1;
  for (; squares < 4 && !rows.registers.empty() && rows.registers[0].size % 2 == 0; squares *= 2) {
    Digit& digit = rows.registers[0];
    rows.threads.push_back({2, digit.axis, digit.stride});
    digit = {digit.size / 2, digit.axis, 2 * digit.stride};
    if (digit.size == 1) rows.registers.erase(rows.registers.begin());
  }
  if (squares < 4) rows.threads.push_back({4 / squares});
  rows.threads.insert(rows.threads.end(), fragments.threads.begin() + 2, fragments.threads.end());
  return {rows, squares};
}

// In a wave of 64, four neighbouring lanes and four neighbouring elements of k change places.
MatrixLoads quarters_of_rows(Layout fragments, int k_axis) {
  std::vector<Digit>& lanes = fragments.threads;
  if (lanes[0].size == 4) {
    lanes.erase(lanes.begin());
  } else {
    lanes[0] = {4, lanes[0].axis, 4};
  }
  lanes.insert(lanes.begin() + 1, {4, k_axis, 1});
  fragments.registers[0] = {fragments.registers[0].size / 4, k_axis, 4};
  return {std::move(fragments), 2};
}

}  // namespace

int contiguous_axis(Graph& graph, ViewId view) {
  return static_cast<int>(unit_axis(graph, view).value_or(graph[graph[view].map].from.size() - 1));
}

std::vector<size_t> TileMemory::Runs::firsts(size_t count) const {
  std::vector<size_t> found;
  found.reserve(count / width);
  for (size_t group = 0; group < count; group += width * step) {
    for (size_t i = group; i < group + step; ++i) found.push_back(i);
  }
  return found;
}

std::optional<size_t> TileMemory::unit_axis_of(ViewId view) {
  const auto [known, is_new] = unit_axes_.try_emplace(view);
  if (is_new) known->second = unit_axis(graph_, view);
  return known->second;
}

int TileMemory::contiguous_axis_of(ViewId view) {
  return static_cast<int>(unit_axis_of(view).value_or(graph_[graph_[view].map].from.size() - 1));
}

Expr TileMemory::condition_for(ViewId view, size_t axis, size_t width) {
  Expr& condition = run_conditions_[{view, width}];
  if (!condition) {
    const Expr whole = cuts_no_run(graph_, view, axis, width);
    condition = pool_.both(is_aligned(graph_, view, axis, width * size_of(graph_[view].element)), whole);
  }
  return condition;
}

TileMemory::Runs TileMemory::find_runs(ViewId view, const Points& points) {
  const Type type = graph_[view].element;
  const std::optional<size_t> axis = unit_axis_of(view);
  if (!axis || type == boolean) return {};

  Runs runs{kWidestAccess / size_of(type)};
  while (runs.step < points.size() && !lies_beyond(pool_, points[runs.step], points[0], *axis, 1))
    ++runs.step;
  for (; runs.width > 1 && runs.width * size_of(type) >= kWord; runs.width /= 2) {
    const auto starts_run = [&](size_t first) {
      return is_run(pool_, points, *axis, first, runs.width, runs.step);
    };
    if (points.size() % (runs.width * runs.step) != 0 ||
        !std::ranges::all_of(runs.firsts(points.size()), starts_run))
      continue;
    runs.condition = condition_for(view, *axis, runs.width);
    if (!pool_.is(runs.condition, 0)) return runs;
  }
  return {};
}

Element TileMemory::element(ViewId view, std::span<const Expr> point, Expr guard) {
  const Expr inside = is_inside(graph_, view, point);
  guard = !guard || pool_.is(guard, 1) ? inside : pool_.both(guard, inside);
  return {view, {point.begin(), point.end()}, pool_.is(guard, 1) ? Expr{} : guard};
}

Expr TileMemory::unpack(Expr word, Type type, uint32_t position) {
  const Expr bits = pool_.convert(pool_.with(Op::Shr, word, position * bits_of(type)), unsigned_of(type));
  const Expr value = pool_.bitcast(bits, type);
  if (value.index >= unpacked_.size()) unpacked_.resize(2 * size_t{value.index} + 1);
  unpacked_[value.index] = {word, position};
  return value;
}

std::vector<Expr> TileMemory::pack(std::span<const Expr> elements) {
  const Type type = pool_.type(elements[0]);
  if (size_of(type) >= kWord) return {elements.begin(), elements.end()};

  const uint32_t each = kWord / size_of(type);
  const auto word_of = [&](Expr value, uint32_t position) {
    const bool is_there = value.index < unpacked_.size() && unpacked_[value.index].second == position;
    return is_there ? unpacked_[value.index].first : Expr{};
  };
  std::vector<Expr> words;
  words.reserve(elements.size() / each);
  for (size_t first = 0; first < elements.size(); first += each) {
    Expr word = word_of(elements[first], 0);
    for (uint32_t i = 1; i < each; ++i) {
      if (word_of(elements[first + i], i) != word) word = {};
    }
    if (!word) {
      for (uint32_t i = 0; i < each; ++i) {
        const Expr bits = pool_.convert(pool_.bitcast(elements[first + i], unsigned_of(type)), u32);
        word = i == 0 ? bits : pool_.apply(Op::Or, word, pool_.with(Op::Shl, bits, i * bits_of(type)));
      }
    }
    words.push_back(word);
  }
  return words;
}

std::vector<Expr> TileMemory::pack_run(std::span<const Expr> values, size_t first, const Runs& runs) {
  if (runs.step == 1) return pack(values.subspan(first, runs.width));
  std::vector<Expr> run(runs.width);
  for (size_t i = 0; i < runs.width; ++i) run[i] = values[first + i * runs.step];
  return pack(run);
}

std::vector<Expr> TileMemory::load_runs(ViewId view, const Points& points, const Runs& runs, bool guards,
                                        Expr fill) {
  const Type type = graph_[view].element;
  const Type word = size_of(type) < kWord && runs.width > 1 ? u32 : type;
  std::vector<Expr> words;
  words.reserve(points.size() * size_of(type) / size_of(word));
  if (fill && word != type) fill = pack(std::vector(kWord / size_of(type), fill))[0];
  for (const size_t first : runs.firsts(points.size())) {
    std::vector<Expr> results(runs.width * size_of(type) / size_of(word));
    for (Expr& result : results) result = pool_.fresh(word);
    const std::span<const Expr> point = points[first];
    Element from = guards ? element(view, point) : Element{view, {point.begin(), point.end()}};
    for (const Expr result : results)
      words.push_back(fill && from.guard ? pool_.select(from.guard, result, fill) : result);
    out_.emit(ops::Load{std::move(results), std::move(from)});
  }
  return words;
}

// One element at a time. Where only the alignment is in doubt, a run's first guard serves all of it.
std::vector<Expr> TileMemory::load_apart(ViewId view, const Points& points, const Runs& runs, Expr fill) {
  if (runs.step != 1 || !pool_.is(cuts_no_run(graph_, view, unit_axis_of(view).value_or(0), runs.width), 1))
    return load_runs(view, points, {}, true, fill);
  std::vector<Expr> values(points.size());
  Expr guard;
  for (size_t i = 0; i < points.size(); ++i) {
    if (i % runs.width == 0) guard = element(view, points[i]).guard;
    const Expr result = pool_.fresh(graph_[view].element);
    values[i] = fill && guard ? pool_.select(guard, result, fill) : result;
    out_.emit(ops::Load{{result}, {view, {points[i].begin(), points[i].end()}, guard}});
  }
  return values;
}

// As load_runs, where the runs' condition may not hold.
std::vector<Expr> TileMemory::load_words(ViewId view, const Points& points, const Runs& runs, Expr fill) {
  if (pool_.is(runs.condition, 1)) return load_runs(view, points, runs, true, fill);
  std::vector<VariableId> loaded;
  Block wide = out_.nested([&] {
    for (const Expr word : load_runs(view, points, runs, true, fill))
      loaded.push_back(out_.variable("loaded", word));
  });
  Block narrow = out_.nested([&] {
    const std::vector<Expr> values = load_apart(view, points, runs, fill);
    auto variable = loaded.begin();
    for (const size_t first : runs.firsts(points.size())) {
      for (const Expr word : pack_run(values, first, runs)) out_.assign(*variable++, word);
    }
  });
  out_.emit(ops::If{runs.condition, std::move(wide), std::move(narrow)});
  std::vector<Expr> words;
  words.reserve(loaded.size());
  for (const VariableId variable : loaded) words.push_back(out_.read(variable));
  return words;
}

std::vector<Expr> TileMemory::load(ViewId view, const Points& points, Expr fill) {
  const Points once = distinct(points);
  return pick(points, once, load_distinct(view, once, find_runs(view, once), fill))
      .value_or(std::vector<Expr>{});
}

std::vector<Expr> TileMemory::load_packed(ViewId view, const Points& points) {
  if (distinct(points).size() != points.size()) return pack(load(view, points));
  const Runs runs = find_runs(view, points);
  const bool come_in_order = runs.width > 1 && runs.step == 1;
  return come_in_order ? load_words(view, points, runs) : pack(load_distinct(view, points, runs));
}

std::vector<Expr> TileMemory::load_distinct(ViewId view, const Points& points, const Runs& runs, Expr fill) {
  if (runs.width == 1) return load_runs(view, points, {}, true, fill);
  return unpack_runs(load_words(view, points, runs, fill), graph_[view].element, runs);
}

std::vector<Expr> TileMemory::unpack_runs(std::span<const Expr> words, Type type, const Runs& runs) {
  const size_t each = size_of(pool_.type(words[0])) / size_of(type);
  std::vector<Expr> values(words.size() * each);
  const std::vector<size_t> firsts = runs.firsts(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[firsts[i / runs.width] + i % runs.width * runs.step] =
        each == 1 ? words[i] : unpack(words[i / each], type, i % each);
  }
  return values;
}

void TileMemory::store_runs(ViewId view, const Fragment& fragment, const Runs& runs) {
  for (const size_t first : runs.firsts(fragment.points.size())) {
    out_.emit(ops::Store{
        element(view, fragment.points[first], fragment.is_owner),
        runs.width == 1 ? std::vector{fragment.values[first]} : pack_run(fragment.values, first, runs)});
  }
}

void TileMemory::store(ViewId view, const Fragment& fragment) {
  const Runs runs = find_runs(view, fragment.points);
  out_.emit(ops::Independent{out_.nested([&] {
    if (runs.width == 1 || pool_.is(runs.condition, 1)) return store_runs(view, fragment, runs);
    out_.emit(ops::If{runs.condition, out_.nested([&] { store_runs(view, fragment, runs); }),
                      out_.nested([&] { store_runs(view, fragment, {}); })});
  })});
}

std::vector<Expr> TileMemory::update(AtomicOp op, ViewId view, const Fragment& operands, bool gives_old) {
  std::vector<VariableId> kept;
  out_.emit(ops::Independent{out_.nested([&] {
    for (size_t i = 0; i < operands.values.size(); ++i) {
      const Expr old = pool_.fresh(graph_[view].element);
      out_.emit(
          ops::Atomic{old, op, element(view, operands.points[i], operands.is_owner), operands.values[i]});
      if (gives_old) kept.push_back(out_.variable("old", old));
    }
  })});
  std::vector<Expr> old;
  old.reserve(kept.size());
  for (const VariableId variable : kept) old.push_back(out_.read(variable));
  return old;
}

std::optional<std::vector<Expr>> TileMemory::load_matrices(ViewId view, const Layout& fragments, int k_axis,
                                                           uint32_t k) {
  const uint32_t size = size_of(graph_[view].element);
  const std::optional<size_t> axis = unit_axis_of(view);
  const bool transposed = axis && std::cmp_not_equal(*axis, k_axis);
  const bool has_squares = graph_.wave_size == 32;
  if (!axis || (transposed ? size != 2 : !has_squares || size > 2) ||
      !pool_.is(condition_for(view, *axis, kWidestAccess / size), 1))
    return std::nullopt;

  const auto [rows, count] = has_squares ? rows_of_squares(fragments, transposed ? k_axis : 1 - k_axis)
                                         : quarters_of_rows(fragments, k_axis);
  const Shape shape = shape_of(graph_, view).value();
  Points points = shifted(pool_, spread(rows, shape).points, k_axis, k);
  // What lies past the other extent reaches no result, so the last rows may stand in for it.
  const int64_t last =
      int64_t{shape[1 - k_axis]} - (transposed ? matrix_row_bytes(graph_.wave_size) / size : 1);
  for (size_t i = 1 - k_axis; i < points.coordinates.size(); i += 2) {
    if (pool_[points.coordinates[i]].range.high > last)
      points.coordinates[i] = pool_.with(Op::Min, points.coordinates[i], last);
  }
  std::vector<Element> elements;
  for (size_t i = 0; i < points.size(); ++i) {
    if (elements.emplace_back(element(view, points[i])).guard) return std::nullopt;
  }
  std::vector<Expr> words;
  for (Element& row : elements) {
    std::vector<Expr> results(count);
    for (Expr& result : results) result = words.emplace_back(pool_.fresh(u32));
    out_.emit(ops::LoadMatrices{std::move(results), std::move(row), transposed});
  }
  return words;
}

ViewId TileMemory::stage(const Target& target, const OperandShape& operand) {
  const BufferId buffer = add_operand_buffer(graph_, target, operand, 1, out_.place);
  out_.emit(ops::Declare{buffer});
  return view_of_slot(graph_, buffer, operand, pool_.integer(i32, 0));
}

// A row is a whole, odd number of the widest accesses, so that a column's elements fall in different banks.
uint64_t TileMemory::padded_bytes(uint64_t rows, uint32_t row_length, Type type) {
  return rows * (divide_up(row_length * size_of(type), kWidestAccess) | 1) * kWidestAccess;
}

ViewId TileMemory::stage(const Shape& shape, Type type, int axis) {
  Shape stored = shape;
  std::swap(stored[axis], stored.back());
  Shape padded = stored;
  const uint64_t rows = element_count(shape) / stored.back();
  if (rows > 1 && stored.back() * size_of(type) >= kWidestAccess &&
      padded_bytes(rows, stored.back(), type) <= budget_) {
    padded.back() = padded_bytes(1, stored.back(), type) / size_of(type);
  }
  const BufferId buffer = add_shared(graph_, "staged", type, padded, out_.place);
  graph_[buffer].staging = true;
  out_.emit(ops::Declare{buffer});

  ViewId view = graph_[buffer].view;
  if (padded != stored) {
    std::vector<Subscript> used;
    for (const uint32_t extent : stored) used.push_back({pool_.integer(i32, 0), pool_.integer(i32, extent)});
    view = slice(graph_, view, used);
  }
  return static_cast<size_t>(axis) + 1 == shape.size() ? view : transpose(graph_, view);
}

}  // namespace heddle::tiles
