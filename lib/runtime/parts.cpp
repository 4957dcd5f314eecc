#include "runtime/parts.hpp"

#include <tuple>

namespace heddle::runtime {
namespace {

template <class Class>
struct Key {};

auto members_of(Key<Formulas>);
auto members_of(Key<Signature>);
auto members_of(Key<Contract>);

/// An explicit instantiation may name private members, so the public headers need not mention this file.
template <class Class, auto... kMembers>
struct Reveal {
  friend auto members_of(Key<Class>) { return std::tuple(kMembers...); }
};

template struct Reveal<Formulas, &Formulas::steps_, &Formulas::push>;
template struct Reveal<Signature, &Signature::name_, &Signature::file_, &Signature::place_,
                       &Signature::threads_, &Signature::foreign_, &Signature::formulas_,
                       &Signature::parameters_, &Signature::assumptions_, &Signature::grid_>;
template struct Reveal<Contract, &Contract::description_>;

auto fields_of(auto& signature) {
  return std::apply([&](auto... members) { return std::tie(signature.*members...); },
                    members_of(Key<Signature>()));
}

}  // namespace

FormulaSteps steps_of(const Formulas& formulas) {
  const auto& own = formulas.*std::get<0>(members_of(Key<Formulas>()));
  FormulaSteps steps;
  steps.reserve(own.size());
  for (const auto& step : own) steps.push_back({step.op, step.type, step.operands, step.payload});
  return steps;
}

Formulas formulas_of(const FormulaSteps& steps) {
  const auto push = std::get<1>(members_of(Key<Formulas>()));
  Formulas formulas;
  for (const auto& [op, type, operands, payload] : steps) (formulas.*push)({op, type, operands, payload});
  return formulas;
}

SignatureParts parts_of(const Signature& signature) {
  const auto [name, file, place, threads, foreign, formulas, parameters, assumptions, grid] =
      fields_of(signature);
  SignatureParts parts{name, file, place, threads, foreign, steps_of(formulas), parameters, {}, grid};
  for (const auto& [holds, at, otherwise] : assumptions) parts.assumptions.push_back({holds, at, otherwise});
  return parts;
}

Signature signature_of(const SignatureParts& parts) {
  Signature signature{Graph()};
  const auto [name, file, place, threads, foreign, formulas, parameters, assumptions, grid] =
      fields_of(signature);
  name = parts.name;
  file = parts.file;
  place = parts.place;
  threads = parts.threads;
  foreign = parts.foreign;
  formulas = formulas_of(parts.formulas);
  parameters = parts.parameters;
  for (const auto& [holds, at, otherwise] : parts.assumptions) assumptions.push_back({holds, at, otherwise});
  grid = parts.grid;
  return signature;
}

const Contract::Description& description_of(const Contract& contract) {
  return *(contract.*std::get<0>(members_of(Key<Contract>())));
}

}  // namespace heddle::runtime
