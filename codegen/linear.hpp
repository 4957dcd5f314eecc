// What both back ends start from: a lowered kernel as one list of typed instructions on virtual registers,
// with control flow still structured. Every expression has its place, and every address is spelled out.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "heddle/graph.hpp"
#include "tiles/descriptors.hpp"

namespace heddle {
class ArgumentTrace;
}

namespace heddle::linear {

struct Register {
  Type type = i32;
  /// All the active lanes of a wave hold one value wherever it is read, so it may live in a scalar register.
  /// What is computed or copied into it comes from uniform operands; a Load or a Shuffle may also define it.
  bool uniform = false;
  /// Written more than once, and then only for the active lanes. Any other register has one definition, which
  /// comes before its uses, in their branch or loop or in one around it.
  bool variable = false;
  uint32_t uses = 0;  // as an operand
};

/// A register, or a constant.
struct Operand {
  static constexpr uint32_t kConstant = UINT32_MAX;
  uint32_t reg = kConstant;
  Type type = i32;
  uint64_t bits = 0;

  bool is_constant() const { return reg == kConstant; }
};

enum class Kind : uint8_t {
  /// result = op(operands). A result may be one of its own operands. All operands may be constants only for
  /// Copy.
  ///   bool              Not And Or Xor Select
  ///   32, 64-bit ints   Neg Not Abs Popcount Clz Add Sub Mul MulHi Min Max And Or Xor Shl Shr Eq Ne Lt Le
  ///   Select,
  ///                     and for u32 alone Div and Rem. Shift counts are taken modulo the width.
  ///   f32, f64          Neg Abs Floor Ceil Round Sqrt Add Sub Mul Div Min Max Fma Eq Ne Lt Le Select,
  ///                     and for f32 alone NativeExp2, NativeLog2 and NativeRsqrt
  ///   f16               Fma Select
  ///   8, 16-bit ints, bf16   Select
  ///   Bitcast           between types of one size
  ///   Convert           between any two integer types; f32 and f64 to and from each other and i32 and u32
  ///                     (saturating, and NaN gives 0); f16 to and from f32
  ///                     f32 to the types of Target::converts, and the narrow ones of those to f32. Anywhere
  ///                     else a narrow value is a u8, and so is its register.
  /// A foreign kernel that was lowered for PTX may also hold what `ptx_has` lists.
  Compute,
  Copy,      // result = operand
  Argument,  // result = arguments[index]
  ThreadId,  // result = the thread's index on axis `index`
  GroupId,
  ThreadCount,  // the workgroup's size on axis `index`; this and the next only in a foreign kernel
  GroupCount,
  Address,      // result = the address of symbols[index], in its own space
  Load,         // results = memory at (guard, address); 0 where the guard is false. Never of type bool.
  Store,        // (guard, address, values...). Several values are always of 32 or 64 bits each.
  Atomic,       // (guard, address, operand), with a result only where it is used. Floats have Add alone.
  CompareSwap,  // result = old value, of (guard, address, expected, desired); u32 or u64
  Shuffle,      // result = (value, lane)
  Ballot,       // result = (condition)
  Opaque,       // results = texts[index] of (operands...); never on AMDGPU
  Fence,        // of `scope`; `order` is AcquireRelease, or Plain for a sequential one
  Mma,          // results = (a..., b..., c...); the results may be the very registers of c
  AsyncCopy,    // (guard, shared address, source's guard, global address) of `index` bytes
  BulkCopy,     // (guard, shared address, coordinates...) of a box of tensor_maps[index], the last axis first
  Commit,       // makes a group of the copies of both kinds
  Await,        // until at most `index` groups are pending
  LoadMatrices,  // results = (true, address), transposed if `index` is 1
  // This one, and BulkCopy, are never on AMDGPU.
  WarpgroupMma,  // results = products[index] of (true, b's address, a's address or words..., c...), as Mma
  Barrier,
  TrapUnless,  // (condition)
  If,          // (condition) ... [Else ...] EndIf
  Else,
  EndIf,
  /// `index` is 1 if no later compiler should unroll it.
  Loop,  // ... LeaveUnless (condition) ... EndLoop, with exactly one LeaveUnless, at the loop's own level
  LeaveUnless,
  EndLoop,
};

struct Instruction {
  Kind kind = Kind::Compute;
  Op op = Op::Constant;
  Space space = Space::Global;  // an address is a u32 in shared and private memory, and else a u64
  Order order = Order::Plain;
  Scope scope = Scope::Device;
  AtomicOp atomic = AtomicOp::Add;
  ops::Shuffle::Mode shuffle = ops::Shuffle::Mode::Xor;
  MatrixOp matrix{};
  ops::Barrier barrier;
  bool in_lanes = false;  // an AsyncCopy's lanes write one after another, from its shared address on
  uint8_t result_count = 0;
  uint8_t operand_count = 0;
  uint32_t first = 0;  // in Program::operands: the results, then the operands
  uint32_t index = 0;
  int32_t offset = 0;         // bytes added to the address; in shared memory the sum wraps at 32 bits
  int32_t source_offset = 0;  // the same for an AsyncCopy's global address, or a WarpgroupMma's a
  Place place;
};

/// A parameter that the device reads, naturally aligned in the launch's argument bytes.
struct Argument {
  ParameterId parameter;
  std::string name;
  Type type = i32;  // a bool travels as u8
  bool is_pointer = false;
  uint32_t offset = 0;
};

/// Memory that is no tensor: a module's variable, a private buffer, or a foreign kernel's shared buffer. The
/// shared memory of any other kernel has no symbol, and its addresses count from 0.
struct Symbol {
  std::string name;
  Space space = Space::Global;
  uint32_t alignment = 1;
  uint64_t bytes = 0;
  std::string contents;
  bool is_external = false;  // in shared memory: the launch sizes it, and it lies after all the rest
  uint32_t offset = 0;       // in the workgroup's shared memory, or the thread's private memory
};

struct WarpgroupProduct {
  Type operand = f16;
  std::optional<tiles::MatrixDescriptor> a;  // none where it is in registers
  tiles::MatrixDescriptor b;
  bool accumulates = true;  // else it has no c
};

/// A parameter through which the copy engine sees a tensor. The launcher fills it in.
struct TensorMapArgument {
  struct Field {
    uint32_t offset = 0;  // in a TensorMap
    Expr value;
    bool operator==(const Field&) const = default;
  };
  std::string tensor;
  uint32_t box_bytes = 0;
  std::vector<Field> fields;
  uint32_t offset = 0;  // in the launch's argument bytes, after the other arguments
};

struct Program {
  std::string name;
  std::string file;
  Dim3 threads = {1, 1, 1};
  std::optional<Foreign> foreign;
  uint32_t shared_bytes = 0;
  uint32_t private_bytes = 0;
  std::vector<Symbol> symbols;
  std::vector<std::string> texts;  // of Opaque instructions, and an access's hints at `index - 1`
  std::vector<Argument> arguments;
  std::vector<TensorMapArgument> tensor_maps;
  uint32_t argument_bytes = 0;
  std::vector<WarpgroupProduct> products;
  std::vector<Register> registers;
  std::vector<Instruction> instructions;
  std::vector<Operand> operands;

  std::span<const Operand> results_of(const Instruction& i) const {
    return {operands.data() + i.first, i.result_count};
  }
  std::span<const Operand> operands_of(const Instruction& i) const {
    return {operands.data() + i.first + i.result_count, i.operand_count};
  }
  /// Its results, and then its operands.
  std::span<const Operand> mentions_of(const Instruction& i) const {
    return {operands.data() + i.first, size_t{i.result_count} + i.operand_count};
  }
};

/// Takes a graph that has been through the whole pipeline. Adds expressions to its pool.
Program linearize(Graph& graph);
/// The same, for a caller that has traced the graph already.
Program linearize(Graph& graph, const ArgumentTrace& trace);

}  // namespace heddle::linear
