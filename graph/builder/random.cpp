// Random numbers. They are written out in integer arithmetic, so no later step needs to know of them.
#include "builder/state.hpp"

namespace heddle {
namespace {

// Of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
constexpr int kRounds = 10;
constexpr std::array<uint32_t, 2> kMultipliers = {0xD2511F53, 0xCD9E8D57};
constexpr std::array<uint32_t, 2> kKeySteps = {0x9E3779B9, 0xBB67AE85};

/// The bits of `x`, in which the lowest `dropped` have carried upwards if they are more than the highest of
/// `random`.
Value carried(const Value& x, const Value& random, int dropped) {
  return reinterpret(x, u32) + (~random >> (32 - dropped));
}

Value stochastic_bf16(const Value& x, const Value& random) {
  return reinterpret(convert(select(x == x, carried(x, random, 16) >> 16, 0x7FC0), u16), bf16);
}

/// Below 2^-14 the values of f16 are 2^-24 apart, whatever the exponent of `x`.
Value stochastic_f16(const Value& x, const Value& random) {
  const Value normal = reinterpret(carried(x, random, 13) & 0xFFFFE000U, f32);
  const Value steps = abs(x) * 0x1p24;
  const Value whole = floor(steps);
  const Value goes_up = random < convert(ceil((steps - whole) * 0x1p32), u32);
  const Value size = select(goes_up, whole + 1.0, whole) * 0x1p-24;
  const Value subnormal = reinterpret(reinterpret(size, u32) | (reinterpret(x, u32) & 0x80000000U), f32);
  // A NaN takes the second way, and stays one.
  return convert(select(abs(x) >= 0x1p-14, normal, subnormal), f16);
}

}  // namespace

std::array<Value, 4> Builder::philox(const Arg& key, const Arg& counter, const Arg& stream) {
  State& s = at(key.at);
  const auto halves = [&](const Arg& arg) {
    const Value value = s.take(arg);
    if (!is_integer(s.type_of(value))) s.fail("'philox' takes integers, not {}", name_of(s.type_of(value)));
    const Value wide = convert({value, key.at}, u64);
    return std::array{convert({wide, key.at}, u32),
                      convert({apply(Op::Shr, {wide, key.at}, 32), key.at}, u32)};
  };
  std::array keys = halves(key);
  const std::array low = halves(counter), high = halves(stream);
  // Operands that do not broadcast together are blamed on the call, and scalars beside a tile are noted
  // there.
  apply(Op::Xor, {apply(Op::Xor, {keys[0], key.at}, low[0]), key.at}, high[0]);
  std::array words = {low[0], low[1], high[0], high[1]};
  for (int round = 0; round < kRounds; ++round) {
    words = {mulhi(words[2], kMultipliers[1]) ^ words[1] ^ keys[0], words[2] * kMultipliers[1],
             mulhi(words[0], kMultipliers[0]) ^ words[3] ^ keys[1], words[0] * kMultipliers[0]};
    keys = {keys[0] + kKeySteps[0], keys[1] + kKeySteps[1]};
  }
  return words;
}

Value Builder::round_stochastic(const Arg& x, const Arg& bits, Type to) {
  State& s = at(x.at);
  if (to != f16 && to != bf16) s.fail("'round_stochastic' gives f16 or bf16, not {}", name_of(to));
  const Expr exact = s.typed(s.take(x), f32), random = s.typed(s.take(bits), u32);
  if (s.pool.type(exact) != f32 || s.pool.type(random) != u32)
    s.fail("'round_stochastic' takes an f32 and a u32, not {} and {}", s.describe(exact), s.describe(random));
  // As in philox.
  apply(Op::Xor, {reinterpret({s.wrap(exact), x.at}, u32), x.at}, s.wrap(random));
  return (to == f16 ? stochastic_f16 : stochastic_bf16)(s.wrap(exact), s.wrap(random));
}

}  // namespace heddle
