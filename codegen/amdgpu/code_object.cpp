// The file is a shared object laid out as ld.lld lays one out. A read-only segment holds the headers, the
// metadata note, the symbols and the descriptor; an executable one holds the code; a writable one holds the
// dynamic section. Each segment's addresses lie one page further from its file offsets than those of the
// one before, so that none shares a page. Variables, if there are any, get a second writable segment. The
// code finds them by their distance, so nothing needs relocating.
#include "amdgpu/code_object.hpp"

#include <elf.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "rounding.hpp"

namespace heddle::amdgpu {
namespace {

static_assert(std::endian::native == std::endian::little, "ELF structures are copied as they lie in memory");

constexpr uint64_t kPage = 0x1000;
constexpr uint8_t kAbiHsa = 64, kAbiVersionForCodeObject5 = 3;
constexpr uint16_t kMachineAmdgpu = 224;
constexpr uint32_t kNoteMetadata = 32;
constexpr uint64_t kLinkersDynamicBytes = 7 * sizeof(Elf64_Dyn);  // it has a second hash table

enum Section : uint8_t {
  Null,
  Note,
  Dynsym,
  Hash,
  Dynstr,
  Rodata,
  Text,
  Dynamic,
  Symtab,
  Strtab,
  Shstrtab,
  Data,  // this and the next only where there are variables
  Bss,
  Sections
};

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
std::string_view bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

uint64_t padded_code_bytes(uint64_t words, const Chip& chip) {
  return round_up(4 * words, chip.padding.line_bytes) + uint64_t{4} * chip.padding.words;
}
/// Where a segment starts that follows one which ends at `end`.
uint64_t on_next_page(uint64_t end) { return round_up(end, kPage) + end % kPage; }

class Writer {
 public:
  Writer(const KernelInfo& kernel, const Chip& chip, std::span<const uint32_t> words)
      : kernel_(kernel), chip_(chip), words_(words), layout_(lay_out_variables(kernel, chip, words.size())) {}

  std::string write() && {
    file_.reserve(words_.size_bytes() + 2 * kPage);
    file_.resize(sizeof(Elf64_Ehdr) + segment_count() * sizeof(Elf64_Phdr));
    std::string symbol_names = '\0' + kernel_.name + '\0' + kernel_.name + ".kd" + '\0';
    for (const VariableInfo& variable : kernel_.variables) symbol_names.append(variable.name) += '\0';

    add(Note, ".note", {.sh_type = SHT_NOTE, .sh_flags = SHF_ALLOC, .sh_addralign = 4}, note());
    add(Dynsym, ".dynsym", symbol_table(SHT_DYNSYM, SHF_ALLOC, Dynstr), bytes_of(symbols()));
    add(Hash, ".hash",
        {.sh_type = SHT_HASH, .sh_flags = SHF_ALLOC, .sh_link = Dynsym, .sh_addralign = 4, .sh_entsize = 4},
        bytes_of(hash_table()));
    add(Dynstr, ".dynstr", {.sh_type = SHT_STRTAB, .sh_flags = SHF_ALLOC, .sh_addralign = 1}, symbol_names);
    add(Rodata, ".rodata", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC, .sh_addralign = kDescriptorBytes},
        std::string(kDescriptorBytes, '\0'));
    add_text();
    add_dynamic();
    if (has_variables()) add_variables();
    add(Symtab, ".symtab", symbol_table(SHT_SYMTAB, 0, Strtab), bytes_of(symbols()));
    add(Strtab, ".strtab", {.sh_type = SHT_STRTAB, .sh_addralign = 1}, symbol_names);
    add(Shstrtab, ".shstrtab", {.sh_type = SHT_STRTAB, .sh_addralign = 1},
        section_names_ + ".shstrtab" + '\0');

    // These two name addresses that were not known when they were placed.
    patch(sections_[Dynsym].sh_offset, bytes_of(symbols()));
    patch(sections_[Rodata].sh_offset,
          descriptor_bytes(kernel_, chip_, sections_[Text].sh_addr - sections_[Rodata].sh_addr));
    align(8);
    patch(0, bytes_of(file_header()));
    patch(sizeof(Elf64_Ehdr), bytes_of(segments()));
    file_ += bytes_of(sections_).substr(0, section_count() * sizeof(Elf64_Shdr));
    return std::move(file_);
  }

 private:
  bool has_variables() const { return !kernel_.variables.empty(); }
  uint16_t segment_count() const { return has_variables() ? 8 : 7; }
  uint16_t section_count() const { return has_variables() ? Sections : Data; }

  void align(size_t alignment) { file_.resize(round_up(file_.size(), alignment)); }
  void patch(size_t offset, std::string_view bytes) {
    std::memcpy(&file_[offset], bytes.data(), bytes.size());
  }

