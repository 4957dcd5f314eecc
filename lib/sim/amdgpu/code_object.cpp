#include "sim/amdgpu/code_object.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "heddle/error.hpp"
#include "sim/amdgpu/msgpack.hpp"

namespace heddle::sim::amdgpu {
namespace {

constexpr uint64_t kMaxImageBytes = 256 << 20;
constexpr uint32_t kMaxArgumentBytes = 1 << 20;
constexpr uint32_t kMaxScratchBytes = 128 << 10;  // CDNA's limit for a wave, shared among 64 lanes
constexpr uint8_t kHsaAbi = 64;
constexpr uint32_t kMetadataNote = 32;
constexpr uint32_t kRdnaSgprs = 106;  // every wave has them all
constexpr uint32_t kAbsolute64 = 3, kRelative64 = 13;

struct RawDescriptor {
  uint32_t shared_bytes, scratch_bytes, kernarg_bytes, reserved0;
  uint64_t entry_offset;
  std::array<uint32_t, 5> reserved1;
  uint32_t rsrc3, rsrc1, rsrc2;
  uint16_t properties, preload;
  uint32_t reserved2;
};
static_assert(sizeof(RawDescriptor) == 64);

struct Symbol {
  std::string_view name;
  uint64_t address = 0;
  uint64_t size = 0;
  bool defined = false;
};

uint32_t field(uint32_t bits, unsigned low, unsigned width) { return bits >> low & ((1U << width) - 1); }
uint64_t padded(uint64_t size) { return (size + 3) / 4 * 4; }

class Reader {
 public:
  Reader(std::string_view bytes, const std::string& file) : bytes_(bytes), file_(file) {}

  CodeObject read() && {
    read_header();
    for (unsigned i = 0; i < header_.e_phnum; ++i) {
      read_segment(record<Elf64_Phdr>(bytes_, header_.e_phoff, i, "a program header"));
    }
    for (unsigned i = 0; i < header_.e_shnum; ++i) {
      if (section(i).sh_type == SHT_DYNSYM && symbols_.empty()) read_symbols(section(i));
    }
    for (unsigned i = 0; i < header_.e_shnum; ++i) {
      if (section(i).sh_type == SHT_RELA && (section(i).sh_flags & SHF_ALLOC) != 0)
        read_relocations(section(i));
    }
    require(metadata_.has_value(), "it has no AMDGPU metadata note");
    const Packed metadata = std::move(metadata_).value_or(Packed{});
    for (const Packed& kernel : entry(metadata, "amdhsa.kernels", Packed::Kind::List).items) {
      object_.kernels.push_back(read_kernel(kernel));
    }
    return std::move(object_);
  }

 private:
  [[noreturn]] void fail(std::string_view why) const {
    throw Error({file_}, fmt::format("cannot load the code object: {}", why));
  }
  void require(bool condition, std::string_view why) const {
    if (!condition) fail(why);
  }
  std::string_view slice(std::string_view whole, uint64_t offset, uint64_t size,
                         std::string_view what) const {
    if (offset > whole.size() || size > whole.size() - offset)
      fail(fmt::format("{} is cut short or out of range", what));
    return whole.substr(offset, size);
  }
  template <typename T>
  T record(std::string_view whole, uint64_t table, uint64_t index, std::string_view what) const {
    T value{};
    std::memcpy(&value, &slice(whole, table, (index + 1) * sizeof(T), what)[index * sizeof(T)], sizeof(T));
    return value;
  }
  Elf64_Shdr section(uint32_t index) const {
    require(index < header_.e_shnum, "a section refers to one that does not exist");
    return record<Elf64_Shdr>(bytes_, header_.e_shoff, index, "a section header");
  }
  std::string_view contents(const Elf64_Shdr& header) const {
    return slice(bytes_, header.sh_offset, header.sh_size, "a section");
  }

