#include "ptx/interface.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "matrix_instructions.hpp"
#include "ptx/memory.hpp"
#include "ptx/tensor_map.hpp"
#include "ptx/text.hpp"

namespace heddle::ptx {
namespace {

using linear::Symbol;

constexpr uint32_t kMaxStaticShared = 48 * 1024;
constexpr uint32_t kMaxArgumentBytes = 4096;

std::string identifier(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::string legal(name);
  for (char& c : legal) {
    if (!is_digit(c) && !(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z')) c = '_';
  }
  return legal;
}

std::string entry_name(std::string_view kernel) {
  // ptxas takes the names of instructions as names of kernels, but not these.
  static constexpr std::array<std::string_view, 6> kTaken = {"",           "_", "WARP_SZ", "function_name",
                                                             "inlined_at", "A7"};
  const std::string name = identifier(kernel);
  const bool taken = std::ranges::count(kTaken, name) != 0;
  return taken || (name[0] >= '0' && name[0] <= '9') ? "kernel_" + name : name;
}

/// Whether the entry declares it, and not the module.
bool is_own(const Symbol& symbol) { return address_type(symbol.space) == u32 && !symbol.is_external; }

void declare(std::string& text, const Symbol& symbol, std::string_view name) {
  const auto out = std::back_inserter(text);
  const std::string_view linkage = is_own(symbol) ? "\t" : symbol.is_external ? ".extern " : ".visible ";
  const bool is_unsized = symbol.is_external && symbol.bytes == 0;
  fmt::format_to(out, "{}{} .align {} .b8 {}[{}]", linkage, state_space(symbol.space), symbol.alignment, name,
                 is_unsized ? "" : fmt::to_string(std::max<uint64_t>(symbol.bytes, 1)));
  if (!symbol.is_external && !symbol.contents.empty()) {
    for (std::string_view before = " = {"; const char byte : symbol.contents) {
      fmt::format_to(out, "{}{}", before, static_cast<uint8_t>(byte));
      before = ", ";
    }
    text += '}';
  }
  text += ";\n";
}

}  // namespace

Interface::Interface(const linear::Program& program, const Target& target)
    : program_(program), target_(target), entry_(program.foreign ? program.name : entry_name(program.name)) {
  if (!program.foreign && program.argument_bytes > kMaxArgumentBytes) {
    throw Error({program.file}, fmt::format("the arguments take {} bytes, and {} allows {}",
                                            program.argument_bytes, target.name, kMaxArgumentBytes));
  }
  for (const linear::Instruction& i : program.instructions) {
    has_fp8_products_ |= i.kind == linear::Kind::Mma && is_narrow(describe(i.matrix).a.type) &&
                         is_float(describe(i.matrix).a.type);
    has_async_copies_ |= i.kind == linear::Kind::AsyncCopy;
    if ((i.kind == linear::Kind::WarpgroupMma && !target.has_warpgroup_products) ||
        (i.kind == linear::Kind::BulkCopy && !target.has_bulk_copies)) {
      throw Error({program.file, i.place.line, i.place.column},
                  fmt::format("{} has no warpgroup products and no bulk copies", target.name));
    }
  }
  if (!program.foreign && shared_bytes() > target.shared_bytes) {
    throw Error({program.file},
                fmt::format("the kernel needs {} bytes of shared memory with its mbarriers, and {} has {}",
                            shared_bytes(), target.name, target.shared_bytes));
  }
  name_symbols();
}

/// The module's symbols keep their names. The entry's own may have come from several functions, and must hide
/// nothing that it uses.
void Interface::name_symbols() {
  if (program_.symbols.empty()) return;
  std::unordered_set<std::string> taken = {entry_, shared_array()};
  for (const Symbol& symbol : program_.symbols) {
    if (!is_own(symbol)) taken.insert(symbol.name);
  }
  if (program_.foreign) {
    for (const Foreign::Declared& declared : program_.foreign->parameters) taken.insert(declared.name);
  }
  for (const Symbol& symbol : program_.symbols) {
    std::string name = is_own(symbol) ? entry_name(symbol.name) : symbol.name;
    while (is_own(symbol) && !taken.insert(name).second) name += fmt::format("_{}", symbols_.size());
    symbols_.push_back(std::move(name));
  }
}

uint32_t Interface::dynamic_shared_bytes() const {
  return !program_.foreign && shared_bytes() > kMaxStaticShared ? shared_bytes() : 0;
}

uint32_t Interface::shared_bytes() const {
  return program_.tensor_maps.empty() ? program_.shared_bytes : mbarriers_offset() + 8 * kMbarriers;
}

std::string Interface::tensor_map(uint32_t index) const {
  return fmt::format("{}_param_{}", entry_, program_.arguments.size() + index);
}

std::string Interface::argument(uint32_t index) const {
  if (!program_.foreign) return fmt::format("[{}_param_{}]", entry_, index);
  const linear::Argument& field = program_.arguments[index];
  const auto& declared = program_.foreign->parameters;
  const auto after = std::ranges::upper_bound(declared, field.offset, {}, &Foreign::Declared::offset);
  if (after == declared.begin() || field.offset + size_of(field.type) > after[-1].offset + after[-1].bytes) {
    throw Error({program_.file}, fmt::format("'{}' lies in no parameter of '{}'", field.name, entry_));
  }
  const uint32_t offset = field.offset - after[-1].offset;
  return offset == 0 ? fmt::format("[{}]", after[-1].name) : fmt::format("[{}+{}]", after[-1].name, offset);
}

/// The first version of the ISA that knows the chip has all that the back end chooses itself, but for a
/// cp.async that a predicate fills with zeros, wgmma, bulk copies and products of fp8.
std::string_view Interface::version() const {
  if (target_.name != "sm_80" && target_.name != "sm_90") {
    throw Error(fmt::format("the PTX back end knows sm_80 and sm_90, not {}", target_.name));
  }
  std::string_view least = needs_hopper() ? ".version 8.0" : ".version 7.8";
  if (has_fp8_products_) least = ".version 8.4";
  if (target_.name == "sm_80") least = has_async_copies_ ? ".version 7.5" : ".version 7.0";
  if (!program_.foreign) return least;
  for (const std::string_view directive : program_.foreign->directives) {
    if (directive.starts_with(".version ") && (directive.size() > least.size() || directive > least))
      return directive;
  }
  return least;
}

void Interface::write_parameters(std::string& text) const {
  const auto out = std::back_inserter(text);
  if (program_.foreign) {
    for (const auto& all = program_.foreign->parameters; const Foreign::Declared& declared : all) {
      fmt::format_to(out, "\t.param {} {}{}{}\n", declared.type, declared.name,
                     declared.is_array ? fmt::format("[{}]", declared.bytes) : "",
                     &declared != &all.back() ? "," : "");
    }
    return;
  }
  const size_t maps = program_.tensor_maps.size();
  for (size_t i = 0; i < program_.arguments.size(); ++i) {
    const linear::Argument& argument = program_.arguments[i];
    fmt::format_to(out, "\t.param {}{} {}_param_{}{}  // {}\n", in_memory(argument.type),
                   argument.is_pointer ? " .ptr .global .align 1" : "", entry_, i,
                   i + 1 < program_.arguments.size() + maps ? "," : "", identifier(argument.name));
  }
  for (uint32_t i = 0; i < maps; ++i) {
    fmt::format_to(out, "\t.param .align {} .b8 {}[{}]{}  // a tensor map of {}\n", TensorMap::kAlignment,
                   tensor_map(i), sizeof(TensorMap), i + 1 < maps ? "," : "",
                   identifier(program_.tensor_maps[i].tensor));
  }
}

void Interface::write_directives(std::string& text) const {
  const auto out = std::back_inserter(text);
  const auto most_threads = program_.foreign ? program_.foreign->most_threads : std::nullopt;
  bool has_bound = false;
  if (program_.foreign) {
    for (const std::string& directive : program_.foreign->directives) {
      const bool is_bound = directive.starts_with(".maxntid");
      has_bound |= is_bound;
      if (directive.starts_with(".version") || directive.starts_with(".extern") ||
          directive.starts_with(".reqntid"))
        continue;
      if (!is_bound || most_threads) text.append(directive).append("\n");
    }
  }
  const auto [x, y, z] = program_.threads;
  if (!most_threads) {
    fmt::format_to(out, ".reqntid {}, {}, {}\n", x, y, z);
  } else if (!has_bound && *most_threads < kMaxThreads) {
    fmt::format_to(out, ".maxntid {}, 1, 1\n", *most_threads);
  }
}

std::string Interface::header(bool uses_shared_array) const {
  std::string text = fmt::format("{}\n.target {}{}\n.address_size 64\n\n", version(), target_.name,
                                 program_.products.empty() ? "" : "a");
  const auto declare_all = [&](bool own) {
    const bool is_dynamic = dynamic_shared_bytes() != 0;
    if (uses_shared_array && own != is_dynamic) {
      // Hopper's engines swizzle the address itself, in a pattern of up to 1024 bytes.
      declare(
          text,
          {{}, Space::Shared, needs_hopper() ? 1024U : 16U, is_dynamic ? 0 : shared_bytes(), {}, is_dynamic},
          shared_array());
    }
    for (size_t i = 0; i < symbols_.size(); ++i) {
      if (is_own(program_.symbols[i]) == own) declare(text, program_.symbols[i], symbols_[i]);
    }
  };
  declare_all(false);
  if (program_.foreign) {
    for (const std::string& directive : program_.foreign->directives) {
      if (directive.starts_with(".extern")) text.append(directive).append("\n");
    }
  }
  text.append(".visible .entry ").append(entry_).append("(\n");
  write_parameters(text);
  text += ")\n";
  write_directives(text);
  text += "{\n";
  declare_all(true);
  return text;
}

}  // namespace heddle::ptx