  void add(Section section, std::string_view name, Elf64_Shdr header, std::string_view contents) {
    align(header.sh_addralign);
    header.sh_name = section_names_.size();
    header.sh_offset = file_.size();
    header.sh_size = contents.size();
    if ((header.sh_flags & SHF_ALLOC) != 0 && header.sh_addr == 0) {
      header.sh_addr = header.sh_offset + (section == Text ? kPage : 0);
    }
    sections_[section] = header;
    section_names_.append(name) += '\0';
    file_ += contents;
  }

  std::string note() const {
    const std::string metadata = metadata_msgpack(kernel_, chip_);
    std::string note(bytes_of(Elf64_Nhdr{7, static_cast<uint32_t>(metadata.size()), kNoteMetadata}));
    note.append("AMDGPU\0", 8).append(metadata).append(-metadata.size() % 4, '\0');
    return note;
  }

  void add_text() {
    add(Text, ".text",
        {.sh_type = SHT_PROGBITS,
         .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
         .sh_addralign = code_alignment(kernel_)},
        {reinterpret_cast<const char*>(words_.data()), words_.size_bytes()});
    const size_t padding = padded_code_bytes(words_.size(), chip_) / 4 - words_.size();
    file_.resize(file_.size() + 4 * padding);
    for (size_t i = 1; i <= padding; ++i) patch(file_.size() - 4 * i, bytes_of(chip_.padding.filler));
    sections_[Text].sh_size += 4 * padding;
  }

  void add_dynamic() {
    const std::array<Elf64_Dyn, 6> entries = {{{DT_SYMTAB, {sections_[Dynsym].sh_addr}},
                                               {DT_SYMENT, {sizeof(Elf64_Sym)}},
                                               {DT_STRTAB, {sections_[Dynstr].sh_addr}},
                                               {DT_STRSZ, {sections_[Dynstr].sh_size}},
                                               {DT_HASH, {sections_[Hash].sh_addr}},
                                               {DT_NULL, {0}}}};
    add(Dynamic, ".dynamic",
        {.sh_type = SHT_DYNAMIC,
         .sh_flags = SHF_ALLOC | SHF_WRITE,
         .sh_addr = on_next_page(sections_[Text].sh_addr + sections_[Text].sh_size),
         .sh_link = Dynstr,
         .sh_addralign = 8,
         .sh_entsize = sizeof(Elf64_Dyn)},
        bytes_of(entries));
  }

  void add_variables() {
    const uint64_t code = sections_[Text].sh_addr, alignment = variable_alignment(kernel_);
    std::string data(layout_.data_end - layout_.data, '\0');
    for (size_t i = 0; i < kernel_.variables.size(); ++i) {
      const std::string& contents = kernel_.variables[i].contents;
      if (!contents.empty()) data.replace(layout_.offsets[i] - layout_.data, contents.size(), contents);
    }
    file_.resize(file_.size() + (layout_.data - file_.size()) % kPage);
    const auto header = [&](uint32_t type, uint64_t offset) {
      return Elf64_Shdr{.sh_type = type,
                        .sh_flags = SHF_ALLOC | SHF_WRITE,
                        .sh_addr = code + offset,
                        .sh_addralign = alignment};
    };
    add(Data, ".data", header(SHT_PROGBITS, layout_.data), data);
    add(Bss, ".bss", header(SHT_NOBITS, layout_.zeros), {});
    sections_[Bss].sh_size = layout_.zeros_end - layout_.zeros;
  }

  /// With one bucket, whose chain links all the symbols, no name needs hashing.
  std::vector<uint32_t> hash_table() const {
    const auto symbols = static_cast<uint32_t>(3 + kernel_.variables.size());
    std::vector<uint32_t> table = {1, symbols, symbols - 1, 0};
    for (uint32_t symbol = 1; symbol < symbols; ++symbol) table.push_back(symbol - 1);
    return table;
  }

  static Elf64_Shdr symbol_table(uint32_t type, uint64_t flags, Section names) {
    return {.sh_type = type,
            .sh_flags = flags,
            .sh_link = names,
            .sh_info = 1,
            .sh_addralign = 8,
            .sh_entsize = sizeof(Elf64_Sym)};
  }

