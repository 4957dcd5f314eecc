// The control graph: operations are its nodes. A block's order gives the sequence edges, and the blocks that
// an operation holds give the body edges.
//
// A `result` is a fresh Value, defined by that node alone. It may be used by the nodes that follow in its
// block, and inside them. Anything that must outlive its block goes through a variable.
#pragma once

#include <optional>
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

enum class Scope : uint8_t { Wave, Workgroup, Device, System };

/// What an access promises to other threads. Any but Plain is done once, where it stands, and does not race.
enum class Order : uint8_t { Plain, Volatile, Relaxed, Acquire, Release, AcquireRelease };

/// An element of a view. Threads whose guard is false touch nothing, and need no valid indices.
struct Element {
  ViewId view;
  std::vector<Expr> indices;   // of any integer types
  Expr guard;                  // a bool, or none
  Order order = Order::Plain;  // an atomic that says Plain is relaxed
  Scope scope = Scope::Device;
  std::string hints;  // PTX's cache qualifiers, such as ".nc.L1::no_allocate"; a back end may drop them
};

/// The elements of a view that integer tiles pick, as a tile. Its shape is that of the indices, and then the
/// extents of the view's other axes, which are constant.
struct Selection {
  ViewId view;
  std::vector<uint32_t> axes;  // rising; with none, it is the whole view
  std::vector<Expr> indices;   // for each of those, and all of one shape
};

/// Increment and Decrement count a u32 round from 0 to the operand.
enum class AtomicOp : uint8_t { Add, Min, Max, And, Or, Xor, Exchange, CompareSwap, Increment, Decrement };
enum class ReduceOp : uint8_t { Sum, Min, Max };

/// What an instruction that the graph does not model may do, beside giving its results.
struct Effects {
  bool pinned = false;         // it involves other threads or the time, so it stays where it is
  bool reads = false;          // any memory
  bool writes_shared = false;  // or private memory
  bool writes_global = false;

  bool operator==(const Effects&) const = default;
  bool is_pure() const { return *this == Effects{}; }
};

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
  Expr expected;  // of CompareSwap alone
};
/// Begins the life of a shared or private buffer of declared extent, to the end of the block. Each has one.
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
/// Elements outside the view read as `otherwise`, a scalar.
struct Gather {
  Expr result;
  Selection from;
  Expr otherwise;
};
/// Elements outside are dropped. Of several that go to one place, one wins.
struct Scatter {
  Selection to;
  Expr value;
};
/// An Atomic for each element that is inside, in any order. It is no compare and swap.
struct AtomicTile {
  Expr result;  // the old values; 0 outside
  AtomicOp op = AtomicOp::Add;
  Selection at;
  Expr operand;
};
/// Each thread's own scalar, as a tile of one axis, in the order of the threads' numbers.
struct Collect {
  Expr result;
  Expr value;
};
/// Elements of a tile, by an integer of the result's shape for each axis. Scalar indices may differ between
/// threads, need no uniform control flow, and must be inside. Tiles give an unwritten element where they are
/// not.
struct Take {
  Expr result;
  Expr tile;
  std::vector<Expr> indices;
};
/// Inclusive prefix sums.
struct Scan {
  Expr result;
  Expr tile;
  int axis = 0;
};
struct Reduce {
  static constexpr int kAllAxes = -1;
  Expr result;  // of the tile's type: a scalar, or a tile in which the axis has length 1
  ReduceOp op = ReduceOp::Sum;
  Expr tile;
  int axis = kAllAxes;
};
/// `a[m, k] @ b[k, n]`. Narrow floats may differ in their types, and so may i4, u4 and i8.
struct MatMul {
  static constexpr uint32_t kScaleBlock = 32;  // the elements along k that share a scale

