// Writes each linear instruction as PTX, in order. ptxas schedules and allocates registers, so what is left
// here is to turn structured control into branches.
#include "ptx/generate.hpp"

#include <algorithm>
#include <charconv>

#include "matrix_instructions.hpp"
#include "ptx/compute.hpp"
#include "ptx/copies.hpp"
#include "ptx/halves.hpp"
#include "ptx/interface.hpp"
#include "ptx/members.hpp"
#include "ptx/memory.hpp"
#include "ptx/pressure.hpp"
#include "ptx/products.hpp"
#include "ptx/text.hpp"
#include "ptx/warpgroups.hpp"

namespace heddle::ptx {
namespace {

using linear::Instruction;
using linear::Kind;
using linear::Operand;
using linear::Program;

class KernelWriter {
 public:
  KernelWriter(const Program& program, const Target& target)
      : program_(program),
        target_(target),
        interface_(program, target),
        text_(program),
        memory_(text_, program, interface_.shared_array()),
        copies_(text_, program, interface_, memory_),
        warpgroups_(text_, program, memory_),
        members_(text_, program),
        products_(program),
        halves_(program) {}

  Code run() {
    for (uint32_t at = 0; at < program_.instructions.size(); ++at) write_at(at);
    finish();

    code_.entry = interface_.entry();
    code_.source_file = program_.file;
    code_.resources = {.vector_registers = peak_pressure(program_),
                       .shared_bytes = interface_.shared_bytes()};
    code_.dynamic_shared_bytes = interface_.dynamic_shared_bytes();
    code_.is_imported = program_.foreign.has_value();
    code_.bytes = interface_.header(memory_.uses_shared_array()) + text_.declarations() + "\n";
    const auto header_lines = static_cast<uint32_t>(std::ranges::count(code_.bytes, '\n'));
    for (Origin& origin : code_.origins) origin.position += header_lines;
    code_.bytes.reserve(code_.bytes.size() + text_.body().size() + 2);
    code_.bytes.append(text_.body()).append("}\n");
    return std::move(code_);
  }

  Listing list() {
    const std::vector<int32_t> pressures = pressure_after_instructions(program_);
    Listing listing;
    size_t listed = 0;
    const auto take_lines = [&](uint32_t source_line, uint32_t pressure) {
      const std::string_view body = text_.body();
      for (size_t end = 0; (end = body.find('\n', listed)) != std::string_view::npos; listed = end + 1)
        listing.push_back({std::string(body.substr(listed, end - listed)), source_line, pressure});
    };
    for (uint32_t at = 0; at < program_.instructions.size(); ++at) {
      write_at(at);
      take_lines(program_.instructions[at].place.line, pressures[at]);
    }
    finish();
    take_lines(0, 0);
    return listing;
  }

 private:
  void finish() {
    warpgroups_.finish();
    text_.line({"ret"});
  }

  struct OpenLoop {
    uint32_t begin = 0;
    uint32_t repeated_test = 0;  // its position, or 0
    bool is_closed = false;      // by its test
  };

  void write_at(uint32_t at) {
    const Instruction& instruction = program_.instructions[at];
    warpgroups_.prepare_for(at);
    note_origin(instruction.place);
    copies_.prepare_for(instruction);
    if (instruction.kind == Kind::EndLoop) write_end_of_loop();
    if (instruction.kind != Kind::Else) members_.follow(at);
    if (instruction.kind == Kind::Loop) {
      loops_.push_back({.begin = at});
      label_trip();
    } else if (instruction.kind == Kind::LeaveUnless) {
      write_test(at);
    } else if (!products_.write(text_, at) && !halves_.write(text_, at)) {
      write(instruction);
    }
    if (instruction.kind == Kind::Else) members_.follow(at);
    memory_.note_results(instruction);
  }

  void note_origin(Place place) {
    const Origin origin = {text_.line_count() + 1, place.statement, place.line, place.column};
    if (code_.origins.empty()) return code_.origins.push_back(origin);
    Origin& last = code_.origins.back();
    if (last.statement == place.statement && last.line == place.line && last.column == place.column) return;
    if (last.position == origin.position) code_.origins.pop_back();
    code_.origins.push_back(origin);
  }