  std::vector<Elf64_Sym> symbols() const {
    std::vector<Elf64_Sym> all(1);
    uint32_t name = 1;
    const auto define = [&](size_t name_length, uint8_t type, Section section, uint64_t address,
                            uint64_t size) {
      all.push_back({name, static_cast<uint8_t>(ELF64_ST_INFO(STB_GLOBAL, type)), STV_PROTECTED, section,
                     address, size});
      name += name_length + 1;
    };
    define(kernel_.name.size(), STT_FUNC, Text, sections_[Text].sh_addr, words_.size_bytes());
    define(kernel_.name.size() + 3, STT_OBJECT, Rodata, sections_[Rodata].sh_addr, kDescriptorBytes);
    for (size_t i = 0; i < kernel_.variables.size(); ++i) {
      const VariableInfo& variable = kernel_.variables[i];
      define(variable.name.size(), STT_OBJECT, variable.contents.empty() ? Bss : Data,
             sections_[Text].sh_addr + layout_.offsets[i], variable.bytes);
    }
    return all;
  }

  std::vector<Elf64_Phdr> segments() const {
    const auto range = [](uint32_t type, uint32_t flags, uint64_t offset, uint64_t size, uint64_t alignment) {
      return Elf64_Phdr{type, flags, offset, offset, offset, size, size, alignment};
    };
    const auto over = [&](uint32_t type, uint32_t flags, Section section, uint64_t alignment) {
      const Elf64_Shdr& s = sections_[section];
      return Elf64_Phdr{type, flags, s.sh_offset, s.sh_addr, s.sh_addr, s.sh_size, s.sh_size, alignment};
    };
    std::vector<Elf64_Phdr> all = {
        range(PT_PHDR, PF_R, sizeof(Elf64_Ehdr), segment_count() * sizeof(Elf64_Phdr), 8),
        range(PT_LOAD, PF_R, 0, sections_[Rodata].sh_offset + kDescriptorBytes, kPage),
        over(PT_LOAD, PF_R | PF_X, Text, kPage),
        over(PT_LOAD, PF_R | PF_W, Dynamic, kPage),
        over(PT_DYNAMIC, PF_R | PF_W, Dynamic, 8),
        range(PT_GNU_STACK, PF_R | PF_W, 0, 0, 0),
        over(PT_NOTE, PF_R, Note, 4)};
    if (has_variables()) {
      constexpr int kAfterLoads = 4;
      all.insert(all.begin() + kAfterLoads, over(PT_LOAD, PF_R | PF_W, Data, kPage))->p_memsz =
          layout_.zeros_end - layout_.data;
    }
    return all;
  }

  Elf64_Ehdr file_header() const {
    return {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT, kAbiHsa,
                        kAbiVersionForCodeObject5},
            .e_type = ET_DYN,
            .e_machine = kMachineAmdgpu,
            .e_version = EV_CURRENT,
            .e_phoff = sizeof(Elf64_Ehdr),
            .e_shoff = file_.size(),
            .e_flags = chip_.elf_flags,
            .e_ehsize = sizeof(Elf64_Ehdr),
            .e_phentsize = sizeof(Elf64_Phdr),
            .e_phnum = segment_count(),
            .e_shentsize = sizeof(Elf64_Shdr),
            .e_shnum = section_count(),
            .e_shstrndx = Shstrtab};
  }

  const KernelInfo& kernel_;
  const Chip& chip_;
  std::span<const uint32_t> words_;
  VariableLayout layout_;
  std::string file_;
  std::string section_names_ = std::string(1, '\0');
  std::array<Elf64_Shdr, Sections> sections_{};
};

}  // namespace

uint32_t variable_alignment(const KernelInfo& kernel) {
  uint32_t alignment = 1;
  for (const VariableInfo& variable : kernel.variables) alignment = std::max(alignment, variable.alignment);
  return alignment;
}

uint32_t code_alignment(const KernelInfo& kernel) { return kernel.variables.empty() ? 256 : kPage; }

VariableLayout lay_out_variables(const KernelInfo& kernel, const Chip& chip, uint64_t code_words) {
  VariableLayout layout = {.offsets = std::vector<uint64_t>(kernel.variables.size())};
  uint64_t end = on_next_page(on_next_page(padded_code_bytes(code_words, chip)) + kLinkersDynamicBytes);
  for (const bool initialised : {true, false}) {
    (initialised ? layout.data : layout.zeros) = end = round_up(end, variable_alignment(kernel));
    for (size_t i = 0; i < kernel.variables.size(); ++i) {
      const VariableInfo& variable = kernel.variables[i];
      if (variable.contents.empty() == initialised) continue;
      layout.offsets[i] = round_up(end, variable.alignment);
      end = layout.offsets[i] + variable.bytes;
    }
    (initialised ? layout.data_end : layout.zeros_end) = end;
  }
  return layout;
}

std::string write_code_object(const KernelInfo& kernel, const Chip& chip, std::span<const uint32_t> words) {
  return Writer(kernel, chip, words).write();
}

}  // namespace heddle::amdgpu
