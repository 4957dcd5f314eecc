#include "heddle/contract.hpp"

#include <fmt/format.h>

#include "contract/plan.hpp"
#include "heddle/transforms.hpp"

namespace heddle {
namespace {

using contract::Plan;

static_assert(static_cast<int>(contract::Cause::Unbounded) ==
              static_cast<int>(LaunchVerdict::Cause::Unbounded));
static_assert(static_cast<int>(contract::Set::ToSave) == static_cast<int>(Bytes::ToSave));

/// Any byte may be read, and any written.
ranges::Footprints anything() {
  const ranges::Range all{.end = ranges::kEndOfMemory, .runs = {.width = ranges::kEndOfMemory}};
  return {{}, {all}, {all}};
}

void add_plans(Contract::Description& description, const Graph& graph) {
  ranges::Derivation& derivation = description.derivation;
  const auto plan_of = [&](ranges::Footprints& footprints, const ranges::Footprints& simpler) {
    if (std::optional<Plan> plan = contract::make_plan(graph, *derivation.algebra, footprints))
      return *std::move(plan);
    footprints = simpler;
    derivation.classification = {ranges::Classification::Kind::MayMeet};
    return contract::make_plan(graph, *derivation.algebra, footprints).value();
  };
  description.coarse = plan_of(derivation.coarse, anything());
  description.precise = plan_of(derivation.precise, derivation.coarse);
}

std::shared_ptr<const Contract::Description> describe_unknown() {
  auto description = std::make_shared<Contract::Description>();
  description->derivation = {std::make_unique<ranges::Algebra>(),
                             anything(),
                             anything(),
                             {},
                             {ranges::Classification::Kind::MayMeet}};
  description->argument_bytes = 0;
  add_plans(*description, Graph());
  return description;
}

[[noreturn]] void refuse(const Contract::Description& description, const LaunchView& launch) {
  if (description.argument_bytes) {
    throw Error(fmt::format("{} takes {} bytes of arguments, but was given {}", description.kernel,
                            *description.argument_bytes, launch.argument_bytes.size()));
  }
  throw Error(fmt::format("{} takes {} arguments, but was given {}", description.kernel,
                          description.parameters.size(), launch.arguments.size()));
}

/// Whether there is anything to launch. Throws if the arguments cannot be the kernel's.
bool has_work(const Contract::Description& description, const LaunchView& launch) {
  if (!description.argument_bytes) {
    if (launch.arguments.size() != description.parameters.size()) refuse(description, launch);
    return true;
  }
  if (launch.argument_bytes.size() < *description.argument_bytes) refuse(description, launch);
  return launch.grid[0] != 0 && launch.grid[1] != 0 && launch.grid[2] != 0;
}

}  // namespace

Contract contract::derive(Graph& graph) {
  auto description = std::make_shared<Contract::Description>();
  description->kernel = graph.name;
  if (graph.foreign) description->argument_bytes = 0;
  for (const Parameter& parameter : graph.parameters) {
    if (parameter.definition) continue;
    description->parameters.push_back(
        {parameter.name, parameter.type, static_cast<bool>(parameter.tensor), parameter.offset});
    if (graph.foreign)
      description->argument_bytes =
          std::max(description->argument_bytes.value_or(0), parameter.offset + size_of(parameter.type));
  }
  for (const Buffer& buffer : graph.coordinates.buffers) description->buffers.push_back(buffer.name);
  description->derivation = ranges::derive_ranges(graph);
  for (const BufferId variable : description->derivation.variables)
    description->variables.push_back(graph[variable].name);
  description->traces_writes =
      std::ranges::all_of(description->derivation.coarse.writes, [&](const ranges::Range& range) {
        return range.buffer && graph[range.buffer].extent != Buffer::Extent::WholeSpace;
      });
  add_plans(*description, graph);
  return Contract(std::move(description));
}

std::string_view name_of(Idempotence kind) {
  return kind == Idempotence::Idempotent      ? "idempotent"
         : kind == Idempotence::NonIdempotent ? "non-idempotent"
                                              : "conditional";
}

Contract::Contract() {
  static const std::shared_ptr<const Description> unknown = describe_unknown();
  description_ = unknown;
}

Contract::Contract(std::shared_ptr<const Description> description) : description_(std::move(description)) {}

Contract::Contract(Graph graph) {
  simplify(graph);
  *this = contract::derive(graph);
}

Idempotence Contract::idempotence() const {
  using Kind = ranges::Classification::Kind;
  const Kind kind = description_->derivation.classification.kind;
  return kind == Kind::MayMeet   ? Idempotence::Conditional
         : kind == Kind::Updates ? Idempotence::NonIdempotent
                                 : Idempotence::Idempotent;
}

bool Contract::needs_no_check() const {
  const auto cannot_meet = [](const Plan& plan) {
    return plan.conditions.empty() && (plan.reads.empty() || plan.writes.empty());
  };
  return cannot_meet(description_->coarse) || cannot_meet(description_->precise);
}

bool Contract::traces_writes() const { return description_->traces_writes; }

const std::vector<std::string>& Contract::variables() const { return description_->variables; }

LaunchVerdict Contract::check(const LaunchView& launch) const {
  const Description& plans = *description_;
  const contract::Cause cause =
      has_work(plans, launch) ? contract::check(plans.precise, plans.coarse, launch) : contract::Cause::None;
  return {cause == contract::Cause::None, static_cast<LaunchVerdict::Cause>(cause)};
}

bool Contract::for_each(Bytes set, const LaunchView& launch,
                        const std::function<void(const PitchedRange&)>& visit) const {
  const Description& plans = *description_;
  return !has_work(plans, launch) ||
         contract::for_each(plans.precise, plans.coarse, launch, static_cast<contract::Set>(set),
                            [&](uint64_t begin, uint64_t width, uint64_t rows, uint64_t pitch) {
                              visit({begin, width, rows, pitch});
                            });
}

std::optional<uint64_t> Contract::count(Bytes set, const LaunchView& launch) const {
  const Description& plans = *description_;
  if (!has_work(plans, launch)) return 0;
  const int64_t bytes = contract::count(plans.precise, plans.coarse, launch, static_cast<contract::Set>(set));
  return bytes < 0 ? std::nullopt : std::optional<uint64_t>(bytes);
}

bool Contract::surely_writes(const LaunchView& launch, const PitchedRange& range) const {
  const Description& plans = *description_;
  const bool is_launched = has_work(plans, launch);
  if (range.width == 0 || range.rows == 0) return true;
  const uint64_t pitch = range.rows > 1 ? range.pitch : 0;
  if (!is_launched ||
      std::max({range.begin, range.width, range.rows, pitch}) >= uint64_t{contract::kEndOfMemory})
    return false;

  contract::Boxes found;
  contract::Box& asked = found.boxes[found.count++];
  asked = {0,
           INT64_MAX,
           static_cast<int64_t>(range.begin),
           static_cast<int64_t>(range.width),
           1,
           {{static_cast<int64_t>(pitch), static_cast<int64_t>(range.rows)}}};
  if (!contract::normalize(asked) || asked.end >= contract::kEndOfMemory) return false;
  found.gather(plans.precise, plans.coarse, launch, contract::Set::SurelyWritten);
  return contract::Sweep(false, [](int64_t, int64_t, const contract::Repeat*) { return false; })
      .run(found.boxes, found.count, 1);
}

}  // namespace heddle
