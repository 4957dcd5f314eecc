cmake_minimum_required(VERSION 3.22)
project(heddle_transform_example LANGUAGES CXX)

if(NOT TARGET heddle::heddle)
  find_package(heddle REQUIRED)
endif()

add_library(hoist_loads STATIC hoist_loads.cpp)
target_link_libraries(hoist_loads PUBLIC heddle::heddle)

add_executable(hoist main.cpp)
target_link_libraries(hoist PRIVATE hoist_loads)

find_package(Catch2 QUIET)
if(TARGET Catch2::Catch2WithMain)
  add_executable(hoist_test hoist_test.cpp)
  target_link_libraries(hoist_test PRIVATE hoist_loads Catch2::Catch2WithMain)
else()
  message(WARNING "Catch2 was not found, so the pass's tests are not built.")
endif()
