#include "cli/foreign.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "heddle/views.hpp"
#include "sim/amdgpu/simulator.hpp"
#include "sim/ptx/simulator.hpp"

namespace heddle::cli {
namespace {

struct Field {
  uint32_t offset = 0;
  uint32_t size = 0;
  bool is_struct = false;
};

/// What a file says of one of its kernels.
struct Listing {
  std::string name;
  std::string target;
  std::vector<Field> fields;
  uint32_t argument_bytes = 0;
};

std::string what_it_takes(const Listing& listing) {
  return fmt::format("{} takes {} arguments, named from arg0 on", listing.name, listing.fields.size());
}

template <class Listed, class Fields>
Listing listing_of(const Listed& kernel, Fields Listed::* fields) {
  Listing listing{kernel.name, kernel.target, {}, kernel.argument_bytes};
  for (const auto& field : kernel.*fields) {
    listing.fields.push_back({field.offset, field.size});
    if constexpr (std::same_as<Listed, sim::PtxKernel>) listing.fields.back().is_struct = field.type == "b8";
  }
  return listing;
}

Listing chosen_kernel(const Options& options, const Source& source) {
  if (source.kind() == Source::Kind::Ptx) {
    const std::string& name = source.module().kernel(options.kernel).name;
    return listing_of(sim::find_ptx_kernel(source.bytes(), source.path(), name), &sim::PtxKernel::parameters);
  }
  const std::vector<sim::AmdgpuKernel> kernels = sim::list_amdgpu_kernels(source.bytes(), source.path());
  if (kernels.empty()) throw Error({source.path()}, "the file holds no kernel");
  std::vector<std::string> names;
  for (const sim::AmdgpuKernel& kernel : kernels) {
    if (options.kernel.empty() ? kernels.size() == 1 : kernel.name == options.kernel)
      return listing_of(kernel, &sim::AmdgpuKernel::arguments);
    names.push_back(kernel.name);
  }
  const std::string fault = options.kernel.empty() ? "the file holds several kernels"
                                                   : fmt::format("there is no kernel '{}'", options.kernel);
  throw Error({source.path()},
              fmt::format("{}; with --kernel, pick one of {}", fault, fmt::join(names, ", ")));
}

/// The target of that name, or else one of the file's family: its engine reads the rest from the code.
const Target& target_for(const Listing& listing, const Source& source) {
  const std::span<const Target> all = Target::all();
  const std::string name = listing.target == "sm_90a" ? "sm_90" : listing.target;
  const auto named = std::ranges::find(all, name, &Target::name);
  const Target::Family family =
      source.kind() == Source::Kind::Ptx ? Target::Family::Ptx : Target::Family::Amdgpu;
  return named != all.end() && named->family == family ? *named
                                                       : *std::ranges::find(all, family, &Target::family);
}

/// `TYPE:VALUE`, or a tensor.
runtime::Input parse_typed(const std::string& text) {
  const size_t colon = text.find(':');
  const std::optional<Type> type =
      colon == std::string::npos ? std::nullopt : type_named(text.substr(0, colon));
  if (type) return runtime::parse_scalar(text.substr(colon + 1), *type);
  if (text.find_first_not_of("0123456789+-.e") == std::string::npos)
    throw Error(fmt::format("a scalar needs its type, as in i32:{0} or f32:{0}", text));
  if (text == "zeros") throw Error("the code does not say how large this tensor is, so give a .npy file");
  return runtime::parse_tensor(text);
}

/// A value, and where it goes.
struct Given {
  std::string name;
  size_t parameter = 0;
  std::optional<uint32_t> offset;  // into the parameter; none for the whole of it
  std::string text;
};

/// `argN=VALUE`, or `argN_OFFSET=VALUE` for a field.
Given read_word(const Options& options, const Listing& listing, const std::string& word) {
  auto [name, text] = runtime::split_assignment(word);
  for (size_t i = 0; i < listing.fields.size(); ++i) {
    const std::string stem = fmt::format("arg{}", i);
    if (name == stem) return {name, i, {}, text};
    uint32_t offset = 0;
    if (!name.starts_with(stem + '_')) continue;
    std::from_chars(name.data() + stem.size() + 1, name.data() + name.size(), offset);
    if (name == fmt::format("{}_{}", stem, offset)) return {name, i, offset, text};
  }
  throw Error({options.file}, fmt::format("there is no {}: {}", name, what_it_takes(listing)));
}

/// In the order of the argument bytes.
std::vector<Given> read_words(const Options& options, const Listing& listing) {
  std::vector<Given> words;
  for (const std::string& word : options.arguments) {
    Given given = read_word(options, listing, word);
    if (std::ranges::count(words, given.name, &Given::name) != 0)
      throw Error({options.file}, fmt::format("{} is given twice", given.name));
    words.push_back(std::move(given));
  }
  for (size_t i = 0; i < listing.fields.size(); ++i) {
    if (!listing.fields[i].is_struct && std::ranges::count(words, i, &Given::parameter) == 0)
      throw Error({options.file}, fmt::format("arg{} is missing: {}", i, what_it_takes(listing)));
  }
  std::ranges::sort(words, {}, [](const Given& given) { return std::pair(given.parameter, given.offset); });
  return words;
}

runtime::Input parse_given(const Options& options, const Given& given) {
  try {
    return parse_typed(given.text);
  } catch (const Error& error) {
    if (!error.location().file.empty()) throw;
    throw Error({options.file}, fmt::format("for {}, {}", given.name, error.message()));
  }
}

/// An overlay gets no extent, since nothing says how far it reaches.
ParameterId declare(Graph& header, const std::string& name, const runtime::Input& input) {
  if (const auto* scalar = std::get_if<Scalar>(&input)) return header.parameters.add({name, scalar->type});
  const auto* array = std::get_if<runtime::Array>(&input);
  std::vector<Expr> extents;
  for (const uint64_t extent : array != nullptr ? array->shape : std::vector<uint64_t>{0}) {
    extents.push_back(header.exprs.integer(i64, static_cast<int64_t>(extent)));
  }
  if (extents.empty()) extents.push_back(header.exprs.integer(i64, 1));
  return header[add_tensor(header, name, array != nullptr ? array->element : u8, extents)].parameter;
}

/// Where a value lies in the argument bytes. It must fit its parameter, after the slots so far.
uint32_t offset_of(const Given& given, const Parameter& value, const Listing& listing,
                   const ArgumentLayout& layout, const Source& source) {
  const Field& field = listing.fields[given.parameter];
  const uint64_t size = size_of(value.type), offset = uint64_t{field.offset} + given.offset.value_or(0);
  if ((given.offset ? *given.offset + size > field.size : size != field.size) ||
      offset + size > layout.bytes) {
    throw Error({source.path()},
                fmt::format("arg{} of {} takes {} bytes, but {} has {}{}", given.parameter, listing.name,
                            field.size, value.tensor ? "a tensor's address" : name_of(value.type), size,
                            given.offset      ? fmt::format(" from byte {} on", *given.offset)
                            : field.is_struct ? fmt::format("; give its fields as {}_OFFSET", given.name)
                                              : ""));
  }
  if (!layout.slots.empty() && offset < layout.slots.back().offset + size_of(layout.slots.back().type))
    throw Error({source.path()}, fmt::format("{} overlaps {}", given.name, layout.slots.back().name));
  return static_cast<uint32_t>(offset);
}

}  // namespace

Code loadable(const Source& source, Code code) {
  if (code.bytes.find(".extern .global") == std::string::npos &&
      code.bytes.find(".extern .const") == std::string::npos)
    return code;
  const size_t target = code.bytes.find("sm_");
  const std::string name = code.bytes.substr(target, code.bytes.find('\n', target) - target);
  code.bytes = source.module().replace(std::span(&code, 1), name);
  code.origins.clear();
  code.source_file = fmt::format("{} as compiled", source.path());
  return code;
}

ForeignLaunch foreign_launch(const Options& options, const Source& source) {
  const Listing listing = chosen_kernel(options, source);
  if (options.grid.empty() || options.threads.empty())
    throw UsageError("PTX or a code object needs --grid and --threads");
  if (source.kind() != Source::Kind::Ptx && (options.verify || options.on == "reference"))
    throw UsageError("the reference runs graphs and PTX, but no code object");

  Graph header{
      .name = listing.name, .file = source.path(), .threads = parse_threads(options, options.threads)};
  std::ranges::transform(parse_sizes("--grid", options.grid), header.grid.begin(),
                         [&](int64_t count) { return header.exprs.integer(i64, count); });

  runtime::Inputs inputs;
  ArgumentLayout layout{.bytes = listing.argument_bytes};
  for (const Field& field : listing.fields) layout.starts.push_back(field.offset);
  for (const Given& given : read_words(options, listing)) {
    const ParameterId parameter =
        declare(header, given.name, inputs[given.name] = parse_given(options, given));
    const uint32_t offset = offset_of(given, header[parameter], listing, layout, source);
    layout.slots.push_back({given.name, header[parameter].type, offset,
                            layout.formulas.add(header, header.value_of(parameter))});
  }

  Code code{.bytes = source.bytes(),
            .entry = listing.name,
            .dynamic_shared_bytes = options.shared,
            .source_file = source.path()};
  ForeignLaunch launch{{target_for(listing, source), std::move(code), Signature(header), std::move(layout)},
                       std::move(inputs)};
  runtime::complete(launch.kernel.signature, launch.inputs);
  return launch;
}

}  // namespace heddle::cli
