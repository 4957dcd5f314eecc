#include "fuzz/log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "heddle/error.hpp"
#include "runtime/files.hpp"

namespace heddle::fuzz {
namespace {

constexpr std::string_view kHeading = "heddle fuzz log 1";
constexpr size_t kLargestLog = size_t{1} << 32;

std::string one_field(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return text;
}

}  // namespace

Log::Log(const std::string& path, const std::string& settings) : path_(path) {
  if (path.empty()) return;
  const std::string heading = fmt::format("{}: {}", kHeading, one_field(settings));
  const bool is_resumed = std::filesystem::is_regular_file(path);
  const std::string contents = is_resumed ? runtime::read_file(path, kLargestLog) : "";
  // What follows the last newline was cut short when the campaign was stopped.
  const size_t whole = contents.rfind('\n') + 1;
  uint32_t number = 1;
  for (size_t begin = 0, end = 0; begin < whole || (number == 1 && !contents.empty());
       begin = end + 1, ++number) {
    end = contents.find('\n', begin);
    std::string line = contents.substr(begin, end - begin);
    if (line.ends_with('\r')) line.pop_back();
    const size_t tab = line.find('\t');
    if (number == 1 && (line != heading || whole == 0)) {
      throw Error({path, 1, 1},
                  line.starts_with(kHeading)
                      ? fmt::format("this is the log of another campaign; this one has {}", settings)
                      : "this is not a log that this version of heddle fuzz wrote");
    }
    if (number > 1 && tab == std::string::npos)
      throw Error({path, number, 1}, "expected a kernel's name, a tab and its outcome");
    if (number > 1) earlier_[line.substr(0, tab)] = line.substr(tab + 1);
  }
  if (is_resumed) std::filesystem::resize_file(path, whole);
  file_.reset(std::fopen(path.c_str(), "ae"));
  if (!file_) throw Error({path}, fmt::format("cannot write the log: {}", std::strerror(errno)));
  if (whole == 0) write(heading);
}

const std::string* Log::outcome_of(const std::string& kernel) const {
  const auto found = earlier_.find(one_field(kernel));
  return found != earlier_.end() ? &found->second : nullptr;
}

void Log::record(const std::string& kernel, const std::string& outcome) {
  if (file_) write(one_field(kernel) + '\t' + one_field(outcome));
}

void Log::write(const std::string& line) {
  if (std::fputs((line + '\n').c_str(), file_.get()) < 0 || std::fflush(file_.get()) != 0) {
    throw Error({path_}, fmt::format("cannot write the log: {}", std::strerror(errno)));
  }
}

}  // namespace heddle::fuzz
