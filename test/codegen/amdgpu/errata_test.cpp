// Forms that a chip gets wrong. The simulator runs them as the manual says, and LLVM 22's passes over
// finished code do not look for most of them.
#include "codegen/amdgpu/backend.hpp"

using namespace heddle;
using namespace heddle::test;
namespace isa = amdgpu::isa;
using enum isa::Opcode;

namespace {

std::vector<isa::Instruction> instructions_among(std::initializer_list<isa::Opcode> opcodes,
                                                 const Graph& graph, std::string_view target) {
  std::vector<isa::Instruction> found;
  for (const amdgpu::Line& line : machine_kernel(graph, Target::named(target)).program.lines) {
    if (std::ranges::count(opcodes, line.instruction.opcode) != 0) found.push_back(line.instruction);
  }
  return found;
}

Graph wide_arithmetic() {
  return parse(R"(
    kernel k(x: i64[1024], c: i32[1024], y: i64[1024]) grid(1) threads(64) {
      let a = x[0 +: 1024]
      let n = c[0 +: 1024]
      y[0 +: 1024] = (a << n) * a + (a >> n + 1) + i64(u64(a) >> n + 2) + i64(n) * i64(n + 3)
    })");
}

}  // namespace

TEST_CASE("gfx942 widens an 8-bit float by the instruction for pairs") {
  const Graph graph = parse(R"(
    kernel k(a: f8e4m3fnuz[64], b: f8e5m2fnuz[64], y: f32[64]) grid(1) threads(64) {
      y[thread.x] = f32(a[thread.x]) + f32(b[thread.x])
    })");
  CHECK(instructions_among({v_cvt_pk_f32_fp8, v_cvt_pk_f32_bf8}, graph, "gfx942").size() == 2);
  CHECK(instructions_among({v_cvt_f32_fp8, v_cvt_f32_bf8}, graph, "gfx942").empty());
}

TEST_CASE("on gfx950 the low result of packed f32 takes no high half") {
  const Graph graph = parse(R"(
    kernel k(x: f32[64, 4] align(16), w: f32[64, 4] align(16), y: f32[64, 4] align(16))
        grid(1) threads(64) {
      let a, b, c, d = load(x[thread.x, 0], f32)
      let p, q, r, s = load(w[thread.x, 0], f32)
      store(y[thread.x, 0], fma(a, q, c), fma(b, q, d), a + r, b + s)
    })");
  const auto crosses = [](const isa::Instruction& instruction) { return instruction.op_sel != 0; };
  CHECK(std::ranges::any_of(instructions_among({v_pk_fma_f32}, graph, "gfx942"), crosses));
  const auto packed = instructions_among({v_pk_fma_f32, v_pk_add_f32}, graph, "gfx950");
  CHECK(packed.size() == 1);
  CHECK(std::ranges::none_of(packed, crosses));
}

TEST_CASE("on CDNA a 64-bit shift's count is not the last register of eight") {
  const auto target = GENERATE("gfx90a", "gfx942", "gfx950");
  const auto shifts =
      instructions_among({v_lshlrev_b64, v_lshrrev_b64, v_ashrrev_i64}, wide_arithmetic(), target);
  CHECK(shifts.size() >= 48);
  for (const isa::Instruction& shift : shifts)
    CHECK_FALSE((shift.src[0].is_vector() && shift.src[0].index() % 8 == 7));
}

TEST_CASE("on gfx1100 a 64-bit multiply-add spares its sources") {
  const auto mads = instructions_among({v_mad_u64_u32, v_mad_i64_i32}, wide_arithmetic(), "gfx1100");
  CHECK(mads.size() >= 16);
  for (const isa::Instruction& mad : mads) {
    for (const isa::RegisterRange source : isa::reads(mad, isa::Generation::Gfx11))
      CHECK_FALSE(source.overlaps({mad.dst, 2}));
  }
}
