#include "heddle/serialize.hpp"
#include "narrow/formats.hpp"

namespace heddle::test {
namespace {

constexpr int kRows = 6, kColumns = 20;

std::vector<uint32_t> random_codes(const Format& format, size_t count) {
  std::mt19937 random(1);
  std::vector<uint32_t> codes(count);
  for (uint32_t& code : codes) code = random() % format.codes();
  return codes;
}

/// It must also come back from text and from YAML as it was.
Graph kernel(const Format& format, std::string text) {
  for (size_t at = 0; (at = text.find('T', at)) != text.npos;) text.replace(at, 1, name_of(format.type));
  const Graph graph = parse(text);
  const Graph again = parse(to_text(from_yaml(to_yaml(graph))));
  CHECK(to_text(parse(to_text(again))) == to_text(again));
  CHECK(to_text(again) == to_text(parse(to_text(graph))));
  return graph;
}

TEST_CASE("a packed tensor is read in every way that another is") {
  struct Way {
    const char* body;
    std::function<std::pair<int, int>(int, int)> source;  // of y[i, j]
    double outside = 0;
  };
  const std::vector<Way> ways{
      {"y[0 +: 8, 0 +: 8] = f32(x[-1 +: 8, 16 +: 8])", [](int i, int j) { return std::pair{i - 1, j + 16}; }},
      {"y[0 +: 8, 0 +: 8] = f32(x[1 +: 8, -4 +: 8] else 3)",
       [](int i, int j) { return std::pair{i + 1, j - 4}; }, 3},
      {"y[0 +: 8, 0 +: 8] = f32(x[0 +: 8, m - 9 +: 8] else 3)",
       [](int i, int j) { return std::pair{i, j - 3}; }, 3},
      {"y[0 +: 8, 0 +: 8] = f32(transpose(x)[4 +: 8, 0 +: 8])",
       [](int i, int j) { return std::pair{j, i + 4}; }},
      {"y[0 +: 8, 0 +: 8] = f32(transpose(x)[15 +: 8, 0 +: 8])",
       [](int i, int j) { return std::pair{j, i + 15}; }},
      {"y[0 +: 8, 0 +: 8] = f32(x[7 - iota(8), 8 +: 8])",
       [](int i, int j) { return std::pair{7 - i, j + 8}; }},
      {"y[0 +: 8, 0 +: 8] = f32(x[0 +: 8, iota(8) * 3])", [](int i, int j) { return std::pair{j, i * 3}; }},
      {"y[0 +: 8, 0 +: 8] = f32(x[2, 0 +: 8])", [](int, int j) { return std::pair{2, j}; }},
      {"y[thread.y, thread.x] = f32(x[thread.y % 6, thread.x + 5])",
       [](int i, int j) { return std::pair{i % 6, j + 5}; }},
      {"y[thread.y, thread.x] = f32(x[thread.y, thread.x * 4 - 3] else 2)",
       [](int i, int j) { return std::pair{i, j * 4 - 3}; }, 2},
      {"view v = x[1 +: 5, 4 +: n - 4]; y[0 +: 8, 0 +: 8] = f32(v[0 +: 8, 12 +: 8])",
       [](int i, int j) { return std::pair{i + 1, j + 16}; }},
      {"view v = reshape(x, 1, m, n); y[0 +: 8, 0 +: 8] = f32(v[0, 0 +: 8, 0 +: 8])",
       [](int i, int j) { return std::pair{i, j}; }},
      {"y[0 +: 8, 0 +: 8] = f32(reinterpret(reinterpret(x, u8), T)[0 +: 8, 4 +: 8])",
       [](int i, int j) { return std::pair{i, j + 4}; }},
      {"shared s: T[8, 16]; s[0 +: 8, 0 +: 16] = x[0 +: 8, 0 +: 16]; y[thread.y, thread.x] = f32(s[thread.x, "
       "thread.y + 1])",
       [](int i, int j) { return std::pair{j, i + 1}; }},
      {"var t = x[0 +: 8, 0 +: 8]; if m > 1 { t = transpose(t) }; y[0 +: 8, 0 +: 8] = f32(t)",
       [](int i, int j) { return std::pair{j, i}; }},
      {"let t = x[0 +: 8, 0 +: 16]; y[0 +: 8, 0 +: 8] = f32(transpose(t[0 +: 8, 3 +: 8]))",
       [](int i, int j) { return std::pair{j, i + 3}; }},
      {"private p: T[2]; p[thread.x % 2] = x[1, thread.x]; y[thread.y, thread.x] = "
       "f32(wave_shuffle(p[thread.x % 2], 3))",
       [](int, int) { return std::pair{1, 3}; }},
  };
  const Format& format = format_of(GENERATE(f4e2m1, f6e2m3, i4));
  const std::vector<uint32_t> codes = random_codes(format, size_t{kRows} * kColumns);
  for (const Way& way : ways) {
    INFO(name_of(format.type) << ": " << way.body);
    std::vector<float> want;
    for (int at = 0; at < 64; ++at) {
      const auto [i, j] = way.source(at / 8, at % 8);
      const bool inside = i >= 0 && i < kRows && j >= 0 && j < kColumns;
      want.push_back(static_cast<float>(inside ? format.value(codes[i * kColumns + j]) : way.outside));
    }
    const Graph graph = kernel(
        format,
        fmt::format("kernel k(m: i32, n: i32, x: T[m, n], y: f32[8, 8]) grid(1) threads(8, 8) {{ {} }}",
                    way.body));
    on_every_engine(graph, inputs_for(graph, "m=6 n=20", {{"x", packed(format, codes)}}),
                    [&](const runtime::Arrays& got) { CHECK(got.at("y").as<float>() == want); });
  }
}

TEST_CASE("a store to a packed tensor changes its own elements alone") {
  const Format& format = format_of(GENERATE(f4e2m1, f6e3m2, u4, f8e4m3));
  const char* body =
      GENERATE("x[1 +: 3, 12 +: 12] = T(f32(reshape(iota(36), 3, 12)) / 4)",
               "transpose(x)[12 +: 12, 1 +: 3] = T(transpose(f32(reshape(iota(36), 3, 12)) / 4))",
               "x[iota(3) + 1, 12 +: 12] = T(f32(reshape(iota(36), 3, 12)) / 4)",
               "for i in 1..4 { for j in 12..n + 4 step 4 { x[i, j +: 4] = T(f32(tile(thread.x + 12 * i + j "
               "- 24)) / 4) } }",
               "for j in 24..2 * n step 48 { x[1 +: 3, j / 2 +: 12] = T(f32(reshape(iota(36), 3, 12)) / 4) }",
               "assume ld % 8 == 0; x[1 +: 3, (ld >> 1) +: 12] = T(f32(reshape(iota(36), 3, 12)) / 4)");
  INFO(name_of(format.type) << ": " << body);
  const std::vector<uint32_t> before = random_codes(format, size_t{kRows} * 24);
  std::vector<uint32_t> after = before;
  for (int i = 1; i < 4; ++i) {
    for (int j = 12; j < kColumns; ++j) after[i * 24 + j] = format.nearest(((i - 1) * 12 + j - 12) / 4.0);
  }
  const Graph graph = kernel(
      format,
      fmt::format("kernel k(n: i32, ld: i32, x: T[6, n] strides(ld, 1)) grid(1) threads(4) {{ {} }}", body));
  on_every_engine(
      graph, inputs_for(graph, "n=20 ld=24", {{"x", packed(format, before)}}),
      [&](const runtime::Arrays& got) { CHECK(got.at("x").bytes == packed(format, after).bytes); });
}

TEST_CASE("an index of a packed tensor wraps as any other does") {
  const Format& format = format_of(GENERATE(u4, f6e2m3));
  // Each is 4, with n = 8, low = -2^31 and quarter = 2^30 + 1.
  const char* start = GENERATE("quarter * 4", "low * 4 + 4", "n / 2 + low * 4", "low + low + 4",
                               "-(n * quarter) + 12", "(n << 1) / 4");
  INFO(name_of(format.type) << ": " << start);
  const std::vector<uint32_t> before = random_codes(format, 16);
  std::vector<uint32_t> after = before;
  std::copy_n(before.begin() + 4, 4, after.begin() + 12);
  const Graph graph =
      kernel(format,
             fmt::format(R"(kernel k(n: i32, low: i32, quarter: i32, x: T[16], y: T[16]) grid(1) threads(4) {{
  assume n % 8 == 0 && low % 4 == 0
  let i = {}
  y[i + 8 +: 4] = x[i +: 4]
}})",
                         start));
  const Array codes = packed(format, before);
  on_every_engine(
      graph, inputs_for(graph, "n=8 low=-2147483648 quarter=1073741825", {{"x", codes}, {"y", codes}}),
      [&](const runtime::Arrays& got) { CHECK(got.at("y").bytes == packed(format, after).bytes); });
}

