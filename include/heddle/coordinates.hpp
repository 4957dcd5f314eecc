// The coordinate graph: dimensions are its nodes, and index maps lead from some dimensions to others.
// Every address comes from walking it, from a view's axes or a thread's registers down to memory.
// Like expressions, views are pure: they have no place in the control graph and never change.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "heddle/expression.hpp"

namespace heddle {

/// Where something was written. Nodes that came from one source statement share its number, from 1.
struct Place {
  uint32_t line = 0;
  uint32_t column = 0;
  uint32_t statement = 0;
};

struct Dimension {
  enum class Kind : uint8_t { Memory, Axis, Thread, Register };
  Kind kind = Kind::Axis;
  Expr size;  // i32 or i64; none for Memory
};

/// One digit of a thread's or a register's number. A step of it moves `stride` elements along `axis` of a
/// tile.
struct Digit {
  static constexpr int kBroadcast = -1;  // as an axis: every value of the digit holds the same element
  uint32_t size = 1;
  int axis = kBroadcast;
  uint32_t stride = 0;
  bool operator==(const Digit&) const = default;
};

/// How a tile is spread over threads and their registers. The lowest digits come first.
struct Layout {
  std::vector<Digit> threads;
  std::vector<Digit> registers;
  bool operator==(const Layout&) const = default;
};

namespace maps {
/// From a buffer's axes to its memory. The strides are i64 and count elements.
struct Strided {
  std::vector<Expr> strides;
};
/// A start, i32 or i64, on each axis of the parent. The axes that are not kept are fixed at theirs.
struct Slice {
  std::vector<Expr> starts;
  std::vector<bool> kept;
};
/// Swaps the last two axes.
struct Transpose {};
/// Flattens in row-major order, and splits again.
struct Reshape {};
/// Scales the last axis by the sizes of the two element types.
struct Reinterpret {};
/// From a thread and a register to a tile's axes.
struct Distribute {
  Layout layout;
};
}  // namespace maps

struct IndexMap {
  std::vector<DimensionId> from;
  std::vector<DimensionId> to;
  std::variant<maps::Strided, maps::Slice, maps::Transpose, maps::Reshape, maps::Reinterpret,
               maps::Distribute>
      how;
};

/// A name for memory. Its map leads from its axes to its parent's, or to memory where it has no parent.
struct View {
  BufferId buffer;
  Type element = f32;
  ViewId parent;
  MapId map;
  std::string name;  // for messages; may be empty
};

/// The product of the digits' sizes.
inline uint64_t count_of(std::span<const Digit> digits) {
  uint64_t count = 1;
  for (const Digit& digit : digits) count *= digit.size;
  return count;
}

enum class Space : uint8_t {
  Global,
  Shared,
  Private,   // each thread's own
  Constant,  // no launch writes it
  Generic,   // any of the others, as the address says at run time
};

constexpr Type address_type(Space space) {
  return space == Space::Shared || space == Space::Private ? u32 : u64;
}

/// The last map of a shared buffer: it permutes its pieces of 16 bytes, to spread them over the banks. All
/// accesses go through it, so only their addresses show it. It is linear over XOR.
struct Swizzle {
  static constexpr uint32_t kPiece = 16;  // bytes
  static constexpr uint32_t kLine = 128;  // eight pieces, which between them cover the banks

  /// For each bit of a line's number, from the lowest: what it XORs onto the numbers of the line's pieces.
  std::vector<uint8_t> flips;
  /// Before that, rows of 2^panel_bits lines are cut into panels one line wide, and each 2^row_bits rows are
  /// stored panel by panel.
  uint8_t panel_bits = 0;
  uint8_t row_bits = 0;

  bool operator==(const Swizzle&) const = default;
  explicit operator bool() const { return !flips.empty(); }
  /// The bytes among which it moves a piece. They divide the buffer's size.
  uint32_t block() const { return kLine << (panel_bits + row_bits); }
  /// Multiples of it pass through unchanged.
  uint32_t period() const;
  /// Where a byte lies before the flips.
  uint32_t in_panels(uint32_t offset) const;
  uint32_t operator()(uint32_t offset) const;
};

struct Buffer {
  /// What is known of a buffer's size. All but the first are one axis of u8, whose extent says nothing.
  enum class Extent : uint8_t {
    Declared,
    Unknown,     // a pointer, or shared memory that the launch sizes; a negative index is valid too
    WholeSpace,  // begins at address 0, and lies over every other buffer of its space
  };

  std::string name;
  Space space = Space::Global;
  ViewId view;  // the whole of it
  Place place;
  uint32_t alignment = 1;  // bytes that divide its address
  Extent extent = Extent::Declared;

  // Tensors only.
  ParameterId parameter;
  bool noalias = false;
  std::optional<Type> packed;  // what its u8 stand for, to those who fill and read it
  /// Other tensors that this one may lie over, and with which it keeps lockstep order all the same.
  std::vector<BufferId> ordered_with;

  // A global or constant variable of the kernel's module has no parameter. `name` is its symbol.
  std::string contents;      // its first bytes when the module is loaded; the rest are 0
  bool is_external = false;  // its contents are not known: another module has them, or they hold addresses

  // Shared and private buffers only.
  std::optional<uint32_t> offset;  // bytes into the workgroup's or the thread's memory, once placed
  bool staging = false;            // made by the compiler, and in lockstep even under sync(manual)
  Swizzle swizzle;                 // shared buffers only
};

struct CoordinateGraph {
  Table<DimensionId, Dimension> dimensions;
  Table<MapId, IndexMap> maps;
  Table<ViewId, View> views;
  Table<BufferId, Buffer> buffers;
};

}  // namespace heddle
