# This folder also builds alone, against an installed Heddle, as a user's project would.
if(NOT TARGET heddle::heddle)
  cmake_minimum_required(VERSION 3.22)
  project(heddle_examples LANGUAGES CXX)
  find_package(heddle REQUIRED)
endif()
find_package(fmt REQUIRED)

foreach(example saxpy specialize transform replay)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE heddle::heddle fmt::fmt)
endforeach()

# With ROCm's own CMake package, linking hip::host does the same.
find_path(HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES include REQUIRED)
find_library(HIP_LIBRARY amdhip64 HINTS ${HIP_INCLUDE_DIR}/../lib REQUIRED)
add_executable(hip_host hip_host.cpp)
target_compile_definitions(hip_host PRIVATE __HIP_PLATFORM_AMD__)
target_include_directories(hip_host SYSTEM PRIVATE ${HIP_INCLUDE_DIR})
target_link_libraries(hip_host PRIVATE heddle::heddle fmt::fmt ${HIP_LIBRARY})

add_custom_target(heddle_examples DEPENDS saxpy specialize transform replay hip_host)
