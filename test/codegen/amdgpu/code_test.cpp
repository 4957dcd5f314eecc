// The emitted code as LLVM, the simulator's checks and the argument tracer see it.
#include <set>

#include "amdgpu/counters.hpp"
#include "amdgpu/isa/encoding.hpp"
#include "codegen/amdgpu/access_kernel.hpp"
#include "codegen/amdgpu/backend.hpp"
#include "codegen/amdgpu/kernel_texts.hpp"
#include "support/tools.hpp"

using namespace heddle;
using namespace heddle::test;
using amdgpu::isa::Opcode;

namespace {

std::set<std::string> example_names() {
  std::set<std::string> names;
  for (const ExampleLaunch& launch : example_launches()) names.insert(launch.kernel);
  return names;
}

/// Writes NAME.hsaco and NAME.s, and gives the path of the first.
std::string write_both(const ScratchFolder& folder, const std::string& name,
                       const amdgpu::MachineKernel& kernel) {
  write_file(folder / (name + ".hsaco"), amdgpu::to_code(kernel).bytes);
  write_file(folder / (name + ".s"), amdgpu::print_assembly(kernel.program, kernel.info));
  return " " + folder / (name + ".hsaco");
}

Finished ask_llvm(const std::string& files, const Target& target = gfx942()) {
  return shell(fmt::format("python3 -B '{}' {}{}", source_path("test/peers/check_code_object.py").string(),
                           target.name, files));
}

/// Turns the first such instruction into one that does nothing and gives no more than one wait state.
void weaken_first(amdgpu::MachineKernel& kernel,
                  const std::function<bool(const amdgpu::isa::Instruction&)>& wanted) {
  for (amdgpu::Line& line : kernel.program.lines) {
    if (!wanted(line.instruction)) continue;
    line.instruction = {.opcode = Opcode::s_nop};
    return;
  }
  FAIL("there is no such instruction");
}

bool waits_for_loads(const amdgpu::isa::Instruction& instruction, const Target& target) {
  const auto counts = amdgpu::counts_awaited_by(instruction, chip_of(target).generation);
  return counts && (*counts)[amdgpu::kLoads] < amdgpu::isa::WaitCounts::kMaxVm;
}

}  // namespace

TEST_CASE("LLVM makes the same code object and misses no wait or padding") {
  if (llvm_tool("llc").empty()) return;
  HEDDLE_FOR_EACH_CHIP(target);
  const ScratchFolder folder;
  std::string files;
  for (const std::string& name : example_names())
    files += write_both(folder, name, machine_kernel(example(name), target));
  for (const Type type : {i8, i64, f16, f32, f64}) {
    files += write_both(folder, std::string(name_of(type)),
                        machine_kernel(parse(operations_kernel(type, type == i64).text), target));
  }
  for (uint64_t seed = 0; seed < 4; ++seed) {
    const std::string text = AccessKernel(seed, seed % 2 == 0 ? f32 : f16, 64).text;
    files += write_both(folder, fmt::format("accesses{}", seed), machine_kernel(parse(text), target));
  }
  const amdgpu::RegisterBudget tight = {.scalars = 28, .vectors = 32, .accumulators = 64};
  files += write_both(folder, "random", machine_kernel(parse(RandomKernel(7, 62).text), target, tight));
  files += write_both(folder, "spilling_linear", machine_kernel(example("linear"), target, tight));
  files += write_both(folder, "crowded", machine_kernel(parse(crowded_kernel(1200, 1024, false)), target));
  files += write_both(folder, "large_product", machine_kernel(parse(kLargeProduct), target));
  // No arguments, and names that the assembler or YAML might take for something else.
  for (const std::string name : {"null", "v0", "s_endpgm", "exec"}) {
    files += write_both(folder, name,
                        machine_kernel(parse("kernel " + name + "() grid(1) threads(1) {}"), target));
  }
  const Finished finished = ask_llvm(files, target);
  CHECK(finished.output == "");
  CHECK(finished.status == 0);
}

