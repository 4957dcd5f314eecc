# heddle_add_kernel(<library> SOURCE <file> TARGET <gpu> [NAME <name>] [OPTIONS <word>...] [DEPENDS <file>...])
#
# Makes a library to link, whose only file is the header NAME.hpp that `heddle compile --emit header` writes.
# docs/ahead-of-time.md says more.
cmake_policy(PUSH)
cmake_policy(VERSION 3.22)

function(heddle_add_kernel library)
  cmake_parse_arguments(PARSE_ARGV 1 kernel "" "SOURCE;TARGET;NAME" "OPTIONS;DEPENDS")
  if(DEFINED kernel_UNPARSED_ARGUMENTS OR NOT DEFINED kernel_SOURCE OR NOT DEFINED kernel_TARGET)
    message(FATAL_ERROR "usage: heddle_add_kernel(<library> SOURCE <file> TARGET <gpu> [NAME <name>] "
                        "[OPTIONS <word>...] [DEPENDS <file>...])")
  endif()
  if(NOT DEFINED kernel_NAME)
    string(MAKE_C_IDENTIFIER "${library}" kernel_NAME)
  endif()
  cmake_path(ABSOLUTE_PATH kernel_SOURCE NORMALIZE)
  # The header's messages name the source. A relative path keeps it the same wherever the project lies.
  cmake_path(RELATIVE_PATH kernel_SOURCE OUTPUT_VARIABLE shown_source)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/heddle-kernels/${library}")
  set(header "${folder}/${kernel_NAME}.hpp")

  add_custom_command(OUTPUT "${header}"
                     COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
                     COMMAND heddle::command compile "${shown_source}" ${kernel_OPTIONS} --target "${kernel_TARGET}"
                             --emit header --name "${kernel_NAME}" -o "${header}"
                     DEPENDS heddle::command "${kernel_SOURCE}" ${kernel_DEPENDS}
                     WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
                     COMMENT "Compiling the kernel ${kernel_NAME} for ${kernel_TARGET}"
                     VERBATIM)
  # A rule serves only the targets of its own folder, and must belong to just one of them.
  add_custom_target(${library}_header DEPENDS "${header}")
  add_library(${library} INTERFACE)
  add_dependencies(${library} ${library}_header)
  target_include_directories(${library} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  target_compile_features(${library} INTERFACE cxx_std_17)
endfunction()

cmake_policy(POP)
