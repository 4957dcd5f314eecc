#include "fuzz/case.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "heddle/serialize.hpp"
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

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    pieces.push_back(text.substr(0, text.find_first_of(separators)));
    text.remove_prefix(std::min(pieces.back().size() + 1, text.size()));
  }
  return pieces;
}

// Empty unless the line is the label and NAME=VALUE words, since prose may begin in the same way.
std::vector<std::string> assignments_on(std::string_view line, std::string_view label) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t\xEF\xBB\xBF"), line.size()));
  if (!line.starts_with(label)) return {};
  std::vector<std::string> words;
  for (const std::string_view word : split(line.substr(label.size()), " \t\r")) {
    if (word.empty()) continue;
    if (word.find('=') == std::string_view::npos) return {};
    words.emplace_back(word);
  }
  return words;
}

std::vector<std::string> words_after(std::string_view contents, std::string_view label) {
  std::vector<std::string> words;
  for (const std::string_view line : split(contents, "\n"))
    std::ranges::move(assignments_on(line, label), std::back_inserter(words));
  return words;
}

std::string without_settings(std::string_view text) {
  std::string rest;
  for (const std::string_view line : split(text, "\n")) {
    if (assignments_on(line, kArguments).empty() && assignments_on(line, kTolerances).empty())
      rest += fmt::format("{}\n", line);
  }
  return rest;
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  if (!folder.empty()) fs::create_directories(folder, error);
  if (error) throw Error({folder}, fmt::format("cannot make this folder: {}", error.message()));
}

double tolerance_of(const Case& example, const std::string& tensor) {
  const auto own = example.tolerances.find(tensor);
  return own != example.tolerances.end() ? own->second : example.tolerance;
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

std::vector<std::string> arguments_in(const std::string& path, std::string_view contents) {
  std::vector<std::string> words = words_after(contents, kArguments);
  for (std::string& word : words) {
    const auto [name, value] = runtime::split_assignment(word);
    if (value.ends_with(".npy")) word = name + "=" + (fs::path(path).parent_path() / value).string();
  }
  return words;
}

Case case_of(const Graph& graph, const std::string& path, std::string_view contents,
             std::span<const std::string> words) {
  std::vector<std::string> all(words.begin(), words.end());
  for (const std::string& word : arguments_in(path, contents)) {
    const std::string prefix = word.substr(0, word.find('=') + 1);
    if (std::ranges::none_of(words, [&](const std::string& given) { return given.starts_with(prefix); }))
      all.push_back(word);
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
  const bool is_yaml = path.ends_with(".yaml") || path.ends_with(".yml");
  std::string text = is_yaml ? to_yaml(parse(example.text)) : example.text;
  if (!example.inputs.empty()) text = without_settings(text);
  runtime::OutputFiles files;
  if (std::error_code ignored; fs::is_other(path, ignored)) return files.add(path, text);

  std::string folder = fs::path(path).stem().string() + ".inputs";
  std::ranges::replace_if(folder, [](unsigned char c) { return c <= ' '; }, '_');
  if (folder.starts_with('@')) folder.insert(0, "./");
  const fs::path parent = fs::path(path).parent_path();
  make_folder(parent);

  // A test that greps sees these comments too, so they hold as little as they can.
  std::string arguments;
  std::string tolerances;
  for (const auto& [name, input] : example.inputs) {
    std::string value = fmt::format("{}/{}.npy", folder, name);
    if (const auto* array = std::get_if<runtime::Array>(&input)) {
      make_folder(parent / folder);
      files.add(parent / value, runtime::to_npy(*array));
    }
    if (const auto* overlay = std::get_if<runtime::Overlay>(&input))
      value = fmt::format("@{}+{}", overlay->base, overlay->offset);
    if (const auto* scalar = std::get_if<Scalar>(&input)) {
      value = to_string(*scalar);
    } else {
      tolerances += fmt::format(" {}={}", name, tolerance_of(example, name));
    }
    arguments += fmt::format(" {}={}", name, value);
  }
  if (!arguments.empty()) text += fmt::format("{}{}\n", kArguments, arguments);
  if (!tolerances.empty()) text += fmt::format("{}{}\n", kTolerances, tolerances);
  files.add(path, text);
  files.commit();
}

runtime::Arrays run_reference(const Graph& graph, const Case& example) {
  const Device device = Device::reference({example.reference_step_limit, 1});
  return runtime::run(device, device.load(graph), example.inputs).tensors;
}

std::string difference(const Case& example, const runtime::Arrays& got, const runtime::Arrays& want) {
  for (const auto& [name, array] : want) {
    const std::string mismatch = runtime::compare(got.at(name), array, tolerance_of(example, name)).mismatch;
    if (!mismatch.empty()) return name + mismatch;
  }
  return {};
}

}  // namespace heddle::fuzz
