#include "heddle/testing.hpp"

#include <fmt/format.h>

#include <array>
#include <ostream>

#include "fuzz/reduce.hpp"

namespace heddle::testing {
namespace {

using namespace fuzz;

Result first_failure(const Transform& transform, uint64_t count, const std::function<Case(uint64_t)>& case_at,
                     const Limits& limits) {
  const Isolation isolation{limits.jobs, limits.timeout};
  const std::array trials{transforming(transform)};
  const auto verdict_of = [&](const Case& example) { return judge(example, trials); };
  Verdict verdict;
  uint64_t last = 0;
  run_isolated(
      count, isolation, [&](uint64_t i) { return verdict_of(case_at(i)).encode(); },
      [&](uint64_t i, const Reply& reply) {
        verdict = Verdict::decode(reply);
        last = i;
        return verdict.kind == Verdict::Kind::Passed;
      });
  if (verdict.kind == Verdict::Kind::Passed) return {};

  Case example = case_at(last);
  // Each candidate that still hangs would cost the whole time limit.
  if (verdict.kind != Verdict::Kind::Invalid && verdict.kind != Verdict::Kind::Hung) {
    example = reduce(std::move(example), verdict_of, verdict, {.isolation = isolation});
    if (const Verdict again = judge_isolated(example, trials, isolation); again.kind == verdict.kind)
      verdict = again;
  }
  Result result{fmt::format("{}: {}", name_of(verdict.kind), verdict.message), example.text};
  for (const auto& [name, input] : example.inputs) {
    std::string value;
    if (const auto* scalar = std::get_if<Scalar>(&input)) value = to_string(*scalar);
    if (const auto* overlay = std::get_if<runtime::Overlay>(&input))
      value = fmt::format("@{}+{}", overlay->base, overlay->offset);
    if (!value.empty())
      result.arguments += fmt::format("{}{}={}", result.arguments.empty() ? "" : " ", name, value);
  }
  return result;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Result& result) {
  if (result) return out << "the meaning is kept";
  return out << result.problem << '\n' << result.kernel << result.arguments;
}

Result keeps_meaning(const Transform& transform, const Graph& kernel,
                     const std::vector<std::string>& arguments, const Limits& limits) {
  Case example = case_of(kernel, arguments);
  return first_failure(transform, 1, [&](uint64_t) { return example; }, limits);
}

Result keeps_meaning(const Transform& transform, const RandomKernels& kernels, const Limits& limits) {
  const std::optional<Modes> modes = modes_named(kernels.modes);
  return first_failure(
      transform, kernels.count,
      [&](uint64_t i) { return case_of(generate(kernel_seed(kernels.seed, i), modes)); }, limits);
}

}  // namespace heddle::testing
