// Each polynomial becomes one step for each of its terms, and equal steps are made once.
#include "contract/plan.hpp"

#include <bit>
#include <cstring>

namespace heddle::contract {
namespace {

using ranges::Input;
using ranges::Poly;
using ranges::Symbol;

static_assert(kEndOfMemory == ranges::kEndOfMemory && kMostAxes == ranges::kMostStrides &&
              kMostBoxes == 2 * ranges::kMostRanges);

/// Loads come first, but are only known at the end. Until then they are numbered down from the last register.
class Planner {
 public:
  Planner(const Graph& graph, const ranges::Algebra& algebra)
      : graph_(graph), algebra_(algebra), symbols_(algebra.symbol_count()) {
    plan_.is_foreign = graph.foreign.has_value();
  }

  Plan plan(const ranges::Footprints& footprints) && {
    const auto for_each_range = [&](auto visit) {
      for (size_t i = 0; i < footprints.reads.size(); ++i) visit(footprints.reads[i], plan_.reads[i]);
      for (size_t i = 0; i < footprints.writes.size(); ++i) visit(footprints.writes[i], plan_.writes[i]);
    };
    plan_.reads.resize(footprints.reads.size());
    plan_.writes.resize(footprints.writes.size());
    for_each_range([this](const ranges::Range& range, PlannedRange& planned) {
      planned = {test(range.alive), value(range.low), value(range.end), range.is_sure};
    });
    for (const auto& [alive, subject, within, line] : footprints.conditions)
      plan_.conditions.push_back({test(alive), value(subject), within.low, within.high});
    plan_.bound_steps = plan_.steps.size();
    for_each_range([this](const ranges::Range& range, PlannedRange& planned) {
      planned.filled = test(range.filled);
      planned.runs = runs(range.runs);
      planned.gapped_runs = range.gapped ? runs(*range.gapped) : planned.runs;
    });
    renumber();
    return std::move(plan_);
  }

 private:
  void make_room() const {
    if (plan_.loads.size() + plan_.steps.size() + 2 > kMostRegisters) throw ranges::TooLarge{};
  }

  Register emit(Step step) {
    // A step comes after its operands, so a twin can only be found from there on.
    const auto after = [this](Register operand) {
      return operand <= plan_.steps.size() ? operand : Register{0};
    };
    const auto twin = std::find_if(plan_.steps.begin() + std::max(after(step.a), after(step.b)),
                                   plan_.steps.end(), [&](const Step& other) {
                                     return other.a == step.a && other.b == step.b && other.j == step.j &&
                                            other.k == step.k && other.code == step.code && other.c == step.c;
                                   });
    if (twin != plan_.steps.end()) return static_cast<Register>(twin - plan_.steps.begin() + 1);
    make_room();
    plan_.steps.push_back(step);
    return static_cast<Register>(plan_.steps.size());
  }

  Register emit(Code code, Poly a, Poly b, Register c = 0) {
    const Register first = terms(a);
    return emit({code, first, terms(b), c, a.constant, b.constant});
  }

  Register load(Input input) {
    make_room();
    Load load{input};
    if (input.kind == Input::Kind::Groups) {
      load.valid = {1, INT32_MAX};
    } else if (input.kind == Input::Kind::Threads) {
      load.valid = {1, graph_.threads[input.index]};
    } else if (load.reads_parameter()) {
      const Parameter& parameter = graph_[ParameterId{input.index}];
      load.read_from(parameter.type, parameter.offset);
    }
    plan_.loads.push_back(load);
    return static_cast<Register>(kMostRegisters - plan_.loads.size());
  }

  /// A parameter with the other sign is only another load.
  Register wrapped(Poly a, Type type) {
    const Symbol* lone = a.constant == 0 ? ranges::lone_symbol(a) : nullptr;
    if (lone != nullptr && lone->kind == Symbol::Kind::Input && lone->input.kind == Input::Kind::Parameter &&
        size_of(lone->input.type) == size_of(type)) {
      return load({Input::Kind::Parameter, lone->input.index, type});
    }
    return emit(Code::Wrap, a, int64_t{bits_of(type)} * (is_signed(type) ? -1 : 1));
  }

  Register emit(const Symbol& symbol) {
    const auto [kind, a, b, c, input] = symbol;
    switch (kind) {
      case Symbol::Kind::Input: return load(input);
      case Symbol::Kind::Min: return emit(Code::Min, a, b);
      case Symbol::Kind::Max: return emit(Code::Max, a, b);
      case Symbol::Kind::Divide: {
        const auto divisor = static_cast<uint64_t>(b.constant);
        return b.is_constant() && std::has_single_bit(divisor)
                   ? emit(Code::Shift, a, std::countr_zero(divisor))
                   : emit(Code::Divide, a, b);
      }
      case Symbol::Kind::Select: return emit(Code::Select, a, b, value(c));
      case Symbol::Kind::Wrap: return wrapped(a, input.type);
      case Symbol::Kind::Power: return emit(Code::Power, a, 0);
      case Symbol::Kind::And: return emit(Code::And, a, b);
      case Symbol::Kind::Or: return emit(Code::Or, a, b);
      default: return emit(Code::Xor, a, b);
    }
  }

  Register product(std::span<const uint64_t> factors) {
    if (symbols_[factors.back()] == 0) symbols_[factors.back()] = emit(algebra_.symbol(factors.back()));
    const Register last = symbols_[factors.back()];
    return factors.size() == 1 ? last
                               : emit({Code::Multiply, product(factors.first(factors.size() - 1)), last});
  }

  Register terms(Poly a) { return value({a.sum, 0}); }

