add_executable(gpt2 main.cpp block.cpp plain.cpp)
target_link_libraries(gpt2 PRIVATE heddle::heddle fmt::fmt)