TEST_CASE("LLVM notices a missing wait and missing padding") {
  if (llvm_tool("llc").empty()) return;
  const ScratchFolder folder;
  amdgpu::MachineKernel kernel = machine_kernel(example("saxpy"));
  weaken_first(kernel, [](const auto& instruction) { return waits_for_loads(instruction, gfx942()); });
  CHECK_THAT(ask_llvm(write_both(folder, "wait", kernel)).output, HEDDLE_CONTAINS("vmcnt"));

  kernel = machine_kernel(
      parse("kernel k(x: i32[64]) grid(1) threads(64) { x[thread.x] = x[thread.x] < 5 ? 1 : 7 }"));
  weaken_first(kernel, [](const auto& instruction) {
    return instruction.opcode == Opcode::s_nop && instruction.immediate > 0;
  });
  CHECK_THAT(ask_llvm(write_both(folder, "padding", kernel)).output, HEDDLE_CONTAINS("S_NOP"));
}

TEST_CASE("LLVM notices a missing wait between ALU instructions") {
  if (llvm_tool("llc").empty()) return;
  const Target& target = Target::named(GENERATE("gfx1100", "gfx1201"));
  const ScratchFolder folder;
  amdgpu::MachineKernel kernel = machine_kernel(example("softmax"), target);
  for (amdgpu::Line& line : kernel.program.lines) {
    if (line.instruction.opcode == Opcode::s_wait_alu) line.instruction = {.opcode = Opcode::s_nop};
  }
  CHECK_THAT(ask_llvm(write_both(folder, "alu", kernel), target).output, HEDDLE_CONTAINS("DEPCTR"));
}

TEST_CASE("a workgroup's id on gfx1201 waits for s0, as LLVM would have it") {
  using namespace amdgpu::isa;
  amdgpu::Program program = {
      .chip = &amdgpu::chip_named("gfx1201"),
      .lines = {{{.opcode = Opcode::v_mov_b32, .dst = vgpr(0), .src = {sgpr(0)}}},
                {{.opcode = Opcode::s_mov_b32, .dst = sgpr(0), .src = {small_integer(0)}}},
                {{.opcode = Opcode::s_mov_b32, .dst = sgpr(4), .src = {ttmp(9)}}},
                {{.opcode = Opcode::s_endpgm}}},
      .starts = {0, 4}};
  amdgpu::insert_alu_waits(program);
  CHECK(program.lines[2].instruction.opcode == Opcode::s_wait_alu);
}

TEST_CASE("the simulator reports each wait that is taken out") {
  HEDDLE_FOR_EACH_CHIP(target);
  const auto [name, words] =
      GENERATE(table<std::string, std::string>({{"saxpy", "n=100 a=2"}, {"tree_sum", "n=700"}}));
  const Graph graph = example(name);
  const Inputs inputs = inputs_for(graph, words);
  const amdgpu::MachineKernel whole = machine_kernel(graph, target);
  CHECK_NOTHROW(simulate(graph, whole, inputs));
  int removed = 0;
  for (size_t index = 0; index < whole.program.lines.size(); ++index) {
    const amdgpu::Line& line = whole.program.lines[index];
    const auto is_read = [](const amdgpu::Reason& reason) {
      return reason.kind == amdgpu::Reason::Kind::Reads;
    };
    if (!std::ranges::any_of(line.reasons, is_read)) continue;
    amdgpu::MachineKernel broken = whole;
    broken.program.lines[index].instruction = {.opcode = Opcode::s_nop};
    INFO(fmt::format("{} without instruction {}", name, index));
    CHECK_THROWS_WITH(simulate(graph, broken, inputs), HEDDLE_CONTAINS("wait"));
    ++removed;
  }
  CHECK(removed >= 2);
}

