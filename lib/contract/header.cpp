// Writes a contract as a C++ header: the text of numbers.hpp, boxes.hpp and check.hpp, the two plans as
// straight code, and a few functions that put them together.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "contract/cpp_text.hpp"
#include "contract/plan.hpp"
#include "runtime/parts.hpp"

namespace heddle {
namespace {

using contract::Load;
using contract::Plan;
using ranges::Input;

// The build copies the files into these.
constexpr std::string_view kNumbersSource =
#include "numbers.hpp.inc"
    ;
constexpr std::string_view kBoxesSource =
#include "boxes.hpp.inc"
    ;
constexpr std::string_view kCheckSource =
#include "check.hpp.inc"
    ;

std::string field_of(const Contract::Description& description, size_t parameter) {
  return cpp::name_of_parameter(description.parameters[parameter].name, parameter);
}

std::string integer_type(Type type) {
  return fmt::format("{}int{}_t", is_signed(type) ? "" : "u", 8 * size_of(type));
}

std::string field_type(const Contract::Description::NamedParameter& parameter) {
  if (parameter.is_tensor) return "Address";
  return (parameter.type == f16 || parameter.type == bf16 ? "detail::" : "") + cpp::type_of(parameter.type);
}

std::string literal(int64_t value) { return value == INT64_MIN ? "INT64_MIN" : std::to_string(value); }

std::string text_of(const contract::Test& test) {
  return fmt::format("{{{}, {}}}", test.value, literal(test.least));
}

std::string text_of(const contract::PlannedCondition& condition) {
  return fmt::format("{{{}, {}, {}, {}}}", text_of(condition.alive), condition.value,
                     literal(condition.least), literal(condition.most));
}

std::string text_of(const contract::PlannedRuns& runs) {
  return fmt::format("{{{}, {}, {}, {{{}}}, {{{}}}}}", runs.origin, runs.width, runs.rank,
                     fmt::join(runs.pitches, ", "), fmt::join(runs.counts, ", "));
}

std::string text_of(const contract::PlannedRange& range) {
  return fmt::format("{{{}, {}, {}, {}, {},\n       {}, {}}}", text_of(range.alive), range.low, range.end,
                     range.is_sure, text_of(range.filled), text_of(range.runs), text_of(range.gapped_runs));
}

template <class Item>
std::string table(std::string_view type, std::string_view name, const std::vector<Item>& items) {
  std::string rows;
  for (const Item& item : items) rows += fmt::format("\n      {},", text_of(item));
  return fmt::format("  static constexpr std::array<{}, {}> {}{{{}}};\n", type, items.size(), name,
                     items.empty() ? "" : "{" + rows + "\n  }");
}

std::string steps_of(const Plan& plan, std::string_view name, size_t first, size_t end) {
  constexpr std::array kCodes{"Linear", "Multiply", "Min",   "Max", "Divide", "Shift",
                              "Select", "Wrap",     "Power", "And", "Or",     "Xor"};
  std::string text =
      fmt::format("  static bool {}([[maybe_unused]] int64_t* r) {{\n    bool overflow = false;\n", name);
  for (size_t i = first; i < end; ++i) {
    const contract::Step& step = plan.steps[i];
    text += fmt::format("    r[{}] = run_step({{Code::{}, {}, {}, {}, {}, {}}}, r, overflow);\n",
                        1 + plan.loads.size() + i, kCodes.at(static_cast<size_t>(step.code)), step.a, step.b,
                        step.c, literal(step.j), literal(step.k));
  }
  return text + "    return !overflow;\n  }\n";
}

std::string value_of(const Contract::Description& description, const Load& load) {
  const auto [kind, index, type] = load.input;
  const auto parameter = [&, index = index](Type as) {
    const std::string place = description.argument_bytes
                                  ? fmt::format("launch.argument_bytes, {}", load.offset)
                                  : fmt::format("&launch.{}, 0", field_of(description, index));
    return fmt::format("word_at<{}>({})", integer_type(as), place);
  };
  switch (kind) {
    case Input::Kind::Parameter: return fmt::format("static_cast<int64_t>({})", parameter(type));
    case Input::Kind::Groups: return fmt::format("launch.grid[{}]", index);
    case Input::Kind::Threads: return fmt::format("launch.threads[{}]", index);
    case Input::Kind::Variable: return fmt::format("static_cast<int64_t>(launch.variables[{}])", index);
    default:
      return fmt::format("allocation_bound(launch.allocations, launch.allocation_count, {}, {})",
                         parameter(u64), kind == Input::Kind::AllocationEnd);
  }
}

std::string text_of(const Contract::Description& description, std::string_view name, const Plan& plan) {
  std::string loads;
  std::string valid = "true";
  for (size_t i = 0; i < plan.loads.size(); ++i) {
    const auto [low, high] = plan.loads[i].valid;
    loads += fmt::format("    r[{}] = {};\n", i + 1, value_of(description, plan.loads[i]));
    if (low != INT64_MIN)
      valid += fmt::format(" && r[{0}] >= {1} && r[{0}] <= {2}", i + 1, low, literal(high));
  }
  return fmt::format(
      "struct {} {{\n{}{}{}\n"
      "  static bool load([[maybe_unused]] const Launch& launch, [[maybe_unused]] int64_t* r) {{\n{}    "
      "return {};\n  }}\n{}{}}};\n",
      name, table("PlannedCondition", "conditions", plan.conditions),
      table("PlannedRange", "reads", plan.reads), table("PlannedRange", "writes", plan.writes), loads, valid,
      steps_of(plan, "run_bounds", 0, plan.bound_steps),
      steps_of(plan, "run_lattices", plan.bound_steps, plan.steps.size()));
}

std::string launch_fields(const Contract::Description& description) {
  std::string fields;
  if (description.argument_bytes) {
    fields = fmt::format(
        "  const void* argument_bytes = nullptr;  // at least {}\n"
        "  uint32_t grid[3] = {{1, 1, 1}};\n  uint32_t threads[3] = {{1, 1, 1}};\n",
        *description.argument_bytes);
  } else {
    for (size_t i = 0; i < description.parameters.size(); ++i)
      fields +=
          fmt::format("  {} {}{{}};\n", field_type(description.parameters[i]), field_of(description, i));
  }
  fields +=
      "  // An index that depends on data stays in the allocation that holds its pointer, if that is among "
      "these.\n"
      "  const Allocation* allocations = nullptr;\n  size_t allocation_count = 0;\n";
  if (!description.variables.empty()) {
    fields +=
        fmt::format("  uint64_t variables[{}] = {{}};  // the addresses of", description.variables.size());
    for (const std::string& variable : description.variables) fields += ' ' + cpp::quoted(variable);
    fields += '\n';
  }
  return fields;
}

constexpr std::string_view kHeader =
    R"(// The contract of the kernel {kernel}, which is {class}. Written by Heddle; C++17, for GCC or Clang.
// Its functions take no lock and allocate nothing. The answers hold for valid launches that do not fault.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>

{shared}
{own})";

constexpr std::string_view kContract = R"(namespace detail {{
using namespace {shared};
}}

