// Greedy reduction. Each kind of edit is tried in turn, on several cores, and the first in the list that
// gives a smaller kernel with the same verdict is kept, so the result does not depend on the number of cores.
// The list is then made anew and taken up at the same place. Rounds go on until one keeps nothing. Every
// candidate is printed and parsed again before it is judged, so what is written at the end is what was
// judged.
#include "fuzz/reduce.hpp"

#include <algorithm>

#include "fuzz/edits.hpp"
#include "heddle/text.hpp"

namespace heddle::fuzz {
namespace {

size_t size_of_text(const std::string& text) {
  constexpr size_t kCostOfLine = 40;
  return text.size() + kCostOfLine * std::ranges::count(text, '\n');
}

// The case with another kernel, and only the inputs that it has parameters for.
Case with_text(const Case& example, std::string text) {
  Case result = example;
  result.text = std::move(text);
  result.inputs.clear();
  for (const Parameter& parameter : parse(result.text).parameters) {
    if (!parameter.definition) result.inputs.insert(*example.inputs.find(parameter.name));
  }
  for (const auto& [name, input] : result.inputs) {
    const auto* overlay = std::get_if<runtime::Overlay>(&input);
    if (overlay != nullptr && !result.inputs.contains(overlay->base))
      throw Error("a tensor has lost the one that it lies over");
  }
  return result;
}

// The author's text may be shorter than any print of its graph, and then no edit would seem to gain.
std::vector<Edit> reprinting(const Graph&, const runtime::Inputs&) {
  return {[](Graph&) {}};
}

class Reducer {
 public:
  Reducer(Case example, const std::function<Verdict(const Case&)>& verdict_of, Verdict original,
          const Isolation& isolation)
      : best_(std::move(example)),
        verdict_of_(verdict_of),
        original_(std::move(original)),
        isolation_(isolation) {
    limit_steps();
  }

  // Says whether any edit was kept.
  bool shrink(EditList list, bool must_be_shorter) {
    bool kept_any = false;
    for (size_t next = 0;;) {
      const Graph graph = parse(best_.text);
      const std::vector<Edit> edits = list(graph, best_.inputs);
      const size_t first = std::min(next, edits.size());
      std::string kept;
      run_isolated(
          edits.size() - first, isolation_,
          [&](uint64_t i) { return attempt(graph, edits[first + i], must_be_shorter); },
          [&](uint64_t i, const Reply& reply) {
            next = first + i;
            kept = reply.end == Reply::End::Returned ? reply.text
                   : died_alike(reply)               ? candidate(graph, edits[next], must_be_shorter)
                                                     : "";
            return kept.empty();
          });
      if (kept.empty()) return kept_any;
      best_ = with_text(best_, std::move(kept));
      kept_any = true;
    }
  }

  Case result() const {
    Case example = best_;
    example.reference_step_limit = 0;
    return example;
  }

 private:
  // An edit often makes a loop endless. A limit not far above what the original needs finds that out soon.
  void limit_steps() {
    for (uint64_t limit = 1 << 12; limit < (1 << 24) && !is_valid_; limit *= 8) {
      best_.reference_step_limit = limit;
      is_valid_ = judge_isolated(best_, {}, isolation_).kind == Verdict::Kind::Passed;
    }
    best_.reference_step_limit *= is_valid_ ? 4 : 0;
  }

  // Empty where the edit does not fit, or gains nothing.
  std::string candidate(Graph graph, const Edit& edit, bool must_be_shorter) const {
    try {
      edit(graph);
      const std::string text = with_text(best_, to_text(parse(to_text(graph)))).text;
      return (must_be_shorter ? size_of_text(text) < size_of_text(best_.text) : text != best_.text) ? text
                                                                                                    : "";
    } catch (const Error&) {
      return {};
    }
  }

  Reply attempt(const Graph& graph, const Edit& edit, bool must_be_shorter) const {
    const std::string text = candidate(graph, edit, must_be_shorter);
    if (text.empty()) return {};
    const Case example = with_text(best_, text);
    if (is_valid_ && judge(example, {}).kind != Verdict::Kind::Passed) return {};
    const Verdict verdict = verdict_of_(example);
    return {verdict.cause() == original_.cause() ? text : "", Reply::End::Returned,
            verdict.encode().spoils_process};
  }

  bool died_alike(const Reply& reply) const { return Verdict::decode(reply).cause() == original_.cause(); }

  Case best_;
  const std::function<Verdict(const Case&)>& verdict_of_;
  Verdict original_;
  const Isolation& isolation_;
  bool is_valid_ = false;
};

}  // namespace

Case reduce(Case example, const std::function<Verdict(const Case&)>& verdict_of, const Verdict& original,
            const ReduceOptions& options) {
  Reducer reducer(std::move(example), verdict_of, original, options.isolation);
  if (options.body) reducer.shrink(reprinting, false);
  for (bool kept_any = true; kept_any;) {
    kept_any = options.dimensions && reducer.shrink(dimension_edits, false);
    for (const EditList list : options.body ? body_edits() : std::span<const EditList>{})
      kept_any |= reducer.shrink(list, true);
  }
  return reducer.result();
}

}  // namespace heddle::fuzz
