// The commands `fuzz` and `reduce`.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <filesystem>

#include "cli/build.hpp"
#include "cli/json.hpp"
#include "cli/source.hpp"
#include "fuzz/campaign.hpp"
#include "heddle/text.hpp"
#include "runtime/files.hpp"

namespace heddle::cli {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr size_t kLargestList = size_t{1} << 28;
constexpr size_t kNamesShown = 5;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

fuzz::Isolation isolation_of(const Options& options) { return {options.jobs, options.timeout}; }

// A process that has opened a GPU cannot hand it to those that it forks, so one of those looks.
void check_for_gpu(const Options& options) {
  fuzz::run_isolated(
      1, isolation_of(options), [](uint64_t) { return fuzz::Reply{Device::gpu().name()}; },
      [](uint64_t, const fuzz::Reply& reply) {
        if (reply.end != fuzz::Reply::End::Returned) throw Error(reply.text);
        return false;
      });
}

fuzz::CriterionOptions criterion_of(const Options& options) {
  fuzz::CriterionOptions how{.test = options.test,
                             .on_gpu = options.on == "gpu",
                             .verify_each = options.verify_each,
                             .shuffles = shuffle_policy(options),
                             .tuning = options.tuning,
                             .round_trip = options.round_trip};
  if (how.on_gpu && !options.targets.empty())
    throw UsageError("--on gpu compiles for the GPU that it finds, and takes no --target");
  if (how.on_gpu) check_for_gpu(options);
  for (const std::string& name : options.targets) how.targets.push_back(&Target::named(name));
  if (!options.specialize.empty()) how.specialize = runtime::specialize_named(options.specialize);
  return how;
}

// Where the file's own text is the whole kernel, a test's command sees it as its author wrote it.
fuzz::Case case_of(const Options& options, const Source& source) {
  fuzz::Case example = fuzz::case_of(source.graph(options), source.path(), source.bytes(), options.arguments);
  if (source.kind() == Source::Kind::Text && options.defines.empty() &&
      kernel_names(source.bytes()).size() == 1) {
    example.text = without_mark(source.bytes());
    if (!example.text.ends_with('\n')) example.text += '\n';
  }
  return example;
}

fuzz::Case case_of(Options options, const fuzz::KernelFile& file) {
  if (!file.kernel.empty()) options.kernel = file.kernel;
  return case_of(options, Source(file.path));
}

std::string findings_folder(const Options& options) {
  return options.output.empty() ? "findings" : options.output;
}

// Hours of work should not end in finding that there is nowhere to write.
void check_can_write_in(const std::string& folder) {
  fs::path nearest = fs::absolute(folder.empty() ? "." : folder);
  for (std::error_code ignored; !fs::exists(nearest, ignored) && nearest.has_relative_path();)
    nearest = nearest.parent_path();
  if (access((nearest / "").c_str(), W_OK) != 0)
    throw Error({nearest}, fmt::format("cannot write in this folder: {}", std::strerror(errno)));
}

std::vector<std::string> paths_of(const Options& options) {
  std::vector<std::string> paths = options.kernels;
  for (const std::string& path : paths) {
    if (fs::is_directory(path)) throw Error({path}, "this is a folder, which --kernel-dir takes");
    if (!fs::is_regular_file(path)) throw Error({path}, "there is no such file");
  }
  if (options.kernel_dir.empty()) return paths;
  if (!fs::is_directory(options.kernel_dir)) throw Error({options.kernel_dir}, "there is no such folder");
  for (fs::recursive_directory_iterator entry(options.kernel_dir), end; entry != end; ++entry) {
    std::error_code ignored;
    if (fs::equivalent(entry->path(), findings_folder(options), ignored)) entry.disable_recursion_pending();
    if (entry->is_regular_file(ignored) && entry->path().extension() == ".hed")
      paths.push_back(entry->path());
  }
  if (paths.empty()) throw Error({options.kernel_dir}, "this folder holds no .hed file");
  std::ranges::sort(paths);
  return paths;
}

// None for a file that cannot be read; the campaign says why when it comes to it.
std::vector<std::string> kernels_in(const std::string& path) {
  try {
    const Source source(path);
    return source.kind() == Source::Kind::Text ? kernel_names(source.bytes()) : std::vector<std::string>{};
  } catch (const Error&) {
    return {};
  }
}

std::vector<fuzz::KernelFile> files_of(const Options& options) {
  std::vector<fuzz::KernelFile> files;
  for (const std::string& path : paths_of(options)) {
    std::vector<std::string> kernels = kernels_in(path);
    if (kernels.size() < 2 || !options.kernel.empty()) kernels = {""};
    for (const std::string& kernel : kernels) files.push_back({path, kernel});
  }
  return files;
}

std::set<std::string> excluded_by(const std::string& path) {
  std::set<std::string> names;
  const std::string contents = path.empty() ? "" : runtime::read_file(path, kLargestList);
  for (std::string_view rest = without_mark(contents); !rest.empty();) {
    std::string_view line = take_line(rest);
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    names.emplace(line.substr(0, line.find_last_not_of(" \t") + 1));
  }
  return names;
}

/// On a terminal it redraws one line. Anywhere else it adds a line now and then.
class ProgressBar {
 public:
  void operator()(const fuzz::Tally& tally) {
    constexpr size_t kWidth = 30;
    const double now = seconds_since(start_);
    const bool is_last = tally.kernels == tally.total;
    if (!is_last && now - drawn_ < (is_terminal_ ? 0.1 : 10)) return;
    drawn_ = now;
    const double rate = static_cast<double>(tally.kernels - tally.resumed) / now;
    const std::string bar(kWidth * tally.kernels / tally.total, '#');
    fmt::print(stderr, "{}[{:<{}}] {}/{}, {} interesting, {:.0f} a second, {:.0f} s left{}",
               is_terminal_ ? "\r\033[K" : "", bar, kWidth, tally.kernels, tally.total, tally.interesting,
               rate, static_cast<double>(tally.total - tally.kernels) / rate,
               is_terminal_ && !is_last ? "" : "\n");
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  Clock::time_point start_ = Clock::now();
  double drawn_ = 0;
};

void print_tally(const Options& options, const fuzz::Campaign& campaign, const fuzz::Tally& tally,
                 double seconds) {
  std::string text = fmt::format("{} kernels, {} interesting, {} passed over as invalid, in {:.1f} s\n",
                                 tally.kernels, tally.interesting, tally.invalid.size(), seconds);
  std::vector<Json> groups;
  for (const auto& [cause, names] : tally.groups) {
    const std::string folder = fs::path(campaign.output) / cause;
    text += fmt::format("{:6} in {}\n", names.size(), folder);
    groups.push_back(Json().set("cause", cause).set("folder", folder).set("kernels", names));
  }
  for (size_t i = 0; i < std::min(tally.invalid.size(), kNamesShown); ++i)
    text += fmt::format("invalid: {}\n", tally.invalid[i]);
  if (tally.invalid.size() > kNamesShown)
    text += fmt::format("and {} more, which --json lists\n", tally.invalid.size() - kNamesShown);
  Json json = Json()
                  .set("kernels", tally.kernels)
                  .set("interesting", tally.interesting)
                  .set("resumed", tally.resumed)
                  .set("invalid", tally.invalid)
                  .set("groups", groups)
                  .set("seconds", seconds);
  if (!tally.sizes.empty()) json.set("median_statements", tally.median_statements());
  fmt::print("{}", options.json ? json.text() + '\n' : text);
}

size_t lines_of(const std::string& text) { return std::ranges::count(text, '\n'); }

}  // namespace

bool fuzz_command(const Options& options) {
  if ((options.generate != 0) + !options.kernels.empty() + !options.kernel_dir.empty() != 1) {
    throw UsageError("give one of --generate N, --kernels FILE... and --kernel-dir DIR");
  }
  if (options.generate == 0 && !options.modes.empty()) throw UsageError("--modes is for --generate");
  if (!options.output.empty()) check_can_write_in(options.output);
  const fuzz::Campaign campaign{.generate = options.generate,
                                .seed = options.seed,
                                .modes = fuzz::modes_named(options.modes),
                                .files = files_of(options),
                                .load = [&](const fuzz::KernelFile& file) { return case_of(options, file); },
                                .excluded = excluded_by(options.exclude_file),
                                .criterion = criterion_of(options),
                                .isolation = isolation_of(options),
                                .reduce = options.reduce,
                                .reduce_dimensions = options.reduce_dimension,
                                .output = findings_folder(options),
                                .log = options.log};
  const Clock::time_point start = Clock::now();
  const fuzz::Tally tally = fuzz::run_campaign(campaign, ProgressBar());
  print_tally(options, campaign, tally, seconds_since(start));
  return tally.seeks_faults && tally.interesting > 0;
}

void reduce_command(const Options& options, const Source& source) {
  const Clock::time_point start = Clock::now();
  const bool is_printed = options.output == "-" || options.output == "/dev/stdout";
  if (is_printed && options.json) throw UsageError("-o - and --json both need standard output");
  if (fs::is_directory(options.output))
    throw Error({options.output}, "this is a folder, and -o takes a file");
  if (!is_printed && !fs::is_other(options.output))
    check_can_write_in(fs::path(options.output).parent_path());
  const fuzz::Criterion criterion(criterion_of(options));
  const fuzz::Isolation isolation = isolation_of(options);
  const fuzz::Case example = case_of(options, source);
  const auto [trial, verdict] = criterion.single_out(example, criterion.trials({}), false, isolation);
  if (!criterion.wants(verdict, false)) {
    throw Error({source.path()}, "the test does not hold for this kernel, so there is nothing to reduce" +
                                     (verdict.message.empty() ? "" : ": " + verdict.message));
  }
  const fuzz::Case reduced =
      fuzz::reduce_finding(example, criterion, trial, verdict, {.isolation = isolation});
  if (is_printed) return fmt::print("{}", reduced.text);
  fuzz::save(reduced, options.output);

  const double seconds = seconds_since(start);
  const Json json = Json()
                        .set("verdict", name_of(verdict.kind))
                        .set("options", trial.options)
                        .set("lines_before", lines_of(example.text))
                        .set("lines", lines_of(reduced.text))
                        .set("seconds", seconds);
  fmt::print("{}\n", options.json ? json.text()
                                  : fmt::format("{}{}{}: reduced from {} lines to {} in {:.1f} s",
                                                name_of(verdict.kind), trial.options.empty() ? "" : " with ",
                                                trial.options, lines_of(example.text), lines_of(reduced.text),
                                                seconds));
}

}  // namespace heddle::cli
