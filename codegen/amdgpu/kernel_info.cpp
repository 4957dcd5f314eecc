#include "amdgpu/kernel_info.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <vector>

#include "rounding.hpp"

namespace heddle::amdgpu {
namespace {

constexpr uint32_t kKeepSubnormals = 3;

uint32_t granules(uint32_t count, uint32_t granule) { return divide_up(std::max(count, 1U), granule); }

/// Where the accumulation registers begin.
uint32_t accumulation_offset(const KernelInfo& kernel) { return 4 * granules(kernel.vector_registers, 4); }

/// Some bits of the descriptor, and the directive that sets them.
struct Field {
  std::string_view directive;
  uint32_t value;
  uint8_t word;
  uint8_t shift = 0;
  std::optional<uint32_t> stored = {};  // where the bits are not the directive's value
};

std::vector<Field> descriptor_fields(const KernelInfo& kernel, const Chip& chip) {
  constexpr uint8_t kRsrc3 = 11, kRsrc1 = 12, kRsrc2 = 13, kProperties = 14;
  const uint32_t vectors = unified_registers(kernel);
  const uint32_t scalar_granules = granules(kernel.scalar_registers + chip.hidden_scalar_registers, 8);
  std::vector<Field> fields = {
      {"group_segment_fixed_size", kernel.shared_bytes, 0},
      {"private_segment_fixed_size", kernel.scratch_bytes, 1},
      {"kernarg_size", kernel.argument_bytes, 2},
      {"user_sgpr_count", user_registers(kernel, chip), kRsrc2, 1},
      {"user_sgpr_kernarg_segment_ptr", 1, kProperties, 3},
      {chip.sets_up_scratch ? "enable_private_segment" : "system_sgpr_private_segment_wavefront_offset",
       kernel.scratch_bytes != 0, kRsrc2},
      {"system_sgpr_workgroup_id_x", kernel.reads_group[0], kRsrc2, 7},
      {"system_sgpr_workgroup_id_y", kernel.reads_group[1], kRsrc2, 8},
      {"system_sgpr_workgroup_id_z", kernel.reads_group[2], kRsrc2, 9},
      {"system_vgpr_workitem_id", kernel.last_thread_axis, kRsrc2, 11},
      {"next_free_vgpr", vectors, kRsrc1, 0, granules(vectors, 8) - 1},
      {"next_free_sgpr", kernel.scalar_registers, kRsrc1, 6, chip.is_rdna() ? 0 : scalar_granules - 1},
      {"float_denorm_mode_32", kKeepSubnormals, kRsrc1, 16},
      {"float_denorm_mode_16_64", kKeepSubnormals, kRsrc1, 18},
  };
  if (!chip.sets_up_scratch) fields.push_back({"user_sgpr_flat_scratch_init", 1, kProperties, 5});
  if (chip.generation != isa::Generation::Gfx12) {
    // IEEE mode is off, so that v_min and v_max pass over a signalling NaN, as they always do on gfx12.
    fields.insert(fields.end(), {{"dx10_clamp", 1, kRsrc1, 21}, {"ieee_mode", 0, kRsrc1, 23}});
  }
  if (chip.is_rdna()) {
    fields.insert(fields.end(), {{"wavefront_size32", 1, kProperties, 10},
                                 {"workgroup_processor_mode", 0, kRsrc1, 29},
                                 {"memory_ordered", 1, kRsrc1, 30},
                                 {"forward_progress", 1, kRsrc1, 31}});
  } else {
    fields.push_back(
        {"accum_offset", accumulation_offset(kernel), kRsrc3, 0, accumulation_offset(kernel) / 4 - 1});
  }
  return fields;
}

class MsgpackWriter {
 public:
  void map(uint32_t entries) { header(entries, 0x80, 0xde); }
  void array(uint32_t items) { header(items, 0x90, 0xdc); }
  void end() {}
  void key(std::string_view name) { text(name); }
  void flag(bool value) { big_endian(value ? 0xc3 : 0xc2, 1); }

  void number(uint32_t value) {
    if (value >= 128) big_endian(value < 0x10000 ? 0xcd : 0xce, 1);
    big_endian(value, value < 128 ? 1 : value < 0x10000 ? 2 : 4);
  }

  void text(std::string_view value) {
    big_endian(value.size() < 32 ? 0xa0 | value.size() : 0xdb, 1);
    if (value.size() >= 32) big_endian(value.size(), 4);
    out += value;
  }

  std::string out;

 private:
  void header(uint32_t count, uint32_t short_tag, uint32_t long_tag) {
    big_endian(count < 16 ? short_tag | count : long_tag, 1);
    if (count >= 16) big_endian(count, 2);
  }

  void big_endian(uint32_t value, int bytes) {
    while (bytes-- > 0) out += static_cast<char>(value >> 8 * bytes);
  }
};

/// Writes YAML in flow style, an entry to a line.
class YamlWriter {
 public:
  void map(uint32_t /*entries*/) { open('{', '}'); }
  void array(uint32_t /*items*/) { open('[', ']'); }
  void flag(bool value) { item(value ? "true" : "false"); }
  void number(uint32_t value) { item(fmt::to_string(value)); }
  // The tag keeps a kernel named "true" or "nan" a string.
  void text(std::string_view value) { item(fmt::format("!str '{}'", value)); }

