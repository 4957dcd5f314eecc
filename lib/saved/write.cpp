#include "heddle/saved.hpp"
#include "runtime/files.hpp"
#include "saved/schema.hpp"
#include "serialize/codec.hpp"
#include "serialize/document.hpp"

namespace heddle {
namespace {

class Writer : public yaml::Encoder<Writer> {
 public:
  using Encoder::encode;

  static yaml::Tree encode(const Target& target) { return yaml::scalar(target.name); }
  static yaml::Tree encode(Formula formula) {
    return yaml::scalar(formula ? std::to_string(formula.index) : "none");
  }
  yaml::Tree encode(const Origin& origin) {
    const auto [position, statement, line, column] = origin;
    return encode(std::array{position, line, column, statement});
  }
};

saved::SavedContract to_save(const Contract& contract) {
  const Contract::Description& all = runtime::description_of(contract);
  return {all.kernel,
          contract.idempotence(),
          {contract.reason(), contract.ranges()},
          all.parameters,
          all.variables,
          all.argument_bytes,
          all.traces_writes,
          all.precise,
          all.coarse};
}

/// The bindings stop compiling when a field is added, which must then be saved and reach lib/launcher.
saved::SavedKernel to_save(const Kernel& kernel) {
  const auto& [target, code, signature, layout, uses, remarks, contract] = kernel;
  const auto& [slots, bytes, formulas, starts, tensor_maps] = layout;
  return {target,
          code,
          runtime::parts_of(signature),
          {slots, bytes, runtime::steps_of(formulas), starts, tensor_maps},
          uses,
          remarks,
          to_save(contract)};
}

void write_whole(const std::string& path, std::string_view text) {
  runtime::OutputFiles files;
  files.add(path, text);
  files.commit();
}

}  // namespace

std::string to_yaml(const Kernel& kernel) {
  return yaml::write_document(yaml::kKernel, Writer().encode(to_save(kernel)));
}

std::string to_yaml(const Contract& contract) {
  return yaml::write_document(yaml::kContract, Writer().encode(to_save(contract)));
}

void save(const Graph& graph, const std::string& path) { write_whole(path, to_yaml(graph)); }
void save(const Kernel& kernel, const std::string& path) { write_whole(path, to_yaml(kernel)); }
void save(const Contract& contract, const std::string& path) { write_whole(path, to_yaml(contract)); }

}  // namespace heddle
