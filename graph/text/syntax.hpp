// The operators and the functions of the text format, for the parser and the printer alike.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "heddle/control.hpp"

namespace heddle::text {

/// From loosest to tightest.
enum class Level : uint8_t { Choice, Either, Both, Compare, Or, Xor, And, Shift, Sum, Product, Unary, Atom };

constexpr Level tighter(Level level) { return static_cast<Level>(static_cast<uint8_t>(level) + 1); }

struct BinaryOperator {
  enum class Form : uint8_t { Plain, Swapped, Lazy, MatMul };
  std::string_view symbol;
  Level level;
  Op op;
  Form form = Form::Plain;

  constexpr bool has_assignment() const { return form == Form::Plain && level != Level::Compare; }
};

/// A symbol comes before those that it begins with.
inline constexpr auto kBinaryOperators = std::to_array<BinaryOperator>({
    {"+", Level::Sum, Op::Add},
    {"-", Level::Sum, Op::Sub},
    {"*", Level::Product, Op::Mul},
    {"/", Level::Product, Op::Div},
    {"%", Level::Product, Op::Rem},
    {"@", Level::Product, Op::Mul, BinaryOperator::Form::MatMul},
    {"<<", Level::Shift, Op::Shl},
    {">>", Level::Shift, Op::Shr},
    {"==", Level::Compare, Op::Eq},
    {"!=", Level::Compare, Op::Ne},
    {"<=", Level::Compare, Op::Le},
    {">=", Level::Compare, Op::Le, BinaryOperator::Form::Swapped},
    {"<", Level::Compare, Op::Lt},
    {">", Level::Compare, Op::Lt, BinaryOperator::Form::Swapped},
    {"&&", Level::Both, Op::And, BinaryOperator::Form::Lazy},
    {"||", Level::Either, Op::Or, BinaryOperator::Form::Lazy},
    {"&", Level::And, Op::And},
    {"^", Level::Xor, Op::Xor},
    {"|", Level::Or, Op::Or},
});

/// Whether the operation is written as a call, by its own name, with values for all its arguments.
constexpr bool is_function(Op op) {
  return (op >= Op::Abs && op <= Op::Magic) || op == Op::Transpose || op == Op::MulHi || op == Op::CeilDiv ||
         op == Op::Min || op == Op::Max || op == Op::Fma;
}

template <class Enum>
std::string_view word_for(std::span<const std::string_view> words, Enum value) {
  return words[static_cast<size_t>(value)];
}

// Each in the order of its enumeration.
inline constexpr auto kAtomics = std::to_array<std::string_view>(
    {"atomic_add", "atomic_min", "atomic_max", "atomic_and", "atomic_or", "atomic_xor", "atomic_exchange",
     "atomic_cas", "atomic_inc", "atomic_dec"});
inline constexpr auto kReductions =
    std::to_array<std::string_view>({"reduce_sum", "reduce_min", "reduce_max"});
inline constexpr auto kShuffles =
    std::to_array<std::string_view>({"shuffle_xor", "shuffle_index", "shuffle_up", "shuffle_down"});
inline constexpr auto kWaveReductions = std::to_array<std::string_view>({"wave_sum", "wave_min", "wave_max"});
inline constexpr auto kWaveScans =
    std::to_array<std::string_view>({"wave_scan_sum", "wave_scan_min", "wave_scan_max"});
inline constexpr auto kScopes = std::to_array<std::string_view>({"wave", "workgroup", "device", "system"});
inline constexpr auto kOrders = std::to_array<std::string_view>(
    {"plain", "volatile", "relaxed", "acquire", "release", "acquire_release"});
inline constexpr auto kSpaces =
    std::to_array<std::string_view>({"global", "shared", "private", "constant", "generic"});
inline constexpr auto kSyncs = std::to_array<std::string_view>({"lockstep", "manual"});
inline constexpr auto kAxes = std::to_array<std::string_view>({"x", "y", "z"});

struct EffectWord {
  std::string_view word;
  bool Effects::* flag;
};
inline constexpr auto kEffects = std::to_array<EffectWord>({{"pinned", &Effects::pinned},
                                                            {"reads", &Effects::reads},
                                                            {"writes_shared", &Effects::writes_shared},
                                                            {"writes_global", &Effects::writes_global}});

}  // namespace heddle::text