TEST_CASE("a packed tensor's extents follow from its bytes, and must be whole ones") {
  const Graph graph = parse("kernel k(m: i32, n: i32, x: f6e2m3[m, n]) grid(1) threads(1) {}");
  const Inputs inputs = inputs_for(graph, "", {{"x", Array::zeros(u8, {5, 9})}});
  CHECK(std::get<Scalar>(inputs.at("n")).bits == 12);
  CHECK_THROWS_WITH(run_reference(graph, inputs_for(graph, "m=1 n=6")),
                    HEDDLE_CONTAINS("the last extent of 'x' must be whole bytes of f6e2m3"));
  CHECK_THROWS_WITH(inputs_for(graph, "", {{"x", Array::zeros(f32, {5, 9})}}),
                    HEDDLE_CONTAINS("f6e2m3, which travels as uint8"));
  CHECK_THROWS_WITH(
      inputs_for(graph, "m=5 n=12", {{"x", Array::zeros(u8, {5, 12})}}),
      HEDDLE_CONTAINS("has a byte for each element, but f6e2m3 is packed: a row of 12 takes 9"));
  CHECK(Device::reference().allocate(f6e2m3, 12).bytes() == 9);
}

TEST_CASE("a fault in a packed tensor says that it counts bytes") {
  const Graph graph =
      parse("kernel k(n: i32, x: f4e2m1[8], y: f32[1]) grid(1) threads(1) { y[0] = f32(x[n]) }");
  CHECK_THROWS_WITH(run_reference(graph, inputs_for(graph, "n=8")),
                    HEDDLE_CONTAINS("reads x[4] (whose packed axis counts bytes)"));
}