  void read_header() {
    require(!bytes_.starts_with("__CLANG_OFFLOAD_BUNDLE__") && !bytes_.starts_with("CCOB"),
            "it is an offload bundle; compile with --no-gpu-bundle-output");
    require(bytes_.starts_with(ELFMAG), "it is not an ELF file");
    header_ = record<Elf64_Ehdr>(bytes_, 0, 0, "the ELF header");
    require(header_.e_ident[EI_CLASS] == ELFCLASS64 && header_.e_ident[EI_DATA] == ELFDATA2LSB &&
                header_.e_machine == EM_AMDGPU && header_.e_ident[EI_OSABI] == kHsaAbi,
            "it is not for amdgcn-amd-amdhsa");
    require(header_.e_type == ET_DYN, "it is not a shared object; link it with ld.lld -shared");
    const unsigned version = header_.e_ident[EI_ABIVERSION] + 2;
    if (version < 4 || version > 6) fail(fmt::format("its version is {}, not 4, 5 or 6", version));
    require(header_.e_phentsize == sizeof(Elf64_Phdr) && header_.e_shentsize == sizeof(Elf64_Shdr),
            "its headers have the wrong size");
    read_machine(field(header_.e_flags, 0, 8));
  }

  void read_machine(uint32_t machine) {
    std::string known;
    for (const Chip& chip : chips()) {
      if (chip.elf_machine == machine) chip_ = &chip;
      known += fmt::format("{}{}", known.empty() ? "" : ", ", chip.name);
    }
    if (chip_ == nullptr)
      fail(fmt::format("it is for ELF machine {:#x}, and the simulator runs only {}", machine, known));
  }

  void read_segment(const Elf64_Phdr& segment) {
    if (segment.p_type != PT_LOAD && segment.p_type != PT_NOTE) return;
    const std::string_view stored = slice(bytes_, segment.p_offset, segment.p_filesz, "a segment");
    if (segment.p_type == PT_NOTE) return read_notes(stored);
    require(segment.p_filesz <= segment.p_memsz, "a segment is larger in the file than in memory");
    require(segment.p_vaddr <= kMaxImageBytes && segment.p_memsz <= kMaxImageBytes - segment.p_vaddr,
            "its segments take more than 256 MiB");
    require(segment.p_vaddr >= object_.image.size(), "its segments overlap or are out of order");
    object_.image.resize(segment.p_vaddr + segment.p_memsz);
    stored.copy(object_.image.data() + segment.p_vaddr, stored.size());
    if ((segment.p_flags & PF_X) != 0)
      executable_.push_back({segment.p_vaddr, segment.p_vaddr + stored.size()});
  }

  void read_notes(std::string_view notes) {
    for (uint64_t at = 0; at < notes.size() && !metadata_;) {
      const auto note = record<Elf64_Nhdr>(notes, at, 0, "a note");
      const std::string_view owner = slice(notes, at + sizeof note, note.n_namesz, "a note");
      at += sizeof note + padded(note.n_namesz);
      const std::string_view body = slice(notes, at, note.n_descsz, "a note");
      at += padded(note.n_descsz);
      if (note.n_type != kMetadataNote || !owner.starts_with("AMDGPU")) continue;
      metadata_ = unpack(body);
      require(metadata_.has_value(), "its metadata is not well-formed MessagePack");
    }
  }

  void read_symbols(const Elf64_Shdr& table) {
    const std::string_view names = contents(section(table.sh_link));
    for (uint64_t i = 0; i < contents(table).size() / sizeof(Elf64_Sym); ++i) {
      const auto symbol = record<Elf64_Sym>(contents(table), 0, i, "a symbol");
      require(symbol.st_name < names.size(), "a symbol's name is out of range");
      const std::string_view name = names.substr(symbol.st_name);
      symbols_.push_back(
          {name.substr(0, name.find('\0')), symbol.st_value, symbol.st_size, symbol.st_shndx != SHN_UNDEF});
    }
  }

  void read_relocations(const Elf64_Shdr& table) {
    for (uint64_t i = 0; i < contents(table).size() / sizeof(Elf64_Rela); ++i) {
      const auto entry = record<Elf64_Rela>(contents(table), 0, i, "a relocation");
      const uint64_t type = ELF64_R_TYPE(entry.r_info), symbol = ELF64_R_SYM(entry.r_info);
      if (type != kAbsolute64 && type != kRelative64)
        fail(fmt::format("relocation type {} is not supported", type));
      slice(object_.image, entry.r_offset, 8, "a relocation");
      auto offset = static_cast<uint64_t>(entry.r_addend);
      if (type == kAbsolute64) {
        require(symbol < symbols_.size(), "a relocation's symbol does not exist");
        if (!symbols_[symbol].defined)
          fail(fmt::format("the symbol '{}' is undefined", symbols_[symbol].name));
        offset += symbols_[symbol].address;
      }
      object_.relocations.push_back({entry.r_offset, offset});
    }
  }

