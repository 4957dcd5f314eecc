// Each rule for arithmetic, against the PTX simulator, on every pair of edge values and on random ones.
#include <cmath>
#include <random>

#include "transforms/carry/both_ways.hpp"

using namespace heddle;
using namespace heddle::test;

namespace {

/// Every way to choose from each `<a b c>` in the pattern. `-` chooses nothing.
std::vector<std::string> forms(const std::string& pattern) {
  const size_t open = pattern.find('<');
  if (open == std::string::npos) return {pattern};
  const size_t close = pattern.find('>', open);
  std::vector<std::string> all;
  for (size_t start = open + 1, end = 0; start < close; start = end + 1) {
    end = std::min(pattern.find(' ', start), close);
    const std::string choice = pattern.substr(start, end - start);
    for (const std::string& rest : forms(pattern.substr(close + 1)))
      all.push_back(pattern.substr(0, open) + (choice == "-" ? "" : choice) + rest);
  }
  return all;
}

Words edges_of(Type type) {
  if (!is_float(type)) {
    return {0,
            1,
            2,
            3,
            7,
            8,
            15,
            16,
            24,
            31,
            32,
            33,
            63,
            64,
            65,
            127,
            128,
            255,
            256,
            257,
            0x7FFF,
            0x8000,
            0xFFFF,
            0x800000,
            0x1000001,
            0x7FFFFFFF,
            0x80000000,
            0xFFFFFFFF,
            0x20000000000001,
            INT64_MAX,
            1ULL << 63,
            -1ULL,
            -2ULL,
            -5ULL,
            -32ULL,
            -129ULL};
  }
  const uint64_t infinity = Scalar::of_float(type, INFINITY).bits, least_normal = infinity & -infinity;
  Words edges = {0, 1, least_normal - 1, least_normal, infinity - 1, infinity, infinity | least_normal >> 1};
  for (const double value : {1.0, 0.5, 1.5, 2.5, 3.0, 0.1, 1e-3, 464.0, 65520.0, 0x1p31, 0x1p63})
    edges.push_back(Scalar::of_float(type, value).bits);
  for (const uint64_t edge : Words(edges)) edges.push_back(edge | uint64_t{1} << (bits_of(type) - 1));
  return edges;
}

Words inputs_of(Type type) {
  constexpr size_t kThreads = 1792;
  const Words edges = edges_of(type);
  std::mt19937_64 random(1);
  const auto edge = [&] { return edges[random() % edges.size()]; };
  const auto any = [&] {
    const double ordinary =
        std::ldexp(static_cast<double>(static_cast<int64_t>(random())), static_cast<int>(random() % 16) - 72);
    return is_float(type) && random() % 4 != 0 ? Scalar::of_float(type, ordinary).bits : random();
  };
  Words inputs;
  for (size_t i = 0; i < kThreads; ++i) {
    if (i < edges.size() * edges.size()) {
      inputs.insert(inputs.end(), {edges[i / edges.size()], edges[i % edges.size()], edge(), edge()});
    } else {
      inputs.insert(inputs.end(),
                    {any(), i % 2 == 0 ? any() : edge(), i % 3 == 0 ? edge() : any(), random() % 40});
    }
  }
  for (uint64_t& input : inputs) input |= size_of(type) == 2 ? edge() << 16 : 0;
  return inputs;
}

/// Any NaN will do for another. Floats may be `ulps` apart.
bool agree(uint64_t a, uint64_t b, Type type, uint64_t ulps) {
  if (!is_float(type)) return a == b;
  for (uint32_t shift = 0; shift < 64; shift += bits_of(type)) {
    const Scalar x = {type, a >> shift & mask_of(type)}, y = {type, b >> shift & mask_of(type)};
    const bool both_nan = std::isnan(x.as_float()) && std::isnan(y.as_float());
    if (!both_nan && std::max(x.bits, y.bits) - std::min(x.bits, y.bits) > ulps) return false;
  }
  return true;
}

void check_outputs(const Words& inputs, const Words& want, const Words& got, Type result, uint64_t ulps) {
  size_t i = 0;
  while (i < want.size() && agree(want[i], got[i], i % 2 == 0 ? result : u64, ulps)) ++i;
  const uint64_t* in = inputs.data() + i / kOutputsOfThread * kInputsOfThread;
  INFO((i == want.size() ? ""
                         : fmt::format("{:#x}, {:#x}, {:#x}, {:#x} give {:#x}, not {:#x}", in[0], in[1],
                                       in[2], in[3], got[i], want[i])));
  CHECK(i == want.size());
}

void check_forms(Type input, Type result, const std::vector<std::string>& patterns, uint64_t ulps = 0) {
  const Words inputs = inputs_of(input);
  for (const std::string& pattern : patterns) {
    for (const std::string& form : forms(pattern)) {
      const BothWays both = run_both_ways(kernel_around(form), inputs, {.threads = {256, 1, 1}});
      for (const auto& [target, got] : both.carried) {
        INFO(fmt::format("{} on {}", form, target));
        check_outputs(inputs, both.original, got, result, ulps);
      }
    }
  }
}

}  // namespace

