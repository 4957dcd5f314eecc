// The emitted code, in the simulator, against the reference.
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "amdgpu/select/select.hpp"
#include "codegen/amdgpu/backend.hpp"
#include "codegen/amdgpu/kernel_texts.hpp"

using namespace heddle;
using namespace heddle::test;

namespace {

constexpr amdgpu::RegisterBudget kTight = {.scalars = 28, .vectors = 32};
constexpr amdgpu::RegisterBudget kTightWithAccumulators = {.scalars = 32, .vectors = 28, .accumulators = 64};

amdgpu::KernelInfo check_kernel(const Graph& graph, const Target& target, std::string_view words,
                                std::optional<amdgpu::RegisterBudget> budget = {}, double tolerance = 0) {
  const Inputs inputs = inputs_for(graph, words);
  const amdgpu::MachineKernel machine = machine_kernel(graph, target, budget);
  check_same(simulate(graph, machine, inputs), run_reference(graph, inputs), tolerance);
  return machine.info;
}

std::vector<Scalar> edge_values(Type type) {
  std::vector<Scalar> values;
  std::mt19937_64 random(static_cast<int>(type));
  const uint64_t mask = mask_of(type);
  if (is_float(type)) {
    for (const double value :
         {0.0,    -0.0,     1.0,      -1.0,     0.5,     1.5,     2.5,      -2.5,      3.0,         0.1,
          127.5,  -128.5,   255.5,    65504.0,  65520.0, 0x1p31,  -0x1p31,  0x1p32,    0x1p63,      -0x1p63,
          0x1p64, 0x1p-100, 0x1p-126, 0x1p-800, 3e38,    1.7e308, HUGE_VAL, -HUGE_VAL, std::nan("")}) {
      values.push_back(Scalar::of_float(type, value));
    }
    // The least subnormals, the largest finite value, and a signalling NaN.
    const uint64_t infinity = Scalar::of_float(type, HUGE_VAL).bits;
    for (const uint64_t bits : {uint64_t{1}, uint64_t{7}, mask / 2 + 2, infinity - 1, infinity + 1})
      values.push_back({type, bits});
  } else {
    for (const int64_t value : {0,  1,  2,   3,   7,   -1,  -2,    -7,    31,      32,        33,       63,
                                64, 65, 100, 127, 128, 255, 32767, 65535, 1 << 24, INT32_MAX, INT32_MIN}) {
      values.push_back(type == boolean ? Scalar{type, static_cast<uint64_t>(value & 1)}
                                       : Scalar::of_integer(type, value));
    }
    for (const uint64_t bits : {mask / 2, mask / 2 + 1, mask & UINT32_MAX, mask & uint64_t{1} << 32})
      values.push_back({type, bits});
  }
  while (values.size() < 48) values.push_back({type, random() & mask});
  return values;
}

/// Compares bit for bit, but for the payload of a NaN and the sign of the zero that min and max choose.
void check_rows(const OperationsKernel& kernel, const Outcome& got, const Outcome& want) {
  for (const char* tensor : {"y", "z"}) {
    const Array &a = got.tensors.at(tensor), &b = want.tensors.at(tensor);
    const uint64_t columns = b.size() / kernel.rows.size();
    for (uint64_t i = 0; i < b.size(); ++i) {
      if (a[i] == b[i]) continue;
      const std::string& row = kernel.rows[i / columns];
      if (b.element == f64 && std::isnan(a[i].as_float()) && std::isnan(b[i].as_float())) continue;
      if (b.element == f64 && row.starts_with('m') && a[i].as_float() == b[i].as_float()) continue;
      FAIL_CHECK(fmt::format("{}, case {}: {}, not {}", row, i % columns, to_string(a[i]), to_string(b[i])));
      i = (i / columns + 1) * columns - 1;
    }
  }
}

}  // namespace

