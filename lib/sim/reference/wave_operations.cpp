// The interpreter's wave operations, for the wave size of the plan.
#include <algorithm>
#include <span>
#include <utility>

#include "sim/reference/interpreter.hpp"
#include "waves.hpp"

namespace heddle::sim::reference {
namespace {

/// Each step adds what the active lane `step` places below had before it.
void scan(ReduceOp op, Type type, std::span<const uint32_t> wave, Values& values) {
  const Type working = wave_working_type(type);
  for (const uint32_t thread : wave) values.set(thread, evaluate(Op::Convert, working, type, values[thread]));
  for (size_t step = 1; step < wave.size(); step *= 2) {
    for (size_t rank = wave.size(); rank-- > step;) {
      const uint32_t own = wave[rank], other = wave[rank - step];
      const Unwritten unwritten = values.unwritten(own) ? values.unwritten(own) : values.unwritten(other);
      values.set(own, evaluate(combining(op), working, working, values[other], values[own]),
                 unwritten ? unwritten.with(Unwritten::all_of(type)) : unwritten);
    }
  }
  for (const uint32_t thread : wave) values.set(thread, evaluate(Op::Convert, type, working, values[thread]));
}

}  // namespace

void Interpreter::execute(const ops::Wave& op) {
  using Kind = ops::Wave::Kind;
  const uint32_t size = plan_.facts.wave_size;
  if (op.kind == Kind::Size) return expressions_.define(op.result).set_all(size);
  if (op.kind == Kind::Ballot) return execute(ops::Ballot{op.result, op.value});
  if (op.kind == Kind::Shuffle)
    return execute(ops::Shuffle{op.result, ops::Shuffle::Mode::Index, op.value, op.lane});

  const Values& value = expressions_[op.value];
  Values& result = expressions_.define(op.result);
  result = value;
  result.expand(graph_.thread_count());
  for (auto first = active().begin(); first != active().end();) {
    const auto end = std::lower_bound(first, active().end(), (*first / size + 1) * size);
    const std::span<const uint32_t> wave(std::exchange(first, end), end);
    scan(op.op, graph_.exprs.type(op.value), wave, result);
    if (op.kind == Kind::Scan) continue;
    for (const uint32_t thread : wave) result.copy(thread, result, wave.back());
  }
}

}  // namespace heddle::sim::reference
