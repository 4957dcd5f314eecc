// Each position in a saved form must lie in its table, and each type must be the one that its user expects.
#include <fmt/format.h>

#include <algorithm>

#include "builder/names.hpp"
#include "ptx/tensor_map.hpp"
#include "saved/saved_kernel.hpp"

namespace heddle::saved {
namespace {

using contract::Plan;
using ranges::Input;
using runtime::FormulaStep;
using runtime::SignatureParts;

/// Far more than any target has room for.
constexpr uint32_t kMostArgumentBytes = 1 << 20;

void require(bool holds, std::string_view fault) {
  if (!holds) throw Error(fmt::format("the file is damaged: {}", fault));
}

bool lies_within(uint64_t offset, uint64_t size, uint64_t bytes) { return offset + size <= bytes; }

Type value_type(const Signature::Entry& parameter) { return parameter.is_tensor ? u64 : parameter.type; }

void validate_load(const SavedContract& contract, const contract::Load& load) {
  const auto [kind, index, type] = load.input;
  if (load.reads_parameter()) {
    require(index < contract.parameters.size(), "a load names no parameter");
    require(size_of(kind == Input::Kind::Parameter ? type : u64) == size_of(contract.parameters[index].type),
            "a load does not fit its parameter");
  } else if (kind == Input::Kind::Variable) {
    require(index < contract.variables.size(), "a load names no variable");
  } else {
    require(contract.argument_bytes && index < 3, "a load names an axis that the launch does not have");
  }
}

void validate_steps(const Plan& plan) {
  size_t filled = 1 + plan.loads.size();
  require(filled + plan.steps.size() <= contract::kMostRegisters, "a plan has too many steps");
  require(plan.bound_steps <= plan.steps.size(), "'bound_steps' is more than there are steps");
  for (const auto& [code, a, b, c, j, k] : plan.steps) {
    require(std::max({a, b, c}) < filled++, "a step uses a register that is not filled yet");
    require(code != contract::Code::Shift || (b == 0 && k >= 0 && k < 64), "a shift is out of range");
    require(code != contract::Code::Wrap || (b == 0 && k != 0 && k >= -64 && k <= 64),
            "a width is out of range");
  }
}

void validate_tables(const Plan& plan) {
  const size_t bounds = 1 + plan.loads.size() + plan.bound_steps;
  const size_t all = 1 + plan.loads.size() + plan.steps.size();
  for (const contract::PlannedCondition& condition : plan.conditions)
    require(std::max(condition.alive.value, condition.value) < bounds, "a condition names no register");
  for (const std::vector<contract::PlannedRange>* ranges : {&plan.reads, &plan.writes}) {
    require(ranges->size() <= ranges::kMostRanges, "a plan has too many ranges");
    for (const contract::PlannedRange& range : *ranges) {
      require(std::max({range.alive.value, range.low, range.end}) < bounds,
              "a range's bounds name no register");
      for (const contract::PlannedRuns& runs : {range.runs, range.gapped_runs}) {
        require(runs.rank <= contract::kMostAxes, "a range has too many axes");
        require(std::max({range.filled.value, runs.origin, runs.width, std::ranges::max(runs.pitches),
                          std::ranges::max(runs.counts)}) < all,
                "a range's runs name no register");
      }
    }
  }
}

/// The steps of one list, and the references to them.
class FormulaCheck {
 public:
  FormulaCheck(const runtime::FormulaSteps& steps, const SignatureParts& signature) {
    for (const FormulaStep& step : steps) {
      if (step.op == Op::Constant) {
        require(step.payload <= mask_of(step.type), "a constant does not fit its type");
      } else if (step.op == Op::Parameter) {
        require(step.payload < signature.parameters.size(), "a formula names no parameter");
        require(step.type == value_type(signature.parameters[step.payload]),
                "a formula mistakes a parameter's type");
      } else {
        require(result_of(step) == step.type, "a formula does not have the type that it says");
      }
      values_.push_back(pool_.fresh(step.type));
    }
  }

  Type type_of(Formula formula) const {
    require(formula.index < values_.size(), "there is no such formula");
    return pool_.type(values_[formula.index]);
  }

