// Floating-point arithmetic. The approximate instructions give the rounded exact value.
#include <cfenv>

#include "sim/ptx/decoder.hpp"
#include "sim/ptx/numbers.hpp"

namespace heddle::sim::ptx {
namespace {

using enum syntax::Type;
using u64 = uint64_t;

/// One operation at each precision. 16-bit types go through double, which is wide enough that rounding
/// twice does no harm, except in a fused multiply-add.
struct Formula {
  float (*f32)(float, float, float);
  double (*f64)(double, double, double);
  double (*f16)(double, double, double);

  template <typename Generic>
  static constexpr Formula of(Generic function) {
    return {function, function, function};
  }
};

class HostRounding {
 public:
  explicit HostRounding(Rounding rounding) {
    constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    std::fesetround(kModes[static_cast<int>(rounding)]);
  }
  ~HostRounding() { std::fesetround(FE_TONEAREST); }
  HostRounding(const HostRounding&) = delete;
  HostRounding& operator=(const HostRounding&) = delete;
};

/// A formula with the modifiers of one instruction, on one element.
struct Arithmetic {
  Formula formula;
  Type type;
  Rounding rounding = Rounding::NearestEven;
  bool flushes = false, saturates = false, relu = false;

  u64 plain(u64 a, u64 b, u64 c) const {
    const auto single = [](uint32_t bits) { return std::bit_cast<float>(bits); };
    if (type == F32) {
      const float result = formula.f32(single(a), single(b), single(c));
      return std::isnan(result) ? 0x7FFFFFFF : std::bit_cast<uint32_t>(result);
    }
    const auto function = type == F64 ? formula.f64 : formula.f16;
    return encode(type, function(decode_float(type, a), decode_float(type, b), decode_float(type, c)));
  }

  u64 operator()(u64 a, u64 b, u64 c) const {
    if (!flushes && !saturates && !relu && rounding == Rounding::NearestEven) return plain(a, b, c);
    return modified(a, b, c);
  }

