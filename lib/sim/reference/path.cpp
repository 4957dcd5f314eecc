#include "sim/reference/path.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

namespace heddle::sim::reference {
namespace {

// Indices that are outside may be anything, and are still followed.
int64_t wrapping_add(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }
int64_t wrapping_mul(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) * b); }

}  // namespace

void Path::add_number(Expr e, Expressions& expressions) {
  const Values& values = expressions[e];
  const Type type = graph_.exprs.type(e);
  if (!values.is_single()) {
    varying_.push_back({static_cast<uint32_t>(numbers_.size()), type, &values});
  } else if (!unwritten_) {
    unwritten_ = values.unwritten(0);
  }
  numbers_.push_back(Scalar{type, values[0]}.as_integer());
}

void Path::prepare(ViewId view, std::span<const Expr> indices, Expressions& expressions) {
  steps_.clear();
  numbers_.clear();
  varying_.clear();
  unwritten_ = {};
  index_count_ = indices.size();
  finest_ = size_of(graph_[view].element);
  const auto add_all = [&](std::span<const Expr> exprs) {
    for (const Expr e : exprs) add_number(e, expressions);
  };
  add_all(indices);
  for (; view; view = graph_[view].parent) {
    const IndexMap& map = graph_[graph_[view].map];
    const Step step{view, &map, static_cast<uint32_t>(map.from.size()),
                    static_cast<uint32_t>(numbers_.size()), size_of(graph_[view].element)};
    steps_.push_back(step);
    finest_ = std::min(finest_, step.size);
    scratch_.resize(std::max<size_t>(scratch_.size(), step.rank));
    for (const DimensionId axis : map.from) add_number(graph_[axis].size, expressions);
    if (const auto* slice = std::get_if<maps::Slice>(&map.how)) add_all(slice->starts);
    if (const auto* strided = std::get_if<maps::Strided>(&map.how)) add_all(strided->strides);
  }
}

Unwritten Path::choose(uint32_t thread) {
  Unwritten first = unwritten_;
  for (const auto& [slot, type, values] : varying_) {
    numbers_[slot] = Scalar{type, (*values)[thread]}.as_integer();
    if (!first) first = values->unwritten(thread);
  }
  return first;
}

/// Follows one byte of an element, and calls `on_outside(step, indices)` at each view that it is outside of.
template <class OnOutside>
int64_t Path::descend(std::span<const int64_t> indices, uint32_t byte, OnOutside&& on_outside) {
  int64_t* const at = scratch_.data();
  for (size_t axis = 0; axis < indices.size(); ++axis) at[axis] = indices[axis];
  for (const Step* step = steps_.data();; ++step) {
    const uint32_t rank = step->rank;
    const int64_t* const extents = numbers_.data() + step->extents;
    const int64_t* const terms = extents + rank;
    bool inside = true;
    for (uint32_t axis = 0; axis < rank; ++axis) inside = inside && at[axis] >= 0 && at[axis] < extents[axis];
    if (!inside) on_outside(*step, std::span<const int64_t>(at, rank));

    const auto& how = step->map->how;
    if (std::holds_alternative<maps::Strided>(how)) {
      int64_t element = 0;
      for (uint32_t axis = 0; axis < rank; ++axis) {
        element = wrapping_add(element, wrapping_mul(at[axis], terms[axis]));
      }
      return wrapping_add(wrapping_mul(element, step->size), byte);
    }
    const Step& parent = step[1];
    if (const auto* slice = std::get_if<maps::Slice>(&how)) {
      uint32_t own = rank;
      for (uint32_t axis = parent.rank; axis-- > 0;) {
        at[axis] = wrapping_add(terms[axis], slice->kept[axis] ? at[--own] : 0);
      }
    } else if (std::holds_alternative<maps::Transpose>(how)) {
      std::swap(at[rank - 1], at[rank - 2]);
    } else if (std::holds_alternative<maps::Reshape>(how)) {
      int64_t flat = 0;
      for (uint32_t axis = 0; axis < rank; ++axis) {
        flat = wrapping_add(wrapping_mul(flat, extents[axis]), at[axis]);
      }
      for (uint32_t axis = parent.rank; axis-- > 1;) {
        const int64_t extent = std::max<int64_t>(numbers_[parent.extents + axis], 1);
        at[axis] = flat % extent;
        flat /= extent;
      }
      if (parent.rank != 0) at[0] = flat;
    } else if (rank != 0) {  // Reinterpret
      const int64_t bytes = wrapping_add(wrapping_mul(at[rank - 1], step->size), byte);
      at[rank - 1] = bytes >> std::countr_zero(parent.size);
      byte = bytes & (parent.size - 1);
    }
  }
}

Path::Found Path::find(std::span<const int64_t> indices) {
  Found found;
  const auto note = [&](const Step&, std::span<const int64_t>) { found.inside = false; };
  found.offset = descend(indices, 0, note);
  // A reinterpreted element may cover several of an ancestor's, and each must be inside.
  for (uint32_t byte = finest_; byte < steps_[0].size; byte += finest_) descend(indices, byte, note);
  return found;
}

std::string Path::name(const Step& step, std::span<const int64_t> indices) const {
  const View& view = graph_[step.view];
  const std::string& buffer = graph_[view.buffer].name;
  const std::string title = !view.parent         ? buffer
                            : !view.name.empty() ? view.name
                                                 : "(a view of " + buffer + ")";
  const bool counts_bytes = graph_[view.buffer].packed && view.element == u8;
  return fmt::format("{}[{}]{}", title, fmt::join(indices, ", "),
                     counts_bytes ? " (whose packed axis counts bytes)" : "");
}

std::string Path::explain(std::span<const int64_t> indices) {
  std::string text;
  const auto note = [&](const Step& step, std::span<const int64_t> at) {
    if (!text.empty()) return;
    const std::span<const int64_t> extents(numbers_.data() + step.extents, step.rank);
    text = fmt::format("{}outside the extent{} [{}]",
                       &step == steps_.data() ? "" : fmt::format("{} and so ", name(step, at)),
                       step.rank == 1 ? "" : "s", fmt::join(extents, ", "));
  };
  for (uint32_t byte = 0; byte < steps_[0].size; byte += finest_) descend(indices, byte, note);
  return text;
}

}  // namespace heddle::sim::reference
