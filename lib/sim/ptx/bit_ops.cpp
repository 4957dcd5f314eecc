// Moves, logic, shifts and bit fields.
#include "sim/ptx/decoder.hpp"
#include "sim/ptx/numbers.hpp"

namespace heddle::sim::ptx {
namespace {

using enum syntax::Type;
using u64 = uint64_t;

/// The type of each of `count` equal parts.
Type part_type(Decoder& d, Type whole, size_t count) {
  const size_t bits = count == 2 || count == 4 ? bits_of(whole) / count : 0;
  if (bits < 8) d.fail("a register splits into 2 or 4 parts of at least 8 bits");
  return bits == 8 ? B8 : bits == 16 ? B16 : B32;
}

void move(Decoder& d) {
  d.expect_operands(2);
  const size_t width = size_t{1} << (1 + d.take_one_of({"v2", "v4"}));
  const Type type = d.take_type();
  const size_t outs = d.operand(0).elements.size(), ins = d.operand(1).elements.size();
  if (width > 1) {
    std::vector<Slot> values = d.sources(1, type, width);
    for (Slot& value : values) {
      const Slot saved = d.temporary();
      d.copy(saved, std::exchange(value, saved));
    }
    const std::vector<Slot> results = d.destinations(0, type, width);
    for (size_t i = 0; i < width; ++i) d.copy(results[i], values[i]);
  } else if (outs > 1) {
    const Type part = part_type(d, type, outs);
    const Slot whole = d.source(1, type);
    uint32_t shift = 0;
    for (Slot result : d.destinations(0, part, outs)) {
      d.compute(result, {whole}, [=](u64 a) { return a >> shift; }, Spread::Bits);
      shift += bits_of(part);
    }
  } else if (ins > 1) {
    const Type part = part_type(d, type, ins);
    const uint32_t bits = bits_of(part);
    const u64 mask = low_bits(bits);
    std::vector<Slot> parts = d.sources(1, part, ins);
    parts.resize(4, d.constant(0));
    d.compute(
        d.destination(0, type), {parts[0], parts[1], parts[2], parts[3]},
        [=](u64 a, u64 b, u64 c, u64 e) {
          return (((e & mask) << bits | (c & mask)) << bits | (b & mask)) << bits | (a & mask);
        },
        Spread::Bits);
  } else {
    d.copy(d.destination(0, type), d.source(1, type));
  }
}

template <typename Function>
void logic(Decoder& d) {
  d.expect_operands(3);
  const Type type = d.take_type({Pred, B16, B32, B64});
  d.compute(d.destination(0, type), {d.source(1, type), d.source(2, type)}, Function(), Spread::Bits);
}

void invert(Decoder& d) {
  d.expect_operands(2);
  const Type type = d.take_type({Pred, B16, B32, B64});
  d.compute(d.destination(0, type), {d.source(1, type)}, std::bit_not<u64>(), Spread::Bits);
}

void logical_not(Decoder& d) {
  d.expect_operands(2);
  const Type type = d.take_type({B16, B32, B64});
  d.compute(d.destination(0, type), {d.source(1, type)}, std::logical_not<u64>());
}

void three_input_logic(Decoder& d) {
  d.expect_operands(5);
  d.take_type({B32});
  const u64 table = d.literal(4);
  d.compute(
      d.destination(0, B32), {d.source(1, B32), d.source(2, B32), d.source(3, B32)},
      [=](u64 a, u64 b, u64 c) {
        u64 result = 0;
        for (uint32_t row = 0; row < 8; ++row) {
          if ((table >> row & 1) == 0) continue;
          result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
        }
        return result;
      },
      Spread::Bits);
}

// Shift counts are clamped, not wrapped.

void shift_left(Decoder& d) {
  d.expect_operands(3);
  const Type type = d.take_type({B16, B32, B64});
  d.compute(
      d.destination(0, type), {d.source(1, type), d.source(2, U32)},
      [](u64 a, uint32_t count) { return count < 64 ? a << count : 0; }, Spread::Bits);
}

void shift_right(Decoder& d) {
  d.expect_operands(3);
  const Type type = d.take_type({B16, B32, B64, U16, U32, U64, S16, S32, S64});
  const IntegerType t(type);
  d.compute(
      d.destination(0, type), {d.source(1, type), d.source(2, U32)},
      [=](u64 a, uint32_t count) { return t(a) >> std::min(count, 64U); }, Spread::Bits);
}

void funnel_shift(Decoder& d) {
  d.expect_operands(4);
  const bool left = d.need_one_of({"l", "r"}) == 0, clamp = d.need_one_of({"clamp", "wrap"}) == 0;
  d.take_type({B32});
  d.compute(
      d.destination(0, B32), {d.source(1, B32), d.source(2, B32), d.source(3, U32)},
      [=](uint32_t low, u64 high, uint32_t count) {
        count = clamp ? std::min(count, 32U) : count % 32;
        return (high << 32 | low) >> (left ? 32 - count : count);
      },
      Spread::Bits);
}

void permute(Decoder& d) {
  d.expect_operands(4);
  d.take_type({B32});
  // What each mode means for each value of the selector's low two bits, as a selector of the general form.
  static constexpr uint16_t kModes[][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123}, {0x0000, 0x1111, 0x2222, 0x3333},
      {0x3210, 0x3211, 0x3222, 0x3333}, {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  const int mode = d.take_one_of({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  d.compute(
      d.destination(0, B32), {d.source(1, B32), d.source(2, B32), d.source(3, B32)},
      [=](uint32_t low, u64 high, u64 selector) {
        if (mode >= 0) selector = kModes[mode][selector & 3];
        u64 result = 0;
        for (uint32_t i = 0; i < 4; ++i, selector >>= 4) {
          const u64 byte = (high << 32 | low) >> 8 * (selector & 7) & 0xFF;
          result |= ((selector & 8) == 0 ? byte : (byte >> 7) * 0xFF) << 8 * i;
        }
        return result;
      },
      Spread::Bits);
}

/// popc and clz.
void count_bits(Decoder& d) {
  d.expect_operands(2);
  const Type type = d.take_type({B32, B64});
  const IntegerType t(type);
  const bool ones = d.opcode() == "popc";
  d.compute(d.destination(0, U32), {d.source(1, type)}, [=](u64 a) -> u64 {
    return ones ? std::popcount(t.extend(a)) : t.bits - std::bit_width(t.extend(a));
  });
}

void find_top_bit(Decoder& d) {
  d.expect_operands(2);
  const bool as_shift = d.take("shiftamt");
  const Type type = d.take_type({U32, U64, S32, S64});
  const IntegerType t(type);
  d.compute(d.destination(0, U32), {d.source(1, type)}, [=](u64 a) -> u64 {
    const u64 width = std::bit_width(t(a) < 0 ? ~t.extend(a) : t.extend(a));
    return as_shift && width != 0 ? t.bits - width : width - 1;
  });
}

void find_nth_bit(Decoder& d) {
  d.expect_operands(4);
  d.take_type({B32});
  d.compute(d.destination(0, B32), {d.source(1, B32), d.source(2, B32), d.source(3, B32)},
            [](u64 mask, uint32_t base, uint32_t nth) -> u64 {
              if (nth == 0) return base < 32 && (mask >> base & 1) != 0 ? base : ~0U;
              const uint32_t step = nth >> 31 != 0 ? -1 : 1;
              for (; base < 32; base += step) {
                if ((mask >> base & 1) != 0) nth -= step;
                if (nth == 0) return base;
              }
              return ~0U;
            });
}

void reverse_bits(Decoder& d) {
  d.expect_operands(2);
  const Type type = d.take_type({B32, B64});
  const uint32_t bits = bits_of(type);
  d.compute(
      d.destination(0, type), {d.source(1, type)},
      [=](u64 a) {
        u64 result = 0;
        for (uint32_t i = 0; i < bits; ++i) result = result << 1 | (a >> i & 1);
        return result;
      },
      Spread::Bits);
}

void extract_field(Decoder& d) {
  d.expect_operands(4);
  const Type type = d.take_type({U32, U64, S32, S64});
  const IntegerType t(type);
  d.compute(
      d.destination(0, type), {d.source(1, type), d.source(2, U32), d.source(3, U32)},
      [=](u64 a, uint8_t position, uint8_t length) -> u64 {
        if (length == 0) return 0;
        IntegerType field = t;
        field.bits = std::min<uint32_t>(length, 64);
        return field.extend(t(a) >> std::min<uint32_t>(position, 64));
      },
      Spread::Bits);
}

void insert_field(Decoder& d) {
  d.expect_operands(5);
  const Type type = d.take_type({B32, B64});
  d.compute(
      d.destination(0, type), {d.source(1, type), d.source(2, type), d.source(3, U32), d.source(4, U32)},
      [](u64 field, u64 base, uint8_t position, uint8_t length) {
        if (position >= 64) return base;
        const u64 mask = low_bits(length) << position;
        return (base & ~mask) | (field << position & mask);
      },
      Spread::Bits);
}

void extend_field(Decoder& d) {
  d.expect_operands(3);
  const bool clamp = d.need_one_of({"clamp", "wrap"}) == 0;
  const IntegerType t(d.take_type({U32, S32}));
  d.compute(
      d.destination(0, B32), {d.source(1, B32), d.source(2, U32)},
      [=](u64 a, uint32_t length) {
        IntegerType field = t;
        field.bits = clamp ? std::min(length, 32U) : length % 32;
        return field.bits == 0 ? 0 : field.extend(a);
      },
      Spread::Bits);
}

void make_mask(Decoder& d) {
  d.expect_operands(3);
  const bool clamp = d.need_one_of({"clamp", "wrap"}) == 0;
  d.take_type({B32});
  const auto limit = [=](uint32_t n) { return clamp ? std::min(n, 32U) : n % 32; };
  d.compute(d.destination(0, B32), {d.source(1, B32), d.source(2, B32)},
            [=](uint32_t position, uint32_t length) { return low_bits(limit(length)) << limit(position); });
}

constexpr Opcode kOpcodes[] = {{"mov", move},
                               {"and", logic<std::bit_and<u64>>},
                               {"or", logic<std::bit_or<u64>>},
                               {"xor", logic<std::bit_xor<u64>>},
                               {"not", invert},
                               {"cnot", logical_not},
                               {"lop3", three_input_logic},
                               {"shl", shift_left},
                               {"shr", shift_right},
                               {"shf", funnel_shift},
                               {"prmt", permute},
                               {"popc", count_bits},
                               {"clz", count_bits},
                               {"bfind", find_top_bit},
                               {"fns", find_nth_bit},
                               {"brev", reverse_bits},
                               {"bfe", extract_field},
                               {"bfi", insert_field},
                               {"szext", extend_field},
                               {"bmsk", make_mask}};

}  // namespace

std::span<const Opcode> bit_opcodes() { return kOpcodes; }

}  // namespace heddle::sim::ptx