  void write(const Instruction& i) {
    const auto out = program_.results_of(i);
    const auto in = program_.operands_of(i);
    const auto move = [&](std::string_view from) {
      text_.line({"mov", typed(unsigned_of(out[0].type))}, {text_(out[0]), from});
    };
    switch (i.kind) {
      case Kind::Compute: return write_compute(text_, program_, i);
      case Kind::Copy: return text_.line({"mov", moved(out[0].type)}, {text_(out[0]), text_(in[0])});
      case Kind::Argument:
        return text_.line({"ld.param", in_memory(out[0].type)},
                          {text_(out[0]), interface_.argument(i.index)});
      case Kind::ThreadId: return move(special("%tid", i.index));
      case Kind::GroupId: return move(special("%ctaid", i.index));
      case Kind::ThreadCount: return move(special("%ntid", i.index));
      case Kind::GroupCount: return move(special("%nctaid", i.index));
      case Kind::Address: return move(interface_.symbol(i.index));
      case Kind::Load: return memory_.load(i);
      case Kind::Store: return memory_.store(i);
      case Kind::Atomic:
      case Kind::CompareSwap: return memory_.atomic(i);
      case Kind::Fence: return memory_.fence(i);
      case Kind::Shuffle: return write_shuffle(i);
      case Kind::Ballot:
        return text_.line({"vote.sync.ballot.b32"}, {text_(out[0]), text_(in[0]), members_.active()});
      case Kind::Opaque: return write_opaque(i);
      case Kind::Mma: return write_mma(i);
      case Kind::AsyncCopy: return copies_.copy(i);
      case Kind::BulkCopy: return copies_.copy_box(i);
      case Kind::Commit: return copies_.commit();
      case Kind::Await: return copies_.await(i.index);
      case Kind::LoadMatrices: return memory_.load_matrices(i);
      case Kind::WarpgroupMma: return warpgroups_.multiply(i);
      case Kind::Barrier:
        return i.barrier.scope == Scope::Wave ? text_.line({"bar.warp.sync"}, {members_.whole_warp()})
                                              : text_.line({"bar.sync 0"});
      case Kind::TrapUnless: return text_.line({"@!", text_(in[0]), " trap"});
      case Kind::If: return branch_unless(in[0]);
      case Kind::Else: return write_else();
      case Kind::EndIf: return text_.label(take_label());
      case Kind::Loop:
      case Kind::LeaveUnless:
      case Kind::EndLoop: return;  // write_at has
    }
  }

  // Control.

  const std::string& open_label() { return open_labels_.emplace_back(fmt::format("$L{}", labels_++)); }

  std::string take_label() {
    std::string label = std::move(open_labels_.back());
    open_labels_.pop_back();
    return label;
  }

  void branch_unless(const Operand& condition) {
    if (!condition.is_constant()) return text_.line({"@!", text_(condition), " bra"}, {open_label()});
    const std::string& label = open_label();
    if (condition.bits == 0) text_.line({"bra"}, {label});
  }

  void write_else() {
    const std::string otherwise = take_label();
    text_.line({"bra"}, {open_label()});
    text_.label(otherwise);
  }

  /// A trip should cost one branch, and ptxas unrolls only a loop that is tested at its end. So a test with
  /// nothing after it jumps back itself, and a short one at the top is repeated at the bottom.
  void write_test(uint32_t at) {
    constexpr uint32_t kLongestRepeatedTest = 4;
    OpenLoop& loop = loops_.back();
    const Operand& condition = program_.operands_of(program_.instructions[at])[0];
    if (condition.is_constant()) return branch_unless(condition);
    if (program_.instructions[at + 1].kind == Kind::EndLoop) {
      loop.is_closed = true;
      return text_.line({"@", text_(condition), " bra"}, {take_label()});
    }
    branch_unless(condition);
    const auto head = std::span(program_.instructions).subspan(loop.begin + 1, at - loop.begin - 1);
    const auto is_pure = [](const Instruction& i) { return i.kind == Kind::Compute || i.kind == Kind::Copy; };
    if (program_.foreign || head.size() > kLongestRepeatedTest || !std::ranges::all_of(head, is_pure)) return;
    loop.repeated_test = at;
    label_trip();
  }