  const Packed& entry(const Packed& map, std::string_view key, Packed::Kind kind) const {
    const Packed* found = map.find(key);
    if (found == nullptr || found->kind != kind)
      fail(fmt::format("'{}' in its metadata is missing or of the wrong type", key));
    return *found;
  }
  std::string text(const Packed& map, std::string_view key) const {
    return std::string(entry(map, key, Packed::Kind::Text).text);
  }
  uint32_t number(const Packed& map, std::string_view key, uint32_t limit) const {
    const uint64_t value = entry(map, key, Packed::Kind::Number).number;
    if (value > limit) fail(fmt::format("'{}' in its metadata is {}, above {}", key, value, limit));
    return value;
  }

  void read_arguments(const Packed& metadata, Kernel& kernel) const {
    const uint32_t total = number(metadata, ".kernarg_segment_size", kMaxArgumentBytes);
    kernel.descriptor.kernarg_bytes = total;
    if (metadata.find(".args") == nullptr) return;
    for (const Packed& item : entry(metadata, ".args", Packed::Kind::List).items) {
      AmdgpuArgument argument{item.find(".name") != nullptr ? text(item, ".name") : "",
                              text(item, ".value_kind"), number(item, ".offset", total)};
      argument.size = number(item, ".size", total - argument.offset);
      if (argument.kind.starts_with("hidden_")) {
        kernel.hidden_arguments.push_back(std::move(argument));
      } else {
        kernel.summary.argument_bytes =
            std::max(kernel.summary.argument_bytes, argument.offset + argument.size);
        kernel.summary.arguments.push_back(std::move(argument));
      }
    }
  }

  void unpack_registers(const RawDescriptor& raw, Descriptor& descriptor) const {
    const uint32_t all_vgprs = 8 * (field(raw.rsrc1, 0, 6) + 1);
    const bool is_wave32 = field(raw.properties, 10, 1) != 0;
    if (chip_->is_rdna()) {
      if (!is_wave32) {
        fail(
            fmt::format("a kernel has waves of 64 lanes, and the simulator runs {} only with 32; compile it "
                        "without -mwavefrontsize64",
                        chip_->name));
      }
      require(all_vgprs <= 256, "a descriptor asks for more than 256 vector registers");
      descriptor.sgprs = kRdnaSgprs;
      descriptor.vgprs = all_vgprs;
      return;
    }
    if (is_wave32) fail(fmt::format("a descriptor asks for 32 lanes, which {} lacks", chip_->name));
    descriptor.sgprs = 16 * (field(raw.rsrc1, 6, 4) / 2 + 1);
    descriptor.vgprs = 4 * (field(raw.rsrc3, 0, 6) + 1);
    require(descriptor.vgprs <= all_vgprs, "a descriptor's accum_offset is above its vector register count");
    descriptor.agprs = std::min(all_vgprs - descriptor.vgprs, 256U);
  }

  uint32_t first_mode(uint32_t rsrc1) const {
    const uint32_t mode = field(rsrc1, 12, 8) | field(rsrc1, 26, 1) << 23;
    return chip_->has_ieee_mode ? mode | field(rsrc1, 21, 1) << 8 | field(rsrc1, 23, 1) << 9 : mode;
  }

  /// The workgroup's ids are enabled in the same way where they come in other registers.
  uint32_t system_sgpr_set(uint32_t rsrc2) const {
    const uint32_t wave_offset = chip_->sets_up_scratch ? 0 : field(rsrc2, 0, 1);
    return field(rsrc2, 7, 4) | wave_offset << static_cast<unsigned>(SystemSgpr::ScratchOffset);
  }

