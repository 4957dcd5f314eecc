// `@`, and block scales. `scaled` gives an ordinary tile of f32, and the builder remembers what it was made
// from, so that a product can take those parts instead.
#include <algorithm>

#include "builder/state.hpp"
#include "narrow.hpp"

namespace heddle {

Value Builder::scaled(const Arg& tile, const Arg& scales) {
  constexpr uint32_t kBlock = ops::MatMul::kScaleBlock;
  State& s = at(tile.at);
  const Expr elements = s.typed(s.shallow(s.take(tile)));
  const Expr factors = s.typed(s.shallow(s.take(scales)));
  const Type type = s.pool.type(elements);
  if (!is_narrow(type) || !is_float(type) || type == e8m0 || s.pool.type(factors) != e8m0) {
    s.fail("'scaled' takes floats of 8, 6 or 4 bits and scales of e8m0, not {} and {}", s.describe(elements),
           s.describe(factors));
  }
  const Shape& shape = s.pool.shape(elements);
  Shape covered = s.pool.shape(factors);
  const auto axis = static_cast<size_t>(std::ranges::mismatch(covered, shape).in1 - covered.begin());
  if (axis < covered.size()) covered[axis] *= kBlock;
  if (axis == covered.size() || covered != shape) {
    s.fail("'scaled' takes a scale for each {} elements along one axis, so {} cannot scale {}", kBlock,
           s.describe(factors), s.describe(elements));
  }
  const Expr values = s.located([&] { return scaled_along(s.pool, elements, factors, axis); });
  s.scaled_tiles[values] = {elements, factors};
  return s.wrap(values);
}

std::optional<Builder::State::Factor> Builder::State::parts_of_scaled(Expr tile) {
  const bool is_transposed = pool[tile].op == Op::Transpose;
  const auto found = scaled_tiles.find(is_transposed ? pool[tile].operand[0] : tile);
  if (found == scaled_tiles.end()) return std::nullopt;
  const auto [elements, scales] = found->second;
  if (!is_transposed) return found->second;
  return Factor{pool.apply(Op::Transpose, elements), pool.apply(Op::Transpose, scales)};
}

Builder::State::Factor Builder::State::as_factor(Expr tile, size_t k_axis) {
  const std::optional<Factor> parts = parts_of_scaled(tile);
  return parts && pool.shape(parts->scales)[k_axis] != pool.shape(tile)[k_axis] ? *parts : Factor{tile};
}

void Builder::State::refuse_product(Expr left, Expr right) {
  const std::string operands = fmt::format("not {} and {}", describe(left), describe(right));
  for (const auto& [one, other] : {std::pair{left, right}, {right, left}}) {
    const Type type = pool.type(other);
    if (!parts_of_scaled(one) || !is_float(type) || type == e8m0) continue;
    if (is_narrow(type)) {
      fail(
          "beside a narrow operand of '@', 'scaled' needs its scales along k; or convert the other with "
          "f32(...)");
    }
    fail("'@' takes numbers of one type, {}; 'scaled' gives f32, so convert it with {}(...)", operands,
         heddle::name_of(type));
  }
  if (!is_narrow(pool.type(left)) && !is_narrow(pool.type(right)))
    fail("'@' takes numbers of one type, {}", operands);
  fail("'@' takes numbers of one type, two narrow floats with a sign, or two of i4, u4 and i8, {}", operands);
}

Value Builder::matmul(const Arg& a, const Arg& b) {
  State& s = at(a.at);
  const std::array operands = {s.take(a), s.take(b)};
  const Type common = s.common_type(Op::Mul, operands);
  const Expr left = s.typed(operands[0], common), right = s.typed(operands[1], common);
  const Shape &rows = s.pool.shape(left), &columns = s.pool.shape(right);
  if (rows.size() != 2 || columns.size() != 2 || rows[1] != columns[0])
    s.fail("'@' takes tiles of shapes [m, k] and [k, n], not {} and {}", s.describe(left), s.describe(right));

  std::array factors{s.as_factor(left, 1), s.as_factor(right, 0)};
  const auto type = [&](size_t side) { return s.pool.type(factors[side].tile); };
  if (!can_multiply(type(0), type(1))) factors = {{{left}, {right}}};
  if (!can_multiply(type(0), type(1))) s.refuse_product(left, right);
  const Shape shape = {rows[0], columns[1]};
  s.check_tile_size(shape);

  ops::MatMul product{.result = s.fresh(product_type(type(0)), shape),
                      .a = factors[0].tile,
                      .b = factors[1].tile,
                      .a_scale = factors[0].scales,
                      .b_scale = factors[1].scales};
  const auto pack_k = [&](Expr& operand, std::optional<Type>& packed, bool down) {
    if (!is_packed(s.pool.type(operand))) return;
    packed = s.pool.type(operand);
    s.whole_bytes(s.pool.integer(i32, rows[1]), *packed, "the k of '@'");
    operand = s.located([&] { return pack_along(s.pool, operand, down); });
  };
  pack_k(product.a, product.a_packed, false);
  pack_k(product.b, product.b_packed, true);
  s.emit(product);
  return s.wrap(product.result);
}

}  // namespace heddle
