// Runs PTX in the simulator on plain vectors.
#pragma once

#include <fmt/format.h>

#include <cstring>
#include <string>
#include <vector>

#include "sim/ptx/simulator.hpp"

namespace heddle::test {

/// One launch. Give the arguments in order; run() copies the vectors back.
class PtxRun {
 public:
  PtxRun(std::string text, std::string entry, Dim3 grid, Dim3 threads) {
    code.bytes = std::move(text);
    code.entry = std::move(entry);
    code.source_file = "test.ptx";
    launch.grid = grid;
    launch.threads = threads;
  }

  template <typename T>
  PtxRun& scalar(const T& value) {
    const size_t at = (launch.arguments.size() + alignof(T) - 1) / alignof(T) * alignof(T);
    launch.arguments.resize(at + sizeof value);
    std::memcpy(&launch.arguments[at], &value, sizeof value);
    return *this;
  }

  /// Messages call the tensors t0, t1 and so on.
  template <typename T>
  PtxRun& tensor(std::vector<T>& values) {
    const uint64_t bytes = values.size() * sizeof(T), address = memory_.allocate(bytes);
    memory_.write(address, values.data(), bytes);
    launch.tensors.push_back({fmt::format("t{}", hosts_.size()), address, bytes, sizeof(T)});
    hosts_.push_back(values.data());
    return scalar(address);
  }

  sim::Result run() {
    sim::Result result = sim::run_ptx(code, memory_, launch);
    for (size_t i = 0; i < hosts_.size(); ++i) {
      memory_.read(launch.tensors[i].address, hosts_[i], launch.tensors[i].bytes);
    }
    return result;
  }

  Code code;
  sim::Launch launch;

 private:
  sim::Memory memory_;
  std::vector<void*> hosts_;
};

constexpr uint32_t kBodyLine = 10;

/// A kernel `k(out)` around `body`, which starts at kBodyLine. It finds its thread in %t, its workgroup in
/// %g, the addresses of out[0] and out[%t] in %out and %own, and those of s[0] and s[%t] in %s and %mine.
inline std::string kernel_around(const std::string& body) {
  return R"(.version 8.1
    .target sm_90
    .address_size 64
    .visible .entry k(.param .u64 out) {
    .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<32>, %t, %g, %s, %mine; .reg .b64 %d<8>, %out, %own;
    .shared .align 16 .u32 s[256]; .local .align 16 .b8 l[32];
    mov.u32 %t, %tid.x; mov.u32 %g, %ctaid.x; ld.param.u64 %out, [out];
    mad.wide.u32 %own, %t, 4, %out;
    mov.u32 %s, s; mad.lo.u32 %mine, %t, 4, %s;
)" + body +
         "\n}\n";
}

}  // namespace heddle::test
