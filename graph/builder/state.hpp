// What the builder keeps while it works, and the steps that its methods share.
#pragma once

#include <fmt/format.h>

#include <map>
#include <span>

#include "builder/jumps.hpp"
#include "builder/literal.hpp"
#include "heddle/builder.hpp"

namespace heddle {

class Builder::State {
 public:
  using Literal = builder::Literal;

  State(Builder& builder, const Site& at);

  Graph graph;
  ExprPool& pool = graph.exprs;
  Site site;  // that is to blame
  bool finished = false;
  bool has_threads = false;

  // Mistakes.

  template <class... Parts>
  [[noreturn]] void fail(fmt::format_string<Parts...> format, Parts&&... parts) const {
    refuse(fmt::format(format, std::forward<Parts>(parts)...));
  }
  [[noreturn]] void refuse(std::string message) const;
  /// Calls something whose errors have no location.
  template <class Call>
  auto located(const Call& call) const {
    try {
      return call();
    } catch (const InternalError&) {
      throw;
    } catch (const Error& error) {
      refuse(error.message());
    }
  }
  /// As `f32` or `f32[4, 4]`.
  static std::string describe(Type type, const Shape& shape);
  std::string describe(Expr e) const { return describe(pool.type(e), pool.shape(e)); }

  // Blocks. Each has a scope, numbered in order of entry, that is open while its values may be used.

  Place place();
  void end_statement() { ++statement_; }
  NodeId emit(Operation operation) { return emit(std::move(operation), place()); }
  NodeId emit(Operation operation, Place at);
  Block& block() { return frames_.back().nodes; }
  uint32_t scope() const { return frames_.back().scope; }
  bool at_top_level() const { return frames_.size() == 1; }
  enum class Nest : uint8_t {
    Branch,
    Untaken,  // a literal condition rules it out
    Loop,     // the body of a `for`
    Head,     // of any other loop
    Trip,     // the tail of the loop whose head is the current block, or the body of a `do`
  };
  /// The nodes that `write` makes. With `hoist_reads`, a block that only reads variables joins its parent.
  Block nested(Nest kind, const Body& write, bool hoist_reads = false);
  Nest branch_if(const Value& condition, bool taken_when) const;
  uint32_t loops() const { return frames_.back().loops; }
  void check_open(const Builder* owner, uint32_t scope, std::string_view what) const;
  /// A Value expression for a node of the current block to define.
  Expr fresh(Type type, const Shape& shape = {});
  Expr read(VariableId variable);
  /// Of a buffer that lives to the end of the block that has this scope.
  Expr address_of(BufferId buffer, uint32_t scope);

  // Values.

  /// Checks that an argument may be used here.
  Value take(const Arg& arg);
  Value wrap(Expr e) const { return {&builder_, e, {}}; }
  Value wrap(Literal literal);
  const Literal* literal_of(const Value& value) const;
  /// Its own type, or the one that it takes where nothing else decides.
  Type type_of(const Value& value) const;
  bool is_tile(const Value& value) const;
  /// Gives this type to a value that has none. Another value keeps its own.
  Expr typed(const Value& value, Type type);
  Expr typed(const Value& value) { return typed(value, type_of(value)); }
  /// Whether it is a literal, or a choice of literals, that the type can hold.
  bool fits(const Value& value, Type type, bool must_be_finite = false) const;
  Type common_type(Op op, std::span<const Value> values) const;
  Value apply(Op op, std::span<const Value> operands);
  /// `condition ? yes : no`. Where neither side needs a branch, `eager` is And, Or or Select.
  Value choose(Op eager, const Arg& condition, const Lazy& yes, const Lazy& no);
  /// Keeps expressions shallow, by sending a deep operand through a variable.
  Value shallow(const Value& operand);

  // Arguments with a part to play, which `what` names in a message.

  Expr integer(const Arg& arg, std::string_view what);
  Value truth(const Arg& arg, std::string_view what);
  Expr condition(const Arg& arg, std::string_view what);
  int64_t constant(const Arg& arg, std::string_view what, int64_t low, int64_t high);
  Shape tile_shape(const Args& extents);
  /// Counts from the end where it is negative.
  int axis_of(const Shape& shape, const Arg& axis);
  /// The tiles among the indices, broadcast together.
  std::vector<Expr> index_tiles(const std::vector<Index>& indices);
  /// `0, 1, ...` along one axis of a shape; the others have length 1.
  Expr places_along(const Shape& shape, size_t axis);
  /// A tile whose axes are the first of `shape`, with length 1 for the rest.
  Expr leading(Expr tile, const Shape& shape);
  Expr taken(Expr tile, std::vector<Expr> indices, const Shape& shape);
  void check_tile_size(const Shape& shape) const;
  /// The value as something of this type and shape takes it, in an assignment.
  Expr assigned(const Value& value, Type type, const Shape& shape, std::string_view target);

  /// Refuses bool and the narrow formats.
  void check_number(Type type, std::string_view what) const;

  /// An operand of a product, and its scales if it has any.
  struct Factor {
    Expr tile, scales;
  };
  std::map<Expr, Factor> scaled_tiles;
  /// Of what `scaled` gave, or of its transpose.
  std::optional<Factor> parts_of_scaled(Expr tile);
  Factor as_factor(Expr tile, size_t k_axis);
  [[noreturn]] void refuse_product(Expr left, Expr right);

