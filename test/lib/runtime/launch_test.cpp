// The checks before a launch, and the inputs that the command line gives.
#include <fmt/format.h>

#include <random>
#include <set>

#include "runtime/npy.hpp"
#include "runtime/overlap.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

using namespace std::string_literals;

Graph header(std::string_view parameters, std::string_view grid = "1", std::string_view body = "") {
  return parse(fmt::format("kernel k({}) grid({}) threads(64) {{\n{}\n}}", parameters, grid, body),
               {.file = "k.hed"});
}

Binding bound(const Graph& graph, const std::vector<Argument>& arguments, const Specialization& known = {}) {
  return Signature(graph, known).bind(arguments);
}

DevicePointer at(uint64_t address) { return {address}; }
DevicePointer sized(uint64_t address, uint64_t bytes) {
  return {address, {}, AddressRange{address, address + bytes}};
}

int64_t implied(const Graph& graph, Inputs inputs, const std::string& name) {
  return std::get<Scalar>(inputs_for(graph, "", std::move(inputs)).at(name)).as_integer();
}

std::string npy(std::string_view dictionary, std::string_view data, char version = 1) {
  std::string file = "\x93NUMPY"s + version + '\0' + static_cast<char>(dictionary.size());
  file.append(version == 1 ? 1 : 3, '\0');
  return file.append(dictionary).append(data);
}

}  // namespace

TEST_CASE("arguments must fit their parameters") {
  const Graph graph = header("n: u8, a: f16, x: f32[n]");
  const Binding binding = bound(graph, {size_t{255}, 1.5, at(64)});
  CHECK(binding.values[0] == Scalar{u8, 255});
  CHECK(binding.values[1] == Scalar{f16, 0x3E00});

  CHECK_THROWS_WITH(bound(graph, {1, 1.0}), HEDDLE_CONTAINS("takes 3 arguments (n, a, x), but was given 2"));
  CHECK_THROWS_WITH(bound(graph, {256, 1.0, at(64)}),
                    HEDDLE_CONTAINS("k.hed:1:") && HEDDLE_CONTAINS("the i32 256"));
  CHECK_THROWS_WITH(bound(graph, {-1, 1.0, at(64)}), HEDDLE_CONTAINS("the i32 -1"));
  CHECK_THROWS_WITH(bound(graph, {1.0, 1, at(64)}), HEDDLE_CONTAINS("n is a scalar of u8"));
  CHECK_THROWS_WITH(bound(graph, {at(64), 1.0, at(64)}), HEDDLE_CONTAINS("given a pointer"));
  CHECK_THROWS_WITH(bound(graph, {1, 1.0, 64}), HEDDLE_CONTAINS("x is a tensor"));
  const double wide = 0;
  CHECK_THROWS_WITH(bound(graph, {1, 1.0, &wide}), HEDDLE_CONTAINS("elements of f64"));
  CHECK_NOTHROW(bound(graph, {1, 1.0, static_cast<const void*>(&wide)}));
  CHECK_THROWS(bound(header("n: i64"), {UINT64_MAX}));
  CHECK_THROWS(bound(header("n: u64"), {int64_t{-1}}));
}

TEST_CASE("a launch must meet the assumptions, and what was specialised") {
  const Graph graph = header("m: i32, n: i32, x: f32[n]", "1", "assume n % m == 0");
  CHECK_NOTHROW(bound(graph, {4, 8, at(64)}));
  CHECK_THROWS_WITH(bound(graph, {4, 9, at(64)}),
                    HEDDLE_CONTAINS("k.hed:2:") && HEDDLE_CONTAINS("m = 4, n = 9"));

  const Specialization known{{{"m", Scalar{i32, 4}}}, {"n", "x"}};
  CHECK_NOTHROW(bound(graph, {4, 32, at(64)}, known));
  CHECK_THROWS_WITH(bound(graph, {2, 32, at(64)}, known), HEDDLE_CONTAINS("specialised for 4"));
  CHECK_THROWS_WITH(bound(graph, {4, 8, at(64)}, known), HEDDLE_CONTAINS("n is 8"));
  CHECK_THROWS_WITH(bound(graph, {4, 32, at(68)}, known), HEDDLE_CONTAINS("x is at 0x44"));
  CHECK_THROWS_WITH(Signature(graph, {{}, {"y"}}), HEDDLE_CONTAINS("no parameter 'y'"));
}

