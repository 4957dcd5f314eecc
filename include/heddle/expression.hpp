// Pure, typed expressions. A pool keeps one copy of each and folds them as they are built, so two
// expressions are the same exactly when their ids are, and operands always have lower ids than their users.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "heddle/id.hpp"
#include "heddle/type.hpp"

namespace heddle {

// clang-format off
enum class Op : uint8_t {
  // Leaves. `payload` holds a constant's bits, a parameter's index, an axis, or a value's serial number.
  Constant,
  Parameter,  // a scalar parameter, or a tensor's address as u64
  Thread, Group, Groups,
  Threads,    // the workgroup's size, where the launch chooses it
  Address,    // of the buffer whose index is the payload, in its own space; a tensor's is its Parameter
  Value,      // defined by one control node: a load's result, a loop's counter
  Iota,       // the tile 0, 1, ...

  // One operand.
  Neg, Not, Abs, Popcount, Clz,
  Floor, Ceil, Round, Sqrt, Rsqrt, Exp, Exp2, Log, Log2, Log1p, Sin, Cos, Erf, Tanh,
  NativeExp2, NativeLog2, NativeRsqrt,  // the hardware's f32 approximations, which may flush subnormals
  Magic,      // for an unsigned d of N bits and l = ceil(log2 d): floor(2^N * (2^l - d) / d) + 1; not for the device
  Convert, Bitcast,
  Pack, Unpack,  // between a tile of a packed type and its bytes, along the last axis, lowest bits first
  Broadcast, Reshape, Transpose,

  // Two operands of one type. And, Or and Xor also take bools, and so do Eq and Ne.
  Add, Sub, Mul, MulHi, Div, Rem, CeilDiv, Min, Max, And, Or, Xor, Shl, Shr,
  Eq, Ne, Lt, Le,

  // Three operands.
  Fma, Select,
};
// clang-format on

constexpr uint32_t arity_of(Op op) {
  return op <= Op::Iota ? 0 : op <= Op::Transpose ? 1 : op <= Op::Le ? 2 : 3;
}
constexpr bool is_comparison(Op op) { return op >= Op::Eq && op <= Op::Le; }

/// A lower-case name; for a function of the kernel language, its name there.
std::string_view name_of(Op op);
std::optional<Op> op_named(std::string_view name);

/// The earliest time at which something can be evaluated, and so who shares its value.
enum class Stage : uint8_t { Compile, Launch, Workgroup, Wave, Thread };

/// A tile's extents. A scalar has none.
using Shape = std::vector<uint32_t>;
uint64_t element_count(const Shape& shape);

inline constexpr uint32_t kMaxTileRank = 8;
inline constexpr uint64_t kMaxTileElements = 1 << 18;
/// Passes recurse over expressions. The builder and the transforms keep well below this by using variables.
inline constexpr uint32_t kMaxExpressionDepth = 2000;

/// Bounds of an integer, both included. The whole of int64_t means that nothing is known, for u64 too.
struct Interval {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
};

struct Expression {
  Op op = Op::Constant;
  Type type = i32;
  Stage stage = Stage::Compile;  // a Value counts as Thread here; Uniformity knows better
  uint8_t trailing_zeros = 0;    // low bits of an integer that are always 0
  uint16_t shape = 0;            // ask the pool; 0 is a scalar's
  uint16_t depth = 0;
  std::array<Expr, 3> operand;
  bool has_values = false;  // whether a Value is among the leaves
  uint64_t payload = 0;
  Interval range;

  bool is_tile() const { return shape != 0; }
  std::span<const Expr> operands() const { return {operand.data(), arity_of(op)}; }
};

/// Operands that do not fit an operation throw an Error that has no location. Operations on tiles go
/// element by element, with NumPy's broadcasting.
class ExprPool {
 public:
  ExprPool();

