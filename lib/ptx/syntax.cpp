#include "ptx/syntax.hpp"

#include <iterator>

namespace heddle::ptx_syntax {
namespace {

struct TypeFacts {
  std::string_view name;
  uint32_t bits;
};

// In the order of Type.
constexpr TypeFacts kTypes[] = {{"pred", 1},   {"b8", 8},      {"b16", 16},    {"b32", 32},   {"b64", 64},
                                {"b128", 128}, {"u8", 8},      {"u16", 16},    {"u32", 32},   {"u64", 64},
                                {"s8", 8},     {"s16", 16},    {"s32", 32},    {"s64", 64},   {"u16x2", 32},
                                {"s16x2", 32}, {"u4", 4},      {"s4", 4},      {"f16", 16},   {"f16x2", 32},
                                {"bf16", 16},  {"bf16x2", 32}, {"tf32", 32},   {"f32", 32},   {"f64", 64},
                                {"e4m3", 8},   {"e5m2", 8},    {"e4m3x2", 16}, {"e5m2x2", 16}};
static_assert(std::size(kTypes) == static_cast<size_t>(Type::E5m2x2) + 1);

}  // namespace

std::optional<Type> type_named(std::string_view name) {
  for (size_t i = 0; i < std::size(kTypes); ++i) {
    if (kTypes[i].name == name) return static_cast<Type>(i);
  }
  return std::nullopt;
}

std::string_view name_of(Type type) { return kTypes[static_cast<size_t>(type)].name; }

uint32_t bits_of(Type type) { return kTypes[static_cast<size_t>(type)].bits; }

Type element_of(Type type) {
  switch (type) {
    case Type::U16x2: return Type::U16;
    case Type::S16x2: return Type::S16;
    case Type::F16x2: return Type::F16;
    case Type::Bf16x2: return Type::Bf16;
    case Type::E4m3x2: return Type::E4m3;
    case Type::E5m2x2: return Type::E5m2;
    default: return type;
  }
}

std::string Instruction::mnemonic() const {
  std::string text = opcode;
  for (const std::string& modifier : modifiers) text.append(".").append(modifier);
  return text;
}

}  // namespace heddle::ptx_syntax
