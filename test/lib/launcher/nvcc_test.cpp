// nvcc rewrites the host's code before it is compiled, and does not get all C++ right.
#include <fmt/format.h>

#include "heddle/saved.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

constexpr std::string_view kProgram = R"(
#include <cuda_fp16.h>
#include "gemm.hpp"
void launch_both(cudaStream_t stream, __half* x) {
  gemm_kernel::Launcher(0).launch(stream, 8, 8, 8, x, x, x);
  heddle::Builder k("k");
  auto y = k.tensor("y", heddle::f16, {k.scalar("n", heddle::i32)});
  y[0] += max(exp(y[1]), 1);
  const auto device = heddle::Device::cuda();
  const auto kernel = device.load(k.finish());
  kernel.launch(stream, 2, x);
  kernel.launch(0, 2, device.upload(std::vector<uint16_t>(2)));
  kernel.launch(nullptr, heddle::LaunchShape{}, 2, x);
}
)";

TEST_CASE("a .cu file may include the public headers and a generated one") {
  const std::string nvcc = cuda_tool("nvcc");
  if (nvcc.empty()) return;
  const ScratchFolder folder;
  std::string includes;
  for (const auto& header : std::filesystem::directory_iterator(source_path("include/heddle")))
    includes += fmt::format("#include <heddle/{}>\n", header.path().filename().string());
  write_file(folder / "main.cu", includes + std::string(kProgram));
  write_file(folder / "gemm.hpp", to_header(compile(example("gemm"), Target::named("sm_90"))));
  const Finished done = shell(fmt::format("cd {} && {} -std=c++20 -I'{}' -c main.cu", folder.path(), nvcc,
                                          source_path("include").string()));
  INFO(done.output.substr(0, 3000));
  CHECK(done.status == 0);
}

}  // namespace
}  // namespace heddle::test
