#include "amdgpu/select/bytes.hpp"

#include <algorithm>

namespace heddle::amdgpu {
namespace {

using enum isa::Opcode;

constexpr uint32_t kZeroSelector = 0x0c;

/// Four times the slot that a byte comes from, plus its place there.
using Byte = uint32_t;
constexpr Byte kZero = UINT32_MAX;

struct Word {
  std::array<Byte, 4> bytes = {kZero, kZero, kZero, kZero};
  unsigned steps = 0;  // that it took to make it from those
};

Word shifted_down(Word word, int count) {
  const std::array<Byte, 4> old = word.bytes;
  for (int i = 0; i < 4; ++i) word.bytes[i] = i + count >= 0 && i + count < 4 ? old[i + count] : kZero;
  return word;
}

std::optional<Word> masked(Word word, uint64_t mask) {
  for (Byte& byte : word.bytes) {
    if ((mask & 255) != 0 && (mask & 255) != 255) return std::nullopt;
    if ((mask & 255) == 0) byte = kZero;
    mask >>= 8;
  }
  return word;
}

Word bytes_of(const Emitter& e, const Value& value, int depth_left);

std::optional<Word> bytes_made_by(const Emitter& e, const Step& step, int depth_left) {
  const auto whole_bytes = [](const Value& count) {
    return count.is_constant() && count.payload % 8 == 0 && count.payload < 32;
  };
  const auto bytes = [](const Value& count) { return static_cast<int>(count.payload / 8); };
  const auto source = [&](unsigned index) { return bytes_of(e, step.src[index], depth_left); };
  const auto& [first, second, third, guard] = step.src;
  if (step.opcode == v_bfe_u32 && first.is_vector() && whole_bytes(second) && whole_bytes(third))
    return masked(shifted_down(source(0), bytes(second)), (uint64_t{1} << third.payload) - 1);
  if (step.opcode == v_perm_b32 && first.is_vector() && second.is_vector()) {
    const Step* selector = e.definition(third);
    if (selector == nullptr || !selector->src[0].is_constant()) return std::nullopt;
    Word word;
    for (unsigned i = 0; i < 4; ++i) {
      const uint32_t choice = selector->src[0].payload >> 8 * i & 255;
      if (choice != kZeroSelector) word.bytes[i] = 4 * (choice < 4 ? second : first).slot() + choice % 4;
    }
    return word;
  }
  if (!first.is_constant() || !second.is_vector()) return std::nullopt;
  if (step.opcode == v_and_b32) return masked(source(1), first.payload);
  if (step.opcode == v_lshrrev_b32 && whole_bytes(first)) return shifted_down(source(1), bytes(first));
  if (step.opcode == v_lshlrev_b32 && whole_bytes(first)) return shifted_down(source(1), -bytes(first));
  return std::nullopt;
}

Word bytes_of(const Emitter& e, const Value& value, int depth_left) {
  const Step* step = depth_left > 0 ? e.definition(value) : nullptr;
  if (std::optional<Word> word = step != nullptr ? bytes_made_by(e, *step, depth_left - 1) : std::nullopt) {
    ++word->steps;
    return *word;
  }
  Word word;
  for (unsigned i = 0; i < 4 && 8 * i < value.bits; ++i) word.bytes[i] = 4 * value.slot() + i;
  return word;
}

}  // namespace

std::optional<Value> permute_bytes(Emitter& e, const Value& a, const Value& b) {
  constexpr int kDepth = 3;
  if (!a.is_vector() || !b.is_vector()) return std::nullopt;
  const Word left = bytes_of(e, a, kDepth), right = bytes_of(e, b, kDepth);
  // One shift or mask fuses with the `or` anyway, and needs no selector.
  if (left.steps + right.steps < 2) return std::nullopt;
  std::array<Value, 2> words;
  uint32_t selector = 0;
  for (unsigned i = 0; i < 4; ++i) {
    if (left.bytes[i] != kZero && right.bytes[i] != kZero) return std::nullopt;
    const Byte byte = std::min(left.bytes[i], right.bytes[i]);
    if (byte == kZero) {
      selector |= kZeroSelector << 8 * i;
      continue;
    }
    const Value word = with_bits({.payload = byte / 4, .storage = Storage::Vector, .size = 1}, 32);
    const unsigned which = words[0].is_none() || words[0].same(word) ? 0 : 1;
    if (!words[which].is_none() && !words[which].same(word)) return std::nullopt;
    words[which] = word;
    selector |= (4 * which + byte % 4) << 8 * i;
  }
  if (words[0].is_none()) return constant32(0);
  if (selector == 0x03020100) return words[0];
  return e.alu(v_perm_b32, words[words[1].is_none() ? 0 : 1], words[0], constant32(selector));
}

}  // namespace heddle::amdgpu