TEST_CASE("bit operations are carried over exactly") {
  check_forms(
      u64, u64,
      {"prmt.b32<- .f4e .b4e .rc8 .ecl .ecr .rc16> %r, %a, %b, %c", "prmt.b32 %r, %a, %b, <0x7531 0x8D40>",
       "bfe.<u32 s32> %r, %a, <%b 4>, <%c 8>", "bfe.<u64 s64> %R, %A, %b, %c", "bfi.b32 %r, %a, %c, %b, %d",
       "bfi.b64 %R, %A, %C, %b, %d", "brev.b32 %r, %a", "brev.b64 %R, %A", "bmsk.<clamp wrap>.b32 %r, %a, %b",
       "szext.<clamp wrap>.<u32 s32> %r, %a, %b", "shf.<l r>.<clamp wrap>.b32 %r, %a, %c, %b",
       "lop3.b32 %r, %a, %b, %c, <0 0x1A 0x96 0xE8 0xCA 255>", "fns.b32 %r, %a, %d, %b",
       "bfind<- .shiftamt>.<u32 s32> %r, %a", "bfind<- .shiftamt>.<u64 s64> %r, %A", "cnot.b32 %r, %a",
       "cnot.b16 %h, %ha"});
}

TEST_CASE("integer arithmetic is carried over exactly") {
  check_forms(
      u64, u64,
      {"<add sub>.sat.s32 %r, %a, %b", "<add min max>.<u16x2 s16x2> %r, %a, %b",
       "<min max>.relu.<s32 s16x2> %r, %a, %b", "mul24.<lo hi>.<u32 s32> %r, %a, %b",
       "mad24.<lo hi>.<u32 s32> %r, %a, %b, %c", "<mad mad24>.hi.sat.s32 %r, %a, %b, %c",
       "sad.<u32 s32> %r, %a, %b, %c", "sad.<u64 s64> %R, %A, %B, %C", "sad.s16 %h, %ha, %hb, %hc",
       "<dp4a dp2a.lo dp2a.hi>.<u32 s32>.<u32 s32> %r, %a, %b, %c", "set.<lt hs>.<u32 f32>.u32 %r, %a, %b",
       "slct.b32.s32 %r, %a, %b, %c", "cvt.sat.<u8 s8 u16 s16>.<u32 s32> %r, %a",
       "cvt.sat.<u32 s32>.<u64 s64> %r, %A", "cvt.sat.u64.s32 %R, %a", "cvt.sat.s64.u64 %R, %A",
       "cvt.pack.sat.<u16 s16>.s32 %r, %a, %b", "cvt.pack.sat.<u8 s8 u4 s4>.s32.b32 %r, %a, %b, %c"});
}

TEST_CASE("carry chains are carried over exactly") {
  check_forms(
      u64, u64,
      {"<add sub>.cc.u32 %x0, %a, %b; <addc subc>.cc.u32 %x1, %c, %d; addc.u32 %r, %x1, %x0",
       "add.cc.u64 %X0, %A, %B; addc.u64 %R, %C, %X0", "sub.cc.u64 %X0, %A, %B; subc.u64 %R, %C, %X0",
       "mad.lo.cc.u32 %x0, %a, %b, %c; madc.hi.cc.<u32 s32> %x1, %a, %b, %d; madc.lo.u32 %r, %x0, 3, %x1"});
}

