// Ranges, compiled to the form that check.hpp takes.
#pragma once

#include <string>
#include <vector>

#include "contract/check.hpp"
#include "heddle/contract.hpp"
#include "ranges/ranges.hpp"

namespace heddle::contract {

/// Fills the register after the last one's, from 1.
struct Load {
  ranges::Input input;
  Type declared = i32;  // the parameter's own type
  uint32_t offset = 0;  // in an imported kernel's argument bytes
  uint32_t bytes = 0;
  uint32_t sign_shift = 0;  // by which its sign is extended
  Interval valid;           // the formulas lean on these bounds

  bool reads_parameter() const {
    using enum ranges::Input::Kind;
    return input.kind == Parameter || input.kind == AllocationBegin || input.kind == AllocationEnd;
  }
  void read_from(Type parameter, uint32_t at) {
    declared = parameter;
    offset = at;
    bytes = size_of(parameter);
    sign_shift = is_signed(input.type) ? 64 - bits_of(input.type) : 0;
  }
};

/// The steps fill the registers after the loads'.
struct Plan {
  std::vector<Load> loads;
  std::vector<Step> steps;
  size_t bound_steps = 0;  // those that the conditions and the ranges' bounds need come first
  std::vector<PlannedCondition> conditions;
  std::vector<PlannedRange> reads;
  std::vector<PlannedRange> writes;
  bool is_foreign = false;

  bool load(const LaunchView& launch, int64_t* r) const;
  bool run_bounds(int64_t* r) const { return run(0, bound_steps, r); }
  bool run_lattices(int64_t* r) const { return run(bound_steps, steps.size(), r); }

 private:
  bool run(size_t first, size_t end, int64_t* r) const;
};

/// None if it would need too many registers.
std::optional<Plan> make_plan(const Graph& graph, const ranges::Algebra& algebra,
                              const ranges::Footprints& footprints);

}  // namespace heddle::contract

namespace heddle {

struct Contract::Description {
  struct NamedParameter {
    std::string name;
    Type type = i32;
    bool is_tensor = false;
    uint32_t offset = 0;  // in an imported kernel's argument bytes
  };
  struct Notes {
    Note reason;
    std::vector<Note> ranges;
  };

  std::string kernel;
  std::vector<NamedParameter> parameters;  // that the caller gives
  std::vector<std::string> buffers;
  std::vector<std::string> variables;
  std::optional<uint32_t> argument_bytes;  // of an imported kernel
  bool traces_writes = false;
  ranges::Derivation derivation;
  std::optional<Notes> notes;  // of a saved contract, which keeps no more of its derivation than the class
  contract::Plan precise;
  contract::Plan coarse;
};

namespace contract {

/// Of a simplified graph. Adds expressions to its pool, and changes nothing else.
Contract derive(Graph& graph);

}  // namespace contract
}  // namespace heddle
