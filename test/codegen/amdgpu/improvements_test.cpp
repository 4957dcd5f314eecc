// Merged accesses, guards, packed operations and scheduling: that they happen, and change no result.
#include <cstdlib>
#include <set>

#include "codegen/amdgpu/access_kernel.hpp"
#include "codegen/amdgpu/backend.hpp"

using namespace heddle;
using namespace heddle::test;
using amdgpu::isa::Opcode;

namespace {

/// The opcodes of a kernel's code, once it has matched the reference.
std::vector<Opcode> checked_code(const std::string& text, std::string_view words = {}, double tolerance = 0,
                                 std::optional<amdgpu::RegisterBudget> budget = {},
                                 const Target& target = gfx942()) {
  INFO(text);
  const Graph graph = parse(text);
  const Inputs inputs = inputs_for(graph, words);
  const amdgpu::MachineKernel machine = machine_kernel(graph, target, budget);
  check_same(simulate(graph, machine, inputs), run_reference(graph, inputs), tolerance);
  std::vector<Opcode> opcodes;
  opcodes.reserve(machine.program.lines.size());
  for (const amdgpu::Line& line : machine.program.lines) opcodes.push_back(line.instruction.opcode);
  return opcodes;
}

auto count(const std::vector<Opcode>& code, Opcode opcode) { return std::ranges::count(code, opcode); }

/// Of the first, or of the first after `from`.
ptrdiff_t position(const std::vector<Opcode>& code, Opcode opcode, ptrdiff_t from = -1) {
  return std::find(code.begin() + from + 1, code.end(), opcode) - code.begin();
}

}  // namespace

TEST_CASE("random runs of neighbouring accesses and twin operations are right") {
  HEDDLE_FOR_EACH_CHIP(target);
  const char* wanted = std::getenv("HEDDLE_RANDOM_KERNELS");  // NOLINT(concurrency-mt-unsafe)
  const uint64_t kernels = wanted != nullptr ? std::strtoull(wanted, nullptr, 10) : 60;
  std::set<Opcode> seen;
  for (uint64_t seed = 0; seed < kernels; ++seed) {
    const Type type = std::array{f32, f16, f32, u8}[seed % 4];
    const auto budget = seed % 5 == 0 ? std::optional<amdgpu::RegisterBudget>({40, 28}) : std::nullopt;
    const int threads = std::array{64, 128, 50}[seed % 3];
    for (const Opcode opcode : checked_code(AccessKernel(seed, type, threads).text, {}, 0, budget, target))
      seen.insert(opcode);
  }
  for (const Opcode opcode :
       {Opcode::v_pk_add_f32, Opcode::v_pk_mul_f32, Opcode::v_pk_fma_f32, Opcode::v_pk_add_f16,
        Opcode::v_pk_fma_f16, Opcode::v_max_f16, Opcode::v_max3_f32, Opcode::v_perm_b32, Opcode::ds_read2_b32,
        Opcode::ds_write2_b32}) {
    INFO(amdgpu::isa::info(opcode).name);
    CHECK(seen.contains(opcode) == chip_of(target).has(opcode));
  }
}

TEST_CASE("neighbouring words are loaded together, unless a store comes between") {
  const auto code_with = [](const std::string& between) {
    return checked_code(R"(kernel k(x: f32[64, 3], y: f32[64]) grid(1) threads(64) {
      let a = x[thread.x, 0] + x[thread.x, 1]
    )" + between + "\ny[thread.x] = a + x[thread.x, 2]\n}");
  };
  CHECK(count(code_with(""), Opcode::global_load_dwordx3) == 1);
  CHECK(count(code_with("x[thread.x, thread.x % 3] = a"), Opcode::global_load_dwordx3) == 0);
}

TEST_CASE("LDS accesses are as wide as their alignment allows, and else go in pairs") {
  const auto code_with = [](int row, int step) {
    return checked_code(fmt::format(R"(kernel k(x: i32[64]) grid(1) threads(64) {{
      shared s: i32[64, {0}]
      let v = x[thread.x]
      for i in 0..8 unroll 8 {{ s[thread.x, i * {1}] = v + i }}
      var sum = 0
      for i in 0..8 unroll 8 {{ sum = sum * 3 + s[thread.x ^ 1, i * {1}] }}
      x[thread.x] = sum
    }})",
                                    row, step));
  };
  CHECK(count(code_with(8, 1), Opcode::ds_write_b128) == 2);
  CHECK(count(code_with(10, 1), Opcode::ds_write_b64) == 4);
  CHECK(count(code_with(9, 1), Opcode::ds_write2_b32) == 4);
  CHECK(count(code_with(255, 30), Opcode::ds_read2_b32) == 4);
}

TEST_CASE("far LDS accesses get a nearer address, so that they can pair") {
  const auto code = checked_code(R"(kernel k(x: i32[64]) grid(1) threads(64) {
    shared s: i32[24, 65]
    let v = x[thread.x]
    for i in 4..24 unroll 20 { s[i, thread.x] = v + i }
    var sum = 0
    for i in 4..24 unroll 20 { sum = sum * 3 + s[i, thread.x ^ 1] }
    x[thread.x] = sum
  })");
  CHECK(count(code, Opcode::ds_read2_b32) == 10);
}

