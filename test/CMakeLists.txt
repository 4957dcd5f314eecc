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
