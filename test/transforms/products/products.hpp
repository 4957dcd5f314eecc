// What the tests of products share. All values are small integers, so every order of summation gives the
// same.
#pragma once

#include <fmt/format.h>

#include <random>

#include "heddle/transforms.hpp"
#include "heddle/verify.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle::test {

template <class Kind>
int count(const Graph& graph) {
  int found = 0;
  for_each_node(graph, graph.control.body, [&](NodeId id) { found += graph[id].as<Kind>() ? 1 : 0; });
  return found;
}

inline Inputs small_inputs(const Graph& graph, std::string_view words) {
  Inputs inputs = inputs_for(graph, words);
  std::mt19937 random(1);
  for (auto& [name, input] : inputs) {
    auto* array = std::get_if<Array>(&input);
    for (size_t i = 0; array != nullptr && i < array->size(); ++i)
      array->set(i, Scalar::of_integer(array->element, static_cast<int>(random() % 5) - 2));
  }
  return inputs;
}

/// For the multiples of 16 among the inputs.
inline CompileOptions aligned(const Inputs& inputs, Tuning tuning = {}) {
  return {.known = runtime::specialization_for(inputs, runtime::Specialize::Alignment),
          .tuning = tuning,
          .verify_each = true};
}

inline Outcome simulate(const Graph& graph, const Target& target, const Inputs& inputs,
                        const CompileOptions& options) {
  const Device device = Device::simulator(target);
  Outcome outcome = runtime::run(device, device.load(graph, options), inputs);
  CHECK(outcome.report.warnings.empty());
  return outcome;
}

struct Gemm {
  Type type = f16;
  uint32_t m = 64, n = 64, k = 32;
  uint32_t threads = 128;
  bool a_transposed = false, b_transposed = false;

  std::string text() const {
    return fmt::format(
        R"(kernel gemm(m: i32, n: i32, k: i32, first: i32, a: {0}[{5}], b: {0}[{6}], c: {0}[m, n])
    grid(cdiv(m, {1}), cdiv(n, {2})) threads({4}) {{
  var acc = zeros({9}, {1}, {2})
  let row = group.x * {1}
  let column = group.y * {2}
  for j in first..k step {3} {{ acc += {7} @ {8} }}
  c[row +: {1}, column +: {2}] = {0}(acc)
}})",
        name_of(type), m, n, k, threads, a_transposed ? "k, m" : "m, k", b_transposed ? "n, k" : "k, n",
        operand("a", fmt::format("row +: {}", m), fmt::format("j +: {}", k), a_transposed),
        operand("b", fmt::format("j +: {}", k), fmt::format("column +: {}", n), b_transposed),
        name_of(product_type(type)));
  }

 private:
  static std::string operand(const char* name, const std::string& rows, const std::string& columns,
                             bool transposed) {
    return transposed ? fmt::format("transpose({}[{}, {}])", name, columns, rows)
                      : fmt::format("{}[{}, {}]", name, rows, columns);
  }
};

}  // namespace heddle::test
