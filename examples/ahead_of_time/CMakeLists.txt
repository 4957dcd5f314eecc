# A HIP program whose kernel is compiled as the program is built. It does not link Heddle.
cmake_minimum_required(VERSION 3.22)
project(ahead_of_time LANGUAGES CXX)

if(NOT TARGET heddle::heddle)
  find_package(heddle REQUIRED)
endif()

# With ROCm's own CMake package, linking hip::host does the same.
find_path(HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES include)
find_library(HIP_LIBRARY amdhip64 HINTS ${HIP_INCLUDE_DIR}/../lib)
if(NOT HIP_INCLUDE_DIR OR NOT HIP_LIBRARY)
  message(WARNING "The HIP runtime was not found, so the program is not built.")
  return()
endif()

heddle_add_kernel(row_sums SOURCE row_sums.hed TARGET gfx942 OPTIONS -D W=300)
add_executable(ahead_of_time main.cpp)
target_link_libraries(ahead_of_time PRIVATE row_sums ${HIP_LIBRARY})
target_include_directories(ahead_of_time SYSTEM PRIVATE ${HIP_INCLUDE_DIR})
target_compile_definitions(ahead_of_time PRIVATE __HIP_PLATFORM_AMD__)
