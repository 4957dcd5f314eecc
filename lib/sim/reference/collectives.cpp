#include "sim/reference/collectives.hpp"

#include <bit>
#include <type_traits>

#include "sim/arithmetic.hpp"

namespace heddle::sim::reference {
namespace {

uint64_t convert(uint64_t bits, Type from, Type to) {
  return from == to ? bits : evaluate(Op::Convert, to, from, bits);
}

/// The first that was never written among `count` values.
Unwritten first_unwritten(const Values& values, size_t first, size_t stride, size_t count) {
  if (values.all_written()) return {};
  for (size_t i = 0; i < count; ++i) {
    if (const Unwritten unwritten = values.unwritten(first + i * stride)) return unwritten;
  }
  return {};
}

/// `Number` is the host's type for the product's.
template <class Number>
void add_product_as(Type operand, ProductShape shape, const Values& a, const Values& b, Values& c) {
  using Bits = std::conditional_t<sizeof(Number) == 8, uint64_t, uint32_t>;
  const Type product = product_type(operand);
  const auto widen = [&](const Values& from, Type type, size_t rows, size_t columns, size_t pitch) {
    std::vector<Number> to(rows * pitch);
    for (size_t row = 0; row < rows; ++row) {
      for (size_t column = 0; column < columns; ++column) {
        const auto bits = static_cast<Bits>(convert(from[row * columns + column], type, product));
        to[row * pitch + column] = std::bit_cast<Number>(bits);
      }
    }
    return to;
  };
  const auto [m, n, k] = shape;
  const uint32_t pitch = (n + 7) / 8 * 8;
  std::vector<Number> sums = widen(c, product, m, n, pitch);
  multiply_add(m, pitch, k, widen(a, operand, m, k, k).data(), widen(b, operand, k, n, pitch).data(),
               sums.data());
  for (size_t row = 0; row < m; ++row) {
    for (size_t column = 0; column < n; ++column) {
      c.set(row * n + column, std::bit_cast<Bits>(sums[row * pitch + column]));
    }
  }
}

void add_product_slowly(Type type, ProductShape shape, const Values& a, const Values& b, Values& c) {
  for (size_t i = 0; i < c.size(); ++i) {
    const size_t row = i / shape.n, column = i % shape.n;
    for (size_t j = 0; j < shape.k; ++j) {
      const uint64_t term = evaluate(Op::Mul, type, type, a[row * shape.k + j], b[j * shape.n + column]);
      c.set(i, evaluate(Op::Add, type, type, c[i], term));
    }
  }
}

}  // namespace

void reduce(ReduceOp op, Type type, const Shape& shape, int axis, const Values& tile, Values& out) {
  const Op combine = op == ReduceOp::Sum ? Op::Add : op == ReduceOp::Min ? Op::Min : Op::Max;
  const Type wide = type == f16 || type == bf16 ? f32 : type;
  const size_t total = element_count(shape);
  size_t length = total, stride = 1;
  if (axis != ops::Reduce::kAllAxes) {
    length = shape[axis];
    for (size_t after = axis + 1; after < shape.size(); ++after) stride *= shape[after];
  }
  out.reset(total / length);
  std::vector<uint64_t> line(length);
  for (size_t i = 0; i < out.size(); ++i) {
    const size_t first = i / stride * stride * length + i % stride;
    for (size_t j = 0; j < length; ++j) line[j] = convert(tile[first + j * stride], type, wide);
    for (size_t gap = 1; gap < length; gap *= 2) {
      for (size_t j = 0; j + gap < length; j += 2 * gap) {
        line[j] = evaluate(combine, wide, wide, line[j], line[j + gap]);
      }
    }
    out.set(i, convert(line[0], wide, type));
    if (const Unwritten unwritten = first_unwritten(tile, first, stride, length)) {
      out.mark(i, unwritten.with(Unwritten::all_of(type)));
    }
  }
}

void scan(Type type, const Shape& shape, int axis, const Values& tile, Values& out) {
  const Type wide = type == f16 || type == bf16 ? f32 : type;
  const size_t length = shape[axis], stride = element_count({shape.begin() + axis + 1, shape.end()});
  out.reset(element_count(shape));
  std::vector<uint64_t> line(length);
  for (size_t i = 0; i < out.size() / length; ++i) {
    const size_t first = i / stride * stride * length + i % stride;
    for (size_t j = 0; j < length; ++j) line[j] = convert(tile[first + j * stride], type, wide);
    for (size_t gap = 1; gap < length; gap *= 2) {
      for (size_t j = length - 1; j >= gap; --j)
        line[j] = evaluate(Op::Add, wide, wide, line[j - gap], line[j]);
    }
    Unwritten spoiler;
    for (size_t j = 0; j < length; ++j) {
      if (!spoiler) spoiler = tile.unwritten(first + j * stride);
      out.set(first + j * stride, convert(line[j], wide, type),
              spoiler.with(spoiler ? Unwritten::all_of(type) : 0));
    }
  }
}

Values widen(const NarrowOperand& operand, uint32_t lines, uint32_t k) {
  constexpr uint32_t kBlock = ops::MatMul::kScaleBlock;
  const Type wide = product_type(operand.type);
  const uint32_t bits = stored_bits_of(operand.type);
  std::array<uint64_t, 256> numbers{};
  for (size_t code = 0; code < numbers.size(); ++code) numbers[code] = convert(code, operand.type, wide);
  const auto place = [&](size_t line, size_t at, size_t length) {
    return operand.is_left ? line * length + at : at * lines + line;
  };
  const Values& bytes = operand.stored;
  Values out;
  out.reset(size_t{lines} * k);
  for (uint32_t line = 0; line < lines; ++line) {
    for (uint32_t at = 0; at < k; ++at) {
      const size_t first = place(line, at * bits / 8, k * bits / 8);
      const size_t last = place(line, (at * bits + bits - 1) / 8, k * bits / 8);
      uint64_t number = numbers[(bytes[first] | bytes[last] << 8) >> at * bits % 8 & 0xFF];
      Unwritten unwritten = bytes.unwritten(bytes.unwritten(first) ? first : last);
      if (operand.scales != nullptr) {
        const size_t block = place(line, at / kBlock, k / kBlock);
        number = evaluate(Op::Mul, f32, f32, number, convert((*operand.scales)[block], e8m0, f32));
        if (!unwritten) unwritten = operand.scales->unwritten(block);
      }
      out.set(place(line, at, k), number, unwritten);
    }
  }
  return out;
}

void add_product(Type operand, ProductShape shape, const Values& a, const Values& b, Values& c) {
  const auto [m, n, k] = shape;
  const Type product = product_type(operand);
  c.expand(size_t{m} * n);
  switch (product) {
    case Type::F32: add_product_as<float>(operand, shape, a, b, c); break;
    case Type::F64: add_product_as<double>(operand, shape, a, b, c); break;
    case Type::I32:
    case Type::U32: add_product_as<int32_t>(operand, shape, a, b, c); break;
    default: add_product_slowly(product, shape, a, b, c);
  }
  const auto spoil = [&](Unwritten unwritten, size_t first, size_t stride, size_t count) {
    for (size_t i = 0; unwritten && i < count; ++i) {
      c.mark(first + i * stride, unwritten.with(Unwritten::all_of(product)));
    }
  };
  for (size_t row = 0; row < m; ++row) spoil(first_unwritten(a, row * k, 1, k), row * n, 1, n);
  for (size_t column = 0; column < n; ++column) spoil(first_unwritten(b, column, n, k), column, n, m);
}

}  // namespace heddle::sim::reference