  Descriptor unpack_descriptor(const RawDescriptor& raw) const {
    if (raw.shared_bytes > chip_->shared_bytes)
      fail(fmt::format("a descriptor asks for more than {} KiB of LDS", chip_->shared_bytes >> 10));
    require(raw.scratch_bytes <= kMaxScratchBytes,
            "a descriptor asks for more than 128 KiB of scratch a thread");
    require(raw.preload == 0 || !chip_->is_rdna(), "a descriptor preloads arguments, which RDNA cannot");
    const bool has_scratch = field(raw.rsrc2, 0, 1) != 0;
    Descriptor descriptor{.shared_bytes = raw.shared_bytes,
                          .scratch_bytes = has_scratch ? raw.scratch_bytes : 0,
                          .mode = first_mode(raw.rsrc1),
                          .user_sgprs = field(raw.rsrc2, 1, 5),
                          .user_sgpr_set = field(raw.properties, 0, 7),
                          .preload_start = field(raw.preload, 7, 9),
                          .preload_count = field(raw.preload, 0, 7),
                          .system_sgpr_set = system_sgpr_set(raw.rsrc2),
                          .thread_id_axes = std::min(field(raw.rsrc2, 11, 2) + 1, 3U),
                          .dynamic_stack = has_scratch && field(raw.properties, 11, 1) != 0};
    unpack_registers(raw, descriptor);
    uint32_t wanted = descriptor.preload_count;
    for (unsigned i = 0; i < kUserSgprWidths.size(); ++i)
      wanted += field(descriptor.user_sgpr_set, i, 1) * kUserSgprWidths[i];
    require(wanted <= descriptor.user_sgprs && descriptor.user_sgprs <= 16,
            "a descriptor's user SGPR count is above 16, or below what it enables");
    return descriptor;
  }

  void read_descriptor(const std::string& name, Kernel& kernel) const {
    const auto symbol = std::ranges::find(symbols_, name, &Symbol::name);
    if (symbol == symbols_.end() || !symbol->defined)
      fail(fmt::format("the descriptor '{}' is not among its dynamic symbols", name));
    require(symbol->address % 64 == 0, "a descriptor is not aligned to 64 bytes");
    const auto raw = record<RawDescriptor>(object_.image, symbol->address, 0, "a descriptor");
    kernel.descriptor = unpack_descriptor(raw);

    const uint64_t entry = symbol->address + raw.entry_offset;
    const auto segment =
        std::ranges::find_if(executable_, [&](Extent e) { return entry >= e.start && entry < e.end; });
    require(segment != executable_.end(), "a kernel's entry is outside the code");
    require(entry % 256 == 0 && segment->start % 4 == 0, "a kernel's entry is not aligned to 256 bytes");
    kernel.segment = *segment;
    kernel.code = {entry, segment->end};
    const auto function = std::ranges::find(symbols_, entry, &Symbol::address);
    if (function != symbols_.end() && function->size != 0)
      kernel.code.end = entry + std::min(function->size, segment->end - entry);
  }

  Kernel read_kernel(const Packed& metadata) const {
    Kernel kernel{.chip = chip_,
                  .summary = {.name = text(metadata, ".name"), .target = std::string(chip_->name)}};
    read_descriptor(text(metadata, ".symbol"), kernel);
    read_arguments(metadata, kernel);
    kernel.summary.max_threads = number(metadata, ".max_flat_workgroup_size", 1024);
    kernel.summary.shared_bytes = kernel.descriptor.shared_bytes;
    if (const Packed* required = metadata.find(".reqd_workgroup_size")) {
      require(required->items.size() == 3,
              "'.reqd_workgroup_size' in its metadata does not have three sizes");
      Dim3& sizes = kernel.required_threads.emplace();
      for (size_t i = 0; i < 3; ++i) sizes[i] = std::min<uint64_t>(required->items[i].number, UINT32_MAX);
    }
    return kernel;
  }

  std::string_view bytes_;
  const std::string& file_;
  Elf64_Ehdr header_{};
  const Chip* chip_ = nullptr;
  std::vector<Symbol> symbols_;
  std::vector<Extent> executable_;
  std::optional<Packed> metadata_;
  CodeObject object_;
};

}  // namespace

CodeObject read_code_object(std::string_view bytes, const std::string& file) {
  return Reader(bytes, file).read();
}

}  // namespace heddle::sim::amdgpu
