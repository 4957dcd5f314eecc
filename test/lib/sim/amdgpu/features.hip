// Kernels that use what plain expressions do not reach. Each takes an input and an output array.
#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))
#define SHARED __attribute__((shared))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define AGENT __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT
#if defined(__GFX11__) || defined(__GFX12__)
#define RDNA
#endif
using u32 = unsigned;
using u64 = unsigned long;

DEVICE void synchronize() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Cells 0 to 9 take each kind of atomic, from every thread.
template <typename T, typename Signed, typename Float>
DEVICE __attribute__((always_inline)) void apply_atomics(T* cells, T value) {
  __hip_atomic_fetch_add(cells, value, AGENT);
  __hip_atomic_fetch_sub(cells + 1, value, AGENT);
  __hip_atomic_fetch_min((Signed*)cells + 2, Signed(value), AGENT);
  __hip_atomic_fetch_max(cells + 3, value, AGENT);
  __hip_atomic_fetch_or(cells + 4, value & value >> 7 & value >> 13 & 0x5555, AGENT);
  __hip_atomic_fetch_xor(cells + 5, value, AGENT);
  __hip_atomic_fetch_add(cells + 6, __hip_atomic_exchange(cells + 7, value, AGENT), AGENT);
  T seen = __hip_atomic_load(cells + 8, AGENT);
  while (!__hip_atomic_compare_exchange_strong(cells + 8, &seen, seen + 3 * value, __ATOMIC_RELAXED, AGENT)) {}
  __hip_atomic_fetch_add((Float*)cells + 9, Float(value & 255), AGENT);
}
template <typename T, typename Signed, typename Float>
DEVICE void all_atomics(const T* in, T* out) {
  SHARED T cells[10];
  if (THREAD < 10) cells[THREAD] = 0;
  synchronize();
  apply_atomics<T, Signed, Float>(out, in[THREAD]);
  apply_atomics<T, Signed, Float>(cells, in[THREAD]);
  synchronize();
  if (THREAD < 10) out[10 + THREAD] = cells[THREAD];
}
KERNEL atomics32(const u32* in, u32* out) { all_atomics<u32, int, float>(in, out); }
KERNEL atomics64(const u64* in, u64* out) { all_atomics<u64, long, double>(in, out); }

// With a uniform address, clang turns this into a scan over the wave, in DPP.
KERNEL scan_by_atomic(const u32* in, u32* out) { out[1 + THREAD] = __hip_atomic_fetch_add(out, in[THREAD], AGENT); }

KERNEL shuffles(const u32* in, u32* out) {
  const u32 t = THREAD, x = in[t];
  out += 8 * t;
  out[0] = __builtin_amdgcn_ds_bpermute(4 * (t * 5 + 3), x);
  out[1] = __builtin_amdgcn_ds_permute(4 * (t + 1), x);
  out[2] = __builtin_amdgcn_ds_swizzle(x, 5 << 10 | 31);
  out[3] = __builtin_amdgcn_update_dpp(7, x, 0x112, 15, 15, false);
  out[4] = __builtin_amdgcn_mov_dpp(x, 0x1b, 15, 15, true);
  out[5] = __builtin_amdgcn_readlane(x, 27);
  const u64 odd = __builtin_amdgcn_ballot_w64(x & 1);
  out[6] = __builtin_amdgcn_mbcnt_hi(odd >> 32, __builtin_amdgcn_mbcnt_lo(odd, 0));
  out[7] = __builtin_amdgcn_update_dpp(7, x, 0x123, 5, 15, false);
}

// Scratch, a call, a table in the code object, and flat pointers into each memory.
DEVICE const u32 kTable[8] = {2, 3, 5, 7, 11, 13, 17, 19};
DEVICE __attribute__((noinline)) u32 sum(const u32* from, u32 count) {
  return count == 0 ? 0 : sum(from + 1, count - 1) * 3 + *from;
}
KERNEL pointers(const u32* in, u32* out) {
  SHARED u32 shared[64];
  u32 local[64];
  for (u32 i = 0; i < 64; ++i) local[i] = in[i];
  shared[THREAD] = in[THREAD];
  synchronize();
  const u32* from = THREAD % 3 == 0 ? in : THREAD % 3 == 1 ? shared : local;
  out[THREAD] = sum(from + THREAD / 2, THREAD % 5) + kTable[in[THREAD] % 8];
}

