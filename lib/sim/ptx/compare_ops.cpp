// Comparison and selection.
#include "sim/ptx/decoder.hpp"
#include "sim/ptx/numbers.hpp"

namespace heddle::sim::ptx {
namespace {

using enum syntax::Type;
using u64 = uint64_t;

constexpr uint8_t kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8;

template <typename T>
uint8_t outcome(T a, T b) {
  return a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered;
}

/// A comparison of one element, as the set of outcomes that make it true.
struct Comparison {
  Type type;
  IntegerType integer;
  uint8_t outcomes;
  bool flushes;

  bool operator()(u64 a, u64 b) const {
    if (!is_float(type)) return (outcomes & outcome(integer(a), integer(b))) != 0;
    const auto value = [&](u64 bits) { return decode_float(type, flushes ? flush(type, bits) : bits); };
    return (outcomes & outcome(value(a), value(b))) != 0;
  }
};

Comparison take_comparison(Decoder& d, Type type) {
  Comparison comparison{type, IntegerType(type), 0, is_float(type) && d.take("ftz")};
  // Each name stands at the place that is its set of outcomes, less one.
  if (is_float(type)) {
    comparison.outcomes = 1 + d.need_one_of({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ",
                                             "leu", "gtu", "neu", "geu"});
  } else if (const int choice = d.take_one_of({"lo", "eq", "ls", "hi", "ne", "hs"}); choice >= 0) {
    comparison.outcomes = 1 + choice;
    comparison.integer.is_signed = false;
  } else {
    comparison.outcomes = 1 + d.need_one_of({"lt", "eq", "le", "gt", "ne", "ge"});
  }
  return comparison;
}

Type take_compared_type(Decoder& d) {
  return d.take_type({B16, B32, B64, U16, U32, U64, S16, S32, S64, F16, F16x2, Bf16, Bf16x2, F32, F64});
}

/// Decodes what set and setp share. `first` gets the comparison; `second`, if there is one, its opposite or,
/// for a packed type, that of the upper halves. Each is combined with operand 3 where the instruction says
/// so.
void compare(Decoder& d, Type type, Slot first, Slot second) {
  const Comparison comparison = take_comparison(d, element_of(type));
  const int combiner = d.take_one_of({"and", "or", "xor"});
  d.expect_operands(combiner < 0 ? 3 : 4);
  const Slot a = d.source(1, type), b = d.source(2, type);
  if (combiner < 0 && second == kNoSlot) return d.compute(first, {a, b}, comparison);

  const Slot other = d.temporary();  // saved, because it may be a destination too
  d.copy(other, combiner < 0 ? d.constant(0) : d.source(3, Pred));
  const auto finish = [&](Slot result, auto test) {
    const Slot raw = d.temporary();
    d.compute(raw, {a, b}, test);
    d.compute(
        result, {raw, other},
        [=](u64 p, u64 q) {
          return (combiner == 0 ? p & q : combiner == 1 ? p | q : p ^ q) & 1;
        },
        Spread::Bits);
  };
  finish(first, comparison);
  if (second == kNoSlot) return;
  const bool packed = is_packed(type);
  finish(second, [=](u64 x, u64 y) { return packed ? comparison(x >> 16, y >> 16) : !comparison(x, y); });
}

void set_predicate(Decoder& d) {
  const Type type = take_compared_type(d);
  const auto [first, second] = d.destination_pair(Pred);
  compare(d, type, first, d.operand(0).kind == Operand::Kind::Pair ? second : kNoSlot);
}

void set_value(Decoder& d) {
  const Type result = d.take_type({U16, U32, S16, S32, F16, F16x2, Bf16, Bf16x2, F32});
  const Type type = take_compared_type(d);
  const bool packed = is_packed(type);
  const u64 truth = is_float(result) ? encode(element_of(result), 1.0) : low_bits(packed ? 16 : 32);
  const Slot low = d.temporary(), high = packed ? d.temporary() : kNoSlot;
  compare(d, type, low, high);
  d.compute(d.destination(0, result), {low, packed ? high : d.constant(0)},
            [=](u64 p, u64 q) { return (p & 1) * truth | (q & 1) * truth << 16; });
}

void select(Decoder& d) {
  d.expect_operands(4);
  const Type type = d.take_type({B16, B32, B64, U16, U32, U64, S16, S32, S64, F32, F64});
  Slot condition = 0;
  if (d.opcode() == "selp") {
    condition = d.source(3, Pred);
  } else {
    const Type tested = d.take_type({S32, F32});
    condition = d.temporary();
    d.compute(condition, {d.source(3, tested), d.constant(0)},
              Comparison{tested, IntegerType(tested), kEqual | kGreater, d.take("ftz")});
  }
  d.compute(
      d.destination(0, type), {d.source(1, type), d.source(2, type), condition},
      [](u64 a, u64 b, u64 p) { return (p & 1) != 0 ? a : b; }, Spread::Bits);
}

constexpr Opcode kOpcodes[] = {
    {"setp", set_predicate}, {"set", set_value}, {"selp", select}, {"slct", select}};

}  // namespace

std::span<const Opcode> compare_opcodes() { return kOpcodes; }

}  // namespace heddle::sim::ptx