TEST_CASE("stores in which the lanes of a wave meet keep their order") {
  const auto code = checked_code(R"(kernel k(y: i32[65]) grid(1) threads(64) {
    for i in 0..2 unroll 2 { y[thread.x + 1 - i] = thread.x * 2 + i }
  })");
  CHECK(count(code, Opcode::global_store_dword) == 2);
}

TEST_CASE("a uniform load is scalar only where no store can come before it") {
  const auto vector_loads = [](const std::string& body) {
    return count(
        checked_code("kernel k(n: i32, w: i32[8], y: i32[64]) grid(1) threads(64) {\n" + body + "\n}", "n=3"),
        Opcode::global_load_dword);
  };
  CHECK(vector_loads("y[thread.x] = w[n] + thread.x") == 0);
  CHECK(vector_loads("let old = w[n]; w[3] = 7; y[thread.x] = old") == 0);
  CHECK(vector_loads("w[3] = 7; y[thread.x] = w[n]") == 1);
  CHECK(vector_loads("for i in 0..n unroll 1 { w[i + 1] = w[i] + 1 }") >= 1);
}

TEST_CASE("a store waits for a scalar load that it could overtake") {
  const auto code = checked_code(R"(kernel k(w: i32[8], y: i32[64]) grid(1) threads(64) {
    let old = w[group.x]
    w[0] = 7
    y[thread.x] = old
  })");
  const auto store = code.begin() + position(code, Opcode::global_store_dword);
  const auto before = std::find_if(std::reverse_iterator(store), code.rend(), [](Opcode opcode) {
    return opcode == Opcode::s_waitcnt || opcode == Opcode::s_load_dword;
  });
  CHECK(*before == Opcode::s_waitcnt);
}

TEST_CASE("a guarded load is cleared only if its other lanes matter") {
  const auto clears = [](const std::string& guard) {
    return count(checked_code(R"(kernel k(x: i32[64], y: i32[64]) grid(1) threads(64) {
                   let a = load(x[thread.x], i32) when thread.x < 9
                   store(y[thread.x], a ^ 5) when )" +
                              guard + "\n}"),
                 Opcode::v_mov_b32);
  };
  CHECK(clears("thread.x < 9") == 0);
  CHECK(clears("thread.x < 10") == 1);
}

TEST_CASE("a shuffle sees the zeros of a guarded load") {
  const auto code = checked_code(R"(kernel k(x: i32[64], y: i32[64]) grid(1) threads(64) wave(64) {
    let even = (thread.x & 1) == 0
    let a = load(x[thread.x], i32) when even
    store(y[thread.x], a + shuffle_xor(a, 1) + shuffle_xor(a, 5)) when even
  })");
  CHECK(count(code, Opcode::v_mov_b32) >= 1);
}

TEST_CASE("a variable that only a branch writes takes no register before it") {
  std::string text =
      "kernel k(x: i32[256]) grid(1) threads(256) {\nshared s: i32[256]\ns[thread.x] = x[thread.x]\n";
  for (int d = 1; d < 40; ++d)
    text += fmt::format("if thread.x >= {0} {{ s[thread.x] ^= s[thread.x - {0}] }}\n", d);
  text += "x[thread.x] = s[thread.x]\n}";
  checked_code(text);
  CHECK(machine_kernel(parse(text)).info.vector_registers < 16);
}

TEST_CASE("a load rises above earlier arithmetic, but not above a barrier or a store") {
  const auto rises = [](const std::string& between) {
    const auto code = checked_code(R"(kernel k(x: f32[128], y: f32[128]) grid(1) threads(128) sync(manual) {
      shared s: f32[128]
      s[thread.x] = floor(x[thread.x])
    )" + between + "\nx[thread.x] = s[thread.x] + y[thread.x]\n}");
    const auto second_load =
        position(code, Opcode::global_load_dword, position(code, Opcode::global_load_dword));
    return second_load < position(code, Opcode::v_floor_f32);
  };
  CHECK(rises(""));
  CHECK_FALSE(rises("x[thread.x] = s[thread.x]"));
  CHECK_FALSE(rises("barrier"));
}

TEST_CASE("scheduling leaves room for as many waves") {
  // In order this needs a few registers, and with every load at the top more than 200.
  std::string text = "kernel k(x: i32[200, 64], y: i32[64]) grid(1) threads(64) {\nvar v = 1\n";
  for (int i = 0; i < 200; ++i) text += fmt::format("v = (v * 3) ^ x[{}, thread.x]\n", i);
  text += "y[thread.x] = v\n}";
  checked_code(text);
  const uint32_t registers = machine_kernel(parse(text)).info.vector_registers;
  CHECK(registers > 48);
  CHECK(registers <= 64);
}
