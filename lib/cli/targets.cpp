// `heddle targets`: what each target is and has.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "cli/json.hpp"
#include "cli/options.hpp"
#include "matrix_instructions.hpp"

namespace heddle::cli {
namespace {

using Names = std::vector<std::string_view>;

Names names_of(const std::set<Type>& types) {
  Names names;
  for (const Type type : types) names.push_back(name_of(type));
  return names;
}

Names multiplied_types(const Target& target) {
  std::set<Type> types;
  for (const MatrixOp op : target.matrix_ops) types.insert(describe(op).a.type);
  return names_of(types);
}

Names converted_types(const Target& target) {
  return names_of({target.converts.begin(), target.converts.end()});
}

Names features_of(const Target& target) {
  const auto is_scaled = [](MatrixOp op) { return describe(op).a.is_scaled(); };
  const std::pair<bool, std::string_view> features[] = {
      {std::ranges::any_of(target.matrix_ops, is_scaled), "scaled products"},
      {target.has_warpgroup_products, "warpgroup products"},
      {target.has_matrix_loads, "matrix loads"},
      {target.direct_load_bytes != 0, "direct loads"},
      {target.has_async_copies, "asynchronous copies"},
      {target.has_bulk_copies, "bulk copies"}};
  Names names;
  for (const auto& [has, name] : features) {
    if (has) names.push_back(name);
  }
  return names;
}

Json as_json(const Target& target) {
  return Json()
      .set("name", target.name)
      .set("cards", target.cards)
      .set("wave_size", target.wave_size)
      .set("shared_bytes", target.shared_bytes)
      .set("matrix_types", multiplied_types(target))
      .set("converted_types", converted_types(target))
      .set("features", features_of(target))
      .set("has_run_on_hardware", target.has_run_on_hardware);
}

void print(const Target& target) {
  const auto row = [](std::string_view label, const Names& names) {
    if (!names.empty()) fmt::print("  {:<14}{}\n", label, fmt::join(names, ", "));
  };
  fmt::print("{}: {}\n", target.name, target.cards);
  row("workgroup", {fmt::format("waves of {}", target.wave_size),
                    fmt::format("{} KiB of shared memory", target.shared_bytes / 1024)});
  row("matrix cores", multiplied_types(target));
  row("converts", converted_types(target));
  row("also has", features_of(target));
  row("hardware", {target.has_run_on_hardware ? "has run on it" : "has not run on it; simulated only"});
}

}  // namespace

void targets_command(const Options& options) {
  if (options.json) {
    std::vector<Json> targets;
    std::ranges::transform(Target::all(), std::back_inserter(targets), as_json);
    fmt::print("{}\n", Json().set("targets", targets).text());
    return;
  }
  std::ranges::for_each(Target::all(), print);
  fmt::print("Every target takes every type. Those not listed for it go through wider ones.\n");
}

}  // namespace heddle::cli
