// A GPT-2 block with seeded weights. Every kernel is generated and compiled at start-up, for its exact shape,
// and the result is checked against plain C++.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <optional>
#include <random>
#include <string_view>

#include "block.hpp"

namespace {

using namespace gpt2;

constexpr const char* kUsage = "usage: gpt2 [--tokens 1..1024] [--target TARGET] [--compile-only]";
/// As a share of the largest change that the block makes. Rounding to f16 alone is 2^-11.
constexpr double kTolerance = 2e-3;

struct Options {
  int tokens = 32;
  std::optional<std::string_view> target;  // whose simulator to use, in place of a GPU
  bool compile_only = false;
};

std::optional<Options> parse_options(const std::vector<std::string_view>& words) {
  Options options;
  for (size_t i = 0; i < words.size(); ++i) {
    const bool has_value = i + 1 < words.size();
    if (words[i] == "--compile-only") {
      options.compile_only = true;
    } else if (words[i] == "--target" && has_value) {
      options.target = words[++i];
    } else if (words[i] == "--tokens" && has_value) {
      const std::string_view text = words[++i];
      const auto [last, error] = std::from_chars(text.begin(), text.end(), options.tokens);
      if (error != std::errc{} || last != text.end() || options.tokens < 1 || options.tokens > kContext)
        return {};
    } else {
      return {};
    }
  }
  return options;
}

class Seeded {
 public:
  /// Evenly between -reach and reach, around `centre`. With a power of two for `reach`, exact in f16.
  std::vector<float> values(int count, float reach, float centre = 0) {
    std::vector<float> drawn(count);
    for (float& value : drawn) value = centre + reach * (static_cast<float>(random_() % 2049) / 1024 - 1);
    return drawn;
  }
  Norm norm() { return {values(kWidth, 0.25F, 1), values(kWidth, 0.125F)}; }
  Linear linear(int inputs, int outputs, float reach) {
    return {inputs, outputs, values(inputs * outputs, reach), values(outputs, 0.125F)};
  }
  Weights weights() {
    return {norm(),
            norm(),
            linear(kWidth, 3 * kWidth, 0.125F),
            linear(kWidth, kWidth, 0.0625F),
            linear(kWidth, kHidden, 0.0625F),
            linear(kHidden, kWidth, 0.0625F)};
  }

 private:
  std::mt19937 random_{2019};  // NOLINT(bugprone-random-generator-seed): every run is to be the same
};

/// NaN if any element is.
double largest_difference(const std::vector<float>& a, const std::vector<float>& b) {
  double largest = 0;
  for (size_t i = 0; i < a.size() && !std::isnan(largest); ++i)
    largest = std::max<double>(std::abs(a[i] - b[i]), largest);
  return largest;
}

int run(const Options& options) {
  const heddle::Device device = options.target
                                    ? heddle::Device::simulator(heddle::Target::named(*options.target))
                                    : heddle::Device::open();

  const auto start = std::chrono::steady_clock::now();
  const BlockKernels kernels = compile_block(options.tokens, device.target());
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  fmt::print("generated and compiled the block's kernels for {} tokens and {} in {:.2f} ms\n", options.tokens,
             device.target().name, taken.count());
  if (options.compile_only) return 0;

  Seeded seeded;
  const Weights weights = seeded.weights();
  const std::vector<float> x = seeded.values(options.tokens * kWidth, 2, 0.5F);
  const std::vector<float> want = plain_block(weights, x);
  const double error =
      largest_difference(run_block(device, kernels, weights, x), want) / largest_difference(want, x);
  const bool is_right = error <= kTolerance;
  fmt::print("the result is {}, on {}: it differs from plain C++ by {:.1e} of the block's largest change\n",
             is_right ? "right" : "wrong", device.name(), error);
  return is_right ? 0 : 1;
}

}  // namespace

int main(int count, char** words) try {
  if (const std::optional<Options> options = parse_options({words + 1, words + count})) return run(*options);
  fmt::print(stderr, "{}\n", kUsage);
  return 2;
} catch (const heddle::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