TEST_CASE("rounding modes, flushing and saturation are carried over exactly") {
  check_forms(
      f32, f32,
      {"<add sub mul div>.<rn rz rm rp>.f32 %r, %a, %b", "fma.<rz rm rp>.f32 %r, %a, %b, %c",
       "<rcp sqrt>.<rn rz rm rp>.f32 %r, %a", "<add mul>.<rn rz><.ftz .sat>.f32 %r, %a, %b",
       "fma.rn<.ftz .sat>.f32 %r, %a, %b, %c", "div.<rn.ftz approx full>.f32 %r, %a, %b",
       "<min max><.ftz .NaN>.f32 %r, %a, %b", "<neg abs>.ftz.f32 %r, %a", "copysign.f32 %r, %a, %b",
       "testp.<finite infinite number notanumber normal subnormal>.f32 %p, %a",
       "setp.<lt ne geu num nan>.ftz.f32 %p|%p2, %a, %b", "setp.le.<and or xor>.ftz.f32 %p|%p2, %a, %b, !%q",
       "set.gtu.ftz.<u32 f32>.f32 %r, %a, %b", "slct.ftz.b32.f32 %r, %a, %b, %c"});
  check_forms(f64, f64,
              {"<add sub mul div>.<rn rz rm rp>.f64 %R, %A, %B", "<rcp sqrt>.<rz rm rp>.f64 %R, %A",
               "copysign.f64 %R, %A, %B", "testp.<normal subnormal>.f64 %p, %A"});
}

TEST_CASE("16-bit floats are carried over exactly, alone and in pairs") {
  check_forms(
      f16, f16,
      {"<add sub mul><.rn .ftz .sat>.f16x2 %r, %a, %b", "add.rn.sat.f16 %h, %ha, %hb",
       "fma.rn<- .relu .ftz.sat>.f16x2 %r, %a, %b, %c", "<min max><- .NaN>.f16x2 %r, %a, %b",
       "<neg abs>.f16x2 %r, %a", "setp.<lt neu>.f16x2 %p|%p2, %a, %b", "set.ge.f16x2.f16x2 %r, %a, %b"});
  check_forms(f16, u64, {"set.eq.u32.f16x2 %r, %a, %b"});
  check_forms(bf16, bf16,
              {"<add.rn mul.rn min>.bf16x2 %r, %a, %b", "fma.rn<- .relu>.bf16x2 %r, %a, %b, %c",
               "fma.rn.bf16 %h, %ha, %hb, %hc"});
}

TEST_CASE("conversions are carried over exactly") {
  check_forms(f32, u64,
              {"cvt.<rni rzi rmi rpi>.<s32 u8>.f32 %r, %a", "cvt.<rni rmi>.<s64 u64>.f32 %R, %a",
               "cvt.rpi.ftz.s32.f32 %r, %a", "cvt.<rna rn rz>.tf32.f32 %r, %a",
               "cvt.rn.satfinite<- .relu>.<e4m3x2 e5m2x2>.f32 %h, %a, %b"});
  check_forms(f32, f32, {"cvt<.rni .rzi .rmi .rpi.ftz .sat .ftz>.f32.f32 %r, %a"});
  check_forms(
      f32, f16,
      {"cvt.<rz rm rp rn.relu rn.satfinite rn.sat>.f16.f32 %h, %a", "cvt.<rn rz>.f16x2.f32 %r, %a, %b"});
  check_forms(f32, bf16, {"cvt.<rz rm rp>.bf16.f32 %h, %a", "cvt.rn<- .relu>.bf16x2.f32 %r, %a, %b"});
  check_forms(f64, u64, {"cvt.<rni rzi rpi>.<s32 u32>.f64 %r, %A", "cvt.rmi.s64.f64 %R, %A"});
  check_forms(f64, f32, {"cvt.<rz rm rp rn.ftz>.f32.f64 %r, %A"});
  check_forms(f16, u64, {"cvt.<rni rmi>.s32.f16 %r, %ha"});
  check_forms(u64, f16, {"cvt.<rz rp>.f16.s32 %h, %a", "cvt.rn.f16x2.<e4m3x2 e5m2x2> %r, %ha"});
  check_forms(u64, f32, {"cvt.<rz rm rp>.f32.<s32 u32> %r, %a", "cvt.<rz rm rp>.f32.<s64 u64> %r, %A"});
  check_forms(u64, f64, {"cvt.<rz rm rp>.f64.<s64 u64> %R, %A"});
}

TEST_CASE("approximations stay within three units of the last place") {
  check_forms(f32, f32,
              {"<ex2 lg2 rsqrt rcp sqrt sin cos>.approx<- .ftz>.f32 %r, %a", "tanh.approx.f32 %r, %a"}, 3);
  check_forms(f64, f64, {"rsqrt.approx<- .ftz>.f64 %R, %A", "rcp.approx.ftz.f64 %R, %A"}, 2);
  check_forms(f16, f16, {"<ex2 tanh>.approx.f16x2 %r, %a"}, 1);
}