  /// The reference lasts until the next expression is made.
  const Expression& operator[](Expr e) const { return expressions_[e.index]; }
  uint32_t size() const { return static_cast<uint32_t>(expressions_.size()); }
  Type type(Expr e) const { return (*this)[e].type; }
  const Shape& shape(Expr e) const { return shapes_[(*this)[e].shape]; }
  std::optional<Scalar> as_constant(Expr e) const {
    const Expression& x = (*this)[e];
    return x.op == Op::Constant ? std::optional(Scalar{x.type, x.payload}) : std::nullopt;
  }
  /// Of an integer or bool constant.
  std::optional<int64_t> as_integer(Expr e) const {
    const Expression& x = (*this)[e];
    if (x.op != Op::Constant || is_float(x.type)) return std::nullopt;
    return Scalar{x.type, x.payload}.as_integer();
  }
  bool is(Expr e, int64_t value) const { return as_integer(e) == value; }

  Expr constant(Scalar value);
  Expr integer(Type type, int64_t value) { return constant(Scalar::of_integer(type, value)); }
  Expr real(Type type, double value) { return constant(Scalar::of_float(type, value)); }
  Expr truth(bool value) { return constant({boolean, value}); }
  Expr parameter(ParameterId id, Type type);
  Expr thread(uint32_t axis, uint32_t count);  // `count` threads lie along the axis
  Expr group(uint32_t axis);
  Expr groups(uint32_t axis);
  Expr threads(uint32_t axis, uint32_t most);
  Expr address(BufferId buffer, Type type, uint32_t alignment);
  /// A Value unlike any other, for a control node to define.
  Expr fresh(Type type, const Shape& shape = {});
  /// A fresh integer of which the caller can promise this much. The range must hold more than one number.
  Expr fresh(Type type, Interval range, uint32_t trailing_zeros);
  Expr iota(uint32_t length);

  /// Any operation from Neg on whose type and shape follow from its operands. A shift count may be of any
  /// integer type.
  Expr apply(Op op, Expr a, Expr b = {}, Expr c = {});
  Expr convert(Expr a, Type to) { return type(a) == to ? a : make_conversion(a, to); }
  Expr bitcast(Expr a, Type type);
  /// The last axis must come to whole bytes, or to whole elements.
  Expr pack(Expr tile);
  Expr unpack(Expr bytes, Type type);
  Expr broadcast(Expr a, const Shape& shape);
  Expr reshape(Expr a, const Shape& shape);
  /// The operation of `like` on other operands.
  Expr rebuild(Expr like, Expr a, Expr b = {}, Expr c = {});

  Expr add(Expr a, Expr b) { return apply(Op::Add, a, b); }
  Expr sub(Expr a, Expr b) { return apply(Op::Sub, a, b); }
  Expr mul(Expr a, Expr b) { return apply(Op::Mul, a, b); }
  Expr both(Expr a, Expr b) { return apply(Op::And, a, b); }
  Expr select(Expr condition, Expr a, Expr b) { return apply(Op::Select, condition, a, b); }
  /// `a op b` for a constant of a's type.
  Expr with(Op op, Expr a, int64_t b) { return apply(op, a, integer(type(a), b)); }

 private:
  /// What a binary operation has come to. Walks of the coordinate graph ask for the same ones many times.
  struct Answer {
    Op op = Op::Constant;
    Expr a, b, result;
  };

  Expr work_out(Op op, Expr a, Expr b, Expr c);
  Expr make(Op op, Type type, uint16_t shape, std::array<Expr, 3> operands);
  Expr make_conversion(Expr a, Type to);
  Expr intern(Expression expression);
  uint16_t intern(const Shape& shape);
  uint16_t common_shape(uint16_t a, uint16_t b);

  std::vector<Expression> expressions_;
  std::vector<uint32_t> slots_;  // an open-addressed set of indices
  std::vector<Answer> answers_;  // the latest for each hash
  std::deque<Shape> shapes_;
  uint64_t values_ = 0;
};

/// The one evaluator, for folding, launches and the reference. `operand` is the type of `a`, or of a Select's
/// choices. Division by zero gives 0, and leaves the dividend as the remainder.
uint64_t evaluate(Op op, Type result, Type operand, uint64_t a, uint64_t b = 0, uint64_t c = 0);

/// Evaluates a scalar expression. `leaf` gives the bits of each leaf that is not a constant.
Scalar evaluate(const ExprPool& pool, Expr e, const std::function<uint64_t(const Expression&)>& leaf);

}  // namespace heddle
