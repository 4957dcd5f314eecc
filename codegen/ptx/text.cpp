#include "ptx/text.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace heddle::ptx {
namespace {

struct RegisterClass {
  std::string_view prefix;
  std::string_view type;
};
constexpr std::array<RegisterClass, 4> kClasses = {
    {{"%p", ".pred"}, {"%rs", ".b16"}, {"%r", ".b32"}, {"%rd", ".b64"}}};

size_t class_of(Type type) {
  return type == boolean ? 0 : size_of(type) <= 2 ? 1 : size_of(type) == 4 ? 2 : 3;
}

/// Of a register or a constant.
constexpr size_t kLongestName = 24;

/// The pieces are so short that two moves, which may overlap, are much faster than a call to memcpy.
[[gnu::always_inline]] inline char* put(char* out, std::string_view piece) {
  const size_t size = piece.size();
  const char* in = piece.data();
  if (size < 4) {
    if (size == 0) return out;
    out[0] = in[0];
    out[size / 2] = in[size / 2];
    out[size - 1] = in[size - 1];
  } else if (size <= 8) {
    std::memcpy(out, in, 4);
    std::memcpy(out + size - 4, in + size - 4, 4);
  } else {
    std::memcpy(out, in, size);
  }
  return out + size;
}

char* put_hex(char* out, std::string_view prefix, uint64_t bits, int digits) {
  out = put(out, prefix);
  while (digits-- > 0) *out++ = "0123456789ABCDEF"[bits >> (4 * digits) & 15];
  return out;
}

}  // namespace

std::string_view typed(Type type) {
  static constexpr std::array<std::string_view, 13> kSuffixes = {
      ".pred", ".s8", ".u8", ".s16", ".u16", ".s32", ".u32", ".s64", ".u64", ".f16", ".bf16", ".f32", ".f64"};
  return kSuffixes[static_cast<size_t>(type)];
}

std::string_view untyped(Type type) { return bits_of(type) == 8 ? ".b8" : kClasses[class_of(type)].type; }

std::string_view moved(Type type) {
  return type == f32 || type == f64 ? typed(type) : kClasses[class_of(type)].type;
}

std::string_view in_memory(Type type) { return is_float(type) && size_of(type) == 2 ? ".b16" : typed(type); }

std::string special(std::string_view name, uint32_t axis) { return fmt::format("{}.{}", name, "xyz"[axis]); }

char* Text::make_room(size_t size) {
  if (room_.size() < size) {
    const size_t page = std::max<size_t>(size, 2048);
    room_ = {static_cast<char*>(pages_.allocate(page, 1)), page};
  }
  return room_.data();
}

/// Gives what has been written into the room.
std::string_view Text::keep_up_to(char* end) {
  const std::string_view kept(room_.data(), end);
  room_ = room_.subspan(kept.size());
  return kept;
}

std::string_view Text::spell_constant(Type type, uint64_t bits) {
  // The most negative number has no decimal form, since its magnitude is not a signed literal.
  if (bits == uint64_t{1} << 63 && type != f64) return "0x8000000000000000";
  char* out = make_room(kLongestName);
  if (type == f32) return keep_up_to(put_hex(out, "0f", bits, 8));
  if (type == f64) return keep_up_to(put_hex(out, "0d", bits, 16));
  if (is_float(type)) return keep_up_to(put_hex(out, "0x", bits, 4));
  return keep_up_to(std::to_chars(out, out + kLongestName, Scalar{type, bits}.as_integer()).ptr);
}

std::string_view Text::name(const linear::Operand& operand) {
  if (!operand.is_constant()) return names_[operand.reg] = scratch(operand.type);
  return operand.type == boolean ? in_register(operand) : spell_constant(operand.type, operand.bits);
}

std::string_view Text::in_register(const linear::Operand& operand) {
  if (!operand.is_constant()) return (*this)(operand);
  const std::string_view name = scratch(operand.type);
  line({"mov", moved(operand.type)}, {name, spell_constant(operand.type, operand.bits)});
  return name;
}

std::string_view Text::list(std::span<const linear::Operand> operands, Constants constants) {
  if (operands.size() == 1) return in_register(operands[0]);
  // Naming an operand takes room too, so the list's own is set aside first.
  const size_t most = operands.size() * (kLongestName + 2) + 1;
  char* const begin = make_room(most);
  keep_up_to(begin + most);
  char* out = begin;
  for (const linear::Operand& operand : operands) {
    out = out == begin ? put(out, "{") : put(out, ", ");
    out = put(out, constants == Constants::InPlace ? (*this)(operand) : in_register(operand));
  }
  return {begin, put(out, "}")};
}

std::string_view Text::joined(Parts parts) {
  size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  char* out = make_room(size);
  for (const std::string_view part : parts) out = put(out, part);
  return keep_up_to(out);
}

std::string_view Text::scratch(Type type) {
  const size_t index = class_of(type);
  char* const begin = make_room(kLongestName);
  return keep_up_to(
      std::to_chars(put(begin, kClasses[index].prefix), begin + kLongestName, counts_[index]++).ptr);
}

void Text::alias(const linear::Operand& result, const linear::Operand& source) {
  names_[result.reg] = (*this)(source);
}

void Text::line(Parts opcode, Parts operands) {
  size_t most = 3;
  for (const std::string_view part : opcode) most += part.size();
  for (const std::string_view operand : operands) most += operand.size() + 2;
  const size_t start = body_.size();
  body_.resize(start + most);
  char* out = body_.data() + start;
  out = put(out, "\t");
  for (const std::string_view part : opcode) out = put(out, part);
  for (const std::string_view& operand : operands) {
    if (&operand != operands.begin()) *out++ = ',';
    out = put(put(out, " "), operand);
  }
  out = put(out, ";\n");
  body_.resize(out - body_.data());
  ++lines_;
}

void Text::verbatim(std::string_view text) {
  fmt::format_to(std::back_inserter(body_), "\t{}\n", text);
  lines_ += 1 + std::ranges::count(text, '\n');
}

void Text::label(std::string_view name) {
  fmt::format_to(std::back_inserter(body_), "{}:\n", name);
  ++lines_;
}

std::string Text::declarations() const {
  std::string text;
  for (size_t i = 0; i < kClasses.size(); ++i) {
    if (counts_[i] != 0)
      text += fmt::format("\t.reg {} {}<{}>;\n", kClasses[i].type, kClasses[i].prefix, counts_[i]);
  }
  return text;
}

}  // namespace heddle::ptx
