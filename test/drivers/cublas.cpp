// Stands in for the one product of cuBLAS that bench/run_time.cpp asks for. The real header supplies the
// types and the constants, so this checks what that program declares for itself.
#if __has_include(<cuda.h>) && __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#include <cuda.h>

#include <bit>

#include "runtime/array.hpp"

namespace {

using heddle::runtime::Array;

Array fetch(const void* matrix, uint64_t pitch, uint64_t columns) {
  Array array = Array::zeros(heddle::f16, {columns, pitch});
  cuMemcpyDtoH(array.bytes.data(), std::bit_cast<CUdeviceptr>(matrix), array.bytes.size());
  return array;
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* /*handle*/) { return CUBLAS_STATUS_SUCCESS; }

/// Its matrices are column-major.
cublasStatus_t cublasGemmEx(cublasHandle_t /*handle*/, cublasOperation_t transa, cublasOperation_t transb,
                            int m, int n, int k, const void* alpha, const void* A, cudaDataType Atype,
                            int lda, const void* B, cudaDataType Btype, int ldb, const void* beta, void* C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo) {
  if (transa != CUBLAS_OP_N || transb != CUBLAS_OP_N || Atype != CUDA_R_16F || Btype != CUDA_R_16F ||
      Ctype != CUDA_R_16F || computeType != CUBLAS_COMPUTE_32F || algo != CUBLAS_GEMM_DEFAULT ||
      *static_cast<const float*>(alpha) != 1 || *static_cast<const float*>(beta) != 0)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  if (lda < m || ldb < k || ldc < m) return CUBLAS_STATUS_INVALID_VALUE;
  const Array a = fetch(A, lda, k), b = fetch(B, ldb, n);
  Array c = fetch(C, ldc, n);
  for (int64_t column = 0; column < n; ++column) {
    for (int64_t row = 0; row < m; ++row) {
      double sum = 0;
      for (int64_t i = 0; i < k; ++i) sum += a[i * lda + row].as_float() * b[column * ldb + i].as_float();
      c.set(column * ldc + row, heddle::Scalar::of_float(heddle::f16, sum));
    }
  }
  const CUresult status = cuMemcpyHtoD(std::bit_cast<CUdeviceptr>(C), c.bytes.data(), c.bytes.size());
  return status == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
}
#endif
