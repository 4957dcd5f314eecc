// Builds a kernel graph from C++, by the rules of the kernel language. docs/builder.md is its guide.
// A mistake throws an Error that points at the caller's line.
#pragma once

#include <array>
#include <concepts>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "heddle/graph.hpp"

namespace heddle {

/// That the caller gives. There may be as many derived ones again.
inline constexpr uint32_t kMaxParameters = 512;
/// Of blocks in blocks, and in text also of expressions in expressions.
inline constexpr uint32_t kMaxNesting = 256;
inline constexpr uint32_t kMaxViewNesting = 64;

class Builder;
struct Index;

/// Where something was written. By default, where the call is.
struct Site {
  Site(std::source_location at = std::source_location::current())
      : file(at.file_name()), line(at.line()), column(at.column()) {}
  Site(const char* file, uint32_t line, uint32_t column) : file(file), line(line), column(column) {}

  const char* file;
  uint32_t line;
  uint32_t column;
};

/// A scalar, a tile, or a literal that has no type yet. It never changes, and lasts to the end of the block
/// whose loads it depends on.
class Value {
 public:
  Value() = default;
  Value(const Value&) = default;
  Value& operator=(const Value&) & = default;

  /// `t[i]`, `t[{i, j}]` and `t[{window(0, 32), 5}]` give an element of a tile, or a part of it.
  Value operator[](const Index& index) const;
  Value operator[](std::initializer_list<Index> indices) const;

  Builder* builder() const { return builder_; }

 private:
  friend class Builder;
  Value(Builder* builder, Expr expr, Id<struct UntypedTag> untyped)
      : builder_(builder), expr_(expr), untyped_(untyped) {}

  Builder* builder_ = nullptr;
  Expr expr_;
  Id<UntypedTag> untyped_;
};

class Var;

/// A value or a C++ number on its way into a call, with the place of that call. A number is a literal.
struct Arg {
  Arg(const Value& value, Site at = {}) : value(value), at(at) {}
  Arg(const Var& variable, Site at = {});
  template <std::signed_integral T>
  Arg(T number, Site at = {}) : value(int64_t{number}), at(at) {}
  template <std::unsigned_integral T>
  Arg(T number, Site at = {}) : value(uint64_t{number}), at(at) {}
  template <std::floating_point T>
  Arg(T number, Site at = {}) : value(static_cast<double>(number)), at(at) {}
  template <std::unsigned_integral T>
    requires std::same_as<T, bool>
  Arg(T truth, Site at = {}) : value(truth), at(at) {}

  std::variant<Value, int64_t, uint64_t, double, bool> value;
  Site at;
};
using Args = std::vector<Arg>;

/// A subscript: a plain index, a tile of indices, or what `window` gives.
struct Index {
  template <class T>
    requires std::constructible_from<Arg, const T&, Site>
  Index(const T& index, Site at = {}) : start(index, at) {}
  Index(const Arg& start, const std::optional<Arg>& length) : start(start), length(length) {}

  Arg start;
  std::optional<Arg> length;
};
/// `start +: length`
inline Index window(const Arg& start, const Arg& length) { return {start, std::optional(length)}; }

/// The compound assignments, for a class that has `update`.
template <class Self>
class Updatable {
 public:
  using Assigned = std::conditional_t<std::same_as<Self, Var>, Self&, Self&&>;
  friend void operator+=(Assigned to, const Arg& value) { to.update(Op::Add, value); }
  friend void operator-=(Assigned to, const Arg& value) { to.update(Op::Sub, value); }
  friend void operator*=(Assigned to, const Arg& value) { to.update(Op::Mul, value); }
  friend void operator/=(Assigned to, const Arg& value) { to.update(Op::Div, value); }
  friend void operator%=(Assigned to, const Arg& value) { to.update(Op::Rem, value); }
  friend void operator&=(Assigned to, const Arg& value) { to.update(Op::And, value); }
  friend void operator|=(Assigned to, const Arg& value) { to.update(Op::Or, value); }
  friend void operator^=(Assigned to, const Arg& value) { to.update(Op::Xor, value); }
  friend void operator<<=(Assigned to, const Arg& value) { to.update(Op::Shl, value); }
  friend void operator>>=(Assigned to, const Arg& value) { to.update(Op::Shr, value); }

