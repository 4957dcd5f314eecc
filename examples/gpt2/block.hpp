// The block on a device. The residual stream is f32, and the products' operands are f16.
#pragma once

#include <heddle/heddle.hpp>
#include <vector>

#include "model.hpp"

namespace gpt2 {

/// Both layer norms use one kernel.
struct BlockKernels {
  heddle::Kernel norm, qkv, attention, merge, expand, contract;
};

BlockKernels compile_block(int tokens, const heddle::Target& target);

std::vector<float> run_block(const heddle::Device& device, const BlockKernels& kernels,
                             const Weights& weights, const std::vector<float>& x);

}  // namespace gpt2
