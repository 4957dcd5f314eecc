// The readers of compiled kernels and of contracts. Both then use what they have read.
#include "heddle/saved.hpp"

#include "contract/plan.hpp"
#include "readers.hpp"
#include "runtime/parts.hpp"
#include "serialize/document.hpp"

namespace heddle::test {
namespace {

constexpr std::array<uint64_t, 4> kValues{0, 1, 48, UINT64_MAX};

/// No changed file would get past its checksum, so each gets a right one.
std::string resealed(const yaml::Form& form, std::string_view bytes) {
  return yaml::write_document(form, yaml::Document(form, bytes, "").body());
}

template <class Read>
void check_stable(const std::string& written, Read read) {
  if (read_back(written, [&](std::string_view text) { return to_yaml(read(text, "")); }) != written)
    throw std::logic_error("this changes when it is read and written again:\n" + written);
}

template <class Parameter>
std::vector<Argument> arguments_for(const std::vector<Parameter>& parameters, uint64_t value) {
  std::vector<Argument> arguments;
  arguments.reserve(parameters.size());
  for (const Parameter& parameter : parameters) {
    arguments.push_back(parameter.is_tensor
                            ? Argument(DevicePointer{(arguments.size() + 1) << 12})
                            : Argument(Scalar{parameter.type, value & mask_of(parameter.type)}));
  }
  return arguments;
}

void ask(const Contract& contract) {
  const Contract::Description& description = runtime::description_of(contract);
  for (const uint64_t value : kValues) {
    const std::vector<Argument> arguments = arguments_for(description.parameters, value);
    const std::vector<std::byte> bytes(description.argument_bytes.value_or(0), static_cast<std::byte>(value));
    contract.check({arguments, bytes});
  }
}

Binding bind(const Signature& signature, uint64_t value) {
  const std::optional<Foreign>& foreign = signature.foreign();
  if (!foreign) return signature.bind(arguments_for(signature.parameters(), value));
  static const std::vector<std::byte> kBytes(1 << 20, std::byte{1});
  std::vector<std::span<const std::byte>> arguments;
  arguments.reserve(foreign->parameters.size());
  for (const Foreign::Declared& declared : foreign->parameters)
    arguments.emplace_back(kBytes.data(), declared.bytes);
  return signature.bind({}, arguments);
}

}  // namespace

void read_contract(std::string_view bytes) {
  const Contract contract = contract_from_yaml(resealed(yaml::kContract, bytes));
  check_stable(to_yaml(contract), contract_from_yaml);
  ask(contract);
}

void read_kernel(std::string_view bytes) {
  const Kernel kernel = kernel_from_yaml(resealed(yaml::kKernel, bytes));
  check_stable(to_yaml(kernel), kernel_from_yaml);
  ask(kernel.contract);
  for (const uint64_t value : kValues) {
    try {
      kernel.layout.pack(bind(kernel.signature, value));
    } catch (const InternalError&) {
      throw;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a kernel may refuse a launch
    }
  }
}

}  // namespace heddle::test
