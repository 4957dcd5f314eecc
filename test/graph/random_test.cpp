// Philox against its published answers, and stochastic rounding against its definition.
#include <fmt/format.h>

#include <cmath>

#include "fuzz/random.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle::test {
namespace {

TEST_CASE("philox gives the known answers of Random123") {
  struct Known {
    std::array<uint64_t, 4> counter;
    std::array<uint64_t, 2> key;
    std::vector<uint32_t> words;
  };
  constexpr uint64_t kOnes = 0xffffffff;
  // The lines for philox4x32 with 10 rounds in that library's kat_vectors.
  const std::array answers = {
      Known{{0, 0, 0, 0}, {0, 0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
      Known{{kOnes, kOnes, kOnes, kOnes}, {kOnes, kOnes}, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
      Known{{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
            {0xa4093822, 0x299f31d0},
            {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}}};
  const Graph graph = parse(R"(
kernel k(key: u64, low: u64, high: u64, alone: u32[4], tiled: u32[4, 8], folded: u32[1]) grid(1) threads(4) {
  let a, b, c, d = philox(key, low + u64(thread.x) - 2, high)
  if thread.x == 2 { alone[0] = a; alone[1] = b; alone[2] = c; alone[3] = d }
  let e, f, g, h = philox(key, low + u64(iota(8)) - 5, high)
  tiled[0, 0 +: 8] = e; tiled[1, 0 +: 8] = f; tiled[2, 0 +: 8] = g; tiled[3, 0 +: 8] = h
  folded[0] = philox(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e)
})");
  for (const auto& [counter, key, words] : answers) {
    const Inputs inputs =
        inputs_for(graph, fmt::format("key={} low={} high={}", key[0] | key[1] << 32,
                                      counter[0] | counter[1] << 32, counter[2] | counter[3] << 32));
    const Outcome got = run_reference(graph, inputs);
    CHECK(got.tensors.at("alone").as<uint32_t>() == words);
    for (size_t i = 0; i < words.size(); ++i) CHECK(got.tensors.at("tiled")[i * 8 + 5].bits == words[i]);
    CHECK(got.tensors.at("folded")[0].bits == answers[2].words[0]);
    check_compiled(graph, inputs, 0);
  }
}

/// Infinity stands one step above the largest number.
uint64_t rounded_by_definition(float x, uint32_t random, Type type) {
  const Scalar nearest = Scalar::of_float(type, x);
  if (!std::isfinite(x) || nearest.as_float() == x) return nearest.bits;
  const uint64_t inner = nearest.bits - (std::abs(nearest.as_float()) > std::abs(x) ? 1 : 0);
  const double from = Scalar{type, inner}.as_float(), to = Scalar{type, inner + 1}.as_float();
  const double step = std::isinf(to) ? from - Scalar{type, inner - 1}.as_float() : to - from;
  return inner + (random < (x - from) / step * 0x1p32 ? 1 : 0);
}

TEST_CASE("stochastic rounding goes up as often as the way that it has gone") {
  constexpr size_t kCount = 4096;
  fuzz::Random random(1);
  std::vector<float> x;
  for (const float value :
       {0.0F, 1.0F, 65504.0F, 65520.0F, 65536.0F, 3.4e38F, INFINITY, NAN, 0x1p-14F, 0x1.fffp-15F, 0x1p-24F,
        0x1p-25F, 0x1p-60F, 0x1p-149F, std::bit_cast<float>(0x7FFFFFFF), std::bit_cast<float>(0x7F800001)})
    x.insert(x.end(), {value, value, value, value, -value, -value, -value, -value});
  while (x.size() < kCount) {
    x.push_back(std::bit_cast<float>(static_cast<uint32_t>(random.bits())));
    x.push_back(
        std::ldexp(static_cast<float>(random.below(1 << 24)), static_cast<int>(random.below(50)) - 56));
  }
  for (const Type type : {f16, bf16}) {
    // The ends, and the two numbers between which the answer turns.
    std::vector<uint32_t> bits(kCount);
    for (size_t i = 0; i < kCount; ++i) {
      uint32_t last_up = 0;
      for (uint32_t bit = 1U << 31; bit != 0; bit /= 2) {
        if (rounded_by_definition(x[i], last_up | bit, type) == rounded_by_definition(x[i], 0, type))
          last_up |= bit;
      }
      bits[i] = std::array{0U, UINT32_MAX, last_up, last_up + 1}[i < 128 ? i % 4 : random.below(4)];
    }
    const Graph graph = parse(fmt::format(R"(
kernel k(x: f32[4096], bits: u32[4096], alone: {0}[4096], tiled: {0}[4096]) grid(16) threads(256) {{
  let first = group.x * 256
  alone[first + thread.x] = round_stochastic(x[first + thread.x], bits[first + thread.x], {0})
  tiled[first +: 256] = round_stochastic(x[first +: 256], bits[first +: 256], {0})
}})",
                                          name_of(type)));
    const Inputs inputs =
        inputs_for(graph, "", {{"x", Array::of<float>(x)}, {"bits", Array::of<uint32_t>(bits)}});
    const Outcome got = run_reference(graph, inputs);
    for (size_t i = 0; i < kCount; ++i) {
      INFO(fmt::format("{:a} to {} with {:#x}", x[i], name_of(type), bits[i]));
      for (const char* name : {"alone", "tiled"}) {
        const Scalar value = got.tensors.at(name)[i];
        REQUIRE((std::isnan(x[i]) ? std::isnan(value.as_float())
                                  : value.bits == rounded_by_definition(x[i], bits[i], type)));
      }
    }
    check_compiled(graph, inputs, 0);
  }
}

TEST_CASE("random numbers refuse what they cannot take") {
  const auto with = [](std::string_view line) {
    return parse(fmt::format("kernel k(a: f32, n: i32) grid(1) threads(64) {{\n{}\n}}", line),
                 {.file = "k.hed"});
  };
  CHECK_THROWS_WITH(with("let v = philox(a, n)"), HEDDLE_CONTAINS("takes integers, not f32"));
  CHECK_THROWS_WITH(with("let v, w, x, y, z = philox(n, n)"), HEDDLE_CONTAINS("gives 4 values"));
  CHECK_THROWS_WITH(with("let v = philox(n, iota(3), iota(4))"),
                    HEDDLE_CONTAINS("k.hed:2:") && HEDDLE_CONTAINS("broadcast"));
  CHECK_THROWS_WITH(with("let v = philox(thread.x, iota(4))"),
                    HEDDLE_CONTAINS("k.hed:2:") && HEDDLE_CONTAINS("uniform"));
  CHECK_THROWS_WITH(with("let v = round_stochastic(a, n, f16)"), HEDDLE_CONTAINS("an f32 and a u32"));
  CHECK_THROWS_WITH(with("let v = round_stochastic(a, 1, i8)"), HEDDLE_CONTAINS("f16 or bf16"));
}

}  // namespace
}  // namespace heddle::test
