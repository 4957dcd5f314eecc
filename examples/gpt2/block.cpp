#include "block.hpp"

#include <heddle/generators.hpp>
#include <numbers>

namespace gpt2 {
namespace {

using namespace heddle;
using namespace heddle::generators;

constexpr uint32_t kAlignment = 16;

/// Since (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)).
Value gelu(const Value& x) {
  return x / (1 + exp2(-2 * std::numbers::log2e * kGeluScale * (x + kGeluCube * x * x * x)));
}

/// d = activation(a @ transpose(b) + bias)
Gemm linear(int tokens, int inputs, int outputs, Value (*activation)(const Value&) = nullptr) {
  const auto epilogue = [=](Builder& k, const GemmSizes& size) {
    const Array bias = k.tensor("bias", f32, {size.n}, {.alignment = kAlignment});
    return [=](const GemmTile& tile) {
      const Value sum = tile.values + bias[tile.columns];
      return activation != nullptr ? activation(sum) : sum;
    };
  };
  return {.m = tokens,
          .n = outputs,
          .k = inputs,
          .b = {.transposed = true},
          .epilogue = epilogue,
          .alignment = kAlignment};
}

/// The same, added to the residual stream.
Gemm residual(int tokens, int inputs) {
  Gemm problem = linear(tokens, inputs, kWidth);
  problem.d.type = f32;
  problem.beta = 1;
  return problem;
}

/// It reads q, k and v where the first product leaves them, side by side.
Attention self_attention(int tokens) {
  const HeadStrides thirds{.outer = 0, .token = 3 * kWidth, .head = kHeadSize};
  return {.queries = tokens,
          .keys = tokens,
          .kv_heads = kHeads,
          .head_size = kHeadSize,
          .causal = true,
          .q_strides = thirds,
          .kv_strides = thirds,
          .alignment = kAlignment};
}

DeviceBuffer upload_as_f16(const Device& device, const std::vector<float>& values) {
  std::vector<uint16_t> bits;
  bits.reserve(values.size());
  for (const float value : values) bits.push_back(Scalar::of_float(f16, value).bits);
  return device.upload(bits);
}

struct DeviceLayer {
  DeviceLayer(const Device& device, const Norm& norm)
      : weights(device.upload(norm.gain)), bias(device.upload(norm.bias)) {}
  DeviceLayer(const Device& device, const Linear& layer)
      : weights(upload_as_f16(device, layer.weights)), bias(device.upload(layer.bias)) {}

  DeviceBuffer weights, bias;
};

}  // namespace

BlockKernels compile_block(int tokens, const Target& target) {
  const auto only = [&](Kernels graphs) { return compile(std::move(graphs.at(0)), target); };
  const Rows rows{.rows = tokens, .length = kWidth, .type = f32, .result = f16, .alignment = kAlignment};
  return {.norm = only(layer_norm({.epsilon = kEpsilon}, rows, target)),
          .qkv = only(gemm(linear(tokens, kWidth, 3 * kWidth), target)),
          .attention = only(attention(self_attention(tokens), target)),
          .merge = only(gemm(residual(tokens, kWidth), target)),
          .expand = only(gemm(linear(tokens, kWidth, kHidden, gelu), target)),
          .contract = only(gemm(residual(tokens, kHidden), target))};
}

std::vector<float> run_block(const Device& device, const BlockKernels& kernels, const Weights& weights,
                             const std::vector<float>& input) {
  const auto load = [&](const Kernel& kernel) { return Routine({device.load(kernel)}); };
  const Routine norm = load(kernels.norm), qkv = load(kernels.qkv), attend = load(kernels.attention),
                merge = load(kernels.merge), expand = load(kernels.expand), contract = load(kernels.contract);
  const DeviceLayer norm1(device, weights.before_attention), norm2(device, weights.before_mlp),
      w1(device, weights.qkv), w2(device, weights.merge), w3(device, weights.expand),
      w4(device, weights.contract);

  const size_t tokens = input.size() / kWidth, third = kWidth * size_of(f16);
  const DeviceBuffer x = device.upload(input);
  const DeviceBuffer narrow = device.allocate(f16, tokens * kWidth),
                     wide = device.allocate(f16, tokens * kHidden);
  const Stream stream = device.create_stream();

  norm.launch(stream, {{"x", x}, {"gain", norm1.weights}, {"bias", norm1.bias}, {"y", narrow}});
  qkv.launch(stream, {{"a", narrow}, {"b", w1.weights}, {"bias", w1.bias}, {"d", wide}});
  attend.launch(stream, {{"q", wide}, {"k", wide.at(third)}, {"v", wide.at(2 * third)}, {"out", narrow}});
  merge.launch(stream, {{"a", narrow}, {"b", w2.weights}, {"bias", w2.bias}, {"c", x}, {"d", x}});

  norm.launch(stream, {{"x", x}, {"gain", norm2.weights}, {"bias", norm2.bias}, {"y", narrow}});
  expand.launch(stream, {{"a", narrow}, {"b", w3.weights}, {"bias", w3.bias}, {"d", wide}});
  contract.launch(stream, {{"a", wide}, {"b", w4.weights}, {"bias", w4.bias}, {"c", x}, {"d", x}});
  return x.download<float>();
}

}  // namespace gpt2
