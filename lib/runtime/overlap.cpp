// Two tensors meet as two of a contract's boxes do, though they may have any number of axes.
#include "runtime/overlap.hpp"

#include <cstdlib>

#include "contract/boxes.hpp"

namespace heddle::runtime {
namespace {

AddressRange range_of(const PlacedTensor& tensor) {
  return {tensor.address + tensor.geometry.first * tensor.element_bytes,
          tensor.address + tensor.geometry.end * tensor.element_bytes};
}

}  // namespace

bool may_overlap(const PlacedTensor& a, const PlacedTensor& b) {
  if (a.geometry.empty() || b.geometry.empty()) return false;
  const AddressRange left = range_of(a);
  const AddressRange right = range_of(b);
  if (left.end <= right.begin || right.end <= left.begin) return false;

  std::vector<contract::Axis> axes{{1, a.element_bytes + b.element_bytes - 1}};
  for (const PlacedTensor* tensor : {&a, &b}) {
    const auto& [extents, strides, first, end] = tensor->geometry;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] > 1 && strides[axis] != 0)
        axes.push_back({std::abs(strides[axis]) * tensor->element_bytes, extents[axis]});
    }
  }
  std::vector<int64_t> reaches(axes.size());
  return contract::may_reach(static_cast<int64_t>(right.end - 1 - left.begin), axes.data(),
                             static_cast<int>(axes.size()), reaches.data(), contract::kTensorSearchBudget);
}

}  // namespace heddle::runtime