TEST_CASE("an infinite literal is an infinity of f8e5m2, and its conversion saturates") {
  const Graph graph = kernel(format_of(f8e5m2), R"(kernel k(n: i32, x: T[5]) grid(1) threads(1) {
  x[0] = inf; x[1] = x[n] else -inf; x[2] = T(inf); x[3] = T(n > 0 ? -inf : 1); x[4] = n > 0 ? inf : 1
})");
  on_every_engine(graph, inputs_for(graph, "n=9"), [](const runtime::Arrays& got) {
    CHECK(got.at("x").as<uint8_t>() == std::vector<uint8_t>{0x7C, 0xFC, 0x7B, 0xFB, 0x7C});
  });
}

TEST_CASE("bytes that make no whole group are outside a view of 6-bit elements") {
  const Graph graph = parse(R"(kernel k(n: i32, x: u8[n], y: f32[8]) grid(1) threads(8) {
  y[0 +: 8] = f32(reinterpret(x, f6e2m3)[0 +: 8])
})");
  on_every_engine(graph, inputs_for(graph, "", {{"x", Array::of(std::vector<uint8_t>(5, 0xFF))}}),
                  [](const runtime::Arrays& got) {
                    CHECK(got.at("y").as<float>() == std::vector<float>{-7.5, -7.5, -7.5, -7.5, 0, 0, 0, 0});
                  });
}

TEST_CASE("a comparison lets a few narrow floats round the other way") {
  const Format& format = format_of(GENERATE(f8e4m3, f8e5m2fnuz, f6e2m3, f4e2m1, e8m0, i4));
  const Graph graph = kernel(format, "kernel k(x: T[32]) grid(1) threads(1) {}");
  const auto results = [&](uint32_t usual, size_t count, uint32_t other) {
    std::vector<uint32_t> codes(32, usual);
    std::fill_n(codes.begin() + 5, count, other);
    return run_reference(graph, inputs_for(graph, "", {{"x", packed(format, codes)}})).tensors;
  };
  const uint32_t one = format.nearest(1), greatest = format.nearest(INFINITY);
  const runtime::Arrays want = results(one, 0, 0);
  const runtime::Comparison near = compare(results(one, 2, one + 1), want, 1e-4);
  CHECK(near.mismatch.empty() == is_float(format.type));
  CHECK(near.neighbours == (is_float(format.type) ? 2 : 0));
  CHECK(!compare(results(one, 1, one + 1), want, 0).mismatch.empty());
  CHECK_THAT(compare(results(one, 1, one + 2), want, 1e-4).mismatch, HEDDLE_CONTAINS("x[5] is"));
  CHECK_THAT(compare(results(one, 16, one - 1), want, 1e-4).mismatch, HEDDLE_CONTAINS("16 of 32 differ"));
  CHECK(!compare(results(greatest, 1, greatest + 1), results(greatest, 0, 0), 1e-4).mismatch.empty());
}