 private:
  friend Self;
  Updatable() = default;
};

/// A variable of the kernel. It is read wherever it is used as a value; `Value old = v` keeps what it holds.
class Var : public Updatable<Var> {
 public:
  Var(Var&&) = default;
  void operator=(const Var&) && = delete;  // so that `a = b` takes the next one
  void operator=(const Arg& value) &;
  void update(Op op, const Arg& value);
  operator Value() const;
  Value operator[](const Index& index) const;
  Value operator[](std::initializer_list<Index> indices) const;

 private:
  friend class Builder;
  friend struct Arg;
  Var(Builder* builder, VariableId id, uint32_t scope, Site at)
      : builder_(builder), id_(id), scope_(scope), at_(at) {}

  Builder* builder_;
  VariableId id_;
  uint32_t scope_;
  Site at_;
};

class Indexed;

/// A tensor, another buffer, or a view of one.
class Array {
 public:
  /// `x[i]`, `x[{i, j}]` and `x[{window(i, 64), j}]` load an element or a tile, unless they are assigned to.
  /// With an integer tile among the indices they gather, or scatter.
  Indexed operator[](const Index& index) const;
  Indexed operator[](std::initializer_list<Index> indices) const;

  Array slice(const std::vector<Index>& indices, Site at = {}) const;
  Array reshape(const Args& extents, Site at = {}) const;
  Array transpose(Site at = {}) const;
  Array reinterpret(Type element, Site at = {}) const;

  Builder* builder() const { return builder_; }

 private:
  friend class Builder;
  Array(Builder* builder, ViewId view, uint32_t scope) : builder_(builder), view_(view), scope_(scope) {}

  Builder* builder_;
  ViewId view_;
  uint32_t scope_;
  // Where the elements are of a packed type, the view is of their bytes.
  std::optional<Type> packed_;
  bool is_packed_down_ = false;  // along the last axis but one
};

/// An element of an array, or with windows or tiles of indices a tile of it.
struct Subscripted {
  Array array;
  std::vector<Index> indices;
  // Of an element; control.hpp says what they mean.
  Order order = Order::Plain;
  Scope scope = Scope::Device;
  std::string hints;
};

/// What `x[i]` gives: the value that it loaded there and then. Assigning to it takes the load back.
class Indexed : public Value, public Updatable<Indexed> {
 public:
  Indexed(const Indexed&) = default;
  void operator=(const Indexed&) & = delete;  // so that `x[i] = y[i]` takes the next one
  void operator=(const Arg& value) &&;
  void update(Op op, const Arg& value);
  /// `x[i] else value`
  Value otherwise(const Arg& value) &&;
  /// The place in memory, without the load.
  operator Subscripted() &&;

 private:
  friend class Array;
  Indexed(const Value& value, Subscripted source, Block loads)
      : Value(value), source_(std::move(source)), loads_(std::move(loads)) {}

  Subscripted source_;
  Block loads_;
};

struct Axes {
  Value x, y, z;
};

struct TensorOptions {
  Args strides;            // in elements; none means row-major
  uint32_t alignment = 0;  // in bytes; 0 means the element's
  bool noalias = false;
  std::optional<Type> packed;  // for lowered kernels: what a tensor of u8 holds
};

/// For lowered kernels.
struct SharedOptions {
  uint32_t alignment = 0;  // 0 leaves it to the compiler
  std::optional<uint32_t> offset;
  bool staging = false;
  Swizzle swizzle;
};

/// Of memory that is counted in bytes: a pointer, a module's variable, or a whole space.
struct BytesOptions {
  Space space = Space::Global;
  Buffer::Extent extent = Buffer::Extent::Unknown;
  uint64_t bytes = 0;  // of a declared extent
  uint32_t alignment = 1;
  bool noalias = false;  // of a pointer
  std::string contents;  // this and the next, of a variable
  bool is_external = false;
};

class Builder {
 public:
  using Body = std::function<void()>;
  using Lazy = std::function<Arg()>;

