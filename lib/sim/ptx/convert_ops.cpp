// cvt. A value that involves a float goes through double, exactly or rounded to odd, and is rounded once.
#include "sim/ptx/decoder.hpp"
#include "sim/ptx/numbers.hpp"

namespace heddle::sim::ptx {
namespace {

using enum syntax::Type;
using u64 = uint64_t;

double to_whole(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::TowardZero: return std::trunc(value);
    case Rounding::Down: return std::floor(value);
    case Rounding::Up: return std::ceil(value);
    default: return std::nearbyint(value);
  }
}

double integer_to_f64(Wide value, Rounding rounding) {
  const auto nearest = static_cast<double>(value);
  if (rounding == Rounding::TowardZero) rounding = value < 0 ? Rounding::Up : Rounding::Down;
  if (rounding == Rounding::Down && static_cast<Wide>(nearest) > value)
    return std::nextafter(nearest, -INFINITY);
  if (rounding == Rounding::Up && static_cast<Wide>(nearest) < value)
    return std::nextafter(nearest, INFINITY);
  return nearest;
}

double largest_finite(Type type) {
  return type == E4m3 ? 448 : decode_float(type, encode(type, 1e300, Rounding::TowardZero));
}

/// The conversion of one element.
struct Conversion {
  Type to, from;
  Rounding rounding = Rounding::NearestEven;
  bool whole = false, flushes = false, saturates = false, relu = false;
  double limit = INFINITY;

  double read(u64 bits) const {
    if (is_float(from)) return decode_float(from, flushes && from == F32 ? flush(from, bits) : bits);
    const Wide value = IntegerType(from)(bits);
    return to == F64 ? integer_to_f64(value, rounding)
                     : odd_from_integer(value < 0 ? -value : value, value < 0);
  }

  u64 to_integer(double value) const {
    const IntegerType t(to);
    if (std::isnan(value)) return from == F64 || t.bits == 64 ? t.extend(u64{1} << (t.bits - 1)) : 0;
    return t.saturate(static_cast<Wide>(std::clamp(value, -0x1p65, 0x1p65)));
  }

  u64 operator()(u64 bits) const {
    double value = read(bits);
    if (whole) value = to_whole(value, rounding);
    if (!is_float(to)) return to_integer(value);
    if (saturates) value = clamp_to_unit(value);
    if (relu && value <= 0) value = 0;
    if (std::abs(value) > limit) value = std::copysign(limit, value);
    const u64 result = encode(to, value, rounding);
    return flushes && to == F32 ? flush(to, result) : result;
  }
};

Conversion take_conversion(Decoder& d, Type to, Type from) {
  Conversion conversion{to, from};
  const int whole = d.take_one_of({"rni", "rzi", "rmi", "rpi"});  // in the order of Rounding
  auto rounding = to == Tf32 && d.take("rna") ? Rounding::NearestAway : take_rounding(d);
  const bool inexact = !is_float(from) || bits_of(to) < bits_of(from) || to == Tf32;
  if (!is_float(to) && (whole < 0 || rounding)) d.refuse("it needs .rni, .rzi, .rmi or .rpi");
  if (is_float(to) && inexact && (whole >= 0 || !rounding)) d.refuse("it needs .rn, .rz, .rm or .rp");
  conversion.whole = whole >= 0;
  conversion.rounding = whole >= 0 ? static_cast<Rounding>(whole) : rounding.value_or(Rounding::NearestEven);
  conversion.flushes = d.take("ftz");
  conversion.saturates = d.take("sat");
  conversion.relu = is_float(to) && d.take("relu");
  if (is_float(to) && d.take("satfinite")) conversion.limit = largest_finite(to);
  return conversion;
}

/// cvt.pack.sat: two saturated integers side by side, below what is left of operand 3.
void pack_integers(Decoder& d) {
  d.need("sat");
  const IntegerType to(d.take_type({U16, S16, U8, S8, U4, S4})), from(d.take_type({S32}));
  if (to.bits < 16) d.take_type({B32});
  d.expect_operands(to.bits < 16 ? 4 : 3);
  const auto part = [=](u64 a) { return to.saturate(from(a)) & low_bits(to.bits); };
  d.compute(d.destination(0, B32),
            {d.source(1, S32), d.source(2, S32), to.bits < 16 ? d.source(3, B32) : d.constant(0)},
            [=](u64 a, u64 b, u64 rest) { return (rest << to.bits | part(a)) << to.bits | part(b); });
}

void convert(Decoder& d) {
  if (d.take("pack")) return pack_integers(d);
  const Type to = d.take_type(
      {U8, U16, U32, U64, S8, S16, S32, S64, F16, F16x2, Bf16, Bf16x2, Tf32, F32, F64, E4m3x2, E5m2x2});
  const Type from =
      d.take_type({U8, U16, U32, U64, S8, S16, S32, S64, F16, F16x2, Bf16, Bf16x2, F32, F64, E4m3x2, E5m2x2});
  if (is_packed(to) ? from != F32 && !is_packed(from) : is_packed(from)) d.refuse();
  d.expect_operands(is_packed(to) && !is_packed(from) ? 3 : 2);
  const Slot result = d.destination(0, to), a = d.source(1, from);

  if (!is_float(to) && !is_float(from)) {
    const IntegerType out(to), in(from);
    if (d.take("sat")) return d.compute(result, {a}, [=](u64 x) { return out.saturate(in(x)); });
    return d.compute(result, {a}, [=](u64 x) { return out.extend(in.extend(x)); }, Spread::Bits);
  }
  const Conversion conversion = take_conversion(d, element_of(to), element_of(from));
  if (!is_packed(to)) return d.compute(result, {a}, conversion);
  const uint32_t out_bits = bits_of(conversion.to), skipped = is_packed(from) ? bits_of(conversion.from) : 0;
  d.compute(
      result, {a, is_packed(from) ? a : d.source(2, from)},
      [=](u64 high, u64 low) { return conversion(high >> skipped) << out_bits | conversion(low); },
      out_bits == 16 ? Spread::Halves : Spread::Bits);
}

constexpr Opcode kOpcodes[] = {{"cvt", convert}};

}  // namespace

std::span<const Opcode> convert_opcodes() { return kOpcodes; }

}  // namespace heddle::sim::ptx
