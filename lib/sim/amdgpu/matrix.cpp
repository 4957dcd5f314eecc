// MFMA: gather the fragments into row-major matrices, multiply them as vector code, and scatter the result.
// These instructions ignore EXEC and the MODE register.
#include <algorithm>

#include "sim/amdgpu/byte_floats.hpp"
#include "sim/amdgpu/handlers.hpp"
#include "sim/arithmetic.hpp"

namespace heddle::sim::amdgpu {
namespace {

using isa::Element;

constexpr unsigned kMaxInputs = 512;  // elements of A, or of B
constexpr unsigned kMaxResults = 1024;
constexpr unsigned kNarrowest = 8;  // multiply_add() works on this many columns at a time

/// The elements of a source in the order of its registers: by register, then lane, then place in the word.
void widen(const uint32_t* words, unsigned count, Element input, float* to) {
  if (input == Element::F32) {
    std::memcpy(to, words, count * sizeof *to);
    return;
  }
  if (input == Element::Xf32) {
    for (unsigned i = 0; i < count; ++i) to[i] = std::bit_cast<float>(words[i] & 0xffffe000);
    return;
  }
  if (input == Element::Fp8 || input == Element::Bf8) {
    for (unsigned i = 0; i < count; ++i)
      to[i] = from_byte_float(words[i / 4] >> 8 * (i % 4), input == Element::Fp8 ? kFp8 : kBf8);
    return;
  }
  std::array<uint16_t, kMaxInputs> halves;
  std::memcpy(halves.data(), words, count * sizeof(uint16_t));
  (input == Element::F16 ? widen_f16 : widen_bf16)(halves.data(), to, static_cast<int>(count));
}
void widen(const uint32_t* words, unsigned count, Element /*input*/, int32_t* to) {
  for (unsigned i = 0; i < count; ++i) to[i] = static_cast<int32_t>(words[i / 4] << (24 - 8 * (i % 4))) >> 24;
}
void widen(const uint32_t* words, unsigned count, Element /*input*/, double* to) {
  for (unsigned i = 0; i < count; ++i)
    to[i] = std::bit_cast<double>(words[i] | uint64_t{words[kLanes + i]} << 32);
}

template <typename T>
class Product {
 public:
  Product(Wave& wave, const Step& step)
      : wave_(wave),
        step_(step),
        shape_(step.row->matrix),
        columns_(std::max<unsigned>(shape_.n, kNarrowest)) {}

  void run() {
    const unsigned count = shape_.m * shape_.k * shape_.blocks;
    widen(wave_.values[step_.in.src[0]], count, shape_.input, a_elements_.data());
    widen(wave_.values[step_.in.src[1]], count, shape_.second_input, b_elements_.data());
    if (columns_ != shape_.n) {
      b_.fill(0);
      c_.fill(0);
    }
    for (unsigned block = 0; block < shape_.blocks; ++block) {
      gather_inputs(block);
      for (unsigned i = 0; i < shape_.m; ++i) load_row(block * shape_.m + i, &c_[i * columns_]);
      multiply_add(shape_.m, columns_, shape_.k, a_.data(), b_.data(), c_.data());
      for (unsigned i = 0; i < shape_.m; ++i) store_row(block * shape_.m + i, &c_[i * columns_]);
    }
  }

 private:
  /// A lane holds a run of k for one row of A or column of B. Later groups of lanes hold the later runs, or
  /// the later blocks. Each 2^cbsz blocks in a row share the A of one of them, which abid picks.
  void gather_inputs(unsigned block) {
    const unsigned run = shape_.m * shape_.k * shape_.blocks / kLanes;
    const unsigned per_word = std::max(4 / isa::size_of(shape_.input), 1U);
    const auto first_of = [&](unsigned of_block, unsigned k) {
      const unsigned first_lane = shape_.m * (of_block + k / run), place = k % run;
      return (place / per_word * kLanes + first_lane) * per_word + place % per_word;
    };
    const unsigned a_block = (block >> step_.in.cbsz << step_.in.cbsz) + step_.in.abid;
    for (unsigned k = 0; k < shape_.k; ++k) {
      const unsigned first_a = first_of(a_block, k), first_b = first_of(block, k);
      for (unsigned i = 0; i < shape_.m; ++i) {
        a_[i * shape_.k + k] = a_elements_[first_a + i * per_word];
        b_[k * columns_ + i] = b_elements_[first_b + i * per_word];
      }
    }
  }

  /// Where a row of C or D starts, in words from its first register. Four rows in a row share their lanes,
  /// and the next four take the next group of lanes. In f64, each row does.
  unsigned row_offset(unsigned row) const {
    if constexpr (sizeof(T) == 8) return row / 4 * 2 * kLanes + row % 4 * shape_.n;
    const unsigned lane = row / 4 * shape_.n;
    return (lane / kLanes * 4 + row % 4) * kLanes + lane % kLanes;
  }

  void load_row(unsigned row, T* to) const {
    using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    if (!step_.in.src[2].is_vector()) {
      std::fill_n(to, shape_.n, std::bit_cast<T>(static_cast<Bits>(step_.constants[2])));
    } else if constexpr (sizeof(T) == 8) {
      widen(wave_.values[step_.in.src[2]] + row_offset(row), shape_.n, Element::F64, to);
    } else {
      std::memcpy(to, wave_.values[step_.in.src[2]] + row_offset(row), shape_.n * sizeof(T));
    }
  }

  void store_row(unsigned row, const T* from) {
    uint32_t* words = wave_.values[step_.in.dst] + row_offset(row);
    if constexpr (sizeof(T) == 8) {
      for (unsigned j = 0; j < shape_.n; ++j) {
        words[j] = static_cast<uint32_t>(std::bit_cast<uint64_t>(from[j]));
        words[kLanes + j] = std::bit_cast<uint64_t>(from[j]) >> 32;
      }
    } else {
      std::memcpy(words, from, shape_.n * sizeof(T));
    }
  }

  Wave& wave_;
  const Step& step_;
  const isa::MatrixShape shape_;
  const unsigned columns_;
  // Left uninitialised: only what the shape needs is filled.
  std::array<T, kMaxInputs> a_elements_, b_elements_, a_, b_;
  std::array<T, kMaxResults> c_;
};

}  // namespace

void run_matrix(Wave& wave, const Step& step) {
  if (step.in.blgp != 0) wave.refuse("blgp is not modelled");
  const unsigned blocks = step.row->matrix.input == Element::F64 ? 1 : step.row->matrix.blocks;
  if (1U << step.in.cbsz > blocks || step.in.abid >> step.in.cbsz != 0)
    wave.refuse("cbsz and abid name blocks that it cannot share");
  switch (step.row->matrix.input) {
    case Element::I8: return Product<int32_t>(wave, step).run();
    case Element::F64: return Product<double>(wave, step).run();
    default: return Product<float>(wave, step).run();
  }
}

}  // namespace heddle::sim::amdgpu
