// Count the bytes of `a` up from its lowest, and those of `b` down from its highest. They meet exactly when
// the distance between those two is a sum of strides, each taken fewer times than its extent. That is a
// bounded knapsack, and a search from the longest stride down has a choice or two on each axis for any usual
// layout.
#include "runtime/overlap.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace heddle::runtime {
namespace {

constexpr int kSearchBudget = 10'000;

struct Term {
  uint64_t stride = 0;
  uint64_t most = 0;     // times that it may be taken
  uint64_t reach = 0;    // of the terms after it, together
  uint64_t divisor = 0;  // of it and the terms after it
};

void add_terms(const PlacedTensor& tensor, std::vector<Term>& terms) {
  const auto add = [&](uint64_t stride, uint64_t most) {
    if (stride == 0 || most == 0) return;
    const auto same = std::ranges::find(terms, stride, &Term::stride);
    if (same == terms.end()) return terms.push_back({stride, most});
    same->most += most;
  };
  add(1, tensor.element_bytes - 1);
  for (size_t axis = 0; axis < tensor.geometry.extents.size(); ++axis) {
    const int64_t steps = tensor.geometry.extents[axis] - 1;
    if (steps > 0) add(std::abs(tensor.geometry.strides[axis]) * tensor.element_bytes, steps);
  }
}

bool may_sum_to(uint64_t distance, std::span<const Term> terms, int& budget) {
  if (terms.empty()) return distance == 0;
  const Term& term = terms.front();
  if (distance % term.divisor != 0) return false;
  const uint64_t least = distance > term.reach ? (distance - term.reach + term.stride - 1) / term.stride : 0;
  const uint64_t most = std::min(term.most, distance / term.stride);
  for (uint64_t times = least; times <= most; ++times) {
    --budget;
    if (budget < 0 || may_sum_to(distance - times * term.stride, terms.subspan(1), budget)) return true;
  }
  return false;
}

AddressRange range_of(const PlacedTensor& tensor) {
  return {tensor.address + tensor.geometry.first * tensor.element_bytes,
          tensor.address + tensor.geometry.end * tensor.element_bytes};
}

/// Lets each term take in the longer ones that only continue it, as the rows of a dense matrix do.
void merge_runs(std::vector<Term>& terms) {
  std::ranges::sort(terms, {}, &Term::stride);
  std::vector<Term> merged;
  for (const Term& term : terms) {
    const bool continues = !merged.empty() && term.stride % merged.back().stride == 0 &&
                           term.stride / merged.back().stride <= merged.back().most + 1;
    if (continues) {
      merged.back().most += term.stride / merged.back().stride * term.most;
    } else {
      merged.push_back(term);
    }
  }
  terms = std::move(merged);
}

}  // namespace

bool may_overlap(const PlacedTensor& a, const PlacedTensor& b) {
  if (a.geometry.empty() || b.geometry.empty()) return false;
  const AddressRange left = range_of(a);
  const AddressRange right = range_of(b);
  if (left.end <= right.begin || right.end <= left.begin) return false;

  std::vector<Term> terms;
  add_terms(a, terms);
  add_terms(b, terms);
  merge_runs(terms);
  uint64_t reach = 0;
  uint64_t divisor = 0;
  for (Term& term : terms) {
    term.reach = reach;
    term.divisor = divisor = std::gcd(divisor, term.stride);
    reach += term.stride * term.most;
  }
  std::ranges::reverse(terms);
  int budget = kSearchBudget;
  return may_sum_to(right.end - 1 - left.begin, terms, budget);
}

}  // namespace heddle::runtime
