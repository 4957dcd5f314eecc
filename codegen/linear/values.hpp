// Gives expressions their place among the instructions.
#pragma once

#include <span>
#include <vector>

#include "linear/usage.hpp"
#include "linear/writer.hpp"

namespace heddle::linear {

/// A bool is a byte in memory and among the arguments.
constexpr Type stored_type(Type type) { return type == boolean ? u8 : type; }

/// The vector registers that hoisted values may take in a loop, and loaded values that wait to be combined. A
/// large workgroup leaves each thread few: 64 in all, in one of 1024 threads.
inline uint32_t vector_budget(const Graph& graph) { return graph.thread_count() > 512 ? 16 : 32; }

class Values {
 public:
  Values(const Graph& graph, const Usage& usage, Program& program, Writer& writer);

  /// The expression's value in the writer's scope. Emits what has not been computed yet.
  Operand operator()(Expr e);

  /// Computes an expression ahead of its use.
  void prepare(Expr e);

  /// Says where a node's result is.
  void bind(Expr value, Operand operand);
  /// The same for one that lies in `word` from bit `shift` on, as in memory. Its first use unpacks it.
  void bind_packed(Expr value, Operand word, uint32_t shift);

 private:
  struct Slot {
    Operand operand;
    uint32_t serial = UINT32_MAX;  // of the scope that holds it
    uint16_t depth = 0;
    uint8_t shift = 0;
    bool packed = false;
  };

  uint32_t choose_depth(Expr e);
  bool takes_registers(const Expression& expression, uint32_t depth);
  Operand compute(const Expression& expression);
  Operand compute_operation(Op op, Type type, std::span<const Expr> operands);
  bool may_fuse(Expr product) const;
  std::optional<Operand> compute_fused(const Expression& sum);
  Operand load_argument(const Expression& parameter);
  Operand address_of(BufferId id);
  Operand unpack(Operand word, uint32_t shift, Type type);

  const Graph& graph_;
  const Usage& usage_;
  Program& program_;
  Writer& writer_;
  std::vector<Slot> slots_;
  std::vector<uint32_t> symbols_;  // for each buffer, its index in Program::symbols plus 1
};

}  // namespace heddle::linear
