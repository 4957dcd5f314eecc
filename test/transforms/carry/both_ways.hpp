// Runs a PTX kernel as it is in the PTX simulator, and carried over in the AMDGPU simulator.
#pragma once

#include <fmt/format.h>

#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "heddle/import.hpp"
#include "sim/amdgpu/simulator.hpp"
#include "sim/ptx/simulator.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"

namespace heddle::test {

using Words = std::vector<uint64_t>;

inline constexpr size_t kInputsOfThread = 4, kOutputsOfThread = 2;

/// A kernel around `body`, which starts on line 20. Each thread finds its four inputs in %A to %D, their low
/// words in %a to %d, the low halves of those in %ha to %hc, and in %q whether %d is odd. %t is its number in
/// the workgroup and %in its inputs' address. It gives %R, %r or %h as its first output, and %p and %p2 as
/// its second.
inline std::string kernel_around(const std::string& body, const std::string& declarations = "") {
  return ".version 8.7\n.target sm_90\n.address_size 64\n" + declarations + R"(
.visible .entry k(.param .u64 inputs, .param .u64 outputs) {
.reg .b64 %A, %B, %C, %D, %R, %in, %out, %X<4>; .reg .b32 %a, %b, %c, %d, %r, %t, %x<8>;
.reg .b16 %ha, %hb, %hc, %h; .reg .pred %p, %p2, %q, %y<4>;
mov.u32 %t, %tid.z; mov.u32 %x0, %ntid.y; mov.u32 %x1, %tid.y; mad.lo.u32 %t, %t, %x0, %x1;
mov.u32 %x2, %ntid.x; mov.u32 %x1, %tid.x; mad.lo.u32 %t, %t, %x2, %x1;
mov.u32 %x1, %ntid.z; mul.lo.u32 %x0, %x0, %x1; mul.lo.u32 %x0, %x0, %x2;
mov.u32 %x1, %ctaid.x; mad.lo.u32 %x0, %x0, %x1, %t;
ld.param.u64 %in, [inputs]; mad.wide.u32 %in, %x0, 32, %in;
ld.param.u64 %out, [outputs]; mad.wide.u32 %out, %x0, 16, %out;
ld.global.v2.b64 {%A, %B}, [%in]; ld.global.v2.b64 {%C, %D}, [%in+16];
cvt.u32.u64 %a, %A; cvt.u32.u64 %b, %B; cvt.u32.u64 %c, %C; cvt.u32.u64 %d, %D;
cvt.u16.u64 %ha, %A; cvt.u16.u64 %hb, %B; cvt.u16.u64 %hc, %C;
and.b32 %x0, %d, 1; setp.ne.u32 %q, %x0, 0;
mov.b64 %R, 0; mov.b32 %r, 0; mov.b16 %h, 0;
setp.ne.u32 %p, 0, 0; setp.ne.u32 %p2, 0, 0;
)" + body +
         R"(;
cvt.u64.u32 %X0, %r; cvt.u64.u16 %X1, %h; or.b64 %R, %R, %X0; or.b64 %R, %R, %X1;
selp.b64 %X0, 1, 0, %p; selp.b64 %X1, 2, 0, %p2; or.b64 %X0, %X0, %X1;
st.global.v2.b64 [%out], {%R, %X0};
})";
}

inline Code compiled(const Graph& graph, const Target& target = Target::named("gfx942")) {
  return compile(graph, target, {.verify_each = true}).code;
}
inline Code carried(const std::string& text, const Target& target = Target::named("gfx942")) {
  return compiled(import_ptx(text, "k.ptx"), target);
}

/// As many workgroups run as there are inputs for.
template <class Engine>
Words outputs_of(Engine engine, const Code& code, const Words& inputs, sim::Launch launch) {
  const size_t threads = inputs.size() / kInputsOfThread;
  Words outputs(threads * kOutputsOfThread);
  sim::Memory memory;
  const uint64_t addresses[] = {memory.allocate(8 * inputs.size()), memory.allocate(8 * outputs.size())};
  memory.write(addresses[0], inputs.data(), 8 * inputs.size());
  launch.grid[0] = threads / (size_t{launch.threads[0]} * launch.threads[1] * launch.threads[2]);
  launch.arguments.resize(sizeof addresses);
  std::memcpy(launch.arguments.data(), addresses, sizeof addresses);
  launch.host_threads = 1;
  engine(code, memory, launch);
  memory.read(addresses[1], outputs.data(), 8 * outputs.size());
  return outputs;
}

struct BothWays {
  Words original;
  std::map<std::string_view, Words> carried;  // by target
};

inline BothWays run_both_ways(const std::string& text, const Words& inputs, const sim::Launch& launch) {
  BothWays results = {
      outputs_of(sim::run_ptx, {.bytes = text, .entry = "k", .source_file = "k.ptx"}, inputs, launch)};
  for (const Target* target : amd_targets())
    results.carried[target->name] = outputs_of(sim::run_amdgpu, carried(text, *target), inputs, launch);
  return results;
}

}  // namespace heddle::test
