// What the command line asked for, and the commands that act on it.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "heddle/tuning.hpp"

namespace heddle::cli {

/// Words that have a fixed set of choices have been checked against it.
struct Options {
  std::string file;
  std::string kernel;
  std::string target;
  std::vector<std::string> defines;
  std::vector<std::string> arguments;
  std::string specialize;
  std::string shuffle = "auto";
  Tuning tuning;
  unsigned repeat = 1;
  bool verify_each = false;
  bool time_passes = false;
  std::vector<std::string> print_after;
  std::vector<std::string> dot_after;
  bool json = false;

  std::string output;
  std::string emit;
  std::string header_name;
  std::vector<std::string> passes;
  bool fix = false;
  bool html = false;

  std::string on = "auto";
  std::string out_folder;
  bool verify = false;
  bool audit = false;
  std::string trace;
  std::optional<double> tolerance;
  uint64_t seed = 0;
  uint64_t step_limit = 0;
  unsigned timed_launches = 0;

  // For tune.
  std::vector<uint32_t> stage_choices;
  std::vector<uint32_t> band_choices;
  std::vector<std::string> shuffle_choices{"auto", "always", "never"};
  std::vector<std::string> verify_at;

  // For fuzz and reduce.
  uint64_t generate = 0;
  std::vector<std::string> kernels;
  std::string kernel_dir;
  std::vector<std::string> modes;
  std::vector<std::string> targets;
  std::string test;
  unsigned jobs = 0;
  double timeout = 60;
  std::string exclude_file;
  std::string log;
  bool round_trip = false;
  bool reduce = false;
  bool reduce_dimension = false;

  // For a kernel that Heddle did not write.
  std::string grid;
  std::string threads;
  uint32_t shared = 0;
  std::string fixed_threads;  // to compile for, where `threads` is to launch with
};

/// The command line is wrong, whatever the files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Gives the command's name: empty where the help or the version was asked for, and has been printed.
std::string parse_command_line(int argc, char** argv, Options& options);

class Source;

void compile_command(const Options& options, const Source& source);
void opt_command(const Options& options, const Source& source);
void explain_command(const Options& options, const Source& source);
void check_command(const Options& options, const Source& source);
void run_command(const Options& options, const Source& source);
void tune_command(const Options& options, const Source& source);
void reduce_command(const Options& options, const Source& source);
void targets_command(const Options& options);
/// Says whether it found something harmful, and left it.
bool lint_command(const Options& options, const Source& source);
/// Says whether it found a fault in Heddle.
bool fuzz_command(const Options& options);

}  // namespace heddle::cli