  explicit Builder(std::string name, Site at = {});
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// Checks the kernel as a whole and hands it over. The builder can do no more.
  Graph finish(Site at = {});

  // The header.

  Value scalar(std::string name, Type type, Site at = {});
  /// The scalar, given or derived, that is going to be the parameter at this position, for the extents and
  /// strides of a tensor before it.
  Value later_scalar(uint32_t position, Type type, Site at = {});
  Array tensor(std::string name, Type element, const Args& extents, const TensorOptions& options = {},
               Site at = {});
  Builder& grid(const Arg& x, const Arg& y = 1, const Arg& z = 1);
  Builder& threads(const Arg& x, const Arg& y = 1, const Arg& z = 1);
  Builder& sync(Sync mode, Site at = {});
  /// The refusal of a launch that breaks it ends with `otherwise`.
  void assume(const Arg& condition, std::string otherwise = {});

  // Values. The operators and functions at the end of this file are short for these.

  Axes group(Site at = {});
  Axes groups(Site at = {});
  Axes thread(Site at = {});
  Axes threads(Site at = {});
  /// A literal as the language writes it, such as "0.1" or "0xFF", with no rounding.
  Value literal(std::string_view text, Site at = {});
  /// As `let` does, gives a type to all but a literal.
  Value let(const Arg& value);
  Value let(Type type, const Arg& value);
  /// The value of a compile-time integer, which must lie between the bounds. `what` names it in a message.
  int64_t constant(const Arg& value, std::string_view what, int64_t low, int64_t high);
  /// Of a scalar, or of a tile's elements. For a literal, the one that it takes where nothing else decides.
  Type type_of(const Arg& value);
  /// Empty for a scalar.
  Shape shape_of(const Arg& value);

  /// Any Op whose type and shape follow from its operands.
  Value apply(Op op, const Arg& a);
  Value apply(Op op, const Arg& a, const Arg& b);
  Value apply(Op op, const Arg& a, const Arg& b, const Arg& c);
  Value logical_not(const Arg& a);
  Value convert(const Arg& a, Type type);
  Value reinterpret(const Arg& a, Type type);
  /// `?:`, `&&` and `||`. With a scalar on the left, the kernel evaluates only what it needs.
  Value choose(const Arg& condition, const Lazy& yes, const Lazy& no);
  Value both(const Arg& a, const Lazy& b);
  Value either(const Arg& a, const Lazy& b);

  Value zeros(Type type, const Args& shape, Site at = {});
  Value full(const Arg& scalar, const Args& shape);
  Value iota(const Arg& length);
  Value broadcast(const Arg& a, const Args& shape);
  Value reshape(const Arg& tile, const Args& shape);
  Value reduce(ReduceOp op, const Arg& tile, const std::optional<Arg>& axis = {});
  Value matmul(const Arg& a, const Arg& b);
  /// The f32 values of a matrix of narrow floats, each 32 of which along one axis share an e8m0 scale.
  Value scaled(const Arg& tile, const Arg& scales);
  /// Between a tile of a packed type and its bytes.
  Value pack(const Arg& tile);
  Value unpack(const Arg& bytes, Type type);
  /// Each thread's own scalar, as a tile of one axis.
  Value tile(const Arg& scalar);
  /// `tile[indices]`
  Value take(const Arg& tile, const std::vector<Index>& indices);
  Value concat(const Arg& a, const Arg& b, const Arg& axis);
  Value scan_sum(const Arg& tile, const Arg& axis);
  Value argmax(const Arg& tile, const std::optional<Arg>& axis = {});

  // Waves, of whatever size the target has. These take scalars, and the active lanes take part.

  /// The thread's place in its wave, as an i32.
  Value lane(Site at = {});
  /// The wave size, as an i32. It is no compile-time constant.
  Value lanes(Site at = {});
  /// A u64 with a bit for each lane whose condition is true.
  Value wave_ballot(const Arg& condition);
  /// `value` as another lane has it. Lanes count round the wave.
  Value wave_shuffle(const Arg& value, const Arg& lane);
  Value wave_reduce(ReduceOp op, const Arg& value);
  /// Over this lane and those below it.
  Value wave_scan(ReduceOp op, const Arg& value);

