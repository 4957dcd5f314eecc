// A first kernel: y = a * x + y, built in C++, compiled, and run on whatever device there is.
#include <fmt/format.h>

#include <heddle/heddle.hpp>
#include <numeric>
#include <vector>

int main() try {
  heddle::Builder k("saxpy");
  auto n = k.scalar("n", heddle::i32);
  auto a = k.scalar("a", heddle::f32);
  auto x = k.tensor("x", heddle::f32, {n});
  auto y = k.tensor("y", heddle::f32, {n});
  k.grid(cdiv(n, 256)).threads(256);
  auto i = k.group().x * 256 + k.thread().x;
  k.when(i < n, [&] { y[i] = a * x[i] + y[i]; });

  auto device = heddle::Device::open();  // HIP, else CUDA, else the simulator
  auto kernel = heddle::compile(k.finish(), device.target());
  auto saxpy = device.load(kernel);

  const int count = 1000;
  std::vector<float> ramp(count);
  std::iota(ramp.begin(), ramp.end(), 0.0F);
  auto xs = device.upload(ramp);
  auto ys = device.upload(std::vector(count, 1.0F));
  auto stream = device.create_stream();
  saxpy.launch(stream, count, 2.0F, xs, ys);
  device.synchronize(stream);

  const auto result = ys.download<float>();
  int right = 0;
  for (int j = 0; j < count; ++j) right += result[j] == 2 * ramp[j] + 1;
  fmt::print("{} of {} elements are right, on {}\n", right, count, device.name());
  return right == count ? 0 : 1;
} catch (const heddle::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
