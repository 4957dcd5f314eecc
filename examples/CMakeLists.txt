# This folder also builds alone, against an installed Heddle, as a user's project would.
if(NOT TARGET heddle::heddle)
  cmake_minimum_required(VERSION 3.22)
  project(heddle_examples LANGUAGES CXX)
  find_package(heddle REQUIRED)
endif()
find_package(fmt REQUIRED)

foreach(example saxpy specialize replay)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE heddle::heddle fmt::fmt)
endforeach()

# Each of these is a project of its own too, and may be copied anywhere.
add_subdirectory(einsum)
add_subdirectory(transform)
add_subdirectory(hip)
add_subdirectory(ahead_of_time)
add_subdirectory(gpt2)

add_custom_target(heddle_examples DEPENDS saxpy specialize replay einsum hoist gpt2)
foreach(example hoist_test heat_hip heat_cuda ahead_of_time)
  if(TARGET ${example})
    add_dependencies(heddle_examples ${example})
  endif()
endforeach()
