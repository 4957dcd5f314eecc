// A campaign's log: a heading, and a line for each kernel that is done.
#pragma once

#include <cstdio>
#include <map>
#include <memory>
#include <string>

namespace heddle::fuzz {

class Log {
 public:
  /// Reads what the file holds, and opens it to add more. An empty path keeps no log. Throws an Error if the
  /// file is something else, or the log of a campaign with other `settings`.
  Log(const std::string& path, const std::string& settings);

  /// What an earlier run recorded, or null.
  const std::string* outcome_of(const std::string& kernel) const;
  void record(const std::string& kernel, const std::string& outcome);

 private:
  void write(const std::string& line);

  std::string path_;
  std::map<std::string, std::string> earlier_;
  std::unique_ptr<std::FILE, void (*)(std::FILE*)> file_{nullptr, [](std::FILE* file) { std::fclose(file); }};
};

}  // namespace heddle::fuzz
