// Builds code objects with LLVM and runs them in the simulator.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "sim/amdgpu/chip.hpp"
#include "sim/amdgpu/simulator.hpp"
#include "support/catch.hpp"
#include "support/tools.hpp"

namespace heddle::test {

using sim::amdgpu::Chip;

inline const Chip& chip_named(std::string_view name) {
  return *std::ranges::find(sim::amdgpu::chips(), name, &Chip::name);
}

/// The test case runs once for each chip.
inline const Chip& each_chip() {
  return sim::amdgpu::chips()[GENERATE(range(size_t{0}, sim::amdgpu::chips().size()))];
}

/// Runs a command that leaves `out` in a fresh folder, and gives that file.
inline std::string build_output(const std::string& command, std::string_view input = "") {
  const ScratchFolder folder;
  write_file(folder / "in.s", input);
  const Finished run = shell(fmt::format("cd {} && {}", folder / "", command));
  INFO(run.output);
  REQUIRE(run.status == 0);
  return read_file(folder / "out");
}

inline std::string compile_hip(std::string_view source, std::string_view flags,
                               std::string_view target = "gfx942") {
  return build_output(
      fmt::format("{} -x hip --offload-arch={} --offload-device-only --no-gpu-bundle-output -nogpulib "
                  "-nogpuinc -w -c {} '{}' -o out",
                  llvm_tool("clang"), target, flags, source_path(source).string()));
}

/// A launch in which each argument is a number, or a vector that is copied there and back.
struct AmdgpuRun {
  Code code;
  sim::Launch launch;

  template <typename... Arguments>
  sim::Result operator()(Arguments&&... arguments) {
    sim::Memory memory;
    std::vector<uint64_t> addresses;
    launch.arguments.clear();
    (pass(memory, addresses, arguments), ...);
    sim::Result result = sim::run_amdgpu(code, memory, launch);
    size_t next = 0;
    (fetch(memory, addresses[next++], arguments), ...);
    return result;
  }

 private:
  template <typename T>
  void pass(sim::Memory& memory, std::vector<uint64_t>& addresses, const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      const size_t offset = (launch.arguments.size() + sizeof(T) - 1) / sizeof(T) * sizeof(T);
      launch.arguments.resize(offset + sizeof(T));
      std::memcpy(&launch.arguments[offset], &value, sizeof(T));
      addresses.push_back(std::is_integral_v<T> ? static_cast<uint64_t>(value) : 0);
    } else {
      const uint64_t address = memory.allocate(value.size() * sizeof value[0]);
      memory.write(address, value.data(), value.size() * sizeof value[0]);
      pass(memory, addresses, address);
    }
  }
  template <typename T>
  static void fetch(const sim::Memory& memory, uint64_t address, T& value) {
    if constexpr (!std::is_arithmetic_v<T>)
      memory.read(address, value.data(), value.size() * sizeof value[0]);
  }
};

inline AmdgpuRun kernel_of(const std::string& object, const std::string& name, Dim3 grid, Dim3 threads) {
  return {{.bytes = object, .entry = name}, {.grid = grid, .threads = threads}};
}

}  // namespace heddle::test
