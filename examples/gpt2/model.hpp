// One block of GPT-2, at the width of the 124M model:
//
//   x += attention(layer_norm(x) @ qkv) @ merge
//   x += gelu(layer_norm(x) @ expand) @ contract
#pragma once

#include <vector>

namespace gpt2 {

constexpr int kWidth = 768;
constexpr int kHeads = 12;
constexpr int kHeadSize = kWidth / kHeads;
constexpr int kHidden = 4 * kWidth;
constexpr int kContext = 1024;
constexpr double kEpsilon = 1e-5;

// GPT-2's gelu(x) is x / 2 * (1 + tanh(kGeluScale * (x + kGeluCube * x^3))).
constexpr double kGeluScale = 0.7978845608028654;
constexpr double kGeluCube = 0.044715;

struct Norm {
  std::vector<float> gain, bias;
};

struct Linear {
  int inputs, outputs;
  std::vector<float> weights;  // [outputs, inputs]; each is exact in f16
  std::vector<float> bias;
};

struct Weights {
  Norm before_attention, before_mlp;
  Linear qkv, merge, expand, contract;
};

/// The block in plain C++, on x[tokens, kWidth].
std::vector<float> plain_block(const Weights& weights, std::vector<float> x);

}  // namespace gpt2
