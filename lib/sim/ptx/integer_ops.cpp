// Integer arithmetic.
#include "sim/ptx/decoder.hpp"
#include "sim/ptx/numbers.hpp"

namespace heddle::sim::ptx {
namespace {

using enum syntax::Type;
using u64 = uint64_t;

Type take_integer(Decoder& d) { return d.take_type({U16, U32, U64, S16, S32, S64}); }

/// Applies `function` to the 16-bit halves of two registers.
template <typename Function>
void compute_halves(Decoder& d, Type type, Function function) {
  d.compute(
      d.destination(0, type), {d.source(1, type), d.source(2, type)},
      [=](u64 a, u64 b) { return (function(a, b) & 0xFFFF) | function(a >> 16, b >> 16) << 16; },
      Spread::Halves);
}

/// Operand 0 = a + b or a - b, with the carry flag going in and out as the instruction says. Subtraction adds
/// the complement, so the flag is set when there is no borrow. The documents suggest the opposite, which
/// comes to the same within a chain, but nvcc's own 128-bit division reads the flag of a subc with an addc.
void add_with_carry(Decoder& d, Type type, Slot a, Slot b, bool subtract, bool carry_in) {
  const uint32_t bits = bits_of(type);
  const auto exact = [=](u64 x, u64 y, u64 carry) {
    return Wide{x & low_bits(bits)} + ((subtract ? ~y : y) & low_bits(bits)) + carry;
  };
  const Slot flag = d.loader().carry(), in = carry_in ? flag : d.constant(subtract ? 1 : 0),
             sum = d.temporary();
  d.compute(sum, {a, b, in}, exact);
  if (d.take("cc"))
    d.compute(flag, {a, b, in}, [=](u64 x, u64 y, u64 c) { return exact(x, y, c) >> bits != 0; });
  d.copy(d.destination(0, type), sum);
}

void add_or_subtract(Decoder& d) {
  d.expect_operands(3);
  const bool subtract = d.opcode().starts_with("sub"), carry_in = d.opcode().ends_with('c');
  const Type type = d.take_type({U16, U32, U64, S16, S32, S64, U16x2, S16x2});
  const u64 sign = subtract ? -1 : 1;
  const auto sum = [=](u64 a, u64 b) { return a + sign * b; };
  if (is_packed(type) && !carry_in) return compute_halves(d, type, sum);
  const Slot a = d.source(1, type), b = d.source(2, type);
  if (carry_in || d.has("cc")) return add_with_carry(d, type, a, b, subtract, carry_in);
  if (type != S32 || !d.take("sat")) return d.compute(d.destination(0, type), {a, b}, sum, Spread::Upward);
  const IntegerType t(type);
  d.compute(d.destination(0, type), {a, b},
            [=](u64 x, u64 y) { return t.saturate(subtract ? t(x) - t(y) : t(x) + t(y)); });
}

/// mul, mad, madc, mul24 and mad24.
void multiply(Decoder& d) {
  const bool adds = d.opcode().starts_with("mad"), narrow = d.opcode().ends_with("24");
  d.expect_operands(adds ? 4 : 3);
  const int mode = d.need_one_of({"lo", "hi", "wide"});
  const Type type = take_integer(d);
  IntegerType t(type);
  if ((mode == 2 && (t.bits == 64 || narrow)) || (narrow && t.bits != 32)) d.refuse();
  const Type result = mode != 2 ? type : t.bits == 16 ? B32 : B64;
  const uint32_t shift = mode != 1 ? 0 : narrow ? 16 : t.bits;
  if (narrow) t.bits = 24;
  const auto product = [=](u64 x, u64 y) -> u64 {
    if (shift < 64) return t.extend(x) * t.extend(y) >> shift;
    return static_cast<unsigned __int128>(t(x)) * static_cast<unsigned __int128>(t(y)) >> 64;
  };
  const Slot a = d.source(1, type), b = d.source(2, type), c = adds ? d.source(3, result) : d.constant(0);
  if (adds && (d.opcode() == "madc" || d.has("cc"))) {
    const Slot part = d.temporary();
    d.compute(part, {a, b}, product);
    add_with_carry(d, result, part, c, false, d.opcode() == "madc");
  } else if (adds && mode == 1 && type == S32 && d.take("sat")) {
    const IntegerType s32(S32);
    d.compute(d.destination(0, result), {a, b, c},
              [=](u64 x, u64 y, u64 z) { return s32.saturate(s32(product(x, y)) + s32(z)); });
  } else {
    d.compute(
        d.destination(0, result), {a, b, c}, [=](u64 x, u64 y, u64 z) { return product(x, y) + z; },
        mode == 1 ? Spread::Whole : Spread::Upward);
  }
}

/// Division by zero gives an unspecified value, not an undefined one.
void divide(Decoder& d) {
  d.expect_operands(3);
  d.set_cost(20);
  const Type type = take_integer(d);
  const IntegerType t(type);
  const bool remainder = d.opcode() == "rem";
  d.compute(d.destination(0, type), {d.source(1, type), d.source(2, type)}, [=](u64 a, u64 b) -> Wide {
    if (t(b) == 0) return -1;
    return remainder ? t(a) % t(b) : t(a) / t(b);
  });
}

void negate_or_abs(Decoder& d) {
  d.expect_operands(2);
  const Type type = d.take_type({S16, S32, S64});
  const IntegerType t(type);
  const bool always = d.opcode() == "neg";
  d.compute(
      d.destination(0, type), {d.source(1, type)}, [=](u64 a) { return always || t(a) < 0 ? -a : a; },
      always ? Spread::Upward : Spread::Whole);
}

void min_or_max(Decoder& d) {
  d.expect_operands(3);
  const Type type = d.take_type({U16, U32, U64, S16, S32, S64, U16x2, S16x2});
  const IntegerType t(element_of(type));
  const bool least = d.opcode() == "min", relu = t.is_signed && d.take("relu");
  const auto pick = [=](u64 a, u64 b) -> u64 {
    const Wide chosen = least ? std::min(t(a), t(b)) : std::max(t(a), t(b));
    return relu && chosen < 0 ? 0 : chosen;
  };
  if (is_packed(type)) return compute_halves(d, type, pick);
  d.compute(d.destination(0, type), {d.source(1, type), d.source(2, type)}, pick);
}

void sum_of_absolute_difference(Decoder& d) {
  d.expect_operands(4);
  const Type type = take_integer(d);
  const IntegerType t(type);
  d.compute(d.destination(0, type), {d.source(1, type), d.source(2, type), d.source(3, type)},
            [=](u64 a, u64 b, u64 c) { return c + (t(a) < t(b) ? b - a : a - b); });
}

/// dp4a and dp2a.
void dot_product(Decoder& d) {
  d.expect_operands(4);
  const uint32_t count = d.opcode() == "dp4a" ? 4 : 2;
  const uint32_t skipped = count == 2 ? 16 * d.need_one_of({"lo", "hi"}) : 0;
  IntegerType left(d.take_type({U32, S32})), right(d.take_type({U32, S32}));
  left.bits = 32 / count;
  right.bits = 8;
  d.compute(d.destination(0, B32), {d.source(1, B32), d.source(2, B32), d.source(3, B32)},
            [=](u64 a, u64 b, u64 c) {
              for (uint32_t i = 0; i < count; ++i)
                c += left.extend(a >> i * left.bits) * right.extend(b >> (skipped + 8 * i));
              return c;
            });
}

constexpr Opcode kOpcodes[] = {{"add", add_or_subtract}, {"addc", add_or_subtract},
                               {"sub", add_or_subtract}, {"subc", add_or_subtract},
                               {"mul", multiply},        {"mad", multiply},
                               {"madc", multiply},       {"mul24", multiply},
                               {"mad24", multiply},      {"div", divide},
                               {"rem", divide},          {"neg", negate_or_abs},
                               {"abs", negate_or_abs},   {"min", min_or_max},
                               {"max", min_or_max},      {"sad", sum_of_absolute_difference},
                               {"dp4a", dot_product},    {"dp2a", dot_product}};

}  // namespace

std::span<const Opcode> integer_opcodes() { return kOpcodes; }

}  // namespace heddle::sim::ptx
