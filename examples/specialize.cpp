// A kernel that compiles itself for each row length that it meets.
#include <fmt/format.h>

#include <algorithm>
#include <heddle/heddle.hpp>
#include <vector>

constexpr const char* kSource = R"(
kernel row_sums(rows: i32, width: i32, x: f32[rows, width], sums: f32[rows]) grid(cdiv(rows, 64)) threads(64) {
  let row = group.x * 64 + thread.x
  if row < rows {
    var sum = 0.0
    for j in 0..width unroll 16 { sum += x[row, j] }
    sums[row] = sum
  }
})";

int main() try {
  const auto device = heddle::Device::open();
  const heddle::SpecializingKernel row_sums(device, heddle::parse(kSource), {.values = {"width"}});

  const int rows = 100;
  const auto ones = device.upload(std::vector(size_t{rows} * 16, 1.0F));
  const auto sums = device.allocate(heddle::f32, rows);
  bool is_right = true;
  for (const int width : {3, 16, 3, 7, 16}) {
    row_sums.launch({}, rows, width, ones, sums);
    is_right &= std::ranges::count(sums.download<float>(), static_cast<float>(width)) == rows;
    fmt::print("width {:2}: {} variants compiled so far\n", width, row_sums.compiles());
  }
  fmt::print("the sums are {}, on {}\n", is_right ? "right" : "wrong", device.name());
  return is_right ? 0 : 1;
} catch (const heddle::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
