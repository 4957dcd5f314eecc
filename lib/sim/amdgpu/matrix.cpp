// MFMA and WMMA: gather the fragments into row-major matrices, multiply them as vector code, and scatter the
// result. These instructions ignore the MODE register, and MFMA ignores EXEC.
#include <algorithm>
#include <cmath>
#include <span>

#include "sim/amdgpu/bits.hpp"
#include "sim/amdgpu/handlers.hpp"
#include "sim/amdgpu/narrow_floats.hpp"
#include "sim/arithmetic.hpp"

namespace heddle::sim::amdgpu {
namespace {

using isa::Element;
using isa::Generation;

constexpr unsigned kMaxInputs = 2048;  // elements of A, or of B
constexpr unsigned kMaxResults = 1024;
constexpr unsigned kNarrowest = 8;  // multiply_add() works on this many columns at a time
constexpr unsigned kScaleBlock = 32;
constexpr float kLeastNormalF16 = 0x1p-14F, kLeastNormalF32 = 0x1p-126F;

/// Where the chip does so, makes zeros of the numbers of a product that lie below `least`.
template <typename T>
void flush_subnormals(const Wave& wave, const Step& step, std::span<T> numbers, float least) {
  if constexpr (std::is_same_v<T, float>) {
    if (!wave.machine.chip.flushes_half_products || isa::size_of(step.row->matrix.input) != 2) return;
    for (float& number : numbers) number = std::abs(number) < least ? std::copysign(0.0F, number) : number;
  }
}

/// A or B. A lane holds a run of k for one row of A or column of B. Later groups of lanes hold the later
/// runs, or the later blocks. On gfx11 the run is all of k, and the second group repeats the first.
template <typename T>
class Factor {
 public:
  Factor(const Wave& wave, const Step& step, unsigned source)
      : step_(step),
        source_(source),
        shape_(step.row->matrix),
        lanes_(step.generation == Generation::Gfx11 ? 16 : wave.lanes),
        run_(shape_.m * shape_.k * shape_.blocks / lanes_),
        registers_(isa::source_registers(step.in, source, step.generation)) {
    const isa::Operand first = step.in.src[source];
    std::array<uint32_t, 8 * kLanes> words;  // lane after lane
    for (unsigned i = 0; i < registers_; ++i) {
      const uint32_t* from = wave.values[first + i];
      for (unsigned lane = 0; lane < lanes_; ++lane) words[lane * registers_ + i] = from[lane];
      if (lanes_ < wave.lanes) check_repeated(wave, first + i);
    }
    widen(words.data(), elements_.data());
    flush_subnormals(wave, step, std::span(elements_.data(), count()),
                     element() == Element::F16 ? kLeastNormalF16 : kLeastNormalF32);
  }

  /// The element of the first row or column; those of the others follow, stride() apart.
  const T* at(unsigned block, unsigned k) const {
    // The eight registers of an f8f6f4 operand are two operands of four, for each half of k.
    const bool has_halves = step_.row->has(isa::kChoosesFormats) && registers_ == 8;
    const unsigned run = has_halves ? run_ / 2 : run_, depth = has_halves ? shape_.k / 2 : shape_.k;
    return &elements_[shape_.m * (block + k % depth / run) * run_ + k / depth * run + k % run];
  }
  unsigned stride() const { return run_; }

 private:
  static void check_repeated(const Wave& wave, isa::Operand reg) {
    const uint32_t *words = wave.values[reg], *shadows = wave.shadows[reg];
    uint32_t different = 0;
    for (unsigned i = 0; i < 16; ++i)
      different |= (words[i] ^ words[16 + i]) & ~(shadows[i] | shadows[16 + i]);
    if (different != 0) wave.fault("multiplies a matrix whose lanes 16 to 31 do not repeat lanes 0 to 15");
  }

  Element element() const { return source_ == 0 ? shape_.input : shape_.second_input; }
  unsigned count() const { return lanes_ * run_; }