TEST_CASE("a tensor must be aligned, and fit its buffer") {
  CHECK_THROWS_WITH(bound(header("x: f32[4]"), {at(66)}), HEDDLE_CONTAINS("aligned to 4"));
  CHECK_THROWS_WITH(bound(header("x: f32[4] align(32)"), {at(48)}), HEDDLE_CONTAINS("aligned to 32"));

  const Graph graph = header("m: i64, ld: i64, x: f32[m, 3] strides(ld, 1)");
  CHECK_NOTHROW(bound(graph, {2, 10, sized(64, 52)}));
  CHECK_THROWS_WITH(bound(graph, {2, 10, sized(64, 51)}), HEDDLE_CONTAINS("x[2, 3] needs 52 bytes"));
  CHECK_NOTHROW(bound(graph, {0, 10, nullptr}));
  CHECK_NOTHROW(bound(graph, {-5, 10, sized(64, 0)}));
  CHECK_NOTHROW(bound(graph, {2, -10, DevicePointer{104, {}, AddressRange{64, 116}}}));
  CHECK_THROWS_WITH(bound(graph, {2, -10, sized(64, 100)}), HEDDLE_CONTAINS("40 bytes before"));
  CHECK_THROWS_WITH(bound(graph, {INT64_MAX, INT64_MIN, at(64)}),
                    HEDDLE_CONTAINS("larger than any address space"));
}

TEST_CASE("noalias refuses a shared byte, and allows interleaving") {
  const Graph graph = header("m: i32, x: f32[m, 50] strides(100, 1), y: f32[m, 50] strides(100, 1) noalias");
  CHECK_NOTHROW(bound(graph, {1'000'000, at(4096), at(4096 + 200)}));
  CHECK_THROWS_WITH(bound(graph, {1'000'000, at(4096), at(4096 + 196)}),
                    HEDDLE_CONTAINS("y is noalias, but overlaps x"));
  CHECK_NOTHROW(bound(graph, {0, at(4096), at(4096)}));
}

TEST_CASE("the overlap test agrees with counting bytes") {
  std::mt19937 random(1);
  const auto pick = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
  int overlaps = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::array<Geometry, 2> geometries;
    std::array<std::set<uint64_t>, 2> bytes;
    std::vector<runtime::PlacedTensor> tensors;
    for (size_t t = 0; t < 2; ++t) {
      Geometry& geometry = geometries[t] = {{pick(1, 4), pick(1, 4)}, {pick(-9, 12), pick(-2, 3)}, 0, 1};
      tensors.push_back({static_cast<uint64_t>(pick(1000, 1040)), 1U << pick(0, 2), geometry});
      for (int64_t i = 0; i < geometry.extents[0] * geometry.extents[1]; ++i) {
        const int64_t offset =
            i / geometry.extents[1] * geometry.strides[0] + i % geometry.extents[1] * geometry.strides[1];
        geometry.first = std::min(geometry.first, offset);
        geometry.end = std::max(geometry.end, offset + 1);
        const uint32_t size = tensors[t].element_bytes;
        for (uint32_t byte = 0; byte < size; ++byte)
          bytes[t].insert(tensors[t].address + offset * size + byte);
      }
    }
    const bool shared = std::ranges::any_of(bytes[0], [&](uint64_t byte) { return bytes[1].contains(byte); });
    overlaps += shared;
    REQUIRE(runtime::may_overlap(tensors[0], tensors[1]) == shared);
  }
  CHECK((overlaps > 200 && overlaps < 1800));
}

TEST_CASE("an empty grid does nothing, and a huge one is refused") {
  const Graph graph = header("x: i64, y: i32", "x, y", "assert x == 12345");
  CHECK(bound(graph, {3, 2}).grid == Dim3{3, 2, 1});
  CHECK(!bound(graph, {INT64_MAX, -1}).grid);
  CHECK_THROWS_WITH(bound(graph, {int64_t{1} << 32, 1}), HEDDLE_CONTAINS("4294967296 workgroups along x"));

  const LoadedKernel amd = Device::simulator(Target::named("gfx942")).load(graph);
  CHECK(amd.launch({}, 0, 1).counters.value_or(Counters{1}).workgroups == 0);
  CHECK_THROWS_WITH(amd.launch({}, 1 << 26, 1), HEDDLE_CONTAINS("gfx942 allows 67108863"));
  const LoadedKernel nvidia = Device::simulator(Target::named("sm_90")).load(graph);
  CHECK_THROWS_WITH(nvidia.launch({}, 1, 65536), HEDDLE_CONTAINS("sm_90 allows 65535"));
}

