# The same tests for each driver, on headers that heddle_add_kernel makes, linked with that driver's stand-in.
set(samples ${PROJECT_SOURCE_DIR}/test/lib/saved/samples)

function(heddle_launcher_test driver gpu)
  set(program test_launchers_${driver})
  heddle_add_kernel(sample_${driver} NAME sample SOURCE ${samples}/sample.hed TARGET ${gpu})
  heddle_add_kernel(product_${driver} NAME product SOURCE ${samples}/product.hed TARGET ${gpu} OPTIONS --tma)
  heddle_add_kernel(imported_${driver} NAME imported SOURCE ${samples}/imported.ptx TARGET ${gpu})
  add_executable(${program} launchers.cpp)
  add_dependencies(${program} stand_in_${driver})
  target_link_libraries(${program} PRIVATE heddle_test_support sample_${driver} product_${driver} imported_${driver}
                                           $<TARGET_FILE:stand_in_${driver}>)
  add_test(NAME ${program} COMMAND ${program})
  add_dependencies(heddle_generated_headers sample_${driver}_header product_${driver}_header imported_${driver}_header)
endfunction()

# The linter needs these before it can read their users.
add_custom_target(heddle_generated_headers)
if(TARGET ahead_of_time)
  add_dependencies(heddle_generated_headers row_sums_header)
endif()

heddle_launcher_test(hip gfx942)
target_link_libraries(test_launchers_hip PRIVATE heddle_hip_headers)
if(CUDA_INCLUDE_DIR)
  heddle_launcher_test(cuda sm_90)
  target_include_directories(test_launchers_cuda SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
else()
  add_test(NAME test_launchers_cuda COMMAND sh -c "echo 'SKIPPED: the CUDA launchers need cuda.h'; test -z \"$CI\"")
endif()