  Value wave(ops::Wave operation, Type result);
  Expr wave_operand(const Arg& arg);

  // The header.

  void check_parameter(std::string_view name, bool derived) const;
  enum class Sees : uint8_t { Scalars, Addresses, DerivedAndGroups };  // each with those before it
  void check_launch_time(Expr e, std::string_view what, Sees sees) const;
  struct LaterScalar {
    ParameterId id;
    Type type;
    Place place;
  };
  std::vector<LaterScalar> later_scalars;

  // Memory.

  ViewId open(const Array& array) const;
  BufferId tensor_of(const Array& array) const;
  Array make_view(const std::function<ViewId()>& make);
  std::string name_of(ViewId view) const;
  void check_subscripts(ViewId view, const std::vector<Index>& indices);
  Array slice(const Array& array, const std::vector<Index>& indices);
  Element element(const Subscripted& subscripted, const std::optional<Arg>& guard = {});
  bool names_tile(const std::vector<Index>& indices);
  Selection selection(const Subscripted& subscripted);
  using Destination = std::variant<Element, Selection>;
  Destination resolve(const Subscripted& subscripted);
  Value load(const Destination& from);
  Value load_or(Destination from, const Value& otherwise);
  void store(Destination to, const Value& value);
  void check_alignment(uint32_t bytes) const;
  Array declare(Space space, std::string name, Type element, const Args& extents,
                const SharedOptions& options);
  BufferId bytes(std::string name, const BytesOptions& options);
  Value atomic(AtomicOp op, Element at, const Arg& operand, const Arg* expected = nullptr);
  Value atomic(AtomicOp op, Selection at, const Arg& operand);
  void follow(const std::string& broken_rule) const {
    if (!broken_rule.empty()) refuse(broken_rule);
  }

  // Memory of a packed type.

  struct Counter {
    Expr value, begin, step;
  };
  std::vector<Counter> counters;  // of the loops that are open
  /// How many of its lowest bits are 0, as far as constants, loops and assumptions show.
  int low_zeros(Expr e, int depth) const;
  /// `of` is a power of two.
  bool is_multiple(Expr e, uint32_t of) const;
  /// The bytes of so many elements. `what` names them in a refusal.
  Expr whole_bytes(Expr count, Type type, std::string_view what);
  /// Counts a tensor's extents and strides in bytes, and assumes that they are whole.
  void pack_tensor(std::string_view name, Type type, std::vector<Expr>& extents, std::vector<Expr>& strides);
  static Array bytes_of(const Array& array);
  static Array packed_as(Array bytes, Type type, bool down = false);
  size_t packed_axis(const Array& array, const std::vector<Index>& indices);
  static bool is_packed_down(const Subscripted& elements);
  Subscripted in_bytes(const Subscripted& elements);
  std::vector<Expr> each_index(const std::vector<Index>& indices, Shape& shape);
  Array slice_packed(const Array& array, const std::vector<Index>& indices);
  Array reinterpret_as_packed(ViewId parent, Type type);
  Value load_packed(const Subscripted& from, const std::optional<Value>& otherwise = {});
  void store_packed(const Subscripted& to, const Value& value);

  // What only the whole kernel shows.

  struct Unwritten {
    VariableId variable;
    uint32_t loops;
  };
  std::vector<Unwritten> unwritten;
  bool has_tiles = false;
  void note_tile_scalar(Expr e);
  void keep_unwritten_variables_alive();
  void check_tiles() const;
  builder::Jumps jumps;
  void jump(builder::Jump kind);
  bool has_fences = false;
  void check_fences() const;

 private:
  struct Frame {
    Block nodes;
    uint32_t scope = 0;
    uint32_t loops = 0;
    bool untaken = false;
    bool may_continue = false;
  };

  /// A literal, or an operation that takes its type from its context because its operands do.
  struct Untyped {
    Op op = Op::Constant;
    Literal literal;
    std::array<Value, 3> operands;
    Type default_type = i32;
    bool tile = false;
    uint32_t size = 1;
    uint32_t scope = 0;
    NodeId branch;  // of a choice whose sides make nodes: the If that holds them
  };

  struct Side {
    Block nodes;
    Value value;
  };

  /// A scalar that went into a tile expression, and must turn out uniform.
  struct TileScalar {
    Expr scalar;
    Place place;
  };

  uint32_t scope_of(Expr e);
  uint32_t scope_of(const Value& value);
  std::optional<Value> fold_literals(Op op, std::span<const Value> operands);
  std::optional<Value> defer(Op op, std::span<const Value> operands);
  Expr build(Op op, std::span<const Value> operands, Type type);
  Side lazily(Nest kind, const Lazy& evaluate);
  Expr join(NodeId branch, std::span<const Value> choices, Type type);

  Builder& builder_;
  uint32_t statement_ = 1;
  Place last_place_;
  std::vector<Frame> frames_;
  std::vector<uint32_t> open_scopes_;  // in rising order
  uint32_t scopes_ = 1;
  std::vector<uint32_t> expr_scopes_;
  Table<Id<UntypedTag>, Untyped> untyped_;
  std::vector<TileScalar> tile_scalars_;
};

}  // namespace heddle