TEST_CASE("every operation on every type gives the reference's bits") {
  HEDDLE_FOR_EACH_CHIP(target);
  const auto type = static_cast<Type>(GENERATE(range(0, static_cast<int>(f64) + 1)));
  INFO(name_of(type));
  const std::vector<Scalar> values = edge_values(type);
  {
    const OperationsKernel kernel = operations_kernel(type, false);
    const Graph graph = parse(kernel.text);
    Array x = Array::zeros(type, {values.size()});
    for (size_t i = 0; i < values.size(); ++i) x.set(i, values[i]);
    const Inputs inputs = inputs_for(graph, "", {{"x", x}});
    check_rows(kernel, simulate(graph, machine_kernel(graph, target), inputs), run_reference(graph, inputs));
  }
  const OperationsKernel kernel = operations_kernel(type, true);
  const Graph graph = parse(kernel.text);
  const Device simulator = Device::simulator(target), reference = Device::reference();
  const LoadedKernel compiled = simulator.load(graph), interpreted = reference.load(graph);
  for (size_t i = 0; i < 3 * values.size(); ++i) {
    const Scalar a = values[i / 3], b = values[(i * 7 + 3) % values.size()],
                 c = values[i * 11 % values.size()];
    INFO(fmt::format("on the scalars {}, {}, {}", to_string(a), to_string(b), to_string(c)));
    const Inputs inputs = inputs_for(graph, "", {{"a", a}, {"b", b}, {"c", c}});
    check_rows(kernel, runtime::run(simulator, compiled, inputs),
               runtime::run(reference, interpreted, inputs));
  }
}

TEST_CASE("division and sqrt round correctly next to ties") {
  HEDDLE_FOR_EACH_CHIP(target);
  const Type type = GENERATE(f32, f64);
  const Graph graph = parse(fmt::format(R"(
    kernel ties(x: {0}[256], q: {0}[256, 256], r: {0}[256]) grid(256) threads(256) {{
      q[group.x, thread.x] = x[group.x] / x[thread.x]
      r[thread.x] = sqrt(x[thread.x])
    }})",
                                        name_of(type)));
  // The values on either side of 1 and of 2.
  Array x = Array::zeros(type, {256});
  for (uint64_t i = 0; i < 256; ++i)
    x.set(i, {type, Scalar::of_float(type, i < 128 ? 1 : 2).bits + i % 128 - 64});
  const Inputs inputs = inputs_for(graph, "", {{"x", x}});
  check_same(simulate(graph, machine_kernel(graph, target), inputs), run_reference(graph, inputs));
}

TEST_CASE("a shift count wraps when only its low word is known") {
  HEDDLE_FOR_EACH_CHIP(target);
  check_kernel(parse(R"(kernel k(x: u64[2], y: u64[2, 3]) grid(1) threads(2) {
    let count = u64(thread.x) << 32 | 0xFFFFFFFF
    let v = ~x[thread.x]
    y[thread.x, 0] = v >> count
    y[thread.x, 1] = (v | 1) << count
    y[thread.x, 2] = u64(i64(v) >> count)
  })"),
               target, "");
}

TEST_CASE("every matrix instruction multiplies") {
  const auto [in, out] = GENERATE(
      table<std::string, std::string>({{"f16", "f32"}, {"bf16", "f32"}, {"f32", "f32"}, {"i8", "i32"}}));
  const Graph graph = parse(fmt::format(R"(
    kernel product(a: {0}[32, 64], b: {0}[64, 48], c: {1}[32, 48]) grid(1) threads(128) {{
      c[0 +: 32, 0 +: 48] = a[0 +: 32, 0 +: 64] @ b[0 +: 64, 0 +: 48]
    }})",
                                        in, out));
  CHECK_THAT(compile_to_assembly(graph, gfx942()),
             HEDDLE_CONTAINS("v_mfma_" + out) && HEDDLE_CONTAINS("_" + in + " v["));
  check_kernel(graph, gfx942(), "", {}, 1e-5);
}

TEST_CASE("every shuffle reads the right lane") {
  HEDDLE_FOR_EACH_CHIP(target);
  std::string text = fmt::format(
      "kernel k(x: i32[128], y: i32[2, 64, 128]) grid(1) threads(128) wave({}) {{\nlet v = x[thread.x]\n",
      target.wave_size);
  for (uint32_t lane = 0; lane < target.wave_size; ++lane) {
    text += fmt::format(
        "y[0, {0}, thread.x] = shuffle_xor(v, {0})\ny[1, {0}, thread.x] = shuffle_index(v, {0})\n", lane);
  }
  check_kernel(parse(text + "}\n"), target, "");
}

