// wmma, the matrix instructions behind CUDA's mma.h. The documents leave open which lane holds which element,
// so here the lanes hold a matrix in row-major order, repeated where a fragment has room to spare.
#include <algorithm>

#include "sim/ptx/access.hpp"
#include "sim/ptx/decoder.hpp"
#include "sim/ptx/numbers.hpp"

namespace heddle::sim::ptx {
namespace {

using enum syntax::Type;

struct Shape {
  uint32_t m, n, k;
};

Shape take_shape(Decoder& d) {
  constexpr Shape kShapes[] = {{16, 16, 16}, {8, 32, 16}, {32, 8, 16}, {16, 16, 8}, {8, 8, 4}};
  return kShapes[d.need_one_of({"m16n16k16", "m8n32k16", "m32n8k16", "m16n16k8", "m8n8k4"})];
}

class Matrix {
 public:
  /// `role` is 0, 1 or 2 for A, B, and C or D.
  Matrix(Decoder& d, size_t operand, bool written, Shape shape, int role, Type type)
      : rows(role == 1 ? shape.k : shape.m),
        columns(role == 0 ? shape.k : shape.n),
        type(type),
        bits_(bits_of(type)),
        per_register_(std::max(32 / bits_, 1U)) {
    const uint32_t count = type == F16 && role < 2 ? 8 : rows * columns / kLanes / per_register_;
    if (count == 0) d.refuse("the shape does not suit the type");
    const Type held = type == F32 || type == F64 ? type : B32;
    registers_ = written ? d.destinations(operand, held, count) : d.sources(operand, held, count);
  }

  /// The first lane that holds an element.
  uint32_t lane_of(uint32_t element) const { return element / per_register_ / registers_.size(); }

  std::vector<Value> read(const Warp& warp) const {
    std::vector<Value> elements;
    for (uint32_t i = 0; i < rows * columns; ++i) {
      const Value whole = warp.get(registers_[i / per_register_ % registers_.size()], lane_of(i));
      const uint32_t shift = i % per_register_ * bits_;
      elements.push_back({whole.bits >> shift & low_bits(bits_), whole.undefined >> shift & low_bits(bits_)});
    }
    return elements;
  }

  void write(Warp& warp, const std::vector<Value>& elements) const {
    size_t next = 0;
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      for (Slot slot : registers_) {
        Value whole;
        for (uint32_t i = 0; i < per_register_; ++i) {
          const Value element = elements[next++ % elements.size()];
          whole.bits |= (element.bits & low_bits(bits_)) << i * bits_;
          whole.undefined |= (element.undefined & low_bits(bits_)) << i * bits_;
        }
        warp.set(slot, lane, whole);
      }
    }
  }

  /// Also appends to `defined` whether each is.
  std::vector<double> numbers(const Warp& warp, std::vector<bool>& defined) const {
    std::vector<double> result;
    for (const auto [bits, undefined] : read(warp)) {
      result.push_back(is_float(type) ? decode_float(type, bits)
                                      : static_cast<double>(IntegerType(type)(bits)));
      defined.push_back(undefined == 0);
    }
    return result;
  }

  uint32_t rows, columns;
  Type type;