  // Random numbers, on scalars and tiles.

  /// The four u32 of Philox4x32-10. Each operand is an integer, taken as a u64; `stream` is the high half of
  /// the 128-bit counter.
  std::array<Value, 4> philox(const Arg& key, const Arg& counter, const Arg& stream = 0);
  /// Rounds an f32 to f16 or bf16: away from zero if the u32 `bits`, as a share of 2^32, is less than the
  /// share of the way to that neighbour that `x` has gone.
  Value round_stochastic(const Arg& x, const Arg& bits, Type to);

  // Variables and memory.

  Var var(std::string name, const Arg& initial);
  Var var(std::string name, Type type, const Arg& initial);
  /// A variable that holds nothing yet. A scalar has no shape.
  Var unwritten(std::string name, Type type, const Args& shape = {}, Site at = {});
  Value read(const Var& variable, Site at = {});
  void assign(const Var& variable, const Arg& value);

  Array shared(std::string name, Type element, const Args& shape, const SharedOptions& options = {},
               Site at = {});
  /// An array of each thread's own.
  Array private_array(std::string name, Type element, const Args& shape, const SharedOptions& options = {},
                      Site at = {});
  /// Names a view, for messages.
  Array view(std::string name, const Array& array, Site at = {});
  Value load(const Subscripted& from, Site at = {});
  /// What lies outside the extents reads as `otherwise`.
  Value load_or(const Subscripted& from, const Arg& otherwise);
  void store(const Subscripted& to, const Arg& value);
  /// `to op= value`
  void update(Op op, const Subscripted& to, const Arg& value);
  Value atomic(AtomicOp op, const Subscripted& element, const Arg& operand,
               const std::optional<Arg>& guard = {});
  Value compare_swap(const Subscripted& element, const Arg& expected, const Arg& desired,
                     const std::optional<Arg>& guard = {});

  // Control. Each body is called once, at once.

  void when(const Arg& condition, const Body& then, const Body& otherwise = {});
  void for_range(const Arg& begin, const Arg& end, const std::function<void(Value)>& body);
  void for_range(const Arg& begin, const Arg& end, const Arg& step, const std::function<void(Value)>& body,
                 const Arg& unroll = 1);
  /// Runs `head`, leaves unless it gives true, runs `tail`, and begins again.
  void loop(const Lazy& head, const Body& tail = {}, Site at = {});
  /// As a loop with a head alone, but `body` may continue, and that goes on to the condition.
  void do_while(const Body& body, const Lazy& condition, Site at = {});
  /// The thread takes no part in the rest of the innermost loop, of its trip, or of the kernel.
  void break_loop(Site at = {});
  void continue_loop(Site at = {});
  void return_early(Site at = {});
  /// Orders the workgroup's accesses against those of others, by way of atomics. All threads must reach it.
  void fence(Site at = {});
  void independent(const Body& body, Site at = {});
  void assert_that(const Arg& condition);
  void barrier(Scope scope = Scope::Workgroup, bool orders_global = true, Site at = {});
  /// Ends a statement whose value is dropped. Assignments and control end theirs.
  void end_statement();

  // The forms that transforms leave behind.

  Builder& wave_size(const Arg& lanes);
  void ordered_with(const Array& tensor, const Array& other, Site at = {});
  /// Of a whole buffer, in its own space.
  Value address(const Array& buffer, Site at = {});
  /// A parameter that the launcher works out.
  Value derive(std::string name, const Arg& definition);
  std::vector<Value> load_wide(const Subscripted& from, Type type, uint32_t count,
                               const std::optional<Arg>& guard = {}, Site at = {});
  void store_wide(const Subscripted& to, const Args& values, const std::optional<Arg>& guard = {},
                  Site at = {});
  Value shuffle(ops::Shuffle::Mode mode, const Arg& value, const Arg& lane);
  Value ballot(const Arg& condition);
  std::vector<Value> mma(MatrixOp op, const Args& a, const Args& b, const Args& c, Site at = {});
  /// One side of a `copy`.
  struct Guarded {
    Subscripted element;
    std::optional<Arg> guard;
  };
  void copy(const Guarded& to, const Guarded& from, uint32_t bytes, Site at = {});
  void copy_tile(const Array& to, const Array& from, ops::CopyTile::Route route = {},
                 const std::optional<Arg>& guard = {}, Site at = {});
  void commit(Site at = {});
  void await(uint32_t pending, Site at = {});
  std::vector<Value> load_matrices(const Subscripted& row, uint32_t count, bool transposed = false,
                                   Site at = {});
  /// `a` is a view, or words in registers. No `c` stands for zeros.
  std::vector<Value> warpgroup_mma(const std::variant<Array, Args>& a, const Array& b, const Args& c,
                                   Site at = {});

