// What a compiled kernel keeps private, as plain data, for the code that writes one out or reads one back.
#pragma once

#include "heddle/contract.hpp"
#include "heddle/signature.hpp"

namespace heddle::runtime {

/// A Formula is the position of a step in its list, and so is an operand.
struct FormulaStep {
  Op op = Op::Constant;
  Type type = i32;
  std::array<uint32_t, 3> operands{};
  uint64_t payload = 0;  // a constant's bits, or a parameter's position
};
using FormulaSteps = std::vector<FormulaStep>;

struct SignatureParts {
  struct Condition {
    Formula holds;
    Place place;
    std::string otherwise;
  };

  std::string name;
  std::string file;
  Place place;
  Dim3 threads = {1, 1, 1};
  std::optional<Foreign> foreign;
  FormulaSteps formulas;
  std::vector<Signature::Entry> parameters;
  std::vector<Condition> assumptions;
  std::array<Formula, 3> grid;
};

FormulaSteps steps_of(const Formulas& formulas);
SignatureParts parts_of(const Signature& signature);
const Contract::Description& description_of(const Contract& contract);

/// These trust what they are given.
Formulas formulas_of(const FormulaSteps& steps);
Signature signature_of(const SignatureParts& parts);

}  // namespace heddle::runtime