TEST_CASE("a direct load waits for the LDS accesses of its own wave") {
  // In one wave no barrier parts the product's staging from the read whose result comes last.
  const Graph graph = parse(R"(
    kernel k(at: u8[64], x: i32[64], a: f16[32, 256], b: f16[32, 256], c: f32[32, 32], y: i32[64])
        grid(1) threads(64) {
      let picked = x[0 +: 64][at[0 +: 64] & 63]
      var acc = zeros(f32, 32, 32)
      for j in 0..256 step 64 { acc += a[0 +: 32, j +: 64] @ transpose(b[0 +: 32, j +: 64]) }
      c[0 +: 32, 0 +: 32] = acc
      y[0 +: 64] = picked
    })");
  const amdgpu::MachineKernel kernel = machine_kernel(graph, Target::named("gfx950"));
  bool is_lds_busy = false;
  int direct_loads = 0;
  for (const amdgpu::Line& line : kernel.program.lines) {
    const amdgpu::isa::OpcodeInfo& info = amdgpu::isa::info(line.instruction.opcode);
    const auto counts = amdgpu::counts_awaited_by(line.instruction, kernel.program.generation());
    is_lds_busy = counts && (*counts)[amdgpu::kLds] == 0
                      ? false
                      : is_lds_busy || info.format == amdgpu::isa::Format::Ds;
    if (!info.has(amdgpu::isa::kToLds)) continue;
    ++direct_loads;
    CHECK(!is_lds_busy);
  }
  CHECK(direct_loads > 0);
  const Inputs inputs = inputs_for(graph);
  check_same(simulate(graph, kernel, inputs), run_reference(graph, inputs), 1e-5);
}

TEST_CASE("a wait lets later loads stay in flight, and says what it is for") {
  const Graph graph = parse(R"(kernel k(x: f32[192], y: f32[192]) grid(1) threads(64) {
    let a = x[thread.x]
    let b = x[thread.x + 64]
    let c = x[thread.x + 128]
    y[thread.x] = a
    y[thread.x + 64] = b * c
  })");
  const std::string text = compile_to_assembly(graph, gfx942());
  CHECK_THAT(text, Catch::Matchers::Matches(
                       R"([^]*s_waitcnt vmcnt\(2\) +; needs v\d+ from global_load_dword of line 2\n[^]*)"));
  for (const std::string& name : example_names()) {
    for (const amdgpu::Line& line : machine_kernel(example(name)).program.lines) {
      if (line.instruction.opcode != Opcode::s_waitcnt && line.instruction.opcode != Opcode::s_nop) continue;
      if (line.reasons[0].kind == amdgpu::Reason::Kind::None &&
          line.reasons[1].kind == amdgpu::Reason::Kind::None) {
        FAIL("a wait in " << name << " has no reason");
      }
    }
  }
}

TEST_CASE("the next trip's tiles stay in flight while this trip's are multiplied") {
  HEDDLE_FOR_EACH_CHIP(target);
  const std::string name = GENERATE("gemm", "attention");
  const std::vector<amdgpu::Line> lines = machine_kernel(example(name), target).program.lines;
  const auto multiplies = [](const amdgpu::Line& line) {
    return amdgpu::isa::info(line.instruction.opcode).is_matrix();
  };
  const auto loads_tile = [](const amdgpu::Line& line) {
    return line.instruction.opcode == Opcode::global_load_dwordx4 ||
           line.instruction.opcode == Opcode::global_load_lds_dwordx4;
  };
  const auto first_product = std::ranges::find_if(lines, multiplies);
  const auto last_product = std::find_if(lines.rbegin(), lines.rend(), multiplies).base();
  const auto last_load = std::find_if(std::reverse_iterator(first_product), lines.rend(), loads_tile).base();
  REQUIRE(last_load < last_product);
  // The branch for unaligned tiles lies between direct loads and the products, and waits for its own loads.
  const bool is_direct = std::prev(last_load)->instruction.opcode == Opcode::global_load_lds_dwordx4;
  CHECK(std::none_of(is_direct ? first_product : last_load, last_product,
                     [&](const amdgpu::Line& line) { return waits_for_loads(line.instruction, target); }));
}

