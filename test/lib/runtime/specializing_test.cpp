// Kernels that compile themselves at launch.
#include "heddle/specializing.hpp"

#include <future>

#include "lib/runtime/stand_ins.hpp"
#include "support/kernels.hpp"

namespace heddle::test {
namespace {

Device simulator() { return Device::simulator(Target::named("gfx942")); }

/// Runs saxpy over the first n of 64 ones and twos, and says whether all 64 are then right.
bool is_right(const Device& device, const SpecializingKernel& saxpy, int n, float a) {
  const DeviceBuffer x = device.upload(std::vector(64, 1.0F));
  const DeviceBuffer y = device.upload(std::vector(64, 2.0F));
  saxpy.launch({}, n, a, x, y);
  std::vector want(64, 2.0F);
  std::fill_n(want.begin(), n, a + 2);
  return y.download<float>() == want;
}

}  // namespace

TEST_CASE("a variant knows the chosen values, and which other arguments are multiples of 16") {
  const Device device = simulator();
  const SpecializingKernel saxpy(device, example("saxpy"), {.values = {"a"}});
  const DeviceBuffer x = device.allocate(f32, 64);
  const auto variant = [&](auto n, auto a, uint64_t offset) {
    return saxpy.variant_for(std::array<Argument, 4>{n, a, x, x.at(offset)});
  };
  const auto first = variant(32, 2.0F, 4);
  const std::vector<Signature::Entry>& parameters = first->signature().parameters();
  CHECK(parameters[0].multiple_of_16);
  CHECK(parameters[1].only_value == Scalar::of_float(f32, 2));
  CHECK(parameters[2].multiple_of_16);
  CHECK(!parameters[3].multiple_of_16);

  CHECK(variant(size_t{48}, 2.0, 8) == first);
  CHECK(saxpy.compiles() == 1);
  CHECK(variant(33, 2.0F, 4) != first);
  CHECK(variant(32, 2.0F, 16) != first);
  CHECK(variant(32, 0.0F, 4) != variant(32, -0.0F, 4));
  CHECK(saxpy.compiles() == 5);
}

TEST_CASE("each launch of a specialising kernel is right, on every device") {
  const auto check = [](const Device& device) {
    const SpecializingKernel saxpy(device, example("saxpy"), {.values = {"n", "a"}, .capacity = 2});
    for (const int n : {16, 17, 0, 64, 16}) CHECK(is_right(device, saxpy, n, static_cast<float>(n) / 2));
  };
  check(Device::reference());
  for (const Target& target : Target::all()) check(Device::simulator(target));
  on_each_driver(check);
}

TEST_CASE("the variant that was launched longest ago makes room, and serves whoever holds it") {
  const Device device = simulator();
  const SpecializingKernel saxpy(device, example("saxpy"), {.values = {"n"}, .capacity = 2});
  const DeviceBuffer x = device.upload(std::vector(64, 1.0F));
  const auto held = saxpy.variant_for(std::array<Argument, 4>{2, 1.0F, x, x});
  const auto compiles_after = [&](int n) {
    CHECK(is_right(device, saxpy, n, 1));
    return saxpy.compiles();
  };
  CHECK(compiles_after(1) == 2);
  CHECK(compiles_after(2) == 2);
  CHECK(compiles_after(3) == 3);
  CHECK(compiles_after(2) == 3);
  CHECK(compiles_after(1) == 4);
  CHECK(compiles_after(3) == 5);
  held->launch({}, 2, 1.0F, x, x);
  CHECK(x.download<float>()[1] == 2);
}

TEST_CASE("threads that need one variant share its compile", "[threads]") {
  const size_t capacity = GENERATE(1, 64);
  on_each_driver([&](const Device& device) {
    const SpecializingKernel saxpy(device, example("saxpy"), {.values = {"n"}, .capacity = capacity});
    std::vector<std::future<bool>> threads(6);
    for (auto& thread : threads) {
      thread = std::async(std::launch::async, [&device, saxpy] {
        bool all_right = true;
        for (int i = 0; i < 15; ++i) all_right &= is_right(device, saxpy, 1 + i % 5, 3);
        return all_right;
      });
    }
    for (auto& thread : threads) CHECK(thread.get());
    if (capacity > 1) CHECK(saxpy.compiles() == 5);
  });
}

TEST_CASE("a specialising kernel refuses what does not fit, and compiles nothing for it") {
  const Device device = simulator();
  CHECK_THROWS_WITH(SpecializingKernel(device, example("saxpy"), {.values = {"m"}}),
                    HEDDLE_CONTAINS("(n, a, x, y)"));
  CHECK_THROWS_WITH(SpecializingKernel(device, example("saxpy"), {.values = {"x"}}),
                    HEDDLE_CONTAINS("x is a tensor"));
  CHECK_THROWS_WITH(SpecializingKernel(device, example("saxpy"), {.capacity = 0}),
                    HEDDLE_CONTAINS("at least one"));

  const SpecializingKernel softmax(device, example("softmax"), {.values = {"n"}});
  const DeviceBuffer x = device.upload(std::vector(2000, 1.0F));
  CHECK_THROWS_WITH(softmax.launch({}, 1, 2000, x, x), HEDDLE_CONTAINS("breaks this assumption"));
  CHECK_THROWS_WITH(softmax.launch({}, 1, 2.5, x, x), HEDDLE_CONTAINS("n is a scalar of i32"));
  CHECK_THROWS_WITH(softmax.launch({}, 1, 10), HEDDLE_CONTAINS("takes 4 arguments"));
  CHECK(softmax.compiles() == 0);
  softmax.launch({}, 1, 10, x, x);
  CHECK_THROWS_WITH(softmax.launch({}, 201, 10, x, x), HEDDLE_CONTAINS("its buffer has 8000"));
}

}  // namespace heddle::test
