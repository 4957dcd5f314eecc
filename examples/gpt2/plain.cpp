#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "model.hpp"

namespace gpt2 {
namespace {

using Floats = std::vector<float>;

double dot(const float* a, const float* b, int length) { return std::inner_product(a, a + length, b, 0.0); }

Floats layer_norm(const Norm& norm, Floats x) {
  for (float* row = x.data(); row != x.data() + x.size(); row += kWidth) {
    const double mean = std::accumulate(row, row + kWidth, 0.0) / kWidth;
    for (int i = 0; i < kWidth; ++i) row[i] -= mean;
    const double deviation = std::sqrt(dot(row, row, kWidth) / kWidth + kEpsilon);
    for (int i = 0; i < kWidth; ++i) row[i] = row[i] / deviation * norm.gain[i] + norm.bias[i];
  }
  return x;
}

Floats linear(const Linear& layer, const Floats& x) {
  Floats y;
  for (size_t row = 0; row < x.size(); row += layer.inputs) {
    for (int i = 0; i < layer.outputs; ++i)
      y.push_back(dot(&x[row], &layer.weights[i * layer.inputs], layer.inputs) + layer.bias[i]);
  }
  return y;
}

Floats attention(const Floats& qkv) {
  const int tokens = qkv.size() / (3 * kWidth);
  Floats out(tokens * kWidth);
  for (int head = 0; head < kWidth; head += kHeadSize) {
    const auto part = [&](int token, int third) { return &qkv[(3 * token + third) * kWidth + head]; };
    for (int token = 0; token < tokens; ++token) {
      std::vector<double> weights(token + 1);
      for (int key = 0; key <= token; ++key)
        weights[key] = std::exp(dot(part(token, 0), part(key, 1), kHeadSize) / std::sqrt(kHeadSize));
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (int key = 0; key <= token; ++key) {
        for (int i = 0; i < kHeadSize; ++i)
          out[token * kWidth + head + i] += weights[key] / total * part(key, 2)[i];
      }
    }
  }
  return out;
}

Floats gelu(Floats x) {
  for (float& v : x) v = v / 2 * (1 + std::tanh(kGeluScale * (v + kGeluCube * v * v * v)));
  return x;
}

}  // namespace

Floats plain_block(const Weights& weights, Floats x) {
  const auto add = [&](const Floats& change) { std::ranges::transform(x, change, x.begin(), std::plus{}); };
  add(linear(weights.merge, attention(linear(weights.qkv, layer_norm(weights.before_attention, x)))));
  add(linear(weights.contract, gelu(linear(weights.expand, layer_norm(weights.before_mlp, x)))));
  return x;
}

}  // namespace gpt2
