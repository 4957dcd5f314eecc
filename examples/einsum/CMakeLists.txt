cmake_minimum_required(VERSION 3.22)
project(heddle_einsum_example LANGUAGES CXX)

if(NOT TARGET heddle::heddle)
  find_package(heddle REQUIRED)
endif()

find_package(Threads REQUIRED)
add_executable(einsum einsum.cpp main.cpp)
target_link_libraries(einsum PRIVATE heddle::heddle Threads::Threads)