TEST_CASE("only a kernel that rounds to a narrow float is allowed a larger error") {
  const auto tolerance = [](const std::string& value) {
    return runtime::tolerance_for(
        parse("kernel k(x: f8e4m3[1], y: f32[1]) grid(1) threads(1) { y[0] = f32(" + value + ") }"));
  };
  CHECK(tolerance("x[0]") == 1e-4);
  CHECK(tolerance("f8e4m3(exp(y[0]))") == 2e-2);
}

TEST_CASE("a narrow format that is misused gets an error that says what to do") {
  const auto refused = [](const std::string& body, const std::string& why, const std::string& more = "") {
    INFO(body << more);
    CHECK_THROWS_WITH(parse(fmt::format("kernel k(n: i32, x: f4e2m1[64, 64], y: f8e4m3[64, 64], s: e8m0[64, "
                                        "2]{}) grid(1) threads(64) {{ {} }}",
                                        more, body)),
                      HEDDLE_CONTAINS(why));
  };
  refused("let v = y[0, 0] + y[0, 1]", "f8e4m3 takes no arithmetic and no comparison; convert it first");
  refused("let v = i4(n) < 1", "as with i32(...)");
  refused("let v = reduce_max(y[0, 0 +: 4])", "not f8e4m3; convert it with f32(...)");
  refused("let v = wave_sum(y[0, 0])", "not f8e4m3");
  refused("x[0, thread.x] = 1", "tile(v) makes a tile");
  refused("x[0, n +: 4] = 1", "a multiple of 2 that the compiler can see");
  refused("assume n % 4 == 0; x[0, n / 4 +: 4] = 1", "a multiple of 2 that the compiler can see");
  refused("assume n % 12 == 0; x[0, n / 12 +: 4] = 1", "a multiple of 2 that the compiler can see");
  refused("x[0, ((n * 4) >> 34) +: 4] = 1", "a multiple of 2 that the compiler can see");
  refused("let v = y[0, u4(n)]", "an integer of 8 bits or more, not u4; convert it with i32(...)");
  refused("let v = n << u4(n)", "convert it with i32(...)");
  refused("y[0, 0] = inf", "out of range for f8e4m3");
  refused("x[0, 0 +: 3] = 1", "a multiple of 2, not 3");
  refused("atomic_add(x[0, 0], 1)", "reinterpret(x, u8) gives its bytes");
  refused("y[0, 0] = 500", "out of range for f8e4m3");
  refused("x[0, 0 +: 2] = nan", "out of range for f4e2m1");
  refused("s[0, 0] = 3", "powers of two");
  refused("var v: i4 = 8", "out of range for i4");
  refused("assume f32(f8e4m3(n)) > 1", "no launcher works in it");
  refused("let v = scaled(x[0 +: 8, 0 +: 48], s[0 +: 8, 0 +: 2])", "a scale for each 32 elements");
  refused("let v = x[0 +: 8, 0 +: 8] @ f16(y[0 +: 8, 0 +: 8])", "two narrow floats");
  refused("let v = x[0 +: 8, 0 +: 3] @ y[0 +: 3, 0 +: 8]", "the k of '@' must be whole bytes");
  refused("let v = x[0 +: 8, 0 +: 8] @ scaled(x[0 +: 8, 0 +: 64], s[0 +: 8, 0 +: 2])", "its scales along k");
  refused("let v = transpose(scaled(x[0 +: 8, 0 +: 64], s[0 +: 8, 0 +: 2])) @ x[0 +: 8, 0 +: 8]",
          "its scales along k");
  refused("let v = scaled(x[0 +: 8, 0 +: 64], s[0 +: 8, 0 +: 2]) @ zeros(bf16, 64, 8)",
          "'scaled' gives f32, so convert it with bf16(...)");
  refused("view v = reinterpret(y, f6e2m3)", "a multiple of 3 bytes, not 64");
  refused("view v = reinterpret(transpose(x), i4)", "its packed axis must be the last");
  refused("private p: u4[4]; view v = reinterpret(p, i4)", "keeps a byte for each element");
  refused("", "f64, e8m0, f8e4m3, ", ", z: float8_e4m3fn[4]");
  refused("let v = unpack(zeros(u8, 4), f6e2m3)", "whole elements of f6e2m3");
  refused("", "a scalar parameter cannot be f8e5m2", ", z: f8e5m2");
  refused("", "a multiple of 4, not 6", ", z: f6e3m2[6]");
  refused("", "needs a stride of 1", ", z: u4[4, 4] strides(1, 4)");
}

}  // namespace
}  // namespace heddle::test