TEST_CASE("every atomic works in both memories") {
  HEDDLE_FOR_EACH_CHIP(target);
  const std::string type = GENERATE("i32", "u32", "i64", "u64", "f32", "f64");
  std::string text = fmt::format(
      "kernel atomics(x: {0}[70], g: {0}[14, 70], old: {0}[21, 70]) grid(1) threads(70) {{\n"
      "shared s: {0}[14, 70]\nlet t = thread.x\nlet v = x[t] - 50\nfor i in 0..14 {{ s[i, t] = g[i, t] }}\n",
      type);
  int row = 0;
  for (const std::string_view op : {"add", "exchange", "min", "max", "and", "or", "xor"}) {
    if (type[0] == 'f' && row == 4) break;
    text += fmt::format(
        "old[{0}, t] = t % 3 == 0 ? v : atomic_{1}(g[{0}, t], v)\natomic_{1}(g[7 + {0}, t], v)\n"
        "old[7 + {0}, t] = t % 3 == 1 ? v : atomic_{1}(s[{0}, t], v)\natomic_{1}(s[7 + {0}, t], v)\n"
        "old[14 + {0}, t] = s[{0}, t] + s[7 + {0}, t]\n",
        row++, op);
  }
  INFO(type);
  check_kernel(parse(text + "}\n"), target, "");
}

TEST_CASE(
    "sums of f64 are right where many lanes add to one element, with or without an instruction for it") {
  HEDDLE_FOR_EACH_CHIP(target);
  check_kernel(parse(R"(kernel k(g: f64[3], y: f64[3]) grid(1) threads(70) {
    shared s: f64[3]
    if thread.x < 3 { s[thread.x] = 0.5; g[thread.x] = 0 }
    if thread.x % 5 != 0 {
      atomic_add(g[thread.x % 3], f64(thread.x))
      atomic_add(s[thread.x % 2], 2)
    }
    if thread.x < 3 { y[thread.x] = s[thread.x] }
  })"),
               target, "");
}

TEST_CASE("each workgroup knows its place along every axis") {
  HEDDLE_FOR_EACH_CHIP(target);
  for (const char* place :
       {"group.x, group.y, group.z", "0, group.y, 0", "0, 0, group.z", "group.x, 0, group.z"}) {
    check_kernel(parse(fmt::format(
                     "kernel k(y: i32[2, 3, 4]) grid(2, 3, 4) threads(1) {{ atomic_add(y[{}], 1) }}", place)),
                 target, "");
  }
}

TEST_CASE("offsets beyond an instruction's reach still address the right bytes") {
  HEDDLE_FOR_EACH_CHIP(target);
  check_kernel(parse(R"(
    kernel far(n: i32, x: u8[200000], y: u8[7, 64]) grid(1) threads(64) {
      shared s: u8[65000]
      let t = thread.x
      s[t + 64900] = x[t + 4095]
      let u = i64(x[t]) + 100000
      y[0, t] = x[t + 4096]
      y[1, t] = x[u - 4096]
      y[2, t] = x[u - 4097]
      y[3, t] = x[u + 70000]
      y[4, t] = x[n + 5000]
      y[5, t] = s[64963 - t]
      y[6, t] = s[t + n + 64800]
    })"),
               target, "n=100");
}

TEST_CASE("a failed assertion traps only if an active lane fails it") {
  HEDDLE_FOR_EACH_CHIP(target);
  const Graph graph = parse(R"(
    kernel checked(n: i32, y: i32[64]) grid(1) threads(64) {
      if thread.x < n { assert thread.x != 40 }
      y[thread.x] = 1
    })");
  check_kernel(graph, target, "n=40");
  CHECK_THROWS_AS(simulate(graph, machine_kernel(graph, target), inputs_for(graph, "n=41")), Fault);
  CHECK_THROWS_WITH(simulate(graph, machine_kernel(graph, target), inputs_for(graph, "n=64")),
                    HEDDLE_CONTAINS("thread (40, 0, 0)"));
}

TEST_CASE("random nested control flow is right with many registers and with few") {
  HEDDLE_FOR_EACH_CHIP(target);
  const char* wanted = std::getenv("HEDDLE_RANDOM_KERNELS");
  const auto count = static_cast<uint32_t>(wanted != nullptr ? std::stoul(wanted) : 24);
  uint32_t spilled_scalars = 0, spilled_vectors = 0;
  for (uint32_t seed = 0; seed < count; ++seed) {
    const std::string text = RandomKernel(seed + 1000 * chip_of(target).elf_flags, 6 + seed % 8 * 8).text;
    INFO(text);
    const Graph graph = parse(text);
    const std::string words =
        fmt::format("p={} q={}", int64_t{seed} * 77 - 1000, int64_t{seed} * -987654321987);
    check_kernel(graph, target, words);
    const amdgpu::KernelInfo info =
        check_kernel(graph, target, words, seed % 2 == 0 ? kTight : kTightWithAccumulators);
    spilled_scalars += info.spilled_scalars;
    spilled_vectors += info.spilled_vectors;
  }
  CHECK(spilled_scalars > 0);
  CHECK(spilled_vectors > 0);
}