 private:
  uint32_t bits_, per_register_;
  std::vector<Slot> registers_;
};

void transfer(Decoder& d, bool loads) {
  d.expect_operands(2, 3);
  const int role = std::min(d.need_one_of({"a", "b", "c", "d"}), 2);
  const bool by_rows = d.need_one_of({"row", "col"}) == 0;
  const Shape shape = take_shape(d);
  const StateSpace space = d.take_space();
  const Matrix matrix(d, loads ? 0 : 1, loads, shape, role,
                      d.take_type({F16, Bf16, Tf32, F32, F64, S8, U8, S32}));
  const Address address = d.address(loads ? 1 : 0, space);
  const Slot stride =
      d.operand_count() == 3 ? d.source(2, U32) : d.constant(by_rows ? matrix.columns : matrix.rows);
  const uint32_t size = bits_of(matrix.type) / 8;
  d.whole_warp([=](Warp& warp) {
    warp.need_defined(address.base, kAllLanes, "an address");
    warp.need_defined(stride, kAllLanes, "an address");
    std::vector<Value> elements =
        loads ? std::vector<Value>(matrix.rows * matrix.columns) : matrix.read(warp);
    std::vector<uint64_t> sectors;  // which lane holds what is not documented, so conflicts are not counted
    for (uint32_t i = 0; i < elements.size(); ++i) {
      const uint32_t lane = matrix.lane_of(i), row = i / matrix.columns, column = i % matrix.columns;
      const uint64_t step = warp.values(stride)[lane],
                     index = by_rows ? row * step + column : column * step + row;
      const Pointer pointer = resolve(warp, lane, space, address.in(warp, lane) + index * size, size);
      if (pointer.space == StateSpace::Global) sectors.push_back(pointer.address / kSectorBytes);
      if (loads) {
        elements[i].undefined = bits_of_bytes(read_memory(warp, lane, pointer, &elements[i].bits, size));
        if (pointer.space == StateSpace::Global) warp.group().counters.global_load_bytes += size;
      } else {
        write_memory(warp, lane, pointer, &elements[i].bits, size, bytes_of_bits(elements[i].undefined));
      }
    }
    warp.group().counters.memory_transactions += count_distinct(sectors);
    if (loads) matrix.write(warp, elements);
  });
}

void multiply(Decoder& d) {
  d.expect_operands(4);
  d.need_one_of({"row", "col"});  // the loads have dealt with these
  d.need_one_of({"row", "col"});
  const Shape shape = take_shape(d);
  const Type result = d.take_type({F16, F32, F64, S32});
  // With f16 factors, only the types of D and C are written.
  const Type second = d.take_type({F16, F32, Bf16, Tf32, F64, S8, U8});
  const bool halves = second == F16 || second == F32;
  const Type left = halves ? F16 : second, right = halves ? F16 : d.take_type({second});
  const Type addend = halves ? second : d.take_type({result});
  if (is_float(result) != is_float(left)) d.refuse("the types do not go together");
  if (result == F64) d.take("rn");
  const bool saturates = result == S32 && d.take("satfinite");
  const Matrix out(d, 0, true, shape, 2, result), a(d, 1, false, shape, 0, left),
      b(d, 2, false, shape, 1, right), c(d, 3, false, shape, 2, addend);
  d.whole_warp([=](Warp& warp) {
    std::vector<bool> a_defined, b_defined, defined;
    std::vector<double> sums = c.numbers(warp, defined);
    multiply_add(shape.m, shape.n, shape.k, a.numbers(warp, a_defined).data(),
                 b.numbers(warp, b_defined).data(), sums.data());
    const bool factors_defined =
        std::ranges::count(a_defined, false) + std::ranges::count(b_defined, false) == 0;
    std::vector<Value> elements;
    for (uint32_t i = 0; i < sums.size(); ++i) {
      for (uint32_t k = 0; k < shape.k && !factors_defined; ++k) {
        defined[i] =
            defined[i] && a_defined[i / shape.n * shape.k + k] && b_defined[k * shape.n + i % shape.n];
      }
      const double sum = saturates ? std::clamp<double>(sums[i], INT32_MIN, INT32_MAX) : sums[i];
      const uint64_t bits = result == S32 ? static_cast<int64_t>(sum) : encode(result, sum);
      elements.push_back(defined[i] ? Value{bits} : kUndefined);
    }
    out.write(warp, elements);
  });
}

void warp_matrix(Decoder& d) {
  const int form = d.need_one_of({"load", "store", "mma"});
  form == 2 ? multiply(d) : transfer(d, form == 0);
}

constexpr Opcode kOpcodes[] = {{"wmma", warp_matrix}};

}  // namespace

std::span<const Opcode> wmma_opcodes() { return kOpcodes; }

}  // namespace heddle::sim::ptx
