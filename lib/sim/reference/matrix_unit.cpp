#include "sim/reference/matrix_unit.hpp"

#include <algorithm>

#include "matrix_instructions.hpp"
#include "sim/reference/collectives.hpp"

namespace heddle::sim::reference {
namespace {

constexpr uint32_t kBlock = ops::MatMul::kScaleBlock;

uint32_t place_of(std::span<const Digit> digits, uint32_t number, uint32_t columns) {
  uint32_t place = 0;
  for (const Digit& digit : digits) {
    const uint32_t steps = number % digit.size * digit.stride;
    if (digit.axis != Digit::kBroadcast) place += digit.axis == 0 ? steps * columns : steps;
    number /= digit.size;
  }
  return place;
}

}  // namespace

MatrixUnit::Fragment::Fragment(const Layout& layout, Type type, uint32_t rows, uint32_t columns)
    : type(type), lanes(count_of(layout.threads)), registers(count_of(layout.registers)) {
  std::vector<bool> is_held(size_t{rows} * columns + 1);
  for (uint32_t lane = 0; lane < lanes; ++lane) {
    const uint32_t first = place_of(layout.threads, lane, columns);
    repeats.push_back(is_held[first]);
    is_held[first] = true;
    for (uint32_t i = 0; i < registers; ++i) places.push_back(first + place_of(layout.registers, i, columns));
  }
  matrix.reset(size_t{rows} * columns);
}

std::optional<uint32_t> MatrixUnit::Fragment::collect(uint32_t first_thread, Registers words) {
  const uint32_t size = size_of(type), per_word = std::max(4 / size, 1U);
  matrix.reset(matrix.size());
  for (uint32_t lane = 0; lane < lanes; ++lane) {
    for (uint32_t i = 0; i < registers; ++i) {
      const Values& word = *words[i / per_word];
      const uint32_t place = places[lane * registers + i], byte = i % per_word * size;
      const uint64_t bits = word[first_thread + lane] >> 8 * byte & mask_of(type);
      Unwritten unwritten = word.unwritten(first_thread + lane);
      unwritten = unwritten.with(unwritten.bytes >> byte & Unwritten::all_of(type));
      if (!repeats[lane] || unwritten) {
        matrix.set(place, bits, unwritten);
      } else if (bits != matrix[place] && !matrix.unwritten(place)) {
        return first_thread + lane;
      }
    }
  }
  return std::nullopt;
}

MatrixUnit::MatrixUnit(MatrixOp op)
    : instruction_(describe(op)),
      a_(instruction_.a.layout, instruction_.a.type, instruction_.m,
         tile_length(instruction_.a.type, instruction_.k)),
      b_(instruction_.b.layout, instruction_.b.type, tile_length(instruction_.b.type, instruction_.k),
         instruction_.n),
      a_scales_(instruction_.a.scales, e8m0, instruction_.m, instruction_.k / kBlock),
      b_scales_(instruction_.b.scales, e8m0, instruction_.k / kBlock, instruction_.n),
      c_(instruction_.c, instruction_.accumulator, instruction_.m, instruction_.n) {}

std::optional<uint32_t> MatrixUnit::run(uint32_t first_thread, Registers a, Registers b, Registers c,
                                        std::span<Values* const> results) {
  if (const auto thread = a_.collect(first_thread, a)) return thread;
  if (const auto thread = b_.collect(first_thread, b)) return thread;
  c_.collect(first_thread, c);
  const ProductShape shape{instruction_.m, instruction_.n, instruction_.k};
  const auto scales = [this, first_thread](Fragment& fragment, Registers words) -> const Values* {
    if (!instruction_.a.is_scaled()) return nullptr;
    fragment.collect(first_thread, words.last(1));
    return &fragment.matrix;
  };
  if (is_narrow(a_.type)) {
    add_product(c_.type, shape, widen({a_.matrix, a_.type, scales(a_scales_, a), true}, shape.m, shape.k),
                widen({b_.matrix, b_.type, scales(b_scales_, b), false}, shape.n, shape.k), c_.matrix);
  } else {
    add_product(a_.type, shape, a_.matrix, b_.matrix, c_.matrix);
  }
  for (uint32_t i = 0; i < c_.registers; ++i) {
    for (uint32_t lane = 0; lane < c_.lanes; ++lane)
      results[i]->copy(first_thread + lane, c_.matrix, c_.places[lane * c_.registers + i]);
  }
  return std::nullopt;
}

}  // namespace heddle::sim::reference