  isa::MatrixFormat format() const {
    if (step_.row->has(isa::kChoosesFormats))
      return static_cast<isa::MatrixFormat>(source_ == 0 ? step_.in.cbsz : step_.in.blgp);
    return element() == Element::Fp8 ? isa::MatrixFormat::Fp8 : isa::MatrixFormat::Bf8;
  }

  void widen(const uint32_t* words, float* to) const {
    if (isa::size_of(element()) == 4) {
      const uint32_t kept = element() == Element::Xf32 ? 0xffffe000 : UINT32_MAX;
      for (unsigned i = 0; i < count(); ++i) to[i] = std::bit_cast<float>(words[i] & kept);
    } else if (isa::size_of(element()) == 2) {
      std::array<uint16_t, kMaxInputs> halves;
      std::memcpy(halves.data(), words, count() * sizeof(uint16_t));
      (element() == Element::F16 ? widen_f16 : widen_bf16)(halves.data(), to, static_cast<int>(count()));
    } else {
      const std::array<float, 256>& values = values_of(narrow_float(format(), step_.generation));
      const unsigned bits = isa::bits_of(format());
      for (unsigned i = 0; i < count(); ++i)
        to[i] = values[packed_element([&](unsigned at) { return words[at]; }, i, bits)];
    }
  }

  void widen(const uint32_t* words, int32_t* to) const {
    const unsigned bits = element() == Element::I4 ? 4 : 8;
    const bool is_signed = !step_.row->has(isa::kChoosesSigns) || (step_.in.neg >> source_ & 1) != 0;
    for (unsigned i = 0; i < count(); ++i) {
      const uint32_t code = packed_element([&](unsigned at) { return words[at]; }, i, bits);
      to[i] = static_cast<int32_t>(is_signed ? sign_extend(code, bits) : code);
    }
  }

  void widen(const uint32_t* words, double* to) const { std::memcpy(to, words, count() * sizeof *to); }

  const Step& step_;
  const unsigned source_;
  const isa::MatrixShape shape_;
  const unsigned lanes_, run_, registers_;
  std::array<T, kMaxInputs> elements_;  // lane after lane, and uninitialised beyond what the shape needs
};

/// C or D. The columns of a row lie in consecutive lanes.
template <typename T>
class Sums {
 public:
  Sums(Wave& wave, const Step& step)
      : wave_(wave), step_(step), shape_(step.row->matrix), narrow_(step.row->has(isa::kNarrowSums)) {}

  void load(unsigned row, T* to) const {
    const isa::Operand source = step_.in.src[2];
    if (!source.is_vector()) {
      const isa::Type half = shape_.input == Element::F16 ? isa::Type::F16 : isa::Type::Bf16;
      std::fill_n(to, shape_.n,
                  from_bits(narrow_ ? isa::constant_bits(source, half, 0) : step_.constants[2]));
      return;
    }
    const uint32_t* words = wave_.values[source] + offset(row);
    if (sizeof(T) == 4 && !narrow_) {
      std::memcpy(to, words, shape_.n * sizeof(T));
      return;
    }
    for (unsigned j = 0; j < shape_.n; ++j)
      to[j] = from_bits(narrow_ ? words[j] >> shift(row) : words[j] | uint64_t{words[kLanes + j]} << 32);
  }

  void store(unsigned row, const T* from) {
    uint32_t* words = wave_.values[step_.in.dst] + offset(row);
    if constexpr (sizeof(T) == 8) {
      for (unsigned j = 0; j < shape_.n; ++j) {
        words[j] = static_cast<uint32_t>(std::bit_cast<uint64_t>(from[j]));
        words[kLanes + j] = std::bit_cast<uint64_t>(from[j]) >> 32;
      }
    } else if (narrow_) {
      for (unsigned j = 0; j < shape_.n; ++j) {
        const uint32_t half = shape_.input == Element::F16 ? to_f16(from[j]) : to_bf16(from[j]);
        words[j] = (words[j] & 0xffff0000 >> shift(row)) | half << shift(row);
      }
    } else {
      std::memcpy(words, from, shape_.n * sizeof(T));
    }
  }

