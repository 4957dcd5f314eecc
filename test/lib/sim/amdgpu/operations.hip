// Each operation twice: on values that differ between lanes, and on uniform ones, for the scalar unit.
#include "operations.hpp"

#define KERNEL extern "C" __attribute__((global)) void
#define BODY(T, expression, index)                            \
  {                                                           \
    const u32 i = index;                                      \
    const T a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2]; \
    out[i] = T(expression);                                   \
  }
#define KERNELS(name, T, expression)                                                           \
  KERNEL vector_##name(const T* __restrict in, T* __restrict out)                              \
      BODY(T, expression, 64 * __builtin_amdgcn_workgroup_id_x() + __builtin_amdgcn_workitem_id_x()) \
  KERNEL scalar_##name(const T* __restrict in, T* __restrict out) BODY(T, expression, __builtin_amdgcn_workgroup_id_x())

OPERATIONS(KERNELS)
