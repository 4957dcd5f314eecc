find_package(Catch2 REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(heddle_test_support STATIC ${support})
target_include_directories(heddle_test_support PUBLIC .)
target_compile_definitions(heddle_test_support PUBLIC HEDDLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Tests spend their time in the library; optimising them would only slow the build.
target_compile_options(heddle_test_support PUBLIC -O0)
target_link_libraries(heddle_test_support PUBLIC heddle_internals Catch2::Catch2)

# One program for each folder of tests: test/lib/sim gives test_lib_sim.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
foreach(source IN LISTS sources)
  get_filename_component(folder ${source} DIRECTORY)
  string(REPLACE "/" "_" program "test_${folder}")
  if(NOT TARGET ${program})
    add_executable(${program})
    target_link_libraries(${program} PRIVATE heddle_test_support)
    add_test(NAME ${program} COMMAND ${program})
  endif()
  target_sources(${program} PRIVATE ${source})
endforeach()

# The readers' fuzzers have a build of their own, in readers/CMakeLists.txt. Here the same code replays their seeds.
file(GLOB readers CONFIGURE_DEPENDS readers/*.cpp)
target_sources(test_readers PRIVATE ${readers})
target_compile_definitions(test_readers PRIVATE HEDDLE_READER=read_text)

foreach(program test_lib_contract test_lib_launcher)
  target_compile_definitions(${program} PRIVATE HEDDLE_CXX="${CMAKE_CXX_COMPILER}")
endforeach()

# The public headers must compile together, with nothing else in reach.
file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/include/heddle/*.hpp)
list(JOIN headers ">\n#include <" includes)
file(CONFIGURE OUTPUT all_headers.cpp CONTENT "#include <${includes}>\n")
add_library(heddle_all_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/all_headers.cpp)
target_include_directories(heddle_all_headers PRIVATE ${PROJECT_SOURCE_DIR}/include)

# Libraries that stand in for the GPU drivers.
foreach(driver hip cuda)
  add_library(stand_in_${driver} MODULE drivers/${driver}.cpp drivers/machine.cpp)
  target_include_directories(stand_in_${driver} PRIVATE .)
  target_compile_options(stand_in_${driver} PRIVATE -O0)
  target_link_libraries(stand_in_${driver} PRIVATE heddle_internals)
  target_link_options(stand_in_${driver} PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic)
endforeach()
target_link_libraries(stand_in_hip PRIVATE heddle_hip_headers)
target_sources(stand_in_cuda PRIVATE drivers/cuda_runtime.cpp drivers/cublas.cpp)
find_path(CUDA_INCLUDE_DIR cuda.h HINTS $ENV{CUDA_BIN}/.. /usr/local/cuda
          PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
if(CUDA_INCLUDE_DIR)
  target_include_directories(stand_in_cuda SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
endif()

add_subdirectory(launchers)

add_library(idle_driver MODULE drivers/idle.cpp)
target_link_libraries(idle_driver PRIVATE heddle_hip_headers)
# A real driver does not tell UBSan its functions' C++ types, which the library spells in its own way.
foreach(driver stand_in_hip stand_in_cuda idle_driver)
  target_compile_options(${driver} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
endforeach()
add_dependencies(test_lib_runtime idle_driver)
target_compile_definitions(test_lib_runtime PRIVATE HEDDLE_IDLE_DRIVER="$<TARGET_FILE:idle_driver>")

foreach(program test_lib_cli test_lib_fuzz test_lib_runtime)
  add_dependencies(${program} heddle stand_in_hip stand_in_cuda)
  target_compile_definitions(${program} PRIVATE HEDDLE_PROGRAM="$<TARGET_FILE:heddle>"
                             HEDDLE_STAND_IN_HIP="$<TARGET_FILE:stand_in_hip>"
                             HEDDLE_STAND_IN_CUDA="$<TARGET_FILE:stand_in_cuda>")
endforeach()

# The example programs, as they are built here and against an installed copy.
add_test(NAME example_saxpy COMMAND saxpy)
add_test(NAME example_specialize COMMAND specialize)
add_test(NAME example_replay COMMAND replay)
foreach(target gfx942 gfx1201 sm_80 sm_90)
  add_test(NAME example_gpt2_${target} COMMAND gpt2 --target ${target} --tokens 19)
endforeach()
add_test(NAME example_einsum COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples/einsum.sh $<TARGET_FILE:einsum>)
add_test(NAME example_hoist COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples/hoist.sh $<TARGET_FILE:hoist> $<TARGET_FILE:heddle>)
add_test(NAME example_hoist_test COMMAND hoist_test)
foreach(driver hip cuda)
  if(TARGET heat_${driver})
    add_test(NAME example_heat_${driver} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples/heat.sh
                                                 $<TARGET_FILE:heat_${driver}> $<TARGET_FILE:stand_in_${driver}>)
  else()
    add_test(NAME example_heat_${driver} COMMAND ${CMAKE_COMMAND} -E echo "SKIPPED: heat_${driver} has no runtime to link")
  endif()
endforeach()
add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples/installed.sh ${PROJECT_BINARY_DIR} $<TARGET_FILE:stand_in_hip>)
set_tests_properties(install PROPERTIES ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=${CMAKE_CXX_FLAGS}")
add_test(NAME subproject COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples/subproject.sh)
add_test(NAME planted COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples/planted.sh)
add_test(NAME pack COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples/packed.sh $<TARGET_FILE:heddle> $<TARGET_FILE:stand_in_hip>)
add_test(NAME races COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples/races.sh $<TARGET_FILE:bench_run_time>
                            $<TARGET_FILE:stand_in_hip> $<TARGET_FILE:stand_in_cuda>)

# The example kernels against NumPy, in each engine.
function(heddle_numpy_test name)
  add_test(NAME numpy_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/support/with_numpy.sh
                                      ${CMAKE_CURRENT_SOURCE_DIR}/examples/against_numpy.py $<TARGET_FILE:heddle> ${ARGN})
endfunction()
heddle_numpy_test(reference --on reference)
foreach(target gfx90a gfx942 gfx950 gfx1100 gfx1201 sm_80 sm_90)
  heddle_numpy_test(${target} --on sim --target ${target})
endforeach()

# What `./dev fuzz-readers` starts from.
add_test(NAME reader_seeds COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/support/with_numpy.sh
                                   ${CMAKE_CURRENT_SOURCE_DIR}/readers/seeds.py $<TARGET_FILE:heddle> seeds)

# The manual's code blocks and its limits, and the page of `heddle explain --html`.
add_test(NAME manual COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/support/with_numpy.sh
                             ${CMAKE_CURRENT_SOURCE_DIR}/docs/check_blocks.py ${PROJECT_BINARY_DIR})
add_test(NAME manual_check COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/docs/wrong_blocks.sh ${PROJECT_BINARY_DIR})
add_test(NAME browser COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/page/in_browser.py $<TARGET_FILE:heddle>)
add_test(NAME limits COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/examples/limits.py $<TARGET_FILE:heddle>)