  // The forms of imported code.

  /// In place of `grid`, and before `threads` and the parameters. `symbol` is the kernel's name, where that
  /// is no identifier.
  Builder& foreign(Foreign interface, std::string symbol = {}, Site at = {});
  /// Says where the latest parameter lies in a foreign kernel's argument bytes.
  void argument_offset(uint32_t offset, Site at = {});
  /// A parameter that points at any number of bytes.
  Array pointer(std::string name, const BytesOptions& options = {}, Site at = {});
  /// A module's variable, the shared memory that the launch sizes, or a whole space.
  Array memory(std::string symbol, const BytesOptions& options, Site at = {});
  void thread_fence(Scope scope = Scope::Device, bool sequential = false, Site at = {});
  std::vector<Value> opaque(std::string text, const Args& operands, const std::vector<Type>& results,
                            Effects effects = {}, Site at = {});

 private:
  friend class Array;
  friend class Indexed;
  class State;
  /// The state, set to blame this site.
  State& at(const Site& site);

  std::unique_ptr<State> state_;
};

/// The builder that made one of these. Throws where all are C++ numbers.
Builder& builder_of(const Arg& a, const Arg& b = 0, const Arg& c = 0);

inline Value operator-(const Arg& a) { return builder_of(a).apply(Op::Neg, a); }
inline Value operator~(const Arg& a) { return builder_of(a).apply(Op::Not, a); }
inline Value operator!(const Arg& a) { return builder_of(a).logical_not(a); }
inline Value operator+(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Add, a, b); }
inline Value operator-(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Sub, a, b); }
inline Value operator*(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Mul, a, b); }
inline Value operator/(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Div, a, b); }
inline Value operator%(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Rem, a, b); }
inline Value operator&(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::And, a, b); }
inline Value operator|(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Or, a, b); }
inline Value operator^(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Xor, a, b); }
inline Value operator<<(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Shl, a, b); }
inline Value operator>>(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Shr, a, b); }
inline Value operator==(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Eq, a, b); }
inline Value operator!=(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Ne, a, b); }
inline Value operator<(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Lt, a, b); }
inline Value operator<=(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Le, a, b); }
inline Value operator>(const Arg& a, const Arg& b) { return b < a; }
inline Value operator>=(const Arg& a, const Arg& b) { return b <= a; }

// C++ has evaluated both sides of these before they are called, loads included. Put a right side that
// must wait in a lambda: `i < n && [&] { return x[i] > 0; }`.
inline Value operator&&(const Arg& a, const Arg& b) {
  return builder_of(a, b).both(a, [&] { return b; });
}
inline Value operator||(const Arg& a, const Arg& b) {
  return builder_of(a, b).either(a, [&] { return b; });
}
inline Value operator&&(const Arg& a, const Builder::Lazy& b) { return builder_of(a).both(a, b); }
inline Value operator||(const Arg& a, const Builder::Lazy& b) { return builder_of(a).either(a, b); }
inline Value select(const Arg& condition, const Arg& yes, const Arg& no) {
  return builder_of(condition, yes, no).apply(Op::Select, condition, yes, no);
}

