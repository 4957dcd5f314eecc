#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_map>

#include "heddle/signature.hpp"
#include "runtime/scratch.hpp"

namespace heddle {
namespace {

/// A twin that is missed only costs a step, and the bound keeps a header of any size linear.
constexpr size_t kTwinSearch = 256;

bool fits_in_int64(Type type) { return !is_float(type) && type != u64; }

/// For `y` above 0. Older processors take 90 cycles to divide in 64 bits, and 25 in 32.
uint64_t quotient(uint64_t x, uint64_t y) {
  if ((y & (y - 1)) == 0) return x >> std::countr_zero(y);
  return (x | y) <= UINT32_MAX ? static_cast<uint32_t>(x) / static_cast<uint32_t>(y) : x / y;
}

template <class Word>
void put(std::byte* at, int64_t value) {
  const auto word = static_cast<Word>(value);
  std::memcpy(at, &word, sizeof word);
}

}  // namespace

struct Formulas::Copier {
  const Graph& graph;
  Formulas& formulas;
  std::unordered_map<uint32_t, uint32_t> copies;

  uint32_t append(const Step& step) {
    const std::vector<Step>& steps = formulas.steps_;
    const size_t first = std::ranges::max(step.operands);
    for (size_t i = first; i < std::min(steps.size(), first + kTwinSearch); ++i) {
      const Step& other = steps[i];
      if (other.op == step.op && other.type == step.type && other.operands == step.operands &&
          other.payload == step.payload)
        return static_cast<uint32_t>(i);
    }
    formulas.push(step);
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

void Formulas::push(Step step) {
  const bool is_leaf = arity_of(step.op) == 0;
  step.operand = is_leaf ? step.type : steps_[step.operands[step.op == Op::Select ? 1 : 0]].type;
  step.is_plain =
      step.op == Op::Convert ? is_integer(step.type) && !is_float(step.operand) : fits_in_int64(step.operand);
  step.mask = mask_of(step.type);
  step.sign = is_signed(step.type) ? greatest_of(step.type) + 1 : 0;
  steps_.push_back(step);
}

Formula Formulas::add(const Graph& graph, Expr e) { return {Copier{graph, *this}.copy(e)}; }

void Formulas::evaluate(std::span<const Scalar> parameters, std::span<int64_t> results) const {
  const auto in_general = [&](const Step& step) {
    const auto bits = [&](uint32_t i) { return results[step.operands[i]] & steps_[step.operands[i]].mask; };
    const uint32_t arity = arity_of(step.op);
    return heddle::evaluate(step.op, step.type, step.operand, bits(0), arity > 1 ? bits(1) : 0,
                            arity > 2 ? bits(2) : 0);
  };
  // What headers are mostly made of is done here, at a fifth of the evaluator's cost.
  const auto value_of = [&](const Step& step) -> uint64_t {
    if (step.op == Op::Parameter) return parameters[step.payload].bits;
    if (step.op == Op::Constant) return step.payload;
    const int64_t x = results[step.operands[0]], y = results[step.operands[1]];
    if (!step.is_plain) return in_general(step);
    switch (step.op) {
      case Op::Convert: return x;
      case Op::Add: return static_cast<uint64_t>(x) + y;
      case Op::Sub: return static_cast<uint64_t>(x) - y;
      case Op::Mul: return static_cast<uint64_t>(x) * y;
      case Op::Min: return std::min(x, y);
      case Op::Max: return std::max(x, y);
      case Op::And: return x & y;
      case Op::Eq: return x == y;
      case Op::Lt: return x < y;
      case Op::Le: return x <= y;
      case Op::Select: return x != 0 ? y : results[step.operands[2]];
      case Op::Div: return x >= 0 && y > 0 ? quotient(x, y) : in_general(step);
      case Op::Rem: return x >= 0 && y > 0 ? x - quotient(x, y) * y : in_general(step);
      case Op::CeilDiv: return x > 0 && y > 0 ? quotient(x - 1, y) + 1 : in_general(step);
      default: return in_general(step);
    }
  };
  int64_t* result = results.data();
  for (const Step& step : steps_)
    *result++ = static_cast<int64_t>(((value_of(step) & step.mask) ^ step.sign) - step.sign);
}

std::vector<Scalar> Formulas::evaluate(std::span<const Scalar> parameters) const {
  std::vector<int64_t> results(steps_.size());
  evaluate(parameters, results);
  std::vector<Scalar> scalars(steps_.size());
  for (size_t i = 0; i < steps_.size(); ++i) scalars[i] = {steps_[i].type, results[i] & steps_[i].mask};
  return scalars;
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

void ArgumentLayout::pack(std::span<const Scalar> values, std::span<std::byte> packed) const {
  static_assert(std::endian::native == std::endian::little);
  const runtime::Scratch<int64_t, runtime::kUsualFormulas> results(formulas.size());
  formulas.evaluate(values, *results);
  std::ranges::fill(packed, std::byte{0});
  for (const Slot& slot : slots) {
    std::byte* at = packed.data() + slot.offset;
    const int64_t value = (*results)[slot.value.index];
    const uint32_t size = size_of(slot.type);
    size == 8   ? put<uint64_t>(at, value)
    : size == 4 ? put<uint32_t>(at, value)
    : size == 2 ? put<uint16_t>(at, value)
                : put<uint8_t>(at, value);
  }
}

std::vector<std::byte> ArgumentLayout::pack(const Binding& binding) const {
  std::vector<std::byte> packed(bytes);
  pack(binding.values, packed);
  return packed;
}

}  // namespace heddle