 private:
  /// The pool knows which operands an operation takes.
  Type result_of(const FormulaStep& step) {
    const bool is_for_tiles = step.op >= Op::Pack && step.op <= Op::Transpose;
    require(arity_of(step.op) != 0 && !is_for_tiles,
            "a formula has an operation that no launch can work out");
    std::array<Expr, 3> operands;
    for (uint32_t i = 0; i < arity_of(step.op); ++i) {
      require(step.operands[i] < values_.size(), "a formula comes before its operand");
      operands[i] = values_[step.operands[i]];
    }
    require(!is_narrow(step.type), "a formula is of a narrow format");
    if (step.op == Op::Convert) return step.type;
    return pool_.type(step.op == Op::Bitcast ? pool_.bitcast(operands[0], step.type)
                                             : pool_.apply(step.op, operands[0], operands[1], operands[2]));
  }

  ExprPool pool_;
  std::vector<Expr> values_;
};

void validate_signature(const SignatureParts& signature) {
  const FormulaCheck formulas(signature.formulas, signature);
  const auto is_count = [&](Formula formula) { return is_integer(formulas.type_of(formula)); };
  for (const Signature::Entry& parameter : signature.parameters) {
    require(signature.foreign || builder::is_identifier(parameter.name), "a parameter's name is not a name");
    require(parameter.extents.size() == parameter.strides.size() &&
                std::ranges::all_of(parameter.extents, is_count) &&
                std::ranges::all_of(parameter.strides, is_count),
            "a tensor's extents do not fit its strides");
    require(std::has_single_bit(parameter.alignment), "an alignment is not a power of two");
    const std::optional<Scalar>& value = parameter.only_value;
    require(!value || (value->type == value_type(parameter) && value->bits <= mask_of(value->type)),
            "a value does not fit its parameter");
  }
  for (const SignatureParts::Condition& assumption : signature.assumptions)
    require(formulas.type_of(assumption.holds) == boolean, "an assumption is not a bool");
  for (const Formula count : signature.grid)
    require(!count || is_count(count), "the grid is not of integers");
  require(std::ranges::min(signature.threads) > 0 && std::ranges::max(signature.threads) <= kMaxThreads,
          "the workgroup's size is out of range");
}

void validate_layout(const SavedLayout& layout, const SignatureParts& signature) {
  const FormulaCheck formulas(layout.formulas, signature);
  require(layout.bytes <= kMostArgumentBytes, "the arguments are too long");
  const auto require_inside = [&](uint64_t offset, uint64_t size) {
    require(lies_within(offset, size, layout.bytes), "a parameter lies past the arguments");
  };
  for (const ArgumentLayout::Slot& slot : layout.slots) {
    require(formulas.type_of(slot.value) == slot.type, "an argument does not have its slot's type");
    require_inside(slot.offset, size_of(slot.type));
  }
  for (const uint32_t start : layout.starts) require_inside(start, 0);
  for (const uint32_t start : layout.tensor_maps) require_inside(start, sizeof(ptx::TensorMap));
  if (!signature.foreign) return;
  for (const Foreign::Declared& declared : signature.foreign->parameters)
    require_inside(declared.offset, declared.bytes);
  for (const Signature::Entry& parameter : signature.parameters)
    require_inside(parameter.offset, size_of(value_type(parameter)));
}

}  // namespace

void validate(const SavedContract& contract) {
  require(contract.argument_bytes.value_or(0) <= kMostArgumentBytes, "the arguments are too long");
  for (const auto& [name, type, is_tensor, offset] : contract.parameters) {
    require(!is_tensor || type == u64, "a tensor's address is not a u64");
    require(!contract.argument_bytes || lies_within(offset, size_of(type), *contract.argument_bytes),
            "a parameter lies past the arguments");
  }
  for (const Plan* plan : {&contract.precise, &contract.coarse}) {
    for (const contract::Load& load : plan->loads) validate_load(contract, load);
    validate_steps(*plan);
    validate_tables(*plan);
  }
}

void validate(const SavedKernel& kernel) {
  validate_signature(kernel.signature);
  validate_layout(kernel.layout, kernel.signature);
  validate(kernel.contract);
  require(kernel.uses.size() == kernel.signature.parameters.size(), "'uses' do not fit the parameters");
  require(!kernel.code.bytes.empty(), "there is no code");
}

}  // namespace heddle::saved
