cmake_minimum_required(VERSION 3.22)
project(heddle LANGUAGES CXX)
# Given to project(), it would also become the version of a parent project that has none.
set(PROJECT_VERSION 0.1.0)

option(HEDDLE_INSTALL "Install the command, the library and their packages" ${PROJECT_IS_TOP_LEVEL})
option(HEDDLE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(HEDDLE_COVERAGE "Count the lines of transforms/ and codegen/ that run" OFF)
option(HEDDLE_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
option(HEDDLE_FUZZ_READERS "Build only the readers' libFuzzer programs; needs clang" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
get_property(has_many_build_types GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
else()
  # All of this stays in Heddle's folders. The parent's own flags come later, so an -O0 among them wins.
  if(NOT CMAKE_BUILD_TYPE AND NOT has_many_build_types)
    string(PREPEND CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS_RELEASE} ")
  endif()
  add_compile_options(-fno-fast-math)
  set(CMAKE_UNITY_BUILD OFF)
endif()

# The evaluator and the simulators round after each operation, so the host compiler must not fuse any.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-semantic-interposition)
# Clang blames each caller of stable_sort for a deprecated call inside libstdc++ 12.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
if(HEDDLE_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

find_package(Boost 1.74 REQUIRED CONFIG)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(HEDDLE_Z3 REQUIRED IMPORTED_TARGET z3)
if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

if(HEDDLE_FUZZ_READERS)
  add_subdirectory(test/readers)
  return()
endif()

# The library needs only HIP's headers, and opens the runtime when it is asked for a device.
find_path(HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES include REQUIRED)
add_library(heddle_hip_headers INTERFACE)
target_include_directories(heddle_hip_headers SYSTEM INTERFACE ${HIP_INCLUDE_DIR})
target_compile_definitions(heddle_hip_headers INTERFACE __HIP_PLATFORM_AMD__)

# A layer sees the public headers, its own folder and the layers that it names, so an include that
# goes the wrong way does not compile.
function(heddle_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/lib/cli/")
  add_library(heddle_${name} OBJECT ${sources})
  target_include_directories(heddle_${name} PUBLIC include ${name})
  target_link_libraries(heddle_${name} PUBLIC fmt::fmt ${layer_USES} PRIVATE ${layer_LINKS})
endfunction()

heddle_layer(graph LINKS Boost::headers yaml-cpp::yaml-cpp)
heddle_layer(transforms USES heddle_graph LINKS PkgConfig::HEDDLE_Z3)
heddle_layer(codegen USES heddle_transforms)
heddle_layer(lib USES heddle_codegen LINKS Threads::Threads heddle_hip_headers)

# Lets one source say `#include "NAME.inc"` for the text of each file, as a string literal.
function(heddle_embed source)
  foreach(file IN LISTS ARGN)
    get_filename_component(name ${file} NAME)
    file(READ ${file} text)
    file(CONFIGURE OUTPUT embedded/${name}.inc CONTENT "R\"source(@text@)source\"\n" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  set_source_files_properties(${source} PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/embedded)
endfunction()

# A generated header carries the library's own check and arithmetic, so the two cannot drift apart.
heddle_embed(lib/contract/header.cpp graph/expression/numbers.hpp lib/contract/boxes.hpp lib/contract/check.hpp)
heddle_embed(lib/launcher/header.cpp lib/launcher/values.hpp lib/launcher/launch.hpp lib/launcher/hip.hpp
             lib/launcher/cuda.hpp codegen/ptx/tensor_map.hpp)

if(HEDDLE_COVERAGE)
  target_compile_options(heddle_transforms PRIVATE --coverage -O0)
  target_compile_options(heddle_codegen PRIVATE --coverage -O0)
  add_link_options(--coverage)
endif()

add_library(heddle_library STATIC $<TARGET_OBJECTS:heddle_graph> $<TARGET_OBJECTS:heddle_transforms>
                                  $<TARGET_OBJECTS:heddle_codegen> $<TARGET_OBJECTS:heddle_lib>)
add_library(heddle::heddle ALIAS heddle_library)
set_target_properties(heddle_library PROPERTIES OUTPUT_NAME heddle EXPORT_NAME heddle)
target_compile_features(heddle_library PUBLIC cxx_std_20)
target_include_directories(heddle_library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(heddle_library PRIVATE fmt::fmt yaml-cpp::yaml-cpp PkgConfig::HEDDLE_Z3 Threads::Threads ${CMAKE_DL_LIBS})

# What the command and the tests link: the library, with its private headers in reach.
add_library(heddle_internals INTERFACE)
target_include_directories(heddle_internals INTERFACE graph transforms codegen lib)
target_link_libraries(heddle_internals INTERFACE heddle::heddle fmt::fmt)

file(GLOB command_sources CONFIGURE_DEPENDS lib/cli/*.cpp)
add_executable(heddle ${command_sources})
add_executable(heddle::command ALIAS heddle)
set_target_properties(heddle PROPERTIES EXPORT_NAME command)
file(GLOB page_files CONFIGURE_DEPENDS lib/cli/page/*)
heddle_embed(lib/cli/page.cpp ${page_files})
target_link_libraries(heddle PRIVATE heddle_internals CLI11::CLI11)
# Compiling spends a seventh of its time in glibc's allocator. The library leaves that choice to its program.
find_library(MIMALLOC_LIBRARY mimalloc)
if(MIMALLOC_LIBRARY AND NOT CMAKE_CXX_FLAGS MATCHES sanitize)
  target_link_libraries(heddle PRIVATE ${MIMALLOC_LIBRARY})
  set_source_files_properties(lib/cli/allocator.cpp PROPERTIES COMPILE_DEFINITIONS HEDDLE_USES_MIMALLOC)
endif()
# Optimising CLI11 would add a third of a minute to the build, and save nothing that can be measured.
set_source_files_properties(lib/cli/options.cpp PROPERTIES COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS HEDDLE_VERSION="${PROJECT_VERSION}")

include(cmake/heddle-add-kernel.cmake)
if(HEDDLE_INSTALL)
  include(cmake/install.cmake)
elseif(NOT HEDDLE_BUILD_TESTS AND NOT PROJECT_IS_TOP_LEVEL)
  # A parent project builds what it uses, and no more.
  set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL ON)
endif()

if(PROJECT_IS_TOP_LEVEL OR HEDDLE_BUILD_TESTS)
  add_subdirectory(examples)
endif()
if(HEDDLE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
  foreach(bench audit barriers contracts cycles launch placement_time run_time)
    add_executable(bench_${bench} bench/${bench}.cpp)
    target_link_libraries(bench_${bench} PRIVATE heddle_internals)
  endforeach()
  add_dependencies(bench_cycles stand_in_hip stand_in_cuda)
  add_dependencies(bench_launch idle_driver)
  target_compile_definitions(bench_launch PRIVATE HEDDLE_IDLE_DRIVER="$<TARGET_FILE:idle_driver>"
                                                  HEDDLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()
