// The forms that bring a product's operands through shared memory.
#include "text/parser.hpp"

namespace heddle::text {

Swizzle Parser::swizzle_attribute() {
  const auto numbers = [&](std::string_view what, int64_t most) {
    expect("(", "and numbers");
    std::vector<uint8_t> all;
    for (const Arg& arg : expressions(")"))
      all.push_back(static_cast<uint8_t>(builder_.constant(arg, what, 0, most)));
    return all;
  };
  const Token& first = peek();
  Swizzle swizzle{numbers("a swizzle's flip", 7)};
  if (!swizzle) fail(first, "a swizzle has at least one flip");
  if (!accept_attribute("panels")) return swizzle;
  const std::vector<uint8_t> bits = numbers("a number of bits", 20);
  if (bits.size() != 2) fail(first, "'panels' takes the bits of a panel's number and those of a row's");
  swizzle.panel_bits = bits[0];
  swizzle.row_bits = bits[1];
  return swizzle;
}

void Parser::copy_statement(const Token& keyword) {
  const auto side = [&](std::string_view next) {
    Builder::Guarded guarded{subscripted(), {}};
    guarded.guard = qualifiers(guarded.element);
    expect(",", next);
    return guarded;
  };
  expect("(", "after 'copy'");
  const Builder::Guarded to = side("and the element to copy from");
  const Builder::Guarded from = side("and the number of bytes");
  const uint32_t bytes = small_number("the number of bytes");
  expect(")", "after the number of bytes");
  builder_.copy(to, from, bytes, site(keyword));
}

void Parser::copy_tile_statement(const Token& keyword) {
  expect("(", "after 'copy_tile'");
  const Array to = array();
  expect(",", "and the view to copy from");
  const Array from = array();
  expect(")", "after the view");
  using enum ops::CopyTile::Route;
  const auto route = accept_attribute("bulk") ? Bulk : accept_attribute("async") ? Async : Registers;
  const std::optional<Arg> guard = accept_attribute("when") ? std::optional(expression()) : std::nullopt;
  builder_.copy_tile(to, from, route, guard, site(keyword));
}

std::vector<Value> Parser::load_matrices_call(const Token& name, size_t count) {
  expect("(", "after 'load_matrices'");
  const Subscripted row = subscripted();
  expect(")", "after the row");
  return builder_.load_matrices(row, static_cast<uint32_t>(count), accept_attribute("transposed"),
                                site(name));
}

std::vector<Value> Parser::warpgroup_call(const Token& name, size_t count) {
  using Operand = std::variant<Array, Args>;
  expect("(", "and the operands");
  const Operand a = accept("[") ? Operand(expressions("]")) : Operand(array());
  expect(",", "and the view of b");
  const Array b = array();
  expect(",", "and the registers of c");
  expect("[", "and the registers of c");
  const Args c = expressions("]");
  expect(")", "after the operands");
  std::vector<Value> values = builder_.warpgroup_mma(a, b, c, site(name));
  if (values.size() != count) fail(name, "this product gives {} values, not {}", values.size(), count);
  return values;
}

}  // namespace heddle::text