 private:
  T from_bits(uint64_t bits) const {
    if (narrow_) return static_cast<T>(shape_.input == Element::F16 ? from_f16(bits) : from_bf16(bits));
    return std::bit_cast<T>(static_cast<std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>(bits));
  }

  /// Where a row starts, in words from the first register. The groups of lanes take turns: after one row on
  /// gfx11 and in f64, after eight on gfx12, and else after four.
  unsigned offset(unsigned row) const {
    if (step_.generation == Generation::Gfx11) return row / 2 * kLanes + row % 2 * shape_.n;
    if (step_.generation == Generation::Gfx12)
      return row % 8 / (narrow_ ? 2 : 1) * kLanes + row / 8 * shape_.n;
    if constexpr (sizeof(T) == 8) return row / 4 * 2 * kLanes + row % 4 * shape_.n;
    const unsigned lane = row / 4 * shape_.n;
    return (lane / kLanes * 4 + row % 4) * kLanes + lane % kLanes;
  }

  /// Of a 16-bit sum within its word.
  unsigned shift(unsigned row) const {
    return 16 * (step_.generation == Generation::Gfx11 ? step_.in.op_sel >> 2 : row % 2);
  }

  Wave& wave_;
  const Step& step_;
  const isa::MatrixShape shape_;
  const bool narrow_;
};

template <typename T>
class Product {
 public:
  Product(Wave& wave, const Step& step)
      : wave_(wave),
        step_(step),
        shape_(step.row->matrix),
        columns_(std::max<unsigned>(shape_.n, kNarrowest)),
        left_(wave, step, 0),
        right_(wave, step, 1) {}

  void run() {
    if (columns_ != shape_.n) {
      b_.fill(0);
      c_.fill(0);
    }
    Sums<T> sums(wave_, step_);
    const std::span<T> block_sums(c_.data(), shape_.m * columns_);
    for (unsigned block = 0; block < shape_.blocks; ++block) {
      for (unsigned i = 0; i < shape_.m; ++i) sums.load(block * shape_.m + i, &c_[i * columns_]);
      flush_subnormals(wave_, step_, block_sums, kLeastNormalF32);
      if (step_.row->has(isa::kScaled)) {
        add_scaled();
      } else if (step_.in.clamp) {
        add_saturating();
      } else {
        add(block, 0, shape_.k, c_.data());
      }
      flush_subnormals(wave_, step_, block_sums, kLeastNormalF32);
      for (unsigned i = 0; i < shape_.m; ++i) sums.store(block * shape_.m + i, &c_[i * columns_]);
    }
  }

 private:
  /// Adds the products of a range of k. Each 2^cbsz blocks in a row share the A of one of them, which abid
  /// picks.
  void add(unsigned block, unsigned first, unsigned depth, T* to) {
    const unsigned a_block = (block >> step_.in.cbsz << step_.in.cbsz) + step_.in.abid;
    for (unsigned k = 0; k < depth; ++k) {
      const T *a = left_.at(a_block, first + k), *b = right_.at(block, first + k);
      for (unsigned i = 0; i < shape_.m; ++i) {
        a_[i * depth + k] = a[i * left_.stride()];
        b_[k * columns_ + i] = b[i * right_.stride()];
      }
    }
    multiply_add(shape_.m, columns_, depth, a_.data(), b_.data(), to);
  }

  void add_saturating() {
    std::array<T, kMaxResults> part{};
    add(0, 0, shape_.k, part.data());
    for (unsigned i = 0; i < shape_.m * columns_; ++i)
      c_[i] = static_cast<T>(std::clamp<double>(static_cast<double>(c_[i]) + part[i], INT32_MIN, INT32_MAX));
  }

