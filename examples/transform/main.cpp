// usage: hoist FILE.hed [--print-after STEP | --dot-after STEP | --time-passes]
// Compiles a kernel with hoist_loads in the pipeline, and shows what a step first left, or the time of each.
#include <chrono>
#include <fstream>
#include <iostream>
#include <sstream>
#include <utility>

#include "hoist_loads.hpp"

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string flag = words.size() > 1 ? words[1] : "";
  const bool shows_a_step = words.size() == 3 && (flag == "--print-after" || flag == "--dot-after");
  if (words.size() != 1 && !shows_a_step && (words.size() != 2 || flag != "--time-passes"))
    throw heddle::Error("usage: hoist FILE.hed [--print-after STEP | --dot-after STEP | --time-passes]");
  std::stringstream text;
  if (!(text << std::ifstream(words[0]).rdbuf())) throw heddle::Error("cannot read " + words[0]);
  heddle::Graph kernel = heddle::parse(text.str(), {.file = words[0]});

  heddle::CompileOptions options;
  options.passes.push_back({"hoist_loads", hoist_loads});

  using Clock = std::chrono::steady_clock;
  Clock::time_point last = Clock::now();
  bool has_shown = false;
  options.after_each = [&](std::string_view step, const heddle::Graph& graph) {
    const std::chrono::duration<double, std::milli> time = Clock::now() - last;
    if (flag == "--time-passes") std::cout << time.count() << " ms\t" << step << '\n';
    if (shows_a_step && step == words[2] && !std::exchange(has_shown, true))
      std::cout << (flag == "--dot-after" ? to_dot(graph) : to_text(graph));
    last = Clock::now();
  };

  const heddle::Kernel compiled =
      heddle::compile(std::move(kernel), heddle::Target::named("gfx942"), options);
  if (shows_a_step && !has_shown)
    throw heddle::Error("no step is named " + words[2] + "; --time-passes lists them");
  for (const heddle::Remark& remark : compiled.remarks) {
    if (remark.transform == "hoist_loads")
      std::cerr << "line " << remark.place.line << ": " << remark.text << '\n';
  }
} catch (const heddle::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
