#include "sim/amdgpu/narrow_floats.hpp"

#include <cmath>

#include "registers.hpp"

namespace heddle::test {
namespace {

using sim::amdgpu::NarrowFloat;

TEST_CASE("narrow floats have their published ranges, and round to the nearest even code") {
  using enum NarrowFloat;
  struct Facts {
    NarrowFloat format;
    float smallest, largest;
    uint8_t overflow;  // of a positive value
  };
  for (const auto [format, smallest, largest, overflow] :
       {Facts{E4m3, 0x1p-9, 448, 0x7f}, Facts{E5m2, 0x1p-16, 57344, 0x7c}, Facts{E2m3, 0.125, 7.5, 31},
        Facts{E3m2, 0.0625, 28, 31}, Facts{E2m1, 0.5, 6, 7}, Facts{E4m3Fnuz, 0x1p-10, 240, 0x80},
        Facts{E5m2Fnuz, 0x1p-17, 57344, 0x80}}) {
    INFO(static_cast<int>(format));
    const std::array<float, 256>& values = values_of(format);
    const unsigned sign = 1U << (bits_of(format) - 1);
    CHECK(values[1] == smallest);
    unsigned code = 0;
    for (; values[code] != largest; ++code) {
      REQUIRE(code + 1 < sign);
      const double tie = (values[code] + values[code + 1]) / 2.0;
      CHECK(to_narrow(values[code], format, false) == code);
      CHECK(to_narrow(tie, format, false) == code + code % 2);
      CHECK(to_narrow(std::nextafter(tie, 0.0), format, false) == code);
      CHECK(to_narrow(-std::nextafter(tie, 1e9), format, false) == sign + code + 1);
      CHECK(values[sign + code + 1] == -values[code + 1]);
    }
    CHECK(to_narrow(2 * largest, format, true) == code);
    CHECK(to_narrow(2 * largest, format, false) == overflow);
    CHECK(to_narrow(INFINITY, format, true) == overflow);
    CHECK(to_narrow(-0.0, format, false) == (format >= E4m3Fnuz ? 0 : sign));
    if (sign == 128) CHECK(std::isnan(values[to_narrow(NAN, format, true)]));
  }
}

TEST_CASE("conversions of narrow floats pick their parts, and keep the rest of the result") {
  if (llvm_tool("llvm-mc").empty()) return;
  struct Case {
    const char *chip, *code;
    uint64_t result;  // in v[16:17], whose low word starts as 0x11223344
  };
  // v8 holds the bytes 0x38, 0x40, 0xc4 and 0x7e; v9 is 3.0, v10 is -12.0, and v11 the f16s 1.0 and 6.0.
  const std::vector<Case> cases = {
      {"gfx942", "v_cvt_f32_fp8 v16, v8", 0x3f000000},
      {"gfx950", "v_cvt_f32_fp8_sdwa v16, v8 src0_sel:BYTE_3", 0x43e00000},
      {"gfx1201", "v_cvt_f32_fp8_e64 v16, v8 byte_sel:2", 0xc0400000},
      {"gfx1201", "v_cvt_f32_bf8_e64 v16, v8 byte_sel:1", 0x40000000},
      {"gfx1201", "v_cvt_pk_f32_fp8_e64 v[16:17], v8 op_sel:[1,0]", 0x43e00000c0400000},
      {"gfx942", "v_cvt_pk_fp8_f32 v16, v9, v10", 0x1122dc4c},
      {"gfx1201", "v_cvt_pk_fp8_f32 v16, v9, v10 op_sel:[0,0,1]", 0xd4443344},
      {"gfx950", "v_cvt_scalef32_f32_fp8 v16, v8, v9 op_sel:[0,1,0]", 0xc0c00000},
      {"gfx950", "v_cvt_scalef32_f16_fp8 v16, v8, 0.5 op_sel:[1,0,1]", 0x3c003344},
      {"gfx950", "v_cvt_scalef32_pk_bf16_fp8 v16, v8, 1.0 op_sel:[1,0,0]", 0x43e0c040},
      {"gfx950", "v_cvt_scalef32_pk_f32_fp4 v[16:17], v8, 4.0 op_sel:[0,1,0]", 0xc100000041000000},
      {"gfx950", "v_cvt_scalef32_pk_fp4_f32 v16, -v9, v10, 2.0 op_sel:[0,0,0,1]", 0x11fb3344},
      {"gfx950", "v_cvt_scalef32_pk_fp4_f16 v16, v11, 1.0 op_sel:[0,0,1,0]", 0x11227244},
      {"gfx950", "v_cvt_scalef32_pk_bf8_f16 v16, v11, 1.0 op_sel:[0,0,1]", 0x463c3344},
  };
  for (const auto& [chip, code, result] : cases) {
    INFO(chip << ": " << code);
    Registers registers;
    registers.set(8, 0, 0, 64, 0x404000007ec44038);
    registers.set(10, 0, 0, 64, 0x46003c00c1400000);
    registers.set(16, 0, 0, 32, 0x11223344);
    registers.run(chip_named(chip), code);
    CHECK(registers.get(16, 0, 0, 64) == result);
  }
}

TEST_CASE("every six-bit code widens and narrows again") {
  if (llvm_tool("llvm-mc").empty()) return;
  for (const auto& [name, format] :
       {std::pair{"fp6", NarrowFloat::E2m3}, std::pair{"bf6", NarrowFloat::E3m2}}) {
    Registers registers;
    for (unsigned code = 0; code < 64; ++code) registers.set(8, code / 32, code % 32 * 6, 6, code);
    registers.run(chip_named("gfx950"), fmt::format("v_cvt_scalef32_pk32_f16_{0} v[24:39], v[8:13], 4.0;"
                                                    "v_cvt_scalef32_pk32_{0}_f16 v[16:21], v[24:39], 4.0;"
                                                    "v_cvt_scalef32_pk32_f32_{0} v[40:71], v[8:13], 0.5",
                                                    name));
    for (unsigned code = 0; code < 64; ++code) {
      CHECK(registers.get(16, code / 32, code % 32 * 6, 6) == code);
      CHECK(registers.get(40 + code % 32, code / 32) == std::bit_cast<uint32_t>(values_of(format)[code] / 2));
    }
  }
}

}  // namespace
}  // namespace heddle::test
