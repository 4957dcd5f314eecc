#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "heddle/signature.hpp"

namespace heddle {

struct Formulas::Copier {
  const Graph& graph;
  std::vector<Step>& steps;
  std::unordered_map<uint32_t, uint32_t> copies;

  uint32_t append(Step step) {
    steps.push_back(step);
    return static_cast<uint32_t>(steps.size() - 1);
  }

  uint32_t copy(Expr e) {
    if (const auto found = copies.find(e.index); found != copies.end()) return found->second;
    const uint32_t index = copy_anew(graph.exprs[e]);
    copies.emplace(e.index, index);
    return index;
  }

  uint32_t copy_anew(const Expression& e) {
    if (e.stage > Stage::Launch || e.is_tile()) {
      throw Error(graph.location(graph.place), "the kernel's header uses a value that no launch can know");
    }
    if (e.op == Op::Groups) {
      const Expr count = graph.grid.at(e.payload);
      if (!count) return append({Op::Constant, e.type, {}, 1});
      return append({Op::Convert, e.type, {copy(count)}});
    }
    if (e.op == Op::Parameter) {
      const Expr definition = graph[ParameterId{static_cast<uint32_t>(e.payload)}].definition;
      if (definition) return copy(definition);
    }
    Step step{e.op, e.type, {}, e.payload};
    for (uint32_t i = 0; i < arity_of(e.op); ++i) step.operands[i] = copy(e.operand[i]);
    return append(step);
  }
};

Formula Formulas::add(const Graph& graph, Expr e) { return {Copier{graph, steps_}.copy(e)}; }

std::vector<Scalar> Formulas::evaluate(std::span<const Scalar> parameters) const {
  std::vector<Scalar> results(steps_.size());
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = steps_[i];
    const auto [a, b, c] = step.operands;
    results[i].type = step.type;
    if (step.op == Op::Constant) {
      results[i].bits = step.payload;
    } else if (step.op == Op::Parameter) {
      results[i].bits = parameters[step.payload].bits;
    } else {
      const Type operand = results[step.op == Op::Select ? b : a].type;
      results[i].bits =
          heddle::evaluate(step.op, step.type, operand, results[a].bits, results[b].bits, results[c].bits);
    }
  }
  return results;
}

std::vector<uint32_t> Formulas::inputs_of(Formula formula) const {
  std::vector<uint32_t> inputs;
  std::vector<bool> used(formula.index + 1);
  used.back() = true;
  for (uint32_t i = formula.index + 1; i-- > 0;) {
    if (!used[i]) continue;
    const Step& step = steps_[i];
    if (step.op == Op::Parameter) inputs.push_back(static_cast<uint32_t>(step.payload));
    for (uint32_t operand = 0; operand < arity_of(step.op); ++operand) used[step.operands[operand]] = true;
  }
  std::ranges::sort(inputs);
  inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
  return inputs;
}

std::vector<std::byte> ArgumentLayout::pack(const Binding& binding) const {
  static_assert(std::endian::native == std::endian::little);
  const std::vector<Scalar> results = formulas.evaluate(binding.values);
  std::vector<std::byte> packed(bytes);
  for (const Slot& slot : slots) {
    std::memcpy(packed.data() + slot.offset, &results[slot.value.index].bits, size_of(slot.type));
  }
  return packed;
}

}  // namespace heddle