  Register value(Poly a) {
    const std::span<const ranges::Term> all = a.terms();
    // A term that needs no factor starts the sum for nothing.
    const auto plain = std::ranges::find(all, 1, &ranges::Term::coefficient);
    const Register start = plain != all.end() ? product(plain->monomial->items) : 0;
    if (all.size() == (plain != all.end() ? 1 : 0))
      return a.constant == 0 ? start : emit({Code::Linear, 0, start, 0, 0, a.constant});

    // An address is its pointer plus a multiple of an index, which a condition may have worked out already.
    int64_t common = 0;
    for (auto term = all.begin(); term != all.end(); ++term)
      common = term == plain ? common : std::gcd(common, term->coefficient);
    if (common > 1 && all.size() > 2) {
      std::vector<ranges::Term> index;
      for (auto term = all.begin(); term != all.end(); ++term) {
        if (term != plain) index.push_back({term->monomial, term->coefficient / common});
      }
      return emit({Code::Linear, value(a.sum->algebra->sum(index, 0)), start, 0, common, a.constant});
    }

    Register sum = start;
    size_t left = all.size() - (plain != all.end() ? 1 : 0);
    for (auto term = all.begin(); term != all.end(); ++term) {
      if (term == plain) continue;
      const Register factors = product(term->monomial->items);
      sum = emit({Code::Linear, factors, sum, 0, term->coefficient, --left == 0 ? a.constant : 0});
    }
    return sum;
  }

  Test test(Poly natural) { return {terms(natural), -natural.constant}; }

  PlannedRuns runs(const ranges::Runs& given) {
    PlannedRuns planned{value(given.lattice.origin), value(given.width)};
    for (const auto& [pitch, count] : given.lattice.strides) {
      planned.pitches[planned.rank] = value(pitch);
      planned.counts[planned.rank++] = value(count);
    }
    return planned;
  }

  void renumber() {
    const auto fix = [this](auto&... registers) {
      const auto one = [this](Register& at) {
        if (at != 0)
          at =
              static_cast<Register>(at <= plan_.steps.size() ? at + plan_.loads.size() : kMostRegisters - at);
      };
      (one(registers), ...);
    };
    for (Step& step : plan_.steps) fix(step.a, step.b, step.c);
    for (PlannedCondition& condition : plan_.conditions) fix(condition.alive.value, condition.value);
    for (std::vector<PlannedRange>* ranges : {&plan_.reads, &plan_.writes}) {
      for (PlannedRange& range : *ranges) {
        fix(range.alive.value, range.low, range.end, range.filled.value);
        for (PlannedRuns* runs : {&range.runs, &range.gapped_runs}) {
          fix(runs->origin, runs->width);
          for (int i = 0; i < runs->rank; ++i) fix(runs->pitches[i], runs->counts[i]);
        }
      }
    }
  }

  const Graph& graph_;
  const ranges::Algebra& algebra_;
  std::vector<Register> symbols_;
  Plan plan_;
};

template <class Word>
uint64_t word_at(const std::byte* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

uint64_t bits_in(std::span<const std::byte> bytes, const Load& load) {
  const std::byte* at = bytes.data() + load.offset;
  const uint32_t size = load.bytes;
  return size == 4   ? word_at<uint32_t>(at)
         : size == 8 ? word_at<uint64_t>(at)
         : size == 2 ? word_at<uint16_t>(at)
                     : word_at<uint8_t>(at);
}

uint64_t bits_in(const Argument& argument, const Load& load) {
  const auto* scalar = std::get_if<Scalar>(&argument.value);
  if (scalar == nullptr) return std::get_if<DevicePointer>(&argument.value)->address;
  if (scalar->type == load.declared) return scalar->bits;
  const bool are_floats = is_float(scalar->type) && is_float(load.declared);
  return are_floats ? Scalar::of_float(load.declared, scalar->as_float()).bits
                    : static_cast<uint64_t>(scalar->as_integer()) & mask_of(load.declared);
}

}  // namespace

bool Plan::load(const LaunchView& launch, int64_t* r) const {
  bool is_valid = true;
  for (const Load& load : loads) {
    const auto [kind, index, type] = load.input;
    uint64_t bits = 0;
    if (load.reads_parameter())
      bits = is_foreign ? bits_in(launch.argument_bytes, load) : bits_in(launch.arguments[index], load);
    int64_t& value = *++r;
    if (kind == Input::Kind::Parameter) {
      value = static_cast<int64_t>(bits << load.sign_shift) >> load.sign_shift;
    } else if (kind == Input::Kind::Groups || kind == Input::Kind::Threads) {
      value = (kind == Input::Kind::Groups ? launch.grid : launch.threads)[index];
      is_valid &= value >= load.valid.low && value <= load.valid.high;
    } else if (kind == Input::Kind::Variable) {
      value = index < launch.variables.size() ? static_cast<int64_t>(launch.variables[index]) : 0;
    } else {
      value = allocation_bound(launch.allocations.data(), launch.allocations.size(), bits,
                               kind == Input::Kind::AllocationEnd);
    }
  }
  return is_valid;
}

bool Plan::run(size_t first, size_t end, int64_t* r) const {
  bool overflow = false;
  int64_t* result = r + 1 + loads.size() + first;
  for (const Step& step : std::span(steps).subspan(first, end - first))
    *result++ = run_step(step, r, overflow);
  return !overflow;
}

std::optional<Plan> make_plan(const Graph& graph, const ranges::Algebra& algebra,
                              const ranges::Footprints& footprints) {
  try {
    return Planner(graph, algebra).plan(footprints);
  } catch (const ranges::TooLarge&) {
    return std::nullopt;
  }
}

}  // namespace heddle::contract