  Expr result;
  Expr a;
  Expr b;
  /// Where an operand is of a packed type, that type. The tile is then its bytes, packed along k.
  std::optional<Type> a_packed, b_packed;
  /// Of narrow floats: e8m0[m, k / 32] and e8m0[k / 32, n]. Either may be none, which stands for ones.
  Expr a_scale, b_scale;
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
/// The threads of its scope see this thread's accesses before it ahead of those after it. It waits for none.
struct Fence {
  Scope scope = Scope::Device;
  bool sequential = false;  // all such fences fall in one order
  /// The language's `fence`, which all threads must reach: it speaks for the accesses of the whole workgroup.
  /// insert_sync leaves an ordinary fence between two barriers.
  bool collective = false;
};
/// An operation of the active lanes of each wave, whatever its size. lower_waves replaces it.
struct Wave {
  enum class Kind : uint8_t {
    Size,     // an i32
    Ballot,   // a u64, with a bit for each active lane whose `value` is true
    Shuffle,  // `value` in the lane `lane`, modulo the size; undefined where that is absent or not active
    Reduce,
    Scan,  // over this lane and those below it
  };
  Expr result;
  Kind kind = Kind::Size;
  Expr value;                   // a scalar; none for Size
  Expr lane;                    // a u32, of Shuffle alone
  ReduceOp op = ReduceOp::Sum;  // of Reduce and Scan
};
/// One PTX instruction, in whose text `$0`, `$1`, ... stand for the results and then the operands.
struct Opaque {
  std::vector<Expr> results;
  std::string text;
  std::vector<Expr> operands;
  Effects effects;
};

// Copies from a tensor to shared memory. Each means a load and then a store. An asynchronous one may happen
// at any time up to the Await that covers it, and no Barrier waits for it, so nothing may touch its bytes
// before.

/// A thread's 4, 8 or 16 bytes, aligned to their size, asynchronously. Where the guard of `from` is false it
/// writes zeros, and where that of `to` is, nothing.
struct Copy {
  Element to;
  Element from;
  uint32_t bytes = 16;
};
/// Between views of one type and one constant shape. It writes zeros for the elements outside `from`.
struct CopyTile {
  enum class Route : uint8_t {
    Registers,  // it is done where it stands
    Async,
    Bulk,  // asynchronous too; it stays whole, for the target's copy engine
  };
  ViewId to;
  ViewId from;
  Expr guard;  // a bool without which it does nothing, or none
  Route route = Route::Registers;
};
/// Makes a group of the thread's asynchronous copies since the last Commit, even if there are none.
struct Commit {};
/// Waits until all the thread's groups but the latest `pending` are done. Where the copies go to staging
/// buffers, all threads must reach it, and insert_sync lets them see each other's.
struct Await {
  uint32_t pending = 0;
};

// The rest depend on the wave size. The lanes that take part are those that the branches and loops around
// leave active.

/// `value` as another lane has it: lane `own ^ lane`, `lane`, `own - lane` or `own + lane`. It is undefined
/// where there is no such lane, or it is not active.
struct Shuffle {
  enum class Mode : uint8_t { Xor, Index, Up, Down };
  Expr result;
  Mode mode = Mode::Xor;
  Expr value;  // of 32 bits
  Expr lane;   // a u32 below the wave size; a constant, but for Index
};
/// A bit for each active lane whose condition is true: a u32 or a u64, as wide as the wave.
struct Ballot {
  Expr result;
  Expr condition;
};
/// One matrix instruction, which every lane must reach. `a` and `b` are u32 words, with the lowest-numbered
/// element in the lowest bits, or else f64. If the instruction scales them, each ends with a word whose
/// lowest byte is its scale.
struct Mma {
  std::vector<Expr> results;
  MatrixOp op{};
  std::vector<Expr> a;
  std::vector<Expr> b;
  std::vector<Expr> c;
};
/// Matrices of 16-bit elements, from shared memory. Every lane must reach it.
///
/// In a wave of 32 they are 1, 2 or 4 of 8 x 8, and each lane names a row of 16 aligned bytes. Row r of
/// matrix i is named by lane `8 * i + r`. Lane `4 * r + j` gets word j of row r of each, or of its transpose.
///
/// In a wave of 64 it is always transposed, and each 16 lanes load a matrix of 4 x 16. Lane `4 * r + j` names
/// quarter j of row r, which is 8 aligned bytes, and lane c gets column c, as two words.
struct LoadMatrices {
  std::vector<Expr> results;  // u32
  Element row;                // with no guard
  bool transposed = false;
};
/// `c + a[64, k] @ b[k, n]` in f32, by a warpgroup: four waves of 32, which must all reach it with the same
/// views. The views are of f16 or bf16 in swizzled shared memory, and lie inside their buffers. Wave w holds
/// rows `16 * w +: 16` as Mma's 16 x 8 x 16 does: four values of `c` for each 8 columns, and four of
/// `a_words` for each 16 of k.
struct WarpgroupMma {
  static constexpr uint32_t kThreads = 128;
  static constexpr uint32_t kRows = 64;
  static constexpr uint32_t kStep = 16;  // of k
  static constexpr uint32_t kMostColumns = 256;
  static constexpr uint32_t kMostDepth = 256;

  std::vector<Expr> results;
  ViewId a;  // or none, and `a_words`
  std::vector<Expr> a_words;
  ViewId b;
  std::vector<Expr> c;  // none for zeros
};

}  // namespace ops

using Operation = std::variant<ops::Read, ops::Assign, ops::Load, ops::Store, ops::Atomic, ops::Declare,
                               ops::LoadTile, ops::StoreTile, ops::Gather, ops::Scatter, ops::AtomicTile,
                               ops::Collect, ops::Take, ops::Scan, ops::Reduce, ops::MatMul, ops::If,
                               ops::For, ops::Loop, ops::Independent, ops::Assert, ops::Barrier, ops::Fence,
                               ops::Opaque, ops::Shuffle, ops::Ballot, ops::Mma, ops::Copy, ops::CopyTile,
                               ops::Commit, ops::Await, ops::LoadMatrices, ops::WarpgroupMma, ops::Wave>;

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
  if (is_float(operand)) return operand == f64 ? f64 : f32;
  return operand == i8 || is_narrow(operand) ? i32 : operand;
}

/// Makes one visitor for std::visit of several lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace heddle
