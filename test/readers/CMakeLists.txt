# The libFuzzer programs, fuzz_text and so on. They compile only the sources that the readers need.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS
     ${PROJECT_SOURCE_DIR}/graph/*.cpp ${PROJECT_SOURCE_DIR}/codegen/amdgpu/isa/*.cpp
     ${PROJECT_SOURCE_DIR}/lib/ptx/*.cpp ${PROJECT_SOURCE_DIR}/lib/sim/*.cpp
     ${PROJECT_SOURCE_DIR}/transforms/*.cpp ${PROJECT_SOURCE_DIR}/lib/saved/*.cpp)
list(FILTER sources EXCLUDE REGEX "/lib/sim/reference/|/(simulator|scheduler|dot)\\.cpp$")
foreach(file runtime/array runtime/files runtime/formulas runtime/npy runtime/overlap runtime/parts runtime/signature
             contract/contract contract/notes contract/plan)
  list(APPEND sources ${PROJECT_SOURCE_DIR}/lib/${file}.cpp)
endforeach()

add_library(heddle_readers STATIC ${sources})
foreach(folder include graph transforms codegen lib)
  target_include_directories(heddle_readers PUBLIC ${PROJECT_SOURCE_DIR}/${folder})
endforeach()
target_link_libraries(heddle_readers PUBLIC fmt::fmt Boost::headers yaml-cpp::yaml-cpp PkgConfig::HEDDLE_Z3 Threads::Threads)
# The assertions catch an index that is past a container's size but inside its allocation.
target_compile_definitions(heddle_readers PUBLIC _GLIBCXX_ASSERTIONS)
target_compile_options(heddle_readers PUBLIC -O1 -gline-tables-only -fno-omit-frame-pointer
                       -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)

foreach(reader text yaml kernel contract ptx npy code_object)
  string(REGEX REPLACE "^(kernel|contract)$" saved file ${reader})
  add_executable(fuzz_${reader} fuzzer.cpp ${file}.cpp)
  target_compile_definitions(fuzz_${reader} PRIVATE HEDDLE_READER=read_${reader})
  target_link_libraries(fuzz_${reader} PRIVATE heddle_readers)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer,address,undefined)
endforeach()
