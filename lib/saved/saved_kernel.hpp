// A compiled kernel and a contract as their files hold them, less all that follows from the rest.
#pragma once

#include "contract/plan.hpp"
#include "heddle/compile.hpp"
#include "runtime/parts.hpp"

namespace heddle::saved {

/// A description, without the polynomials that its plans and its notes were made from.
struct SavedContract {
  std::string kernel;
  Idempotence idempotence = Idempotence::Conditional;
  Contract::Description::Notes notes;
  std::vector<Contract::Description::NamedParameter> parameters;
  std::vector<std::string> variables;
  std::optional<uint32_t> argument_bytes;
  bool traces_writes = false;
  contract::Plan precise;
  contract::Plan coarse;
};

struct SavedLayout {
  std::vector<ArgumentLayout::Slot> slots;
  uint32_t bytes = 0;
  runtime::FormulaSteps formulas;
  std::vector<uint32_t> starts;
  std::vector<uint32_t> tensor_maps;
};

struct SavedKernel {
  Target target;
  Code code;
  runtime::SignatureParts signature;
  SavedLayout layout;
  std::vector<ArgumentUse> uses;
  Remarks remarks;
  SavedContract contract;
};

/// A checksum says that a file is as it was written, but not that Heddle wrote it. These throw an Error for
/// anything that would lead a launch or a check outside its tables.
void validate(const SavedContract& contract);
void validate(const SavedKernel& kernel);

}  // namespace heddle::saved
