// The interpreter's copies to shared memory, and the operations that read a product's operands from there.
#include <fmt/format.h>

#include <algorithm>

#include "heddle/views.hpp"
#include "matrix_instructions.hpp"
#include "sim/reference/interpreter.hpp"

namespace heddle::sim::reference {
namespace {

constexpr uint32_t kLanes = 32;
constexpr uint64_t kAccessWork = 8;

/// Puts two elements of 16 bits into a word.
void join(const Values& elements, size_t low, size_t high, Values& words, size_t place) {
  const Unwritten first = elements.unwritten(low), second = elements.unwritten(high);
  words.set(place, elements[low] | elements[high] << 16,
            (first ? first : second).with(first.bytes | second.bytes << 2));
}

/// The two elements that a lane gets in one word, of those that the lanes name one after another.
std::pair<uint32_t, uint32_t> halves_of(const ops::LoadMatrices& op, uint32_t lanes, uint32_t lane,
                                        uint32_t word) {
  if (lanes != kLanes) {
    const uint32_t low = lane / 16 * 64 + word * 32 + lane % 16;
    return {low, low + 16};
  }
  const uint32_t low = 64 * word + (op.transposed ? lane % 4 * 16 + lane / 4 : 2 * lane);
  return {low, low + (op.transposed ? 8 : 1)};
}

/// Where a thread's pair of elements begins, in a warpgroup's matrix of so many columns.
size_t place_of_pair(uint32_t thread, uint32_t pair, uint32_t columns) {
  const uint32_t row = thread / kLanes * 16 + thread % kLanes / 4 + pair % 2 * 8;
  return size_t{row} * columns + size_t{pair} / 2 * 8 + size_t{thread} % 4 * 2;
}

}  // namespace

void Interpreter::execute(const ops::Copy& op) {
  const Threads writers = prepare(op.to);
  struct Piece {
    std::array<std::byte, 16> bytes{};
    ByteMask unwritten = 0;
  };
  std::vector<Piece> pieces(graph_.thread_count());
  for (const uint32_t thread : prepare(op.from)) {
    if (!std::ranges::binary_search(writers, thread)) continue;
    pieces[thread].unwritten =
        storage_.load(locate(op.from.view, thread, op.bytes, "reads"), pieces[thread].bytes.data());
    workgroup_->counters.global_load_bytes += op.bytes;
  }
  storage_.finish(graph_[op.from.view].buffer);
  for (const uint32_t thread : prepare(op.to)) {
    storage_.store(locate(op.to.view, thread, op.bytes, "writes"), pieces[thread].bytes.data(),
                   pieces[thread].unwritten);
  }
  storage_.finish(graph_[op.to.view].buffer);
  count_steps(2 * kAccessWork * writers.size());
}

void Interpreter::execute(const ops::CopyTile& op) {
  if (op.guard && decide_by(op.guard)[0] == 0) return;
  const Shape shape = shape_of(graph_, op.to).value();
  Values tile;
  load_tile({op.from}, shape, everyone(), tile);
  store_tile({op.to}, shape, tile);
}

void Interpreter::execute(const ops::LoadMatrices& op) {
  const auto count = static_cast<uint32_t>(op.results.size());
  const uint32_t lanes = graph_.wave_size, named = matrix_row_bytes(lanes) / 2;  // elements
  prepare(op.row);
  std::array<Values*, 4> results{};
  for (uint32_t i = 0; i < count; ++i) {
    results[i] = &expressions_.define(op.results[i]);
    results[i]->reset(graph_.thread_count());
  }
  Values elements;
  Bytes bytes{};
  for (const uint32_t first : whole_waves("a load of matrices")) {
    elements.reset(size_t{2} * lanes * count);
    for (uint32_t lane = 0; lane < elements.size() / named; ++lane) {
      const Storage::Access access = locate(op.row.view, first + lane, 2 * named, "reads");
      const ByteMask unwritten = storage_.load(access, bytes.data());
      for (uint32_t i = 0; i < named; ++i)
        unpack(access, bytes, unwritten, 2 * i, u16, elements, named * lane + i);
    }
    for (uint32_t i = 0; i < count; ++i) {
      for (uint32_t lane = 0; lane < lanes; ++lane) {
        const auto [low, high] = halves_of(op, lanes, lane, i);
        join(elements, low, high, *results[i], first + lane);
      }
    }
  }
  storage_.finish(graph_[op.row.view].buffer);
  count_steps(kAccessWork * active().size());
}

void Interpreter::load_operand(ViewId view, Team warpgroup, Values& tile) {
  const Shape shape = shape_of(graph_, view).value();
  const std::array<int64_t, 2> first{}, last{shape[0] - 1, shape[1] - 1};
  path_.prepare(view, {}, expressions_);
  path_.choose(warpgroup.first);
  const int64_t start = path_.find(first).offset;
  for (uint32_t thread = warpgroup.first; thread < warpgroup.first + warpgroup.size; ++thread) {
    path_.choose(thread);
    if (path_.find(first).offset != start) fault(thread, "multiplies another view than its warpgroup does");
    for (const auto& corner : {first, last}) {
      if (!path_.find(corner).inside) {
        fault(thread,
              fmt::format("reads {} out of bounds: it is {}", path_.name(corner), path_.explain(corner)));
      }
    }
  }
  load_tile({view}, shape, warpgroup, tile);
}

void Interpreter::execute(const ops::WarpgroupMma& op) {
  using Mma = ops::WarpgroupMma;
  const Shape shape = shape_of(graph_, op.b).value();
  const uint32_t depth = shape[0], columns = shape[1];
  std::vector<Values> results(op.results.size());
  for (Values& result : results) result.reset(graph_.thread_count());

  const Threads waves = whole_waves("a warpgroup's product");
  for (size_t at = 0; at < waves.size(); at += 4) {
    const Team team{waves[at], Mma::kThreads};
    if (team.first % team.size != 0 || at + 3 >= waves.size() || waves[at + 3] != team.first + 3 * kLanes)
      fault(team.first, "reaches a product that the rest of its warpgroup does not");
    Values a, b, c;
    a.expand(size_t{Mma::kRows} * depth);
    c.expand(size_t{Mma::kRows} * columns);
    if (op.a) load_operand(op.a, team, a);
    load_operand(op.b, team, b);
    for (uint32_t i = 0; i < 2 * op.a_words.size(); ++i) {
      const Values& word = expressions_[op.a_words[i / 2]];
      for (uint32_t t = 0; t < team.size; ++t) {
        const Unwritten unwritten = word.unwritten(team.first + t);
        a.set(place_of_pair(t, i / 2, depth) + i % 2, word[team.first + t] >> i % 2 * 16 & 0xFFFF,
              unwritten.with(unwritten.bytes >> i % 2 * 2 & 3));
      }
    }
    for (uint32_t i = 0; i < op.c.size(); ++i) {
      const Values& sum = expressions_[op.c[i]];
      for (uint32_t t = 0; t < team.size; ++t)
        c.copy(place_of_pair(t, i / 2, columns) + i % 2, sum, team.first + t);
    }
    add_product(graph_[op.b].element, {Mma::kRows, columns, depth}, a, b, c);
    for (uint32_t i = 0; i < results.size(); ++i) {
      for (uint32_t t = 0; t < team.size; ++t)
        results[i].copy(team.first + t, c, place_of_pair(t, i / 2, columns) + i % 2);
    }
    count_steps(uint64_t{columns} * depth);
  }
  for (size_t i = 0; i < results.size(); ++i) expressions_.define(op.results[i]) = std::move(results[i]);
}

}  // namespace heddle::sim::reference
