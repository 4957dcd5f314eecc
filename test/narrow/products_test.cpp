#include "heddle/serialize.hpp"
#include "narrow/formats.hpp"

namespace heddle::test {
namespace {

constexpr int kM = 20, kN = 36, kK = 160;

struct Side {
  Type type;
  bool scaled = false;
  bool along_k = true;  // as it is stored
};

/// Lines of kK finite numbers. A sparse one has a single term in each line, so that any sum with it is exact.
struct Operand {
  Operand(const Side& side, int lines, bool is_sparse, std::mt19937& random) : numbers(size_t(lines) * kK) {
    const Format& format = format_of(side.type);
    std::vector<uint32_t> codes(numbers.size()), powers(numbers.size() / 32);
    for (uint32_t& power : powers) power = side.scaled ? 107 + random() % 40 : 127;
    for (int line = 0; line < lines; ++line) {
      const auto chosen = static_cast<int>(random() % kK);
      for (int k = 0; k < kK; ++k) {
        uint32_t code = is_sparse && k != chosen ? 0 : random() % format.codes();
        if (!std::isfinite(format.value(code))) code = 1;
        codes[side.along_k ? line * kK + k : k * lines + line] = code;
        numbers[line * kK + k] = format.value(code) * format_of(e8m0).value(powers[(line * kK + k) / 32]);
      }
    }
    elements = packed(format, codes);
    scales = packed(format_of(e8m0), powers);
  }

  std::vector<double> numbers;
  Array elements, scales;
};

std::string declared(const Side& side, const char* name, int lines) {
  return fmt::format("{0}: {1}[{2}, {3}], {0}s: e8m0[{4}, 5]", name, name_of(side.type),
                     side.along_k ? lines : kK, side.along_k ? kK : lines, lines);
}

/// [lines, step]
std::string loaded(const Side& side, const char* name, int lines, int step) {
  const std::string tile = side.along_k ? fmt::format("{}[0 +: {}, j +: {}]", name, lines, step)
                                        : fmt::format("transpose({}[j +: {}, 0 +: {}])", name, step, lines);
  return side.scaled ? fmt::format("scaled({}, {}s[0 +: {}, j / 32 +: {}])", tile, name, lines, step / 32)
                     : tile;
}

void check_product(const Side& a, const Side& b, int step) {
  const std::string text = fmt::format(R"(kernel k({0}, {1}, c: f32[20, 36]) grid(1) threads(128) {{
  var acc = zeros({5}, 32, 48)
  for j in 0..160 step {4} {{ acc += {2} @ transpose({3}) }}
  c[0 +: 32, 0 +: 48] = f32(acc)
}})",
                                       declared(a, "a", kM), declared(b, "b", kN), loaded(a, "a", 32, step),
                                       loaded(b, "b", 48, step), step, name_of(product_type(a.type)));
  INFO(text);
  std::mt19937 random(step);
  const bool is_a_sparse = step == 128;
  const Operand left(a, kM, is_float(a.type) && is_a_sparse, random),
      right(b, kN, is_float(b.type) && !is_a_sparse, random);
  std::vector<float> want;
  for (int at = 0; at < kM * kN; ++at) {
    double sum = 0;
    for (int k = 0; k < kK; ++k) sum += left.numbers[at / kN * kK + k] * right.numbers[at % kN * kK + k];
    want.push_back(static_cast<float>(sum));
  }
  const Graph graph = parse(to_text(from_yaml(to_yaml(parse(text)))));
  const Inputs inputs = inputs_for(
      graph, "", {{"a", left.elements}, {"as", left.scales}, {"b", right.elements}, {"bs", right.scales}});
  on_every_engine(graph, inputs, [&](const runtime::Arrays& got) {
    CHECK(runtime::compare(got.at("c"), Array::of(want), 0).mismatch == "");
  });
}

TEST_CASE("a product of narrow formats loses nothing") {
  for (const Format& format : kFormats) {
    if (format.type == e8m0) continue;
    check_product({format.type}, {format.type}, 64);
    if (is_float(format.type)) check_product({format.type, true}, {format.type, true}, 128);
  }
}

TEST_CASE("the two sides of a narrow product may differ in format, scaling and storage") {
  check_product({f8e4m3, true}, {f4e2m1, true}, 128);
  check_product({f6e3m2}, {f8e5m2, true}, 128);
  check_product({f4e2m1, true, false}, {f6e2m3, false, false}, 128);
  check_product({f8e4m3fnuz, false, false}, {f8e5m2fnuz}, 32);
  check_product({f8e4m3}, {f8e4m3fnuz, true, false}, 32);
  check_product({i4}, {u4, false, false}, 32);
}

TEST_CASE("a scaled product stays one node, on the bytes that were loaded") {
  const Graph graph = parse(to_text(example("mxfp4_gemm")));
  int products = 0;
  for_each_node(graph, graph.control.body, [&](NodeId id) {
    const auto* op = graph[id].as<ops::MatMul>();
    if (op == nullptr) return;
    ++products;
    CHECK((op->a_packed == f4e2m1 && op->b_packed == f4e2m1 && op->a_scale && op->b_scale));
    CHECK(graph.exprs[op->a].op == Op::Value);
    CHECK(graph.exprs[graph.exprs[op->b].operand[0]].op == Op::Value);
  });
  CHECK(products == 1);
}

TEST_CASE("a scale that is NaN spoils its own line of a product") {
  const Graph graph =
      parse(R"(kernel k(a: f4e2m1[16, 128], s: e8m0[16, 4], c: f32[16, 16]) grid(1) threads(64) {
  c[0 +: 16, 0 +: 16] = scaled(a[0 +: 16, 0 +: 128], s[0 +: 16, 0 +: 4]) @ transpose(a[0 +: 16, 0 +: 128])
})");
  Inputs inputs = inputs_for(graph);
  std::get<Array>(inputs.at("s")).set(4 * 3 + 2, {e8m0, 0xFF});
  on_every_engine(graph, inputs, [](const runtime::Arrays& got) {
    int wrong = 0;
    for (int at = 0; at < 256; ++at) wrong += std::isnan(got.at("c")[at].as_float()) != (at / 16 == 3);
    CHECK(wrong == 0);
  });
}

}  // namespace
}  // namespace heddle::test
