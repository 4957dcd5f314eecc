#include "cli/foreign.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "heddle/views.hpp"
#include "sim/amdgpu/simulator.hpp"
#include "sim/ptx/simulator.hpp"

namespace heddle::cli {
namespace {

struct Field {
  uint32_t offset = 0;
  uint32_t size = 0;
};

/// What a file says of one of its kernels.
struct Listing {
  std::string name;
  std::string target;
  std::vector<Field> fields;
  uint32_t argument_bytes = 0;
};

template <class Listed, class Fields>
std::vector<Listing> listings_of(const std::vector<Listed>& kernels, Fields Listed::* fields) {
  std::vector<Listing> listings;
  for (const Listed& kernel : kernels) {
    listings.push_back({kernel.name, kernel.target, {}, kernel.argument_bytes});
    for (const auto& field : kernel.*fields) listings.back().fields.push_back({field.offset, field.size});
  }
  return listings;
}

Listing chosen_kernel(const Options& options, const Source& source) {
  const std::vector<Listing> listings =
      source.kind() == Source::Kind::Ptx
          ? listings_of(sim::list_ptx_kernels(source.bytes(), source.path()), &sim::PtxKernel::parameters)
          : listings_of(sim::list_amdgpu_kernels(source.bytes(), source.path()),
                        &sim::AmdgpuKernel::arguments);
  if (listings.empty()) throw Error({source.path()}, "the file holds no kernel");
  if (listings.size() == 1 && options.kernel.empty()) return listings.front();
  std::vector<std::string> names;
  for (const Listing& listing : listings) {
    if (listing.name == options.kernel) return listing;
    names.push_back(listing.name);
  }
  const std::string fault = options.kernel.empty() ? "the file holds several kernels"
                                                   : fmt::format("there is no kernel '{}'", options.kernel);
  throw Error({source.path()},
              fmt::format("{}; with --kernel, pick one of {}", fault, fmt::join(names, ", ")));
}

/// The target of that name, or else one of the file's family: its engine reads the rest from the code.
const Target& target_for(const Listing& listing, const Source& source) {
  const std::span<const Target> all = Target::all();
  const auto named = std::ranges::find(all, listing.target, &Target::name);
  const Target::Family family =
      source.kind() == Source::Kind::Ptx ? Target::Family::Ptx : Target::Family::Amdgpu;
  return named != all.end() && named->family == family ? *named
                                                       : *std::ranges::find(all, family, &Target::family);
}

std::array<int64_t, 3> parse_sizes(std::string_view flag, std::string_view text) {
  std::array<int64_t, 3> sizes{1, 1, 1};
  std::string_view rest = text;
  try {
    for (int64_t& size : sizes) {
      const size_t comma = rest.find(',');
      size = runtime::parse_scalar(rest.substr(0, comma), i64).as_integer();
      if (comma == std::string_view::npos) return sizes;
      rest.remove_prefix(comma + 1);
    }
    throw Error("there are only three axes");
  } catch (const Error& error) {
    throw UsageError(fmt::format("{} takes X, X,Y or X,Y,Z: {}", flag, error.message()));
  }
}

Dim3 parse_threads(const Options& options) {
  const auto [x, y, z] = parse_sizes("--threads", options.threads);
  if (std::min({x, y, z}) < 1 || std::max({x, y, z}) > kMaxThreads || x * y * z > kMaxThreads) {
    throw Error({options.file},
                fmt::format("a workgroup has 1 to {} threads, not {} x {} x {}", kMaxThreads, x, y, z));
  }
  return {static_cast<uint32_t>(x), static_cast<uint32_t>(y), static_cast<uint32_t>(z)};
}

/// `TYPE:VALUE`, or a tensor.
runtime::Input parse_typed(const std::string& text) {
  const size_t colon = text.find(':');
  const std::optional<Type> type =
      colon == std::string::npos ? std::nullopt : type_named(text.substr(0, colon));
  if (type) return runtime::parse_scalar(text.substr(colon + 1), *type);
  if (text.find_first_not_of("0123456789+-.e") == std::string::npos)
    throw Error(fmt::format("a scalar needs its type, as in i32:{0} or f32:{0}", text));
  return runtime::parse_tensor(text);
}

runtime::Inputs parse_positional(const Options& options, const Listing& listing) {
  std::map<std::string, std::string> texts;
  for (const std::string& word : options.arguments) {
    const auto [place, is_new] = texts.insert(runtime::split_assignment(word));
    if (!is_new) throw Error({options.file}, fmt::format("{} is given twice", place->first));
  }
  const std::string takes =
      fmt::format("{} takes {} arguments, named from arg0 on", listing.name, listing.fields.size());
  runtime::Inputs inputs;
  for (size_t i = 0; i < listing.fields.size(); ++i) {
    const std::string name = fmt::format("arg{}", i);
    const auto text = texts.extract(name);
    if (text.empty()) throw Error({options.file}, fmt::format("{} is missing: {}", name, takes));
    try {
      inputs.emplace(name, parse_typed(text.mapped()));
    } catch (const Error& error) {
      if (!error.location().file.empty()) throw;
      throw Error({options.file}, fmt::format("for {}, {}", name, error.message()));
    }
  }
  if (!texts.empty())
    throw Error({options.file}, fmt::format("there is no {}: {}", texts.begin()->first, takes));
  return inputs;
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

}  // namespace

ForeignLaunch foreign_launch(const Options& options, const Source& source) {
  const Listing listing = chosen_kernel(options, source);
  if (options.grid.empty() || options.threads.empty())
    throw UsageError("PTX or a code object needs --grid and --threads");
  if (options.verify || options.on == "reference")
    throw UsageError("the reference runs graphs, and neither PTX nor a code object");

  Graph header{.name = listing.name, .file = source.path(), .threads = parse_threads(options)};
  std::ranges::transform(parse_sizes("--grid", options.grid), header.grid.begin(),
                         [&](int64_t count) { return header.exprs.integer(i64, count); });

  runtime::Inputs inputs = parse_positional(options, listing);
  ArgumentLayout layout{.bytes = listing.argument_bytes};
  for (const Field& field : listing.fields) {
    const std::string name = fmt::format("arg{}", layout.slots.size());
    const ParameterId parameter = declare(header, name, inputs.at(name));
    const Type type = header[parameter].type;
    if (size_of(type) != field.size || field.offset > layout.bytes ||
        field.size > layout.bytes - field.offset) {
      throw Error(
          {source.path()},
          fmt::format("{} of {} takes {} bytes, but {} has {}", name, listing.name, field.size,
                      header[parameter].tensor ? "a tensor's address" : name_of(type), size_of(type)));
    }
    layout.slots.push_back(
        {name, type, field.offset, layout.formulas.add(header, header.value_of(parameter))});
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