TEST_CASE("the examples are right with few registers") {
  HEDDLE_FOR_EACH_CHIP(target);
  for (const ExampleLaunch& launch : example_launches()) {
    INFO(launch.kernel);
    const Graph graph = example(launch.kernel);
    check_kernel(graph, target, launch.words, amdgpu::RegisterBudget{.scalars = 32, .vectors = 40},
                 runtime::tolerance_for(graph));
  }
}

TEST_CASE("what does not fit the registers is spilled") {
  SECTION("scalars to lanes") {
    HEDDLE_FOR_EACH_CHIP(target);
    const amdgpu::KernelInfo info = check_kernel(parse(crowded_kernel(200, 64, true)), target, "n=3");
    CHECK(info.spilled_scalars > 64);
    CHECK(info.scratch_bytes == 0);
  }
  SECTION("vectors to accumulation registers") {
    const amdgpu::KernelInfo info = check_kernel(parse(crowded_kernel(300, 64, false)), gfx942(), "n=3");
    CHECK(info.accumulation_registers > 0);
    CHECK(info.scratch_bytes == 0);
  }
  SECTION("the sums of a product first, which then need no moves") {
    const Graph graph = parse(kLargeProduct);
    const amdgpu::KernelInfo info = check_kernel(graph, gfx942(), "k=48", {}, 1e-5);
    CHECK(info.accumulation_registers == 256);
    CHECK(info.scratch_bytes == 0);
    for (const amdgpu::Line& line : machine_kernel(graph).program.lines) {
      if (amdgpu::isa::info(line.instruction.opcode).is_mfma()) REQUIRE(line.instruction.dst.is_agpr());
    }
  }
  SECTION("sooner in a large workgroup") {
    const amdgpu::KernelInfo info = check_kernel(parse(crowded_kernel(150, 1024, false)), gfx942(), "n=2");
    CHECK(amdgpu::unified_registers(info) <= 128);
    CHECK(info.scratch_bytes > 0);
  }
  SECTION("beyond the reach of a scratch offset") {
    HEDDLE_FOR_EACH_CHIP(target);
    CHECK(check_kernel(parse(crowded_kernel(1700, 64, false)), target, "n=2").scratch_bytes > 4096);
  }
}

TEST_CASE("a branch may go further than 16 bits reach") {
  HEDDLE_FOR_EACH_CHIP(target);
  const Graph graph = parse(R"(
    kernel long(n: i32, y: u32[70]) grid(1) threads(70) {
      var v = u32(thread.x)
      for j in 0..n {
        if thread.x + j < 65 {
          for i in 0..9000 unroll 9000 { v = (v ^ v >> 7) * 2654435761 + u32(i) }
        }
      }
      y[thread.x] = v
    })");
  CHECK(compile(graph, target).code.bytes.size() > 4 * 32768 * 3 / 2);
  check_kernel(graph, target, "n=3");
}

TEST_CASE("the validator rejects two live values in one register") {
  const amdgpu::RegisterBudget budget = amdgpu::register_budget(chip_of(gfx942()), 64);
  const bool uniform = GENERATE(false, true);
  amdgpu::VirtualProgram program =
      amdgpu::select_instructions(linear_program(parse(crowded_kernel(4, 64, uniform))), chip_of(gfx942()));
  amdgpu::remove_dead_code(program);
  amdgpu::Allocation allocation = amdgpu::allocate_registers(program, budget).value();
  CHECK_NOTHROW(amdgpu::validate_allocation(program, allocation, budget));
  std::vector<amdgpu::Slot> variables;
  for (const amdgpu::Temporary& temporary : program.temporaries) {
    if (temporary.variable &&
        temporary.bank == (uniform ? amdgpu::Storage::Scalar : amdgpu::Storage::Vector)) {
      variables.push_back(temporary.first);
    }
  }
  REQUIRE(variables.size() >= 2);
  allocation.places[variables[0]] = allocation.places[variables[1]];
  CHECK_THROWS_WITH(amdgpu::validate_allocation(program, allocation, budget), HEDDLE_CONTAINS("overwritten"));
}

TEST_CASE("a kernel that outgrows scratch memory is refused") {
  amdgpu::Chip chip = chip_of(gfx942());
  chip.max_scratch_bytes = 16;
  const linear::Program program = linear_program(parse(crowded_kernel(60, 64, false)));
  CHECK_THROWS_WITH(amdgpu::compile_to_machine(program, chip, kTight, amdgpu::Validation::On),
                    HEDDLE_CONTAINS("scratch"));
}
