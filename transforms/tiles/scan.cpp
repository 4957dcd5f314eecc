// A scan follows the digits that move along its axis, from the shortest stride to the longest. Each digit
// adds up the totals of the groups so far, and notes for each group the sum of those before it: within the
// thread for a register digit, by a butterfly of shuffles for lanes, and through a staging buffer for waves.
// On the way back each element gets what lies before it at every level. Places past the extent come last, so
// what they hold reaches no result.
#include "tiles/scan.hpp"

#include <algorithm>

#include "words.hpp"

namespace heddle::tiles {
namespace {

using Sums = std::vector<Expr>;  // one for each register that is left; none stands for an empty sum

class Scanner {
 public:
  Scanner(Graph& graph, BlockWriter& out, TileMemory& memory, uint32_t wave_size, const ops::Scan& op,
          const Layout& layout)
      : graph_(graph),
        pool_(graph.exprs),
        out_(out),
        memory_(memory),
        wave_size_(wave_size),
        axis_(op.axis),
        type_(pool_.type(op.tile)),
        left_{{}, layout.registers} {
    if (size_of(type_) < 4) type_ = is_float(type_) ? f32 : i32;
    uint32_t below = 1;
    for (Digit digit : layout.threads) {
      for (; digit.axis == axis_ && digit.size > 1 && below < wave_size; below *= 2) {
        left_.threads.push_back({2, axis_, digit.stride});
        digit = {digit.size / 2, axis_, 2 * digit.stride};
      }
      left_.threads.push_back(digit);
      below *= digit.size;
    }
  }

  bool has_shuffled() const { return has_shuffled_; }

  Sums run(Sums values) {
    const Type narrow = pool_.type(values[0]);
    for (Expr& value : values) value = pool_.convert(value, type_);
    return map(values, [&, before = sums_before(values)](size_t i) {
      return pool_.convert(add(before[i], values[i]), narrow);
    });
  }

 private:
  template <class Each>
  static Sums map(const Sums& like, const Each& each) {
    Sums sums(like.size());
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = each(i);
    return sums;
  }

  Expr add(Expr a, Expr b) { return !a ? b : !b ? a : pool_.add(a, b); }
  Expr only_if(Expr condition, Expr value) {
    return pool_.select(condition, value,
                        is_float(type_) ? pool_.real(type_, -0.0) : pool_.integer(type_, 0));
  }

  Digit* lowest(std::vector<Digit>& digits) const {
    Digit* found = nullptr;
    for (Digit& digit : digits) {
      if (digit.axis == axis_ && digit.size > 1 && (found == nullptr || digit.stride < found->stride))
        found = &digit;
    }
    return found;
  }

  Sums sums_before(const Sums& totals) {
    Digit *own = lowest(left_.registers), *others = lowest(left_.threads);
    if (own != nullptr && (others == nullptr || own->stride < others->stride))
      return over_registers(totals, *own);
    if (others == nullptr) return Sums(totals.size());

    const auto below = static_cast<uint32_t>(count_of({left_.threads.data(), others}));
    const Expr place = pool_.with(Op::Rem, pool_.with(Op::Div, graph_.flat_thread(), below), others->size);
    const std::vector<Sums> levels =
        below < wave_size_ ? over_lanes(totals, below, place) : over_waves(totals, *others, place);
    others->axis = Digit::kBroadcast;
    const Sums outer = sums_before(levels[1]);
    return map(totals, [&](size_t i) { return add(outer[i], levels[0][i]); });
  }

  Sums over_registers(const Sums& totals, Digit& digit) {
    const size_t below = count_of({left_.registers.data(), &digit}), size = std::exchange(digit.size, 1);
    const auto group_of = [&](size_t i) { return i / (below * size) * below + i % below; };
    Sums groups(totals.size() / size);
    const Sums inner = map(totals, [&](size_t i) {
      Expr& sum = groups[group_of(i)];
      return std::exchange(sum, add(sum, totals[i]));
    });
    const Sums outer = sums_before(groups);
    return map(totals, [&](size_t i) { return add(outer[group_of(i)], inner[i]); });
  }

