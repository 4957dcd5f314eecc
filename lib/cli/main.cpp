// Runs the command that was asked for, and turns what it throws into a message and an exit status.
#include <fmt/format.h>

#include <cerrno>
#include <cstdio>
#include <new>
#include <optional>
#include <span>
#include <system_error>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "cli/json.hpp"
#include "cli/options.hpp"
#include "cli/ptxas.hpp"
#include "cli/source.hpp"
#include "heddle/error.hpp"

namespace heddle::cli {
namespace {

enum ExitStatus : uint8_t { kSuccess = 0, kBadInput = 1, kWrongUsage = 2, kBugInHeddle = 70 };

/// Runs the commands whose words are NVIDIA's. They return only where they have printed their help.
bool stands_in(const std::vector<std::string>& words) {
  if (words.empty()) return false;
  const std::span<const std::string> all = words;
  if (words[0] == "ptxas" || words[0].ends_with("/ptxas")) ptxas_command(all.subspan(1));
  if (words.size() > 1 && words[1] == "ptxas") ptxas_command(all.subspan(2));
  if (words.size() < 2 || words[1] != "wrap") return false;
  wrap_command(all.subspan(2));
  return true;
}

class Program {
 public:
  ExitStatus run(int argc, char** argv) {
    try {
      if (stands_in({argv, argv + argc})) return kSuccess;
      const ExitStatus status = dispatch(parse_command_line(argc, argv, options_));
      if (std::fflush(stdout) != 0)
        throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
      return status;
    } catch (const UsageError& error) {
      return fail(kWrongUsage, Error(error.what()), "Try `heddle --help` or `heddle COMMAND --help`.\n");
    } catch (const InternalError& error) {
      return fail(kBugInHeddle, error, kBugNote);
    } catch (const Error& error) {
      return fail(kBadInput, error);
    } catch (const std::bad_alloc&) {
      return fail(kBadInput, Error({options_.file}, "out of memory"));
    } catch (const std::system_error& error) {
      return fail(kBadInput, Error(error.what()));
    } catch (const std::exception& error) {
      return fail(kBugInHeddle, Error({options_.file}, error.what()), kBugNote);
    }
  }

 private:
  static constexpr std::string_view kBugNote =
      "This is a bug in Heddle. Please report it, with the command and its files.\n";

  ExitStatus dispatch(const std::string& command) {
    if (command.empty()) return kSuccess;
    if (command == "fuzz") return fuzz_command(options_) ? kBadInput : kSuccess;
    if (command == "targets") {
      targets_command(options_);
      return kSuccess;
    }
    const Source& source = source_.emplace(options_.file);
    if (command == "lint") return lint_command(options_, source) ? kBadInput : kSuccess;
    if (command == "compile") compile_command(options_, source);
    if (command == "run") run_command(options_, source);
    if (command == "tune") tune_command(options_, source);
    if (command == "check") check_command(options_, source);
    if (command == "explain") explain_command(options_, source);
    if (command == "opt") opt_command(options_, source);
    if (command == "reduce") reduce_command(options_, source);
    return kSuccess;
  }

  /// Writes with stdio, which does not throw where a stream is closed or full.
  ExitStatus fail(ExitStatus status, const Error& error, std::string_view note = {}) const {
    const Location& at = error.location();
    const bool has_place = !at.file.empty() || at.line != 0;
    const std::string text = fmt::format("{}{}\n{}{}", has_place ? "" : "heddle: ", error.what(),
                                         source_ ? source_->excerpt(at) : "", note);
    std::fwrite(text.data(), 1, text.size(), stderr);
    if (options_.json) {
      const Json details =
          Json()
              .set("message", error.message())
              .set("file", at.file)
              .set("line", at.line)
              .set("column", at.column)
              .set("source", source_ && at.file == source_->path() ? source_->origin_of(at.line) : "");
      std::puts(Json().set("error", details).text().c_str());
    }
    return status;
  }

  Options options_;
  std::optional<Source> source_;
};

}  // namespace
}  // namespace heddle::cli

int main(int argc, char** argv) {
#ifdef __GLIBC__
  // By default each compile hands its memory back to the system, and the next faults it all in again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 512 << 20);
#endif
  return heddle::cli::Program().run(argc, argv);
}
