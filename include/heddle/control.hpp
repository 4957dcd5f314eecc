// The control graph: operations are its nodes. A block's order gives the sequence edges, and the blocks that
// an operation holds give the body edges.
//
// A `result` is a fresh Value, defined by that node alone. It may be used by the nodes that follow in its
// block, and inside them. Anything that must outlive its block goes through a variable.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "heddle/coordinates.hpp"
#include "heddle/target.hpp"

namespace heddle {

using Block = std::vector<NodeId>;

/// Each thread's own, or a tile. It holds nothing on entry to the innermost block that has all its uses.
struct Variable {
  std::string name;
  Type type = i32;
  Shape shape;
};

/// An element of a view. Threads whose guard is false touch nothing, and need no valid indices.
struct Element {
  ViewId view;
  std::vector<Expr> indices;  // of any integer types
  Expr guard;                 // a bool, or none
};

enum class AtomicOp : uint8_t { Add, Min, Max, And, Or, Xor, Exchange };
enum class ReduceOp : uint8_t { Sum, Min, Max };
enum class Scope : uint8_t { Wave, Workgroup };

namespace ops {

struct Read {
  Expr result;
  VariableId variable;
};
struct Assign {
  VariableId variable;
  Expr value;  // of the variable's type and shape
};

/// The author's loads and stores move one value of the view's type. Lowered ones may move up to four values
/// of one type, consecutive in memory: 16 bytes at most, a power of two, and aligned to their size.
struct Load {
  std::vector<Expr> results;  // 0 where the guard is false
  Element from;
};
struct Store {
  Element to;
  std::vector<Expr> values;
};
/// On elements of 32 and 64 bits.
struct Atomic {
  Expr result;  // the old value; 0 where the guard is false
  AtomicOp op = AtomicOp::Add;
  Element at;
  Expr operand;
};
/// Begins the life of a shared buffer, which lasts to the end of the block. Each buffer has one.
struct Declare {
  BufferId buffer;
};

/// The whole of a view with constant extents. Elements outside read as 0, and are dropped by a store.
struct LoadTile {
  Expr result;
  ViewId view;
};
struct StoreTile {
  ViewId view;
  Expr value;  // of the view's type and shape
};
struct Reduce {
  static constexpr int kAllAxes = -1;
  Expr result;  // of the tile's type: a scalar, or a tile in which the axis has length 1
  ReduceOp op = ReduceOp::Sum;
  Expr tile;
  int axis = kAllAxes;
};
struct MatMul {
  Expr result;
  Expr a;
  Expr b;
};

struct If {
  Expr condition;
  Block then;
  Block otherwise;
};
/// The bounds and the step have the counter's type. The counter never wraps, and is seen by the body only.
struct For {
  Expr counter;
  Expr begin;
  Expr end;
  Expr step;
  uint32_t unroll = 1;
  Block body;
};
/// Runs `head`, leaves unless `condition`, runs `tail`, and begins again. The last two see the head's values.
struct Loop {
  Block head;
  Expr condition;
  Block tail;
};
/// No thread in the body touches what another writes there, so no barrier falls inside.
struct Independent {
  Block body;
};
struct Assert {
  Expr condition;
};
/// Orders shared memory among the threads of its scope, all of which must reach it; global memory if it says
/// so.
struct Barrier {
  Scope scope = Scope::Workgroup;
  bool orders_global = true;
};

// These two depend on the wave size, and every lane of the wave must reach them.

/// `value` as another lane has it: lane `own ^ lane`, or lane `lane`. It is undefined where there is no such
/// lane.
struct Shuffle {
  enum class Mode : uint8_t { Xor, Index };
  Expr result;
  Mode mode = Mode::Xor;
  Expr value;  // of 32 bits
  uint32_t lane = 0;
};
/// One matrix instruction. `a` and `b` are u32 words, with the lowest-numbered element in the lowest bits.
struct Mma {
  std::vector<Expr> results;
  MatrixOp op = MatrixOp::MfmaF16;
  std::vector<Expr> a;
  std::vector<Expr> b;
  std::vector<Expr> c;
};

}  // namespace ops

using Operation =
    std::variant<ops::Read, ops::Assign, ops::Load, ops::Store, ops::Atomic, ops::Declare, ops::LoadTile,
                 ops::StoreTile, ops::Reduce, ops::MatMul, ops::If, ops::For, ops::Loop, ops::Independent,
                 ops::Assert, ops::Barrier, ops::Shuffle, ops::Mma>;

struct Node {
  Operation operation;
  Place place;

  template <class Kind>
  Kind* as() {
    return std::get_if<Kind>(&operation);
  }
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&operation);
  }
};

/// Only the nodes that `body` reaches belong to the kernel; transforms leave others behind in the table.
struct ControlGraph {
  Table<NodeId, Node> nodes;
  Table<VariableId, Variable> variables;
  Block body;
};

/// The type of `a @ b` for operands of this type.
constexpr Type product_type(Type operand) {
  if (operand == f16 || operand == bf16) return f32;
  return operand == i8 ? i32 : operand;
}

/// Makes one visitor for std::visit of several lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace heddle