TEST_CASE("scalars are read exactly, and must be in range") {
  using runtime::parse_scalar;
  CHECK(parse_scalar("-128", i8) == Scalar{i8, 0x80});
  CHECK(parse_scalar("0xFF", i8) == Scalar{i8, 0xFF});
  CHECK(parse_scalar("18446744073709551615", u64) == Scalar{u64, UINT64_MAX});
  CHECK(parse_scalar("-inf", bf16) == Scalar{bf16, 0xFF80});
  CHECK(parse_scalar("+2", f32) == Scalar{f32, 0x40000000});
  CHECK(parse_scalar("true", boolean) == Scalar{boolean, 1});
  CHECK(parse_scalar("1.00000005960464477539062500000001", f32) == Scalar{f32, 0x3F800001});
  for (const char* text : {"128", "-129", "1.0", "", "-", "0x100", "1 ", "ten"})
    CHECK_THROWS_AS(parse_scalar(text, i8), Error);
  CHECK_THROWS_AS(parse_scalar("-1", u32), Error);
  CHECK_THROWS_AS(parse_scalar("70000", f16), Error);
  CHECK_THROWS_AS(parse_scalar("2", boolean), Error);
}

TEST_CASE("shapes imply scalars") {
  CHECK(implied(header("n: i32, x: f32[2 * n + 1]"), {{"x", Array::zeros(f32, {601})}}, "n") == 300);
  CHECK(implied(header("n: i32, x: f32[n]"), {{"x", Array::zeros(f32, {6, 7})}}, "n") == 42);
  CHECK(implied(header("m: i32, n: i32, x: f32[m * n], y: f32[m]"),
                {{"x", Array::zeros(f32, {42})}, {"y", Array::zeros(f32, {6})}}, "n") == 7);
  const Graph pitched = header("m: i32, n: i32, ld: i32, x: f32[m, n] strides(ld, 1)");
  CHECK(implied(pitched, {{"x", Array::zeros(f32, {9, 50})}, {"n", Scalar{i32, 45}}}, "ld") == 50);

  const Graph blocks = header("n: i32, x: f32[cdiv(n, 256)]");
  CHECK_THROWS_WITH(implied(blocks, {{"x", Array::zeros(f32, {1})}}, "n"), HEDDLE_CONTAINS("add n=VALUE"));
  CHECK_THROWS_WITH(implied(header("n: i32, x: f32[n], y: f32[n]"),
                            {{"x", Array::zeros(f32, {3})}, {"y", Array::zeros(f32, {4})}}, "n"),
                    HEDDLE_CONTAINS("x implies n = 3, but that of y implies 4"));
}

TEST_CASE("tensors that are left out get values from the seed") {
  const Graph graph = header("n: i32, x: f32[n, 2], y: f32[n, 2]");
  const auto tensor = [&](const char* name, uint64_t seed) {
    return std::get<Array>(inputs_for(graph, "n=50", {}, seed).at(name));
  };
  CHECK(tensor("x", 1).shape == std::vector<uint64_t>{50, 2});
  CHECK((tensor("x", 1) == tensor("x", 1)));
  CHECK((tensor("x", 1) != tensor("x", 2)));
  CHECK((tensor("x", 1) != tensor("y", 1)));
}

TEST_CASE("a tensor too large for memory is refused before any other is filled") {
  const Graph graph = header("n: i32, x: u8[n], y: u8[n, n]");
  Inputs inputs{{"n", Scalar::of_integer(i32, 10'000'000)}};
  CHECK_THROWS_WITH(runtime::complete(Signature(graph, {}), inputs, 0), HEDDLE_CONTAINS("memory"));
  CHECK(!inputs.contains("x"));
}

TEST_CASE("specialisation sees through overlays") {
  const Inputs inputs =
      inputs_for(header("m: i32, n: i32, x: u8[99], y: u8[1], z: u8[1]"), "m=32 n=33 y=@x+4 z=@y+12");
  CHECK(specialization_for(inputs, runtime::Specialize::Alignment).multiples_of_16 ==
        std::set<std::string>{"m", "x", "z"});
  CHECK(specialization_for(inputs, runtime::Specialize::Values).values.size() == 2);
}