  // These two give the sums before the thread's place, and the sums of all.

  std::vector<Sums> over_lanes(const Sums& totals, uint32_t bit, Expr place) {
    graph_.wave_size = wave_size_;
    has_shuffled_ = true;
    const Sums others = map(totals, [&](size_t i) {
      return through_words(pool_, totals[i], [&](Expr word) {
        const Expr result = pool_.fresh(pool_.type(word));
        out_.emit(ops::Shuffle{result, ops::Shuffle::Mode::Xor, word, pool_.integer(u32, bit)});
        return result;
      });
    });
    const Expr is_second = pool_.with(Op::Ne, place, 0);
    return {map(totals, [&](size_t i) { return only_if(is_second, others[i]); }),
            map(totals, [&](size_t i) { return add(totals[i], others[i]); })};
  }

  std::vector<Sums> over_waves(const Sums& totals, const Digit& parts, Expr place) {
    // A row of the buffer has the parts of one sum. Each thread that holds other elements has a row of its
    // own.
    Layout layout;
    uint32_t rows = 1;
    for (const Digit& digit : left_.threads) {
      if (&digit == &parts) {
        layout.threads.push_back({digit.size, 1, 1});
      } else if (digit.axis == Digit::kBroadcast) {
        layout.threads.push_back({digit.size});
      } else {
        layout.threads.push_back({digit.size, 0, std::exchange(rows, rows * digit.size)});
      }
    }
    const size_t most =
        std::max<uint64_t>(memory_.budget() / 2 / TileMemory::padded_bytes(rows, parts.size, type_), 1);
    std::vector<Sums> levels(2, Sums(totals.size()));
    for (size_t first = 0; first < totals.size(); first += most) {
      const std::span<const Expr> some =
          std::span(totals).subspan(first, std::min(most, totals.size() - first));
      const auto count = static_cast<uint32_t>(some.size());
      layout.registers = {{count, 0, rows}};
      const Sums all = exchange(layout, {rows * count, parts.size}, some);
      for (size_t i = 0; i < all.size(); ++i) {
        const auto part = static_cast<int64_t>(i % parts.size);
        Expr &before = levels[0][first + i / parts.size], &total = levels[1][first + i / parts.size];
        if (part + 1 < parts.size)
          before = add(before, only_if(pool_.apply(Op::Lt, pool_.integer(i32, part), place), all[i]));
        total = add(total, all[i]);
      }
    }
    return levels;
  }

  // Gives the whole of the row that each value goes to.
  Sums exchange(const Layout& layout, const Shape& shape, std::span<const Expr> values) {
    Fragment own = memory_.spread(layout, shape);
    own.values.assign(values.begin(), values.end());
    const ViewId staged = memory_.stage(shape, type_, 1);
    memory_.store(staged, own);
    Points all{2};
    for (size_t i = 0; i < values.size(); ++i) {
      for (uint32_t part = 0; part < shape[1]; ++part)
        all.coordinates.insert(all.coordinates.end(), {own.points[i][0], pool_.integer(i32, part)});
    }
    return memory_.load(staged, all);
  }

  Graph& graph_;
  ExprPool& pool_;
  BlockWriter& out_;
  TileMemory& memory_;
  uint32_t wave_size_;
  int axis_;
  Type type_;    // that the work is done in
  Layout left_;  // the digits that have been summed are gone from it, or repeat
  bool has_shuffled_ = false;
};

}  // namespace

std::vector<Expr> lower_scan(Graph& graph, BlockWriter& out, TileMemory& memory, Elements& elements,
                             uint32_t wave_size, const ops::Scan& op, const Layout& layout, Fragment tile) {
  Scanner scanner(graph, out, memory, wave_size, op, layout);
  tile.values = scanner.run(tile.values);
  // Threads in a last, short group of lanes shuffle with lanes that are not there.
  const bool has_strays = graph.thread_count() % std::min<uint64_t>(count_of(layout.threads), wave_size) != 0;
  return has_strays && scanner.has_shuffled() ? elements.from_owners(op.result, tile, tile.points)
                                              : tile.values;
}

}  // namespace heddle::tiles
