// A contract in words.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "contract/plan.hpp"

namespace heddle {
namespace {

using ranges::Input;
using ranges::Poly;
using ranges::Symbol;

/// Formulas share their parts, so written out they can be far longer than the kernel.
constexpr int kMostSymbolsShown = 48;

class Writer {
 public:
  explicit Writer(const Contract::Description& description) : description_(description) {}

  std::string name_of(BufferId buffer) const {
    return buffer ? description_.buffers[buffer.index] : "memory";
  }

  std::string range(std::string_view verb, const ranges::Range& range) {
    const auto& [origin, strides] = range.runs.lattice;
    if (range.low == 0 && range.end == ranges::kEndOfMemory)
      return fmt::format("may {} any byte{}", verb, where(range.alive));
    const bool is_dense = strides.empty();
    std::string text = fmt::format(
        "{} {}: {} bytes at {}", range.is_sure ? fmt::format("{}s", verb) : fmt::format("may {}", verb),
        name_of(range.buffer), formula(is_dense ? range.end - range.low : range.runs.width),
        formula(is_dense ? range.low : origin));
    for (const auto& [pitch, count] : strides)
      text += fmt::format(", {} times, {} apart", formula(count), formula(pitch));
    if (!is_dense && !range.is_sure)
      text += fmt::format(", from {} up to {}", formula(range.low), formula(range.end));
    text += where(range.alive);
    return range.filled.is_constant() ? text
                                      : fmt::format("{}; with gaps where {} < {}", text,
                                                    formula({range.filled.sum, 0}), -range.filled.constant);
  }

  std::string condition(const ranges::Condition& condition) {
    const auto [low, high] = condition.within;
    return fmt::format("nothing wraps while {}{}{}{}", low != INT64_MIN ? fmt::format("{} <= ", low) : "",
                       formula(condition.value),
                       high != INT64_MAX  ? fmt::format(" <= {}", high)
                       : low == INT64_MIN ? " fits 64 bits"
                                          : "",
                       where(condition.alive));
  }

 private:
  std::string where(Poly alive) {
    if (alive.range().low >= 0) return "";
    return fmt::format(", if {} >= {}", formula({alive.sum, 0}), -alive.constant);
  }

  std::string formula(Poly a) {
    budget_ = kMostSymbolsShown;
    return text_of(a);
  }

  std::string text_of(Poly a) {
    std::string text;
    const auto add = [&](int64_t number, const std::string& factors) {
      text += number < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
      const int64_t size = std::abs(number);
      text += factors.empty() ? std::to_string(size)
              : size == 1     ? factors
                              : fmt::format("{}*{}", size, factors);
    };
    for (const bool positive : {true, false}) {
      for (const auto& [monomial, coefficient] : a.terms()) {
        if ((coefficient > 0) != positive) continue;
        std::string factors;
        for (const uint64_t index : monomial->items)
          factors += (factors.empty() ? "" : "*") + text_of(a.sum->algebra->symbol(index));
        add(coefficient, factors);
      }
    }
    if (a.constant != 0 || text.empty()) add(a.constant, "");
    return text;
  }

  std::string text_of(const Input& input) const {
    switch (input.kind) {
      case Input::Kind::Groups: return fmt::format("groups.{}", "xyz"[input.index]);
      case Input::Kind::Threads: return fmt::format("threads.{}", "xyz"[input.index]);
      case Input::Kind::Variable: return description_.variables[input.index];
      case Input::Kind::AllocationBegin:
        return fmt::format("allocation_begin({})", description_.parameters[input.index].name);
      case Input::Kind::AllocationEnd:
        return fmt::format("allocation_end({})", description_.parameters[input.index].name);
      default: return description_.parameters[input.index].name;
    }
  }

  std::string text_of(const Symbol& symbol) {
    if (symbol.kind == Symbol::Kind::Input) return text_of(symbol.input);
    if (--budget_ < 0) return "...";
    const std::string a = text_of(symbol.a);
    const std::string b = text_of(symbol.b);
    switch (symbol.kind) {
      case Symbol::Kind::Min: return fmt::format("min({}, {})", a, b);
      case Symbol::Kind::Max: return fmt::format("max({}, {})", a, b);
      case Symbol::Kind::Divide: return fmt::format("floor_div({}, {})", a, b);
      case Symbol::Kind::Select: return fmt::format("({} >= 0 ? {} : {})", a, b, text_of(symbol.c));
      case Symbol::Kind::Wrap: return fmt::format("{}({})", heddle::name_of(symbol.input.type), a);
      case Symbol::Kind::Power: return fmt::format("exp2({})", a);
      default:
        return fmt::format("({} {} {})", a,
                           symbol.kind == Symbol::Kind::And  ? '&'
                           : symbol.kind == Symbol::Kind::Or ? '|'
                                                             : '^',
                           b);
    }
  }

  const Contract::Description& description_;
  int budget_ = 0;
};

}  // namespace

Contract::Note Contract::reason() const {
  if (description_->notes) return description_->notes->reason;
  using Kind = ranges::Classification::Kind;
  const auto& [kind, read, written, lines] = description_->derivation.classification;
  const Writer writer(*description_);
  Note note{{}, lines};
  std::ranges::sort(note.lines);
  note.lines.erase(std::unique(note.lines.begin(), note.lines.end()), note.lines.end());
  switch (kind) {
    case Kind::WritesNothing: note.text = "it writes no global memory"; break;
    case Kind::ReadsNothing: note.text = "it reads no global memory, but for what it has written"; break;
    case Kind::Apart:
      note.text = "what it reads lies apart from what it writes, or is declared noalias";
      break;
    case Kind::Updates: note.text = fmt::format("it updates {} in place", writer.name_of(written)); break;
    case Kind::MayMeet:
      note.text = fmt::format("what it reads of {} may meet what it writes of {}", writer.name_of(read),
                              writer.name_of(written));
  }
  return note;
}

std::vector<Contract::Note> Contract::ranges() const {
  if (description_->notes) return description_->notes->ranges;
  const ranges::Footprints& footprints = description_->derivation.precise;
  Writer writer(*description_);
  std::vector<Note> notes;
  notes.reserve(footprints.reads.size() + footprints.writes.size() + footprints.conditions.size());
  for (const ranges::Range& range : footprints.reads)
    notes.push_back({writer.range("read", range), range.lines});
  for (const ranges::Range& range : footprints.writes)
    notes.push_back({writer.range("write", range), range.lines});
  for (const ranges::Condition& condition : footprints.conditions)
    notes.push_back({writer.condition(condition), {condition.line}});
  return notes;
}

}  // namespace heddle