  u64 modified(u64 a, u64 b, u64 c) const {
    const auto flushed = [&](u64 bits) { return flushes ? flush(type, bits) : bits; };
    std::optional<HostRounding>
        mode;  // the formula is called through a pointer, so it stays inside this scope
    if (rounding != Rounding::NearestEven) mode.emplace(rounding);
    const u64 result = flushed(plain(flushed(a), flushed(b), flushed(c)));
    if (saturates) return encode(type, clamp_to_unit(decode_float(type, result)));
    return relu && decode_float(type, result) <= 0 ? 0 : result;
  }
};

Type take_float(Decoder& d) { return d.take_type({F16, F16x2, Bf16, Bf16x2, F32, F64}); }

void emit(Decoder& d, Type type, size_t inputs, Formula formula, Rounding rounding = Rounding::NearestEven) {
  d.expect_operands(inputs + 1);
  const Type element = element_of(type);
  if (bits_of(element) == 16 && rounding != Rounding::NearestEven) d.refuse("16-bit floats round to nearest");
  const Arithmetic arithmetic{formula,
                              element,
                              rounding,
                              d.take("ftz"),
                              type != F64 && d.take("sat"),
                              bits_of(element) == 16 && d.take("relu")};
  Slot sources[3];
  for (size_t i = 0; i < 3; ++i) sources[i] = i < inputs ? d.source(i + 1, type) : d.constant(0);
  if (!is_packed(type)) return d.compute(d.destination(0, type), sources, arithmetic);
  d.compute(
      d.destination(0, type), sources,
      [=](u64 a, u64 b, u64 c) {
        return (arithmetic(a, b, c) & 0xFFFF) | arithmetic(a >> 16, b >> 16, c >> 16) << 16;
      },
      Spread::Halves);
}

Rounding need_rounding(Decoder& d) {
  const auto rounding = take_rounding(d);
  if (!rounding) d.refuse("it needs a rounding mode");
  return *rounding;
}

template <typename Operator>
void basic(Decoder& d) {
  const Rounding rounding = take_rounding(d).value_or(Rounding::NearestEven);
  emit(d, take_float(d), 2, Formula::of([](auto a, auto b, auto) { return Operator()(a, b); }), rounding);
}

void fused_multiply_add(Decoder& d) {
  Formula formula = Formula::of([](auto a, auto b, auto c) { return std::fma(a, b, c); });
  formula.f16 = odd_fma;
  const Rounding rounding = need_rounding(d);
  emit(d, take_float(d), 3, formula, rounding);
}

void divide(Decoder& d) {
  d.set_cost(20);
  const Type type = d.take_type({F32, F64});
  Formula formula = Formula::of([](auto a, auto b, auto) { return a / b; });
  const int approximation = type == F32 ? d.take_one_of({"approx", "full"}) : -1;
  if (approximation == 0) {  // multiplies by a reciprocal, which is 0 for the largest divisors
    formula.f32 = [](float a, float b, float) {
      return std::abs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : a / b;
    };
  }
  emit(d, type, 2, formula, approximation < 0 ? need_rounding(d) : Rounding::NearestEven);
}

double upper_word(double value) {
  return std::isnan(value) ? value : std::bit_cast<double>(std::bit_cast<u64>(value) >> 32 << 32);
}

void reciprocal(Decoder& d) {
  Formula formula = Formula::of([](auto a, auto, auto) { return 1 / a; });
  const bool approximate = d.take("approx");
  if (approximate) formula.f64 = [](double a, double, double) { return upper_word(1 / upper_word(a)); };
  const Rounding rounding = approximate ? Rounding::NearestEven : need_rounding(d);
  emit(d, d.take_type({F32, F64}), 1, formula, rounding);
}

void square_root(Decoder& d) {
  const Rounding rounding = d.take("approx") ? Rounding::NearestEven : need_rounding(d);
  emit(d, d.take_type({F32, F64}), 1, Formula::of([](auto a, auto, auto) { return std::sqrt(a); }), rounding);
}

template <auto Function>
constexpr Formula through_double() {
  return Formula::of(
      [](auto a, auto, auto) { return static_cast<decltype(a)>(Function(static_cast<double>(a))); });
}

void reciprocal_root(Decoder& d) {
  d.need("approx");
  Formula formula = through_double<[](double a) { return 1 / std::sqrt(a); }>();
  if (d.has("ftz"))
    formula.f64 = [](double a, double, double) { return upper_word(1 / std::sqrt(upper_word(a))); };
  emit(d, d.take_type({F32, F64}), 1, formula);
}

double sine(double a) { return std::sin(a); }
double cosine(double a) { return std::cos(a); }
double binary_logarithm(double a) { return std::log2(a); }
double power_of_two(double a) { return std::exp2(a); }
double hyperbolic_tangent(double a) { return std::tanh(a); }

template <double (*Function)(double), bool HasHalves>
void approximate(Decoder& d) {
  d.need("approx");
  const Type type = HasHalves ? d.take_type({F16, F16x2, Bf16, Bf16x2, F32}) : d.take_type({F32});
  emit(d, type, 1, through_double<Function>());
}

template <bool Least, bool KeepsNan>
constexpr Formula extreme() {
  return Formula::of([](auto a, auto b, auto) -> decltype(a) {
    if (KeepsNan && std::isunordered(a, b)) return NAN;
    return Least ? minimum(a, b) : maximum(a, b);
  });
}

template <bool Least>
void min_or_max(Decoder& d) {
  const Formula formula = d.take("NaN") ? extreme<Least, true>() : extreme<Least, false>();
  emit(d, take_float(d), 2, formula);
}

void negate_or_abs(Decoder& d) {
  d.expect_operands(2);
  const Type type = take_float(d), element = element_of(type);
  const bool negate = d.opcode() == "neg", flushes = d.take("ftz"), packed = is_packed(type);
  const u64 signs = packed ? 0x80008000 : u64{1} << (bits_of(type) - 1);
  d.compute(
      d.destination(0, type), {d.source(1, type)},
      [=](u64 a) {
        if (flushes) a = packed ? flush(element, a & 0xFFFF) | flush(element, a >> 16) << 16 : flush(type, a);
        return negate ? a ^ signs : a & ~signs;
      },
      packed ? Spread::Halves : Spread::Whole);
}

void copy_sign(Decoder& d) {
  d.expect_operands(3);
  const Type type = d.take_type({F32, F64});
  const u64 sign = u64{1} << (bits_of(type) - 1);
  d.compute(d.destination(0, type), {d.source(1, type), d.source(2, type)},
            [=](u64 a, u64 b) { return (a & sign) | (b & ~sign); });
}

void test_property(Decoder& d) {
  d.expect_operands(2);
  const int property = d.need_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = d.take_type({F32, F64});
  d.compute(d.destination(0, Pred), {d.source(1, type)}, [=](u64 a) {
    const double value = decode_float(type, a);
    const bool subnormal = flush(type, a) != a;  // PTX counts zero as normal
    const bool answers[] = {std::isfinite(value),
                            std::isinf(value),
                            !std::isnan(value),
                            std::isnan(value),
                            std::isfinite(value) && !subnormal,
                            subnormal};
    return answers[property];
  });
}

constexpr Opcode kOpcodes[] = {{"add", basic<std::plus<>>},
                               {"sub", basic<std::minus<>>},
                               {"mul", basic<std::multiplies<>>},
                               {"fma", fused_multiply_add},
                               {"mad", fused_multiply_add},
                               {"div", divide},
                               {"rcp", reciprocal},
                               {"sqrt", square_root},
                               {"rsqrt", reciprocal_root},
                               {"sin", approximate<sine, false>},
                               {"cos", approximate<cosine, false>},
                               {"lg2", approximate<binary_logarithm, false>},
                               {"ex2", approximate<power_of_two, true>},
                               {"tanh", approximate<hyperbolic_tangent, true>},
                               {"min", min_or_max<true>},
                               {"max", min_or_max<false>},
                               {"neg", negate_or_abs},
                               {"abs", negate_or_abs},
                               {"copysign", copy_sign},
                               {"testp", test_property}};

}  // namespace

std::span<const Opcode> float_opcodes() { return kOpcodes; }

}  // namespace heddle::sim::ptx