inline Value convert(const Arg& a, Type type) { return builder_of(a).convert(a, type); }
inline Value reinterpret(const Arg& a, Type type) { return builder_of(a).reinterpret(a, type); }
inline Value abs(const Arg& a) { return builder_of(a).apply(Op::Abs, a); }
inline Value popcount(const Arg& a) { return builder_of(a).apply(Op::Popcount, a); }
inline Value clz(const Arg& a) { return builder_of(a).apply(Op::Clz, a); }
inline Value floor(const Arg& a) { return builder_of(a).apply(Op::Floor, a); }
inline Value ceil(const Arg& a) { return builder_of(a).apply(Op::Ceil, a); }
inline Value round(const Arg& a) { return builder_of(a).apply(Op::Round, a); }
inline Value sqrt(const Arg& a) { return builder_of(a).apply(Op::Sqrt, a); }
inline Value rsqrt(const Arg& a) { return builder_of(a).apply(Op::Rsqrt, a); }
inline Value exp(const Arg& a) { return builder_of(a).apply(Op::Exp, a); }
inline Value exp2(const Arg& a) { return builder_of(a).apply(Op::Exp2, a); }
inline Value log(const Arg& a) { return builder_of(a).apply(Op::Log, a); }
inline Value log2(const Arg& a) { return builder_of(a).apply(Op::Log2, a); }
inline Value log1p(const Arg& a) { return builder_of(a).apply(Op::Log1p, a); }
inline Value sin(const Arg& a) { return builder_of(a).apply(Op::Sin, a); }
inline Value cos(const Arg& a) { return builder_of(a).apply(Op::Cos, a); }
inline Value tanh(const Arg& a) { return builder_of(a).apply(Op::Tanh, a); }
inline Value erf(const Arg& a) { return builder_of(a).apply(Op::Erf, a); }
inline Value min(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Min, a, b); }
inline Value max(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::Max, a, b); }
inline Value cdiv(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::CeilDiv, a, b); }
inline Value mulhi(const Arg& a, const Arg& b) { return builder_of(a, b).apply(Op::MulHi, a, b); }
inline Value fma(const Arg& a, const Arg& b, const Arg& c) {
  return builder_of(a, b, c).apply(Op::Fma, a, b, c);
}
inline std::array<Value, 4> philox(const Arg& key, const Arg& counter, const Arg& stream = 0) {
  return builder_of(key, counter, stream).philox(key, counter, stream);
}
inline Value round_stochastic(const Arg& x, const Arg& bits, Type to) {
  return builder_of(x, bits).round_stochastic(x, bits, to);
}

inline Value reshape(const Arg& tile, const Args& shape) { return builder_of(tile).reshape(tile, shape); }
inline Value transpose(const Arg& tile) { return builder_of(tile).apply(Op::Transpose, tile); }
inline Value matmul(const Arg& a, const Arg& b) { return builder_of(a, b).matmul(a, b); }
inline Value scaled(const Arg& tile, const Arg& scales) { return builder_of(tile).scaled(tile, scales); }
inline Value pack(const Arg& tile) { return builder_of(tile).pack(tile); }
inline Value unpack(const Arg& bytes, Type type) { return builder_of(bytes).unpack(bytes, type); }
inline Value reduce_sum(const Arg& tile, const std::optional<Arg>& axis = {}) {
  return builder_of(tile).reduce(ReduceOp::Sum, tile, axis);
}
inline Value reduce_min(const Arg& tile, const std::optional<Arg>& axis = {}) {
  return builder_of(tile).reduce(ReduceOp::Min, tile, axis);
}
inline Value reduce_max(const Arg& tile, const std::optional<Arg>& axis = {}) {
  return builder_of(tile).reduce(ReduceOp::Max, tile, axis);
}
inline Value reduce_argmax(const Arg& tile, const std::optional<Arg>& axis = {}) {
  return builder_of(tile).argmax(tile, axis);
}
inline Value scan_sum(const Arg& tile, const Arg& axis) { return builder_of(tile).scan_sum(tile, axis); }
inline Value concat(const Arg& a, const Arg& b, const Arg& axis) {
  return builder_of(a, b).concat(a, b, axis);
}

/// `atomic(AtomicOp::Add, x[i], 1)`, as a statement of its own. Gives the old value, or a tile of them.
Value atomic(AtomicOp op, const Subscripted& element, const Arg& operand);
inline Value atomic_add(const Subscripted& element, const Arg& operand) {
  return atomic(AtomicOp::Add, element, operand);
}

}  // namespace heddle
