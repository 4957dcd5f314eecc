cmake_minimum_required(VERSION 3.22)
project(heddle_hip_example LANGUAGES CXX)

if(NOT TARGET heddle::heddle)
  find_package(heddle REQUIRED)
endif()

# With ROCm's own CMake package, linking hip::host does the same.
find_path(HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES include)
find_library(HIP_LIBRARY amdhip64 HINTS ${HIP_INCLUDE_DIR}/../lib)
if(HIP_INCLUDE_DIR AND HIP_LIBRARY)
  add_executable(heat_hip heat.cpp)
  target_compile_definitions(heat_hip PRIVATE __HIP_PLATFORM_AMD__)
  target_include_directories(heat_hip SYSTEM PRIVATE ${HIP_INCLUDE_DIR})
  target_link_libraries(heat_hip PRIVATE heddle::heddle ${HIP_LIBRARY})
endif()

# The same source on CUDA. Neither program needs hipcc or nvcc.
find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cudart)
  add_executable(heat_cuda heat.cpp)
  target_compile_definitions(heat_cuda PRIVATE HEAT_ON_CUDA)
  target_link_libraries(heat_cuda PRIVATE heddle::heddle CUDA::cudart)
endif()

if(NOT TARGET heat_hip AND NOT TARGET heat_cuda)
  message(WARNING "Neither the HIP runtime nor the CUDA toolkit was found, so the solver is not built.")
endif()
