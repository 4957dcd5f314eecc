#include "heddle/saved.hpp"
#include "runtime/files.hpp"
#include "saved/schema.hpp"
#include "serialize/codec.hpp"
#include "serialize/document.hpp"

namespace heddle {
namespace {

using yaml::Tree;

class Reader : public yaml::Decoder<Reader> {
 public:
  using Decoder::decode;
  using Decoder::Decoder;

  void decode(const Tree& tree, Target& target) {
    target = blaming(tree, [&] { return Target::named(text_of(tree)); });
  }
  void decode(const Tree& tree, Formula& formula) {
    formula = text_of(tree) == "none" ? Formula{} : Formula{as<uint32_t>(tree)};
  }
  void decode(const Tree& tree, Origin& origin) {
    const auto [position, line, column, statement] = as<std::array<uint32_t, 4>>(tree);
    origin = {position, statement, line, column};
  }
};

template <class Saved>
Saved read(const yaml::Form& form, std::string_view text, const std::string& file) {
  const yaml::Document document(form, text, file);
  document.check_sum();
  Reader reader(file);
  auto result = reader.as<Saved>(document.body());
  reader.blaming(document.body(), [&] { saved::validate(result); });
  return result;
}

contract::Plan completed(contract::Plan plan, const Contract::Description& description) {
  plan.is_foreign = description.argument_bytes.has_value();
  for (contract::Load& load : plan.loads) {
    if (!load.reads_parameter()) continue;
    const Contract::Description::NamedParameter& parameter = description.parameters[load.input.index];
    load.read_from(parameter.type, parameter.offset);
  }
  return plan;
}

Contract contract_of(saved::SavedContract from) {
  using Kind = ranges::Classification::Kind;
  auto all = std::make_shared<Contract::Description>();
  all->kernel = std::move(from.kernel);
  all->parameters = std::move(from.parameters);
  all->variables = std::move(from.variables);
  all->argument_bytes = from.argument_bytes;
  all->traces_writes = from.traces_writes;
  all->derivation.classification.kind = from.idempotence == Idempotence::Idempotent      ? Kind::Apart
                                        : from.idempotence == Idempotence::NonIdempotent ? Kind::Updates
                                                                                         : Kind::MayMeet;
  all->notes = std::move(from.notes);
  all->precise = completed(std::move(from.precise), *all);
  all->coarse = completed(std::move(from.coarse), *all);
  return Contract(std::move(all));
}

std::string text_in(const std::string& path) { return runtime::read_file(path, yaml::kMaxBytes); }

}  // namespace

Kernel kernel_from_yaml(std::string_view text, const std::string& file) {
  auto [target, code, signature, layout, uses, remarks, contract] =
      read<saved::SavedKernel>(yaml::kKernel, text, file);
  return {
      std::move(target),
      std::move(code),
      runtime::signature_of(signature),
      {layout.slots, layout.bytes, runtime::formulas_of(layout.formulas), layout.starts, layout.tensor_maps},
      std::move(uses),
      std::move(remarks),
      contract_of(std::move(contract))};
}

Contract contract_from_yaml(std::string_view text, const std::string& file) {
  return contract_of(read<saved::SavedContract>(yaml::kContract, text, file));
}

Graph load_graph(const std::string& path) { return from_yaml(text_in(path), path); }
Kernel load_kernel(const std::string& path) { return kernel_from_yaml(text_in(path), path); }
Contract load_contract(const std::string& path) { return contract_from_yaml(text_in(path), path); }

}  // namespace heddle