/// A tensor's address on the device.
struct Address {{
  Address() = default;
  template <class T>
  Address(T* pointer) : value(reinterpret_cast<uintptr_t>(pointer)) {{}}
  Address(uint64_t number) : value(number) {{}}
  uint64_t value = 0;
}};

struct Allocation {{
  uint64_t begin;
  uint64_t end;
}};

struct Launch {{
{fields}}};

namespace detail {{

template <class Word>
Word word_at(const void* bytes, size_t offset) {{
  Word word;
  std::memcpy(&word, static_cast<const char*>(bytes) + offset, sizeof word);
  return word;
}}

inline bool has_work([[maybe_unused]] const Launch& launch) {{ return {has_work}; }}

{precise}
{coarse}
}}  // namespace detail

/// Read (of values at launch), Written, SurelyWritten or ToSave.
using Bytes = detail::Set;

/// Whether the launch is proven to write no byte whose value at launch it reads.
inline bool is_idempotent(const Launch& launch) {{
  return !detail::has_work(launch) ||
         detail::check(detail::Precise(), detail::Coarse(), launch) == detail::Cause::None;
}}

/// The size of a set, or -1 if it has no bounds.
inline int64_t count(Bytes set, const Launch& launch) {{
  return detail::has_work(launch) ? detail::count(detail::Precise(), detail::Coarse(), launch, set) : 0;
}}

/// Calls `visit(begin, width, rows, pitch)` for ranges that share no byte. Gives false if the set has no bounds.
template <class Visit>
bool for_each(Bytes set, const Launch& launch, Visit visit) {{
  return !detail::has_work(launch) || detail::for_each(detail::Precise(), detail::Coarse(), launch, set, visit);
}}
)";

}  // namespace

cpp::SharedPart contract::shared_part() {
  return {"check", {cpp::body_of(kNumbersSource), cpp::body_of(kBoxesSource), cpp::body_of(kCheckSource)}};
}

std::string contract::header_of(const Contract& contract, std::string_view name) {
  const Contract::Description& description = runtime::description_of(contract);
  const char* has_work = description.argument_bytes
                             ? "launch.grid[0] != 0 && launch.grid[1] != 0 && launch.grid[2] != 0"
                             : "true";
  const cpp::SharedPart shared = shared_part();
  const std::string own =
      fmt::format(fmt::runtime(kContract), fmt::arg("shared", shared.space),
                  fmt::arg("fields", launch_fields(description)), fmt::arg("has_work", has_work),
                  fmt::arg("precise", text_of(description, "Precise", description.precise)),
                  fmt::arg("coarse", text_of(description, "Coarse", description.coarse)));
  return fmt::format(fmt::runtime(kHeader), fmt::arg("kernel", name),
                     fmt::arg("class", name_of(contract.idempotence())), fmt::arg("shared", shared.text),
                     fmt::arg("own", cpp::in_namespace(fmt::format("{}_contract", name), own)));
}

std::string Contract::to_header() const {
  return contract::header_of(*this, cpp::identifier(description_->kernel));
}

}  // namespace heddle