  /// ptxas would unroll a loop of groups again, and spill the loads and addresses that the groups keep few.
  void label_trip() {
    text_.label(open_label());
    if (program_.instructions[loops_.back().begin].index != 0) text_.line({".pragma \"nounroll\""}, {});
  }

  void write_end_of_loop() {
    const OpenLoop loop = loops_.back();
    loops_.pop_back();
    if (loop.is_closed) return;
    if (loop.repeated_test != 0) {
      for (uint32_t at = loop.begin + 1; at < loop.repeated_test; ++at) write_at(at);
      members_.follow(loop.repeated_test);
      const Operand& condition = program_.operands_of(program_.instructions[loop.repeated_test])[0];
      text_.line({"@", text_(condition), " bra"}, {take_label()});
    }
    const std::string exit = take_label();
    const std::string top = take_label();
    if (loop.repeated_test == 0) text_.line({"bra"}, {top});
    text_.label(exit);
  }

  // Warps, and what the graph does not model.

  void write_shuffle(const Instruction& i) {
    static constexpr std::array<std::string_view, 4> kModes = {".bfly", ".idx", ".up", ".down"};
    const auto in = program_.operands_of(i);
    const std::string_view farthest_lane = i.shuffle == ops::Shuffle::Mode::Up ? "0" : "31";
    text_.line({"shfl.sync", kModes[static_cast<size_t>(i.shuffle)], ".b32"},
               {text_(program_.results_of(i)[0]), text_.in_register(in[0]), text_(in[1]), farthest_lane,
                members_.active()});
  }

  void write_mma(const Instruction& i) {
    const MatrixInstruction& mma = describe(i.matrix);
    if (!mma.is_on(target_.name)) refuse(i, fmt::format("{} has no instruction {}", target_.name, mma.name));
    const auto in = program_.operands_of(i);
    // ptxas refuses some constant factors.
    const auto list = [this](auto operands, Text::Constants constants = Text::Constants::InRegisters) {
      const std::string_view listed = text_.list(operands, constants);
      return operands.size() == 1 ? text_.joined({"{", listed, "}"}) : listed;
    };
    text_.line({mma.mnemonic}, {text_.list(program_.results_of(i)), list(in.first(mma.a.words())),
                                list(in.subspan(mma.a.words(), mma.b.words())),
                                list(in.last(i.result_count), Text::Constants::InPlace)});
  }

  void write_opaque(const Instruction& i) {
    const std::string& pattern = program_.texts[i.index];
    const char* const end = pattern.data() + pattern.size();
    std::string text;
    for (const char* at = pattern.data(); at != end;) {
      uint32_t number = 0;
      const auto parsed = *at == '$' ? std::from_chars(at + 1, end, number) : std::from_chars_result{at + 1};
      if (parsed.ptr == at + 1) {
        text += *at;
      } else if (parsed.ec == std::errc() && number < program_.mentions_of(i).size()) {
        text += text_.in_register(program_.mentions_of(i)[number]);
      } else {
        refuse(i, fmt::format("'{}' names an operand that it does not have", pattern));
      }
      at = parsed.ptr;
    }
    const bool is_block = text.starts_with('{');
    text_.verbatim(is_block ? text : text + ';');
  }

  [[noreturn]] void refuse(const Instruction& i, const std::string& why) const {
    throw Error({program_.file, i.place.line, i.place.column}, why);
  }

  const Program& program_;
  const Target& target_;
  Interface interface_;
  Text text_;
  MemoryWriter memory_;
  CopyWriter copies_;
  WarpgroupWriter warpgroups_;
  Members members_;
  Products products_;
  Halves halves_;
  Code code_;
  std::vector<std::string> open_labels_;
  std::vector<OpenLoop> loops_;
  uint32_t labels_ = 0;
};

}  // namespace

Code generate(const Program& program, const Target& target) { return KernelWriter(program, target).run(); }

Listing listing(const Program& program, const Target& target) { return KernelWriter(program, target).list(); }

std::string_view entry_of(const Code& code) {
  const std::string_view text = code.bytes;
  const size_t begin = text.find(".entry ");
  return text.substr(begin, text.rfind('}') + 1 - begin);
}

}  // namespace heddle::ptx
