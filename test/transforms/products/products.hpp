// What the tests of products share. All values are small integers, so every order of summation gives the
// same.
#pragma once

#include <fmt/format.h>

#include <cstdlib>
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

/// Of its elements, even if it is held as bytes.
inline Type tensor_type(const Graph& graph, std::string_view name) {
  const Buffer& buffer = *std::ranges::find(graph.coordinates.buffers, name, &Buffer::name);
  return buffer.packed.value_or(graph[buffer.view].element);
}

inline Inputs small_inputs(const Graph& graph, std::string_view words) {
  Inputs inputs = inputs_for(graph, words);
  std::mt19937 random(1);
  for (auto& [name, input] : inputs) {
    auto* array = std::get_if<Array>(&input);
    if (array == nullptr) continue;
    const Type type = tensor_type(graph, name);
    const auto next = [&] {
      const int number = static_cast<int>(random() % 5) - 2;
      return type == e8m0 ? Scalar{e8m0, static_cast<uint64_t>(127 + number / 2)}
                          : Scalar::of_integer(type, number);
    };
    if (!is_packed(type)) {
      for (size_t i = 0; i < array->size(); ++i) array->set(i, next());
      continue;
    }
    const uint32_t bits = stored_bits_of(type);
    uint64_t code = 0;
    std::ranges::fill(array->bytes, std::byte{});
    for (size_t bit = 0; bit < 8 * array->bytes.size(); ++bit) {
      if (bit % bits == 0) code = next().bits;
      array->bytes[bit / 8] |= static_cast<std::byte>((code >> bit % bits & 1) << bit % 8);
    }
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

  std::optional<Type> b_type;  // if it is another
  bool a_scaled = false, b_scaled = false;

  std::string text() const {
    const std::string rows = fmt::format("row +: {}", m), columns = fmt::format("column +: {}", n);
    const std::string depth = fmt::format("j +: {}", k), blocks = fmt::format("j / 32 +: {}", k / 32);
    std::string parameters =
        fmt::format("a: {}[{}], b: {}[{}]", name_of(type), a_transposed ? "k, m" : "m, k",
                    name_of(b_type.value_or(type)), b_transposed ? "n, k" : "k, n");
    std::string a = operand("a", rows, depth, a_transposed), b = operand("b", depth, columns, b_transposed);
    if (a_scaled) {
      parameters += a_transposed ? ", sa: e8m0[k / 32, m]" : ", sa: e8m0[m, k / 32]";
      a = fmt::format("scaled({}, {})", a, operand("sa", rows, blocks, a_transposed));
    }
    if (b_scaled) {
      parameters += b_transposed ? ", sb: e8m0[n, k / 32]" : ", sb: e8m0[k / 32, n]";
      b = fmt::format("scaled({}, {})", b, operand("sb", blocks, columns, b_transposed));
    }
    const std::string_view sum = name_of(product_type(type));
    return fmt::format(
        R"(kernel gemm(m: i32, n: i32, k: i32, first: i32, {5}, c: {0}[m, n])
    grid(cdiv(m, {1}), cdiv(n, {2})) threads({4}) {{{9}
  var acc = zeros({8}, {1}, {2})
  let row = group.x * {1}
  let column = group.y * {2}
  for j in first..k step {3} {{ acc += {6} @ {7} }}
  c[row +: {1}, column +: {2}] = {0}(acc)
}})",
        is_narrow(type) ? sum : name_of(type), m, n, k, threads, parameters, a, b, sum,
        is_narrow(type) ? "\n  assume first % 4 == 0" : "");
  }

 private:
  static std::string operand(const char* name, const std::string& rows, const std::string& columns,
                             bool transposed) {
    return transposed ? fmt::format("transpose({}[{}, {}])", name, columns, rows)
                      : fmt::format("{}[{}, {}]", name, rows, columns);
  }
};

/// How many seeds a test of random GEMMs takes.
inline int random_gemms(int usual) {
  const char* setting = std::getenv("HEDDLE_RANDOM_GEMMS");
  return setting != nullptr ? std::stoi(setting) : usual;
}

/// On every target, with random stages and routes, aligned or not.
inline void check_gemm(const Gemm& gemm, const std::string& words, std::mt19937& random) {
  const Graph graph = parse(gemm.text());
  const Inputs inputs = small_inputs(graph, words);
  const Outcome want = run_reference(graph, inputs);
  for (const Target& target : Target::all()) {
    const Tuning tuning{.stages = std::array{0U, 0U, 1U, 2U, 3U, 4U}[random() % 6],
                        .tma = random() % 2 == 0,
                        .direct = random() % 2 == 0};
    const bool specialises = random() % 3 != 0;
    INFO(fmt::format("on {}: {} --stages {}{}{}{}\n{}", target.name, words, tuning.stages,
                     tuning.tma ? " --tma" : "", tuning.direct ? " --direct" : "",
                     specialises ? " --specialize alignment" : "", gemm.text()));
    const CompileOptions options =
        specialises ? aligned(inputs, tuning) : CompileOptions{.tuning = tuning, .verify_each = true};
    Outcome got;
    CHECK_NOTHROW(got = simulate(graph, target, inputs, options));
    if (got.report.counters) check_same(got, want);
  }
}

}  // namespace heddle::test
