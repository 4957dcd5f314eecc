// Kernels that make nvcc emit a wide range of PTX, for nvcc_test.cpp.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include "formulas.hpp"

#define KERNEL extern "C" __global__ void

KERNEL integers(const uint64_t* in, uint64_t* out) {
  const uint64_t a = in[2 * threadIdx.x], b = in[2 * threadIdx.x + 1];
  out += threadIdx.x * 6 * kIntegerResults;
  integer_formulas<int16_t>(a, b, out);
  integer_formulas<uint16_t>(a, b, out + kIntegerResults);
  integer_formulas<int32_t>(a, b, out + 2 * kIntegerResults);
  integer_formulas<uint32_t>(a, b, out + 3 * kIntegerResults);
  integer_formulas<int64_t>(a, b, out + 4 * kIntegerResults);
  integer_formulas<uint64_t>(a, b, out + 5 * kIntegerResults);
}

KERNEL floats(const float* in, float* out) {
  float_formulas(in[2 * threadIdx.x], in[2 * threadIdx.x + 1], out + threadIdx.x * kFloatResults);
}

KERNEL doubles(const double* in, double* out) {
  float_formulas(in[2 * threadIdx.x], in[2 * threadIdx.x + 1], out + threadIdx.x * kFloatResults);
}

// Every thread takes a lock in turn, and the workgroup that finishes last adds up what all of them wrote.
__device__ unsigned finished;
__constant__ int weights[2][2] = {{1, 2}, {3, 4}};

KERNEL locks(int* partial, int* total) {
  __shared__ int lock, sum;
  if (threadIdx.x == 0) lock = sum = 0;
  __syncthreads();
  while (atomicCAS(&lock, 0, 1) != 0) continue;
  __threadfence_block();
  sum += weights[threadIdx.x / 2 % 2][threadIdx.x % 2];
  __threadfence_block();
  atomicExch(&lock, 0);
  const int odd = __syncthreads_count(threadIdx.x % 2);
  if (threadIdx.x != 0) return;
  partial[blockIdx.x] = sum + odd;
  __threadfence();
  if (atomicInc(&finished, gridDim.x) != gridDim.x - 1) return;
  for (unsigned i = 0; i < gridDim.x; ++i) *total += partial[i];
}

// The products below are c[16][16] = a[16][32] * b[32][16], of small integers.

template <typename T, typename Sum>
__device__ void wmma_product(const int* a, const int* b, int* c) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) T left[16 * 32], right[16 * 32];
  __shared__ __align__(32) Sum result[16 * 16];
  for (int i = threadIdx.x; i < 16 * 32; i += 32) left[i] = a[i], right[i] = b[i % 32 * 16 + i / 32];
  __syncwarp();
  fragment<matrix_a, 16, 16, 16, T, row_major> x;
  fragment<matrix_b, 16, 16, 16, T, col_major> y;
  fragment<accumulator, 16, 16, 16, Sum> sum;
  fill_fragment(sum, 0);
  for (int k = 0; k < 32; k += 16) {
    load_matrix_sync(x, left + k, 32);
    load_matrix_sync(y, right + k, 32);
    mma_sync(sum, x, y, sum);
  }
  store_matrix_sync(result, sum, 16, mem_row_major);
  __syncwarp();
  for (int i = threadIdx.x; i < 16 * 16; i += 32) c[i] = result[i];
}

KERNEL wmma_f16(const int* a, const int* b, int* c) { wmma_product<half, half>(a, b, c); }
KERNEL wmma_bf16(const int* a, const int* b, int* c) { wmma_product<nv_bfloat16, float>(a, b, c); }
KERNEL wmma_s8(const int* a, const int* b, int* c) { wmma_product<signed char, int>(a, b, c); }

__device__ unsigned in_shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

KERNEL mma_f16(const int* a, const int* b, int* c) {
  __shared__ __align__(16) half left[16][32], right[32][16], result[16][16];
  const int lane = threadIdx.x;
  for (int i = lane; i < 16 * 32; i += 32) left[i / 32][i % 32] = a[i], right[i / 16][i % 16] = b[i];
  __syncwarp();
  unsigned x[4], y[4], sum[4] = {};
  for (int k = 0; k < 32; k += 16) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                 : "r"(in_shared(&left[lane % 16][k + lane / 16 * 8]))
                 : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(y[0]), "=r"(y[1]), "=r"(y[2]), "=r"(y[3])
                 : "r"(in_shared(&right[k + lane % 16][lane / 16 * 8]))
                 : "memory");
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3,%4,%5}, {%6,%7}, {%0,%1};"
                 : "+r"(sum[0]), "+r"(sum[1])
                 : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
    for (int i = 0; i < 2; ++i) {
      asm volatile("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3}, {%4}, {%0,%1};"
                   : "+r"(sum[2]), "+r"(sum[3])
                   : "r"(x[2 * i]), "r"(x[2 * i + 1]), "r"(y[2 + i]));
    }
  }
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(
                   in_shared(&result[lane % 16][lane / 16 * 8])),
               "r"(sum[0]), "r"(sum[1]), "r"(sum[2]), "r"(sum[3])
               : "memory");
  __syncwarp();
  for (int i = lane; i < 16 * 16; i += 32) c[i] = result[i / 16][i % 16];
}

__device__ unsigned four_bytes(const int* p, int step) {
  return (p[0] & 255) | (p[step] & 255) << 8 | (p[2 * step] & 255) << 16 | p[3 * step] << 24;
}

KERNEL mma_s8(const int* a, const int* b, int* c) {
  const int g = threadIdx.x / 4, t = threadIdx.x % 4;
  for (int n = 0; n < 16; n += 8) {
    const int *row = a + g * 32 + 4 * t, *column = b + 4 * t * 16 + n + g;
    int* out = c + g * 16 + n + 2 * t;
    asm volatile(
        "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {0,0,0,0};"
        : "=r"(out[0]), "=r"(out[1]), "=r"(out[128]), "=r"(out[129])
        : "r"(four_bytes(row, 1)), "r"(four_bytes(row + 256, 1)), "r"(four_bytes(row + 16, 1)),
          "r"(four_bytes(row + 272, 1)), "r"(four_bytes(column, 16)), "r"(four_bytes(column + 256, 16)));
  }
}

KERNEL mma_tf32(const int* a, const int* b, int* c) {
  const int g = threadIdx.x / 4, t = threadIdx.x % 4;
  const auto bits = [](int value) { return __float_as_uint(value); };
  for (int n = 0; n < 16; n += 8) {
    float sum[4] = {};
    for (int k = 0; k < 32; k += 8) {
      const int *row = a + g * 32 + k + t, *column = b + (k + t) * 16 + n + g;
      asm volatile(
          "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
          "{%0,%1,%2,%3};"
          : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
          : "r"(bits(row[0])), "r"(bits(row[256])), "r"(bits(row[4])), "r"(bits(row[260])),
            "r"(bits(column[0])), "r"(bits(column[64])));
    }
    for (int i = 0; i < 4; ++i) c[(g + i / 2 * 8) * 16 + n + 2 * t + i % 2] = sum[i];
  }
}