TEST_CASE("comparing arrays") {
  const auto mismatch = [](const std::vector<float>& got, const std::vector<float>& want) {
    return compare(Array::of(got), Array::of(want), 1e-3).mismatch;
  };
  CHECK(mismatch({1000, 0.5, NAN, INFINITY}, {1000, 0, -NAN, INFINITY}).empty());
  CHECK_THAT(mismatch({1000, 2, 3}, {1000, 0, 0}),
             HEDDLE_CONTAINS("[1] is 2") && HEDDLE_CONTAINS("2 of 3 differ"));
  CHECK(!mismatch({NAN}, {1}).empty());
  CHECK(!mismatch({1}, {INFINITY}).empty());
  CHECK(!mismatch({1e-30F}, {0}).empty());
  CHECK(!compare(Array::of<int>({1'000'001}), Array::of<int>({1'000'000}), 1).mismatch.empty());
}

TEST_CASE(".npy files round-trip") {
  for (const Type type : {boolean, i8, u8, i16, u16, i32, u32, i64, u64, f16, f32, f64}) {
    for (const std::vector<uint64_t>& shape : std::vector<std::vector<uint64_t>>{{}, {0}, {5}, {2, 3, 4}}) {
      const Array array = Array::random(type, shape, 1);
      CHECK((runtime::from_npy(to_npy(array), "a.npy") == array));
    }
  }
}

TEST_CASE(".npy files in other forms read as clean ones") {
  const char version = GENERATE(1, 2, 3);
  const Array array = runtime::from_npy(
      npy(R"({"shape":(2L,3L),"fortran_order":True,"descr":">i2"})", "\0\1\0\4\0\2\0\5\0\3\1\0"s, version),
      "a.npy");
  CHECK(array.shape == std::vector<uint64_t>{2, 3});
  CHECK(array.as<int16_t>() == std::vector<int16_t>{1, 2, 3, 4, 5, 256});
}

TEST_CASE("the 8-bit floats of ml_dtypes read as bytes, and never as packed ones") {
  const char* dtype = GENERATE("<f1", "<V1");
  const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': (2,)}}", dtype);
  const Array array = runtime::from_npy(npy(header, "AB"), "a.npy");
  const auto inputs_of = [&](const char* type) {
    return inputs_for(parse(fmt::format("kernel k(n: i32, x: {}[n]) grid(1) threads(1) {{}}", type)), "",
                      {{"x", array}});
  };
  CHECK(std::get<Array>(inputs_of("f8e4m3").at("x")).as<uint8_t>() == std::vector<uint8_t>{'A', 'B'});
  CHECK_THROWS_WITH(inputs_of("f4e2m1"),
                    HEDDLE_CONTAINS("has a byte for each element, but f4e2m1 is packed"));
}

TEST_CASE("a bad .npy file gets its name and a cause") {
  const auto described = [](std::string_view dtype, std::string_view shape) {
    return npy(fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': {}}}", dtype, shape), "1234");
  };
  const std::vector<std::pair<std::string, std::string>> files{
      {"", "not a .npy"},
      {"PK\3\4", ".npz"},
      {npy("{}", "", 4), "version 4"},
      {npy("{}", ""), "lacks 'descr'"},
      {described("'<c8'", "(1,)"), "'<c8'"},
      {described("[('a', '<f4')]", "(1,)"), "records"},
      {described("'<f4'", "(2,)"), "4 bytes of data"},
      {described("'<f4'", "(-1,)"), "lacks an extent"},
      {described("'<f4'", "(4611686018427387905, 1)"), "4 bytes of data"},
  };
  for (const auto& [bytes, cause] : files) {
    CHECK_THROWS_WITH(runtime::from_npy(bytes, "a.npy"),
                      HEDDLE_CONTAINS("a.npy: ") && HEDDLE_CONTAINS(cause));
  }
  const std::string whole = described("'<f4'", "(1,)");
  CHECK_NOTHROW(runtime::from_npy(whole, "a.npy"));
  for (size_t size = 0; size < whole.size(); ++size)
    CHECK_THROWS_AS(runtime::from_npy(whole.substr(0, size), "a.npy"), Error);
}

}  // namespace heddle::test
