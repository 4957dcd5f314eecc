cmake_minimum_required(VERSION 3.22)
project(gpt2 LANGUAGES CXX)

if(NOT TARGET heddle::heddle)
  find_package(heddle REQUIRED)
endif()
find_package(fmt REQUIRED)

add_executable(gpt2 main.cpp block.cpp plain.cpp)
target_link_libraries(gpt2 PRIVATE heddle::heddle fmt::fmt)
