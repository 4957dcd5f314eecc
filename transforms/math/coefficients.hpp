// Written by coefficients.py. Polynomials begin with their constant term.
//   Ln2, Log2E, HalfPi   floats that add up to the constant
//   Exp                  (exp(r) - 1 - r) / r^2, for |r| <= 0.35
//   Log                  (log(1 + f) - f) / f^2, for 1 + f between sqrt(1/2) and sqrt(2)
//   Sin, Cos             (sin(r) - r) / r^3 and (cos(r) - 1) / r^2 as functions of r^2, for |r| <= 0.8
//   Erf                  (erf(x) - x) / x as a function of x^2, for |x| <= 1
//   Erfc                 log2(1 - erf(x)), from 1 to 4 (F32) or 6 (F64)
//   TwoOverPi            words as wide as the float: the integer part, and then the fraction
#pragma once

#include <array>
#include <cstdint>

namespace heddle::math {

inline constexpr std::array kLn2F32 = {0x1.62e43p-1, -0x1.05c61p-29};
inline constexpr std::array kLog2EF32 = {0x1.715476p+0, 0x1.4ae0cp-26};
inline constexpr std::array kHalfPiF32 = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50};
inline constexpr std::array kExpF32 = {0x1p-1,        0x1.555556p-3,  0x1.5554e4p-5,
                                       0x1.1110c4p-7, 0x1.6d4914p-10, 0x1.a157ap-13};
inline constexpr std::array kLogF32 = {-0x1.fffffep-2, 0x1.55554ep-2, -0x1.00020ap-2,
                                       0x1.99a3c4p-3,  -0x1.54871p-3, 0x1.229aa2p-3,
                                       -0x1.0c6654p-3, 0x1.068306p-3, -0x1.418756p-4};
inline constexpr std::array kSinF32 = {-0x1.555556p-3, 0x1.11110ep-7, -0x1.a0132cp-13, 0x1.6d96c2p-19};
inline constexpr std::array kCosF32 = {-0x1p-1, 0x1.55554cp-5, -0x1.6c0d6p-10, 0x1.9a395p-16};
inline constexpr std::array kErfF32 = {0x1.06eba8p-3, -0x1.81273ep-2, 0x1.ce2d18p-4, -0x1.b7fb38p-6,
                                       0x1.541636p-8, -0x1.a46b4p-11, 0x1.4a9dacp-14};
inline constexpr std::array kErfcF32 = {-0x1.f2979p-9,  -0x1.9cbff6p+0, -0x1.e35058p-1,
                                        -0x1.063ebap-3, 0x1.5e4d08p-6,  -0x1.b5324p-10};
inline constexpr std::array<uint64_t, 8> kTwoOverPiF32 = {0x00000000, 0xA2F9836E, 0x4E441529, 0xFC2757D1,
                                                          0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};

inline constexpr std::array kLn2F64 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
inline constexpr std::array kLog2EF64 = {0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56};
inline constexpr std::array kHalfPiF64 = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                          -0x1.f1976b7ed8fbcp-110};
inline constexpr std::array kExpF64 = {0x1p-1,
                                       0x1.5555555555557p-3,
                                       0x1.5555555555557p-5,
                                       0x1.111111110ff8bp-7,
                                       0x1.6c16c16c158f9p-10,
                                       0x1.a01a01ac9e13dp-13,
                                       0x1.a01a01aa80dd7p-16,
                                       0x1.71ddfff5e5177p-19,
                                       0x1.27e4d28896fe2p-22,
                                       0x1.af528379e0abp-26,
                                       0x1.1f82059a3ccc6p-29};
inline constexpr std::array kLogF64 = {-0x1p-1,
                                       0x1.555555555554ep-2,
                                       -0x1.ffffffffff571p-3,
                                       0x1.999999999aec2p-3,
                                       -0x1.5555555609a0fp-3,
                                       0x1.24924924657e9p-3,
                                       -0x1.ffffff6b58a3ap-4,
                                       0x1.c71c7150461f8p-4,
                                       -0x1.9999b8328963p-4,
                                       0x1.745d487cc0c87p-4,
                                       -0x1.5551daf1e2e9cp-4,
                                       0x1.3b0b8b57c898ep-4,
                                       -0x1.24caf4acd9ebbp-4,
                                       0x1.11c479b799079p-4,
                                       -0x1.fc59d4a217253p-5,
                                       0x1.d138bae53a0d4p-5,
                                       -0x1.ce85d0f361da3p-5,
                                       0x1.084910a84ad61p-4,
                                       -0x1.ecf1d46c97a42p-5,
                                       0x1.b7e979e1ff31p-6};
inline constexpr std::array kSinF64 = {-0x1.5555555555554p-3, 0x1.1111111110a9dp-7,   -0x1.a01a019e4365dp-13,
                                       0x1.71de3744b9c6bp-19, -0x1.ae5fb750c226fp-26, 0x1.5ded8080459cbp-33};
inline constexpr std::array kCosF64 = {-0x1p-1,
                                       0x1.555555555555p-5,
                                       -0x1.6c16c16c15a86p-10,
                                       0x1.a01a019d872d4p-16,
                                       -0x1.27e4f897e86e6p-22,
                                       0x1.1eea437507d57p-29,
                                       -0x1.8fd7498db6b9ep-37};
inline constexpr std::array kErfF64 = {
    0x1.06eba8214db68p-3,  -0x1.812746b0379c1p-2,  0x1.ce2f21a040fbfp-4,  -0x1.b82ce31204d17p-6,
    0x1.565bccfa6f4bep-8,  -0x1.c02db06ca928fp-11, 0x1.f9a2bee1b1f05p-14, -0x1.f4ca8c11f4161p-17,
    0x1.b982295083cfcp-20, -0x1.5c14fc0842667p-23, 0x1.d777c51831224p-27, -0x1.acbabf57ef501p-31};
inline constexpr std::array kErfcF64 = {
    -0x1.ac4fbdfa45d08p-20, -0x1.a0bd7d86dfe2bp+0,  -0x1.d6482ee8b6946p-1, -0x1.2f3ec263c38fp-3,
    0x1.bdc0ceb2358dp-6,    0x1.c0be765a8ce78p-11,  -0x1.8e8c8750120c8p-9, 0x1.5e6597177f66ep-10,
    -0x1.629bb0b83860ap-12, 0x1.6726b28a0a2a8p-15,  0x1.2563ee5ff0617p-18, -0x1.e7c38ba353ee4p-19,
    0x1.fce89f23730c7p-21,  -0x1.41801e7fe1f9cp-23, 0x1.0349f178f2b5ap-26, -0x1.efa729e2f3f98p-31,
    0x1.ae30bf7ffa4b1p-36};
inline constexpr std::array<uint64_t, 20> kTwoOverPiF64 = {
    0x0000000000000000, 0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041, 0xFE5163ABDEBBC561,
    0xB7246E3A424DD2E0, 0x06492EEA09D1921C, 0xFE1DEB1CB129A73E, 0xE88235F52EBB4484, 0xE99C7026B45F7E41,
    0x3991D639835339F4, 0x9C845F8BBDF9283B, 0x1FF897FFDE05980F, 0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7,
    0x4F463F669E5FEA2D, 0x7527BAC7EBE5F17B, 0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B6BAB};

}  // namespace heddle::math
