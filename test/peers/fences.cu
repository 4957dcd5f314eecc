// What test/lib/sim/fences_test.cpp compiles with Heddle, for nvcc and for clang as HIP.
#ifdef __NVCC__
#define RELAXED __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE
#define ATOMIC(name, at, value) __nv_atomic_##name(at, value, RELAXED)
#define SWAP(at, expected, value) atomicCAS(at, expected, value)
#define FENCE() (__syncthreads(), __nv_atomic_thread_fence(__NV_ATOMIC_ACQ_REL, __NV_THREAD_SCOPE_DEVICE), __syncthreads())
#define THREAD threadIdx.x
#else
#define __global__ __attribute__((global))
#define RELAXED __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT
#define ATOMIC(name, at, value) __hip_atomic_##name(at, value, RELAXED)
#define SWAP(at, expected, value) \
  ({ int old = expected; __hip_atomic_compare_exchange_strong(at, &old, value, __ATOMIC_RELAXED, RELAXED); old; })
#define FENCE() (__builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent"), __builtin_amdgcn_s_barrier())
#define THREAD __builtin_amdgcn_workitem_id_x()
#endif

extern "C" __global__ void k(int* x, int* flags) {
  int* const own = flags + THREAD * 8;
  int v = x[0];
  own[7] = v;
  FENCE();
  v = ATOMIC(fetch_add, own, v);
  v = ATOMIC(fetch_min, own + 1, v);
  v = ATOMIC(fetch_max, own + 2, v);
  v = ATOMIC(fetch_and, own + 3, v);
  v = ATOMIC(fetch_or, own + 4, v);
  v = ATOMIC(fetch_xor, own + 5, v);
  v = SWAP(own + 6, 3, v);
  ATOMIC(fetch_add, own, v);
  FENCE();
  own[7] = x[0];
}