TEST_CASE("the code reads just the arguments that the tracer says the device needs") {
  HEDDLE_FOR_EACH_CHIP(target);
  for (const std::string& name : example_names()) {
    INFO(name);
    Graph graph = example(name);
    const Kernel kernel = compile(graph, target);
    lower(graph, target);
    std::set<std::string> traced;
    for (const ParameterId id : ArgumentTrace(graph).with_use(ArgumentUse::Device))
      traced.insert(graph[id].name);

    const std::vector<uint32_t> words = amdgpu::encode(machine_kernel(example(name), target).program).words;
    std::set<std::string> read;
    bool has_address = true;  // of the arguments, in s[0:1]
    for (size_t at = 0; at < words.size();) {
      const amdgpu::isa::Instruction instruction =
          amdgpu::isa::decode(std::span(words).subspan(at), chip_of(target).generation).value();
      at += amdgpu::isa::size_in_words(instruction, chip_of(target).generation);
      const amdgpu::isa::OpcodeInfo& info = amdgpu::isa::info(instruction.opcode);
      const bool is_argument_load = has_address && info.format == amdgpu::isa::Format::Smem &&
                                    instruction.src[0] == amdgpu::isa::sgpr(0);
      has_address &= !instruction.dst.is_scalar() || instruction.dst.code > 1;
      if (!is_argument_load) continue;
      const auto first = static_cast<uint32_t>(instruction.immediate);
      CHECK(first + info.bytes() <= (kernel.layout.bytes + 3) / 4 * 4);
      for (const auto& slot : kernel.layout.slots) {
        if (slot.offset >= first && slot.offset < first + info.bytes()) read.insert(slot.name);
      }
    }
    CHECK(read == traced);
  }
}

TEST_CASE("an argument is loaded only in the branch that needs it") {
  const amdgpu::MachineKernel kernel = machine_kernel(parse(R"(
    kernel k(n: i32, rare: i64, y: i64[64]) grid(1) threads(64) {
      if n == 7 { y[thread.x] = rare }
    })"));
  unsigned bytes_before_branch = 0;
  for (const amdgpu::Line& line : kernel.program.lines) {
    const amdgpu::isa::OpcodeInfo& info = amdgpu::isa::info(line.instruction.opcode);
    if (info.has(amdgpu::isa::kBranch)) break;
    if (info.format == amdgpu::isa::Format::Smem) bytes_before_branch += info.bytes();
  }
  CHECK(bytes_before_branch < 8 + 4);
}

TEST_CASE("only an offset that surely fits 32 bits goes beside a scalar base") {
  const auto load_of = [](const std::string& index) {
    const Graph graph = parse(
        "kernel k(n: i64, at: u32[64], x: f32[n, 64], y: f32[64]) grid(4) threads(64) { y[thread.x] = x[" +
        index + "] }");
    amdgpu::isa::Instruction last;
    for (const amdgpu::Line& line : machine_kernel(graph).program.lines) {
      if (line.instruction.opcode == Opcode::global_load_dword) last = line.instruction;
    }
    return last;
  };
  CHECK(load_of("group.x, thread.x").src[2].is_scalar());
  CHECK(load_of("at[thread.x], 0").src[2].is_none());
}

TEST_CASE("uniform control flow and arithmetic stay on the scalar unit") {
  HEDDLE_FOR_EACH_CHIP(target);
  const amdgpu::MachineKernel kernel = machine_kernel(parse(R"(
    kernel k(n: i32, y: i32[64]) grid(1) threads(64) {
      var sum = 0
      for i in 0..n { if (i & 3) == group.x { sum += i * n } }
      y[thread.x] = sum
    })"),
                                                      target);
  int vector_instructions = 0;
  for (const amdgpu::Line& line : kernel.program.lines) {
    vector_instructions += amdgpu::isa::info(line.instruction.opcode).is_valu() ? 1 : 0;
    CHECK_THAT(amdgpu::isa::to_text(line.instruction, chip_of(target).generation), !HEDDLE_CONTAINS("exec"));
  }
  CHECK(vector_instructions <= 2);
}
