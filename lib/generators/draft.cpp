#include "generators/draft.hpp"

#include <fmt/format.h>

#include "heddle/error.hpp"

namespace heddle::generators {

void check(bool holds, std::string_view generator, const std::string& otherwise) {
  if (!holds) throw Error(fmt::format("{}: {}", generator, otherwise));
}

Value Draft::size(const std::string& name, const Size& size, Type type, Site at) {
  if (!size.value) {
    const Value given = scalar(name, type, at);
    assume({given >= 0, at}, name + " is negative");
    return given;
  }
  check(*size.value >= 0 && static_cast<uint64_t>(*size.value) <= greatest_of(type), generator_,
        fmt::format("{} must be from 0 to {}, not {}", name, greatest_of(type), *size.value));
  return let(type, *size.value);
}

Value Draft::factor(const std::string& name, const Factor& factor, Type type, Site at) {
  if (!factor.value) return scalar(name, type, at);
  if (is_float(type)) return convert(let(f64, *factor.value), type);
  const Scalar whole = Scalar::of_float(type, *factor.value);
  check(static_cast<double>(whole.as_integer()) == *factor.value, generator_,
        fmt::format("{} scales integers, so it must be an {}, not {}", name, name_of(type), *factor.value));
  return let(type, whole.as_integer());
}

Array Draft::workspace(Type element, const Args& extents, Site at) {
  return tensor(std::string(kWorkspace), element, extents, {.alignment = 16, .noalias = true}, at);
}

/// Each axis must step over all that the axes with shorter strides reach.
void Draft::assume_distinct(const std::string& tensor, const std::vector<Value>& extents,
                            const std::vector<Value>& strides, Site at) {
  Value nests = let(boolean, true), is_empty = let(boolean, false);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    Value reach = let(i64, 0);
    for (size_t other = 0; other < extents.size(); ++other) {
      if (other == axis) continue;
      const Value step = wide(strides[other]);
      reach = reach + select(step <= wide(strides[axis]), step * (wide(extents[other]) - 1), 0);
    }
    nests = nests & ((extents[axis] == 1) | (wide(strides[axis]) > reach));
    is_empty = is_empty | (extents[axis] == 0);
  }
  assume({nests | is_empty, at}, fmt::format("the strides of {} lay its elements over each other", tensor));
}

Graph Draft::done() {
  Graph graph = finish();
  for (const Assumption& assumption : graph.assumptions)
    check(assumption.otherwise.empty() || !graph.exprs.is(assumption.condition, 0), generator_,
          assumption.otherwise);
  std::erase_if(graph.assumptions, [&](const Assumption& a) { return graph.exprs.is(a.condition, 1); });
  return graph;
}

Value rounded(const Value& value, Type from, Type to) {
  return convert(is_float(from) && !is_float(to) ? value.builder()->apply(Op::Round, value) : value, to);
}

}  // namespace heddle::generators
