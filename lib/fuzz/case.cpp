#include "fuzz/case.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "heddle/text.hpp"
#include "runtime/files.hpp"
#include "runtime/npy.hpp"

namespace heddle::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kArguments = "# arguments:";
constexpr std::string_view kTolerances = "# tolerances:";
constexpr std::string_view kEveryTensor = "*";
constexpr uint64_t kGeneratedStepLimit = 3'000'000;

std::vector<std::string> words_after(std::string_view contents, std::string_view label) {
  const size_t at = contents.find(label);
  if (at == std::string_view::npos) return {};
  contents = contents.substr(at + label.size());
  contents = contents.substr(0, contents.find_first_of("\r\n"));
  std::vector<std::string> words;
  while (!contents.empty()) {
    const size_t end = std::min(contents.find_first_of(" \t"), contents.size());
    if (end > 0) words.emplace_back(contents.substr(0, end));
    contents.remove_prefix(std::min(end + 1, contents.size()));
  }
  return words;
}

runtime::Inputs filled(const Signature& signature, runtime::Inputs inputs, int number) {
  for (const Signature::Entry& parameter : signature.parameters()) {
    if (!parameter.is_tensor)
      inputs.try_emplace(parameter.name,
                         Scalar::of_integer(parameter.type, is_float(parameter.type) ? 2 : number));
  }
  runtime::complete(signature, inputs);
  return inputs;
}

}  // namespace

Case case_of(Generated generated) {
  return {std::move(generated.text),
          std::move(generated.inputs),
          0,
          std::move(generated.tolerances),
          kGeneratedStepLimit,
          0,
          generated.statements};
}

Case case_of(const Graph& graph, std::span<const std::string> words) {
  const Signature signature(graph);
  runtime::Inputs given = runtime::parse_inputs(signature, words);
  runtime::imply_scalars(signature, given);
  Case example{to_text(graph), {}, runtime::tolerance_for(graph)};
  const auto is_missing = [&](const Signature::Entry& each) {
    return !each.is_tensor && !given.contains(each.name);
  };
  if (std::ranges::any_of(signature.parameters(), is_missing)) {
    // Random integers in tensors are below 100, so the first of these makes them good indices.
    for (const int number : {100, 64, 16, 3, 1, 0}) {
      try {
        example.inputs = filled(signature, given, number);
        run_reference(graph, example);
        return example;
      } catch (const Error&) {
        continue;
      }
    }
  }
  example.inputs = filled(signature, given, 16);
  return example;
}

Case case_of(const Graph& graph, const std::string& path, std::string_view contents,
             std::span<const std::string> words) {
  std::vector<std::string> all(words.begin(), words.end());
  for (const std::string& word : words_after(contents, kArguments)) {
    const auto [name, value] = runtime::split_assignment(word);
    const std::string prefix = name + "=";
    if (std::ranges::any_of(words, [&](const std::string& given) { return given.starts_with(prefix); }))
      continue;
    all.push_back(value.ends_with(".npy") ? prefix + (fs::path(path).parent_path() / value).string() : word);
  }
  Case example = case_of(graph, all);
  for (const std::string& word : words_after(contents, kTolerances)) {
    const auto [name, value] = runtime::split_assignment(word);
    (name == kEveryTensor ? example.tolerance : example.tolerances[name]) =
        runtime::parse_scalar(value, f64).as_float();
  }
  return example;
}

void save(const Case& example, const std::string& path) {
  std::string folder = fs::path(path).stem().string() + ".inputs";
  std::ranges::replace_if(folder, [](char c) { return c <= ' '; }, '_');
  const fs::path parent = fs::path(path).parent_path();
  fs::create_directories(parent / folder);

  runtime::OutputFiles files;
  std::string arguments(kArguments);
  std::string tolerances = fmt::format("{} {}={}", kTolerances, kEveryTensor, example.tolerance);
  for (const auto& [name, input] : example.inputs) {
    std::string value = fmt::format("{}/{}.npy", folder, name);
    if (const auto* array = std::get_if<runtime::Array>(&input))
      files.add(parent / value, runtime::to_npy(*array));
    if (const auto* scalar = std::get_if<Scalar>(&input)) value = to_string(*scalar);
    if (const auto* overlay = std::get_if<runtime::Overlay>(&input))
      value = fmt::format("@{}+{}", overlay->base, overlay->offset);
    arguments += fmt::format(" {}={}", name, value);
    if (example.tolerances.contains(name))
      tolerances += fmt::format(" {}={}", name, example.tolerances.at(name));
  }
  files.add(path, fmt::format("{}{}\n{}\n", example.text, arguments, tolerances));
  files.commit();
}

runtime::Arrays run_reference(const Graph& graph, const Case& example) {
  const Device device = Device::reference({example.reference_step_limit, 1});
  return runtime::run(device, device.load(graph), example.inputs).tensors;
}

std::string difference(const Case& example, const runtime::Arrays& got, const runtime::Arrays& want) {
  for (const auto& [name, array] : want) {
    const auto own = example.tolerances.find(name);
    const double tolerance = own != example.tolerances.end() ? own->second : example.tolerance;
    const std::string mismatch = runtime::compare(got.at(name), array, tolerance).mismatch;
    if (!mismatch.empty()) return name + mismatch;
  }
  return {};
}

}  // namespace heddle::fuzz