  void key(std::string_view name) {
    item(fmt::format("{}: ", name));
    separator_ = Separator::None;
  }

  void end() {
    out += closers_.back();
    closers_.pop_back();
    separator_ = Separator::Comma;
  }

  std::string out;

 private:
  enum class Separator : uint8_t { None, Line, Comma };

  void open(char opener, char closer) {
    item({&opener, 1});
    closers_ += closer;
    separator_ = Separator::Line;
  }

  void item(std::string_view value) {
    if (separator_ == Separator::Comma) out += ',';
    if (separator_ != Separator::None)
      fmt::format_to(std::back_inserter(out), "\n{:{}}", "", 2 * closers_.size());
    out += value;
    separator_ = Separator::Comma;
  }

  std::string closers_;
  Separator separator_ = Separator::None;
};

template <class Writer>
std::string write_metadata(const KernelInfo& kernel, const Chip& chip) {
  Writer writer;
  const auto number = [&](std::string_view key, uint32_t value) {
    writer.key(key);
    writer.number(value);
  };
  const auto text = [&](std::string_view key, std::string_view value) {
    writer.key(key);
    writer.text(value);
  };
  writer.map(3);
  writer.key("amdhsa.kernels");
  writer.array(1);
  writer.map(kernel.required_threads ? 16 : 15);
  if (!chip.is_rdna()) number(".agpr_count", kernel.accumulation_registers);
  writer.key(".args");
  writer.array(kernel.arguments.size());
  for (const ArgumentInfo& argument : kernel.arguments) {
    const bool is_pointer = argument.kind == ArgumentInfo::kPointer;
    writer.map(is_pointer ? 4 : 3);
    if (is_pointer) text(".address_space", "global");
    number(".offset", argument.offset);
    number(".size", argument.size);
    text(".value_kind", argument.kind);
    writer.end();
  }
  writer.end();
  number(".group_segment_fixed_size", kernel.shared_bytes);
  number(".kernarg_segment_align", 8);
  number(".kernarg_segment_size", kernel.argument_bytes);
  number(".max_flat_workgroup_size", kernel.threads);
  text(".name", kernel.name);
  number(".private_segment_fixed_size", kernel.scratch_bytes);
  if (kernel.required_threads) {
    writer.key(".reqd_workgroup_size");
    writer.array(3);
    for (const uint32_t size : *kernel.required_threads) writer.number(size);
    writer.end();
  }
  number(".sgpr_count", kernel.scalar_registers + chip.hidden_scalar_registers);
  number(".sgpr_spill_count", kernel.spilled_scalars);
  text(".symbol", kernel.name + ".kd");
  writer.key(".uses_dynamic_stack");
  writer.flag(false);
  number(".vgpr_count", unified_registers(kernel));
  number(".vgpr_spill_count", kernel.spilled_vectors);
  number(".wavefront_size", chip.wave_size());
  if (chip.is_rdna()) number(".workgroup_processor_mode", 0);
  writer.end();
  writer.end();
  text("amdhsa.target", target_id(chip));
  writer.key("amdhsa.version");
  writer.array(2);
  writer.number(1);
  writer.number(2);
  writer.end();
  writer.end();
  return std::move(writer.out);
}

}  // namespace

uint32_t group_id_registers(const KernelInfo& kernel, const Chip& chip) {
  return chip.group_ids == GroupIds::InTrapRegisters ? 0 : std::ranges::count(kernel.reads_group, true);
}

uint32_t user_registers(const KernelInfo& kernel, const Chip& chip) {
  if (chip.group_ids == GroupIds::BelowRegister16) return 16 - group_id_registers(kernel, chip);
  return chip.sets_up_scratch ? 2 : 4;
}

uint32_t unified_registers(const KernelInfo& kernel) {
  return kernel.accumulation_registers == 0 ? kernel.vector_registers
                                            : accumulation_offset(kernel) + kernel.accumulation_registers;
}

std::string target_id(const Chip& chip) { return fmt::format("amdgcn-amd-amdhsa--{}", chip.name); }

std::string descriptor_bytes(const KernelInfo& kernel, const Chip& chip, uint64_t entry_offset) {
  std::array<uint32_t, kDescriptorBytes / 4> words{};
  words[4] = static_cast<uint32_t>(entry_offset);
  words[5] = static_cast<uint32_t>(entry_offset >> 32);
  for (const Field& field : descriptor_fields(kernel, chip))
    words[field.word] |= field.stored.value_or(field.value) << field.shift;
  std::string bytes(kDescriptorBytes, '\0');
  std::memcpy(bytes.data(), words.data(), bytes.size());
  return bytes;
}

std::string descriptor_directives(const KernelInfo& kernel, const Chip& chip) {
  std::string out;
  for (const Field& field : descriptor_fields(kernel, chip))
    fmt::format_to(std::back_inserter(out), "\t\t.amdhsa_{} {}\n", field.directive, field.value);
  return out;
}

std::string metadata_msgpack(const KernelInfo& kernel, const Chip& chip) {
  return write_metadata<MsgpackWriter>(kernel, chip);
}

std::string metadata_yaml(const KernelInfo& kernel, const Chip& chip) {
  return write_metadata<YamlWriter>(kernel, chip);
}

}  // namespace heddle::amdgpu