KERNEL indexed_registers(const u32* in, u32* out) {
  using Vector [[clang::ext_vector_type(32)]] = u32;
  Vector own = *(const Vector*)in + THREAD, common = *(const Vector*)in;
  own[in[0] % 32] = 1;
  out[THREAD] = own[in[THREAD] % 32] + common[in[1] % 32];
}

KERNEL geometry(const u32*, u32* out) {
  if (GROUP != 2 || THREAD != 1 || __builtin_amdgcn_workitem_id_y() != 2 || __builtin_amdgcn_workitem_id_z() != 3) return;
  out += 3 * __builtin_amdgcn_workgroup_id_z();
  out[0] = __builtin_amdgcn_workgroup_size_y();
  out[1] = __builtin_amdgcn_grid_size_x();
  out[2] = *(const u32*)__builtin_amdgcn_implicitarg_ptr();
}

// The last workgroup to arrive adds up what the others wrote.
KERNEL last_group_sums(const u32* in, u32* out) {
  out[2 + GROUP] = in[GROUP];
  if (__hip_atomic_fetch_add(out, 1, __ATOMIC_ACQ_REL, __HIP_MEMORY_SCOPE_AGENT) != 7) return;
  u32 total = 0;
  for (u32 i = 0; i < 8; ++i) total += out[2 + i];
  out[1] = total;
}

#ifndef RDNA
KERNEL load_into_lds(u32* in, u32* out) {
  SHARED u32 shared[128];
  __builtin_amdgcn_global_load_lds(in + THREAD, shared + THREAD / 64 * 64, 4, 0, 0);
  __builtin_amdgcn_s_waitcnt(0);
  synchronize();
  out[THREAD] = shared[127 - THREAD];
}

// c = a * transposed b, on one wave.
template <int kSize, int kDepth, int kResults, typename Fragment, typename T, typename Sum, typename Multiply>
DEVICE void product(const T* in, Sum* out, Multiply multiply) {
  using Sums [[clang::ext_vector_type(kResults)]] = Sum;
  const u32 line = THREAD % kSize, group = THREAD / kSize;
  const Fragment* fragments = (const Fragment*)(in + line * kDepth) + group;
  const Sums sums = multiply(*fragments, fragments[64], Sums{} + 1);
  for (int r = 0; r < kResults; ++r) out[(r / 4 * 256 / kSize + 4 * group + r % 4) * kSize + line] = sums[r];
}
using Halves [[clang::ext_vector_type(4)]] = _Float16;
using Shorts [[clang::ext_vector_type(4)]] = short;
#define MFMA(name) [](auto a, auto b, auto c) { return __builtin_amdgcn_mfma_##name(a, b, c, 0, 0, 0); }
KERNEL product_f16_32(const _Float16* in, float* out) { product<32, 8, 16, Halves>(in, out, MFMA(f32_32x32x8f16)); }
KERNEL product_f16(const _Float16* in, float* out) { product<16, 16, 4, Halves>(in, out, MFMA(f32_16x16x16f16)); }
KERNEL product_bf16(const short* in, float* out) { product<16, 16, 4, Shorts>(in, out, MFMA(f32_16x16x16bf16_1k)); }
KERNEL product_f32(const float* in, float* out) { product<16, 4, 4, float>(in, out, MFMA(f32_16x16x4f32)); }
#ifndef __gfx90a__
KERNEL product_i8(const char* in, int* out) { product<16, 32, 4, long>(in, out, MFMA(i32_16x16x32_i8)); }
#endif

// Sixteen products of 4 x 4. Each eight take the a of their fourth.
KERNEL product_shared_a(const float* in, float* out) {
  using Sums [[clang::ext_vector_type(4)]] = float;
  const Sums sums = __builtin_amdgcn_mfma_f32_4x4x1f32(in[THREAD], in[64 + THREAD], Sums{}, 3, 3, 0);
  for (int r = 0; r < 4; ++r) out[THREAD * 4 + r] = sums[r];
}
#endif
