// Kernels that apply expressions to each element of their inputs.
#pragma once

#include <fmt/format.h>

#include <array>
#include <string>
#include <vector>

#include "heddle/views.hpp"
#include "passes.hpp"
#include "support/kernels.hpp"

namespace heddle::test {

/// "expanded" is the reference after expand_math alone; the others are simulators.
inline constexpr std::array<std::string_view, 3> kEngines = {"expanded", "sm_90", "gfx942"};

class Elementwise {
 public:
  /// With one thread to a workgroup every value is uniform, which reaches other instructions on AMDGPU.
  explicit Elementwise(std::vector<Array> columns, uint32_t threads = 64)
      : columns_(std::move(columns)), count_(static_cast<int64_t>(columns_[0].size())) {
    graph_.name = "elementwise";
    graph_.threads = {threads, 1, 1};
    graph_.grid = {pool().integer(i32, (count_ + threads - 1) / threads), pool().integer(i32, 1),
                   pool().integer(i32, 1)};
    index_ = pool().add(pool().with(Op::Mul, pool().group(0), threads), pool().thread(0, threads));
    for (const Array& column : columns_) {
      const Element from = element(fmt::format("in{}", operands.size()), column.element);
      append(ops::Load{{operands.emplace_back(pool().fresh(column.element))}, from});
    }
  }

  std::vector<Expr> operands;
  std::vector<Expr> results;

  ExprPool& pool() { return graph_.exprs; }

  /// Ends the kernel, on the first call. Gives an array for each result.
  std::vector<Array> run(std::string_view engine) {
    if (!finished_) finish();
    Inputs inputs;
    for (size_t i = 0; i < columns_.size(); ++i) inputs[fmt::format("in{}", i)] = columns_[i];
    for (size_t i = 0; i < results.size(); ++i) {
      inputs[fmt::format("out{}", i)] = Array::zeros(pool().type(results[i]), columns_[0].shape);
    }
    Graph graph = graph_;
    if (engine == "expanded") expand_math(graph);
    Outcome outcome =
        engine == "expanded" ? run_reference(graph, inputs) : run_compiled(graph, engine, inputs);
    std::vector<Array> arrays;
    arrays.reserve(results.size());
    for (size_t i = 0; i < results.size(); ++i) arrays.push_back(outcome.tensors.at(fmt::format("out{}", i)));
    return arrays;
  }

  /// What the evaluator makes of an expression, for one element.
  Scalar evaluate_at(Expr e, uint64_t at) {
    return evaluate(pool(), e, [&](const Expression& leaf) { return columns_[leaf.payload][at].bits; });
  }

  std::string describe_inputs(uint64_t at) const {
    std::string text;
    for (const Array& column : columns_)
      text += fmt::format(" {} {}", name_of(column.element), to_string(column[at]));
    return text;
  }

 private:
  Element element(std::string name, Type type) {
    ++place_.statement;
    const BufferId tensor =
        add_tensor(graph_, std::move(name), type, std::array{pool().integer(i32, count_)});
    return {graph_[tensor].view, {index_}, pool().with(Op::Lt, index_, count_)};
  }

  void append(Operation operation) {
    graph_.control.body.push_back(graph_.add(std::move(operation), place_));
  }

  void finish() {
    for (size_t i = 0; i < results.size(); ++i) {
      append(ops::Store{element(fmt::format("out{}", i), pool().type(results[i])), {results[i]}});
    }
    finished_ = true;
  }

  std::vector<Array> columns_;
  int64_t count_;
  Graph graph_;
  Place place_;
  Expr index_;
  bool finished_ = false;
};

inline Array column_of(Type type, const std::vector<uint64_t>& bits) {
  Array array = Array::zeros(type, {bits.size()});
  for (size_t i = 0; i < bits.size(); ++i) array.set(i, {type, bits[i] & mask_of(type)});
  return array;
}

}  // namespace heddle::test