  /// Each group of lanes holds the scales of one block of k, whatever elements it holds.
  void add_scaled() {
    std::array<double, kLanes> a_scales, b_scales;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      a_scales[lane] = scale_of(wave_.values[step_.in.src[3]][lane] >> 8 * (step_.in.op_sel & 3));
      b_scales[lane] = scale_of(wave_.values[step_.in.src[4]][lane] >> 8 * (step_.in.op_sel >> 2));
    }
    const unsigned count = shape_.m * columns_;
    std::array<double, kMaxResults> total;  // the scales reach far beyond f32
    std::copy_n(c_.begin(), count, total.begin());
    for (unsigned block = 0; block < shape_.k / kScaleBlock; ++block) {
      std::fill_n(c_.begin(), count, 0);
      add(0, block * kScaleBlock, kScaleBlock, c_.data());
      for (unsigned i = 0; i < shape_.m; ++i) {
        for (unsigned j = 0; j < columns_; ++j)
          total[i * columns_ + j] +=
              c_[i * columns_ + j] * a_scales[block * shape_.m + i] * b_scales[block * shape_.m + j];
      }
    }
    std::transform(total.begin(), total.begin() + count, c_.begin(),
                   [](double sum) { return static_cast<T>(sum); });
  }

  Wave& wave_;
  const Step& step_;
  const isa::MatrixShape shape_;
  const unsigned columns_;
  const Factor<T> left_, right_;
  // Left uninitialised: only what the shape needs is filled.
  std::array<T, kMaxInputs> a_, b_;
  std::array<T, kMaxResults> c_;
};

void check_modifiers(const Wave& wave, const Step& step) {
  const isa::Instruction& in = step.in;
  const isa::OpcodeInfo& row = *step.row;
  if (row.is_wmma()) {
    if (wave.exec() != wave.all_lanes) wave.complain("multiplies matrices while some lanes are not active");
    if (!row.has(isa::kChoosesSigns) && (in.neg | in.neg_hi) != 0) wave.refuse("neg is not modelled");
  } else if (!row.has(isa::kChoosesFormats)) {
    if (in.blgp != 0) wave.refuse("blgp is not modelled");
    const unsigned blocks = row.matrix.input == Element::F64 ? 1 : row.matrix.blocks;
    if (1U << in.cbsz > blocks || in.abid >> in.cbsz != 0)
      wave.refuse("cbsz and abid name blocks that it cannot share");
  }
}

}  // namespace

void run_matrix(Wave& wave, const Step& step) {
  check_modifiers(wave, step);
  switch (step.row->matrix.input) {
    case Element::I4:
    case Element::I8: return Product<int32_t>(wave, step).run();
    case Element::F64: return Product<double>(wave, step).run();
    default: return Product<float>(wave, step).run();
  }
}

/// Each 16 lanes have read a matrix of 16 columns, row after row. Lane i of them ends up with column i.
void transpose_lanes(Wave& wave, const Step& step) {
  if (step.in.opcode == isa::Opcode::ds_read_b96_tr_b6) wave.refuse("six-bit transposes are not modelled");
  if (wave.exec() != wave.all_lanes) wave.fault("reads a transposed matrix while some lanes are not active");
  const unsigned bits = step.in.opcode == isa::Opcode::ds_read_b64_tr_b16  ? 16
                        : step.in.opcode == isa::Opcode::ds_read_b64_tr_b8 ? 8
                                                                           : 4;
  const unsigned count = 64 / bits;
  for (RegisterFile* file : {&wave.values, &wave.shadows}) {
    uint32_t* words = (*file)[step.in.dst];
    std::array<uint64_t, kLanes> read;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      read[lane] = words[lane] | uint64_t{words[kLanes + lane]} << 32;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      uint64_t column = 0;
      for (unsigned row = 0; row < count; ++row) {
        const unsigned bit = (16 * row + lane % 16) * bits;
        column |= (read[lane / 16 * 16 + bit / 64] >> bit % 64 & low_bits(bits)) << row * bits;
      }
      words[lane] = static_cast<uint32_t>(column);
      words[kLanes + lane] = column >> 32;
    }
  }
  wave.summarize(step.in.dst);
  wave.summarize(step.in.dst + 1);
}

}  // namespace heddle::sim::amdgpu
