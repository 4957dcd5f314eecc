// Races Heddle's kernels on a GPU: GEMM against cuBLAS, attention and softmax against Triton, and saxpy and
// softmax against the bandwidth of a copy. All the runners of a race share its tensors and its clock, and
// must agree on its results. Exits with 1 if they do not, or if Heddle's best misses a target.
//
//   bench_run_time KERNELS RIVALS [--tma] [--small]
//
// KERNELS is examples/kernels, and RIVALS what triton_rivals.py wrote. --small is for stand-in drivers.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>

#include "heddle/text.hpp"
#include "runtime/driver.hpp"
#include "runtime/files.hpp"
#include "runtime/job.hpp"

namespace {

using namespace heddle;

using Defines = decltype(ParseOptions::defines);
using Arguments = std::span<const Argument>;

struct Setup {
  Device device;
  std::string kernels;
  std::string rivals;
  bool tma = false;
  bool is_small = false;

  bool is_nvidia() const { return device.target().family == Target::Family::Ptx; }
  Graph graph(const std::string& kernel, const Defines& defines = {}) const {
    const std::string file = fmt::format("{}/{}.hed", kernels, kernel);
    return parse(runtime::read_file(file, kMaxSourceBytes), {.file = file, .defines = defines});
  }
};

struct Runner {
  std::string name;
  std::function<void(Arguments)> queue;  // on the default stream
};

uint64_t address_of(const Argument& argument) { return std::get<DevicePointer>(argument.value).address; }
int integer_of(const Argument& argument) {
  return static_cast<int>(std::get<Scalar>(argument.value).as_integer());
}

void check(int status, std::string_view call) {
  if (status != 0) throw Error(fmt::format("{} failed with status {}", call, status));
}

Runner runner_of(const Setup& setup, std::string name, const Kernel& kernel) {
  return {std::move(name),
          [loaded = setup.device.load(kernel)](Arguments given) { loaded.launch_with({}, given); }};
}

/// Adds a runner, or says why it cannot start.
void enter(std::vector<Runner>& runners, std::string_view name, const std::function<Runner()>& make) {
  try {
    runners.push_back(make());
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    fmt::print("SKIPPED: {}: {}\n", name, error.message());
  }
}

/// Column-major `c = b @ a` is row-major `c = a @ b`.
Runner cublas() {
  constexpr int kAsItIs = 0, kHalf = 2, kComputeInFloat = 68, kDefaultAlgorithm = -1;
  const runtime::DriverLibrary library(
      "cuBLAS", "HEDDLE_CUBLAS_LIBRARY",
      {"libcublas.so.13", "libcublas.so.12", "/usr/local/cuda/lib64/libcublas.so"});
  void* handle = nullptr;
  check(library.find<int(void**)>("cublasCreate_v2")(&handle), "cublasCreate");
  auto* gemm = library.find<int(void*, int, int, int, int, int, const float*, uint64_t, int, int, uint64_t,
                                int, int, const float*, uint64_t, int, int, int, int)>("cublasGemmEx");
  return {"cuBLAS", [=](Arguments given) {
            const int m = integer_of(given[0]), n = integer_of(given[1]), k = integer_of(given[2]);
            const float one = 1, zero = 0;
            check(gemm(handle, kAsItIs, kAsItIs, n, m, k, &one, address_of(given[4]), kHalf, n,
                       address_of(given[3]), kHalf, k, &zero, address_of(given[5]), kHalf, n, kComputeInFloat,
                       kDefaultAlgorithm),
                  "cublasGemmEx");
          }};
}

/// The driver's own copy of the next to last tensor over the last.
Runner copy(const Setup& setup) {
  constexpr int kDeviceToDevice = 3;
  std::function<int(uint64_t, uint64_t, size_t)> call;
  if (setup.is_nvidia()) {
    auto* function =
        runtime::cuda_library().find<int(uint64_t, uint64_t, size_t, void*)>("cuMemcpyDtoDAsync_v2");
    call = [=](uint64_t to, uint64_t from, size_t bytes) { return function(to, from, bytes, nullptr); };
  } else {
    auto* function =
        runtime::hip_library().find<int(uint64_t, uint64_t, size_t, int, void*)>("hipMemcpyAsync");
    call = [=](uint64_t to, uint64_t from, size_t bytes) {
      return function(to, from, bytes, kDeviceToDevice, nullptr);
    };
  }
  return {"a copy", [call](Arguments given) {
            const AddressRange to =
                std::get<DevicePointer>(given.back().value).allocation.value_or(AddressRange{});
            check(call(to.begin, address_of(given[given.size() - 2]), to.end - to.begin), "the copy");
          }};
}

/// Triton's kernel has the parameters and the grid of the graph, and then two null pointers of its own.
Kernel triton_kernel(const Target& target, Graph graph, Code code) {
  ArgumentLayout layout;
  const auto place = [&](uint32_t size) {
    layout.bytes = layout.starts.emplace_back((layout.bytes + size - 1) / size * size) + size;
    return layout.starts.back();
  };
  for (uint32_t i = 0; i < graph.parameters.size(); ++i) {
    const Parameter parameter = graph[ParameterId{i}];
    layout.slots.push_back({parameter.name, parameter.type, place(size_of(parameter.type)),
                            layout.formulas.add(graph, graph.value_of({i}))});
  }
  for (int own = 0; own < 2; ++own) place(sizeof(uint64_t));
  return {target, std::move(code), Signature(graph), std::move(layout)};
}

std::vector<Runner> tritons(const Setup& setup, const std::string& kernel) {
  std::vector<Runner> runners;
  std::ifstream list(setup.rivals + "/list.txt");
  if (!list) fmt::print("SKIPPED: Triton: there is no {}/list.txt\n", setup.rivals);
  std::string target, name, file;
  uint32_t threads = 0, shared_bytes = 0, rows = 0;
  while (list >> target >> name >> threads >> shared_bytes >> rows >> file) {
    if (target != setup.device.target().name || name != kernel) continue;
    enter(runners, file, [&] {
      Graph graph = setup.graph(kernel, rows > 1 ? Defines{{"M", rows}} : Defines{});
      graph.threads = {threads, 1, 1};
      const std::string path = fmt::format("{}/{}", setup.rivals, file);
      const Code code{.bytes = runtime::read_file(path, kMaxSourceBytes),
                      .entry = kernel,
                      .dynamic_shared_bytes = shared_bytes,
                      .source_file = path};
      return runner_of(setup, "Triton " + file, triton_kernel(setup.device.target(), graph, code));
    });
  }
  return runners;
}

class Race {
 public:
  Race(const Setup& setup, std::string kernel, const std::vector<std::string>& words)
      : setup_(setup),
        kernel_(std::move(kernel)),
        graph_(setup.graph(kernel_)),
        signature_(graph_),
        inputs_(runtime::parse_inputs(signature_, words)) {
    fmt::print("\n{} {}\n", kernel_, fmt::join(words, " "));
    runtime::complete(signature_, inputs_);
  }

  /// The kernel as it is written, and with each of these compile-time integers.
  std::vector<Runner> heddles(std::vector<Defines> choices = {}) const {
    std::vector<Runner> runners;
    choices.insert(choices.begin(), Defines{});
    CompileOptions options{.known = runtime::specialization_for(inputs_, runtime::Specialize::Alignment)};
    for (const Defines& defines : choices) {
      std::string name = "Heddle";
      for (const auto& [key, value] : defines) name += fmt::format(" -D {}={}", key, value);
      for (const bool tma : {false, true}) {
        if (tma && !setup_.tma) continue;
        options.tuning.tma = tma;
        if (tma) name += " --tma";
        enter(runners, name, [&] {
          return runner_of(setup_, name,
                           compile(setup_.graph(kernel_, defines), setup_.device.target(), options));
        });
      }
    }
    return runners;
  }

  /// Throws unless every runner gives what the first does. Each starts from fresh tensors.
  void check_results(std::initializer_list<std::span<const Runner>> teams) const {
    std::optional<std::pair<std::string, runtime::Arrays>> first;
    for (const std::span<const Runner> team : teams) {
      for (const Runner& runner : team) {
        const runtime::Job job(setup_.device, signature_, inputs_);
        setup_.device.time({}, [&] { runner.queue(job.arguments()); });
        const runtime::Arrays got = job.download();
        if (!first) first.emplace(runner.name, got);
        const std::string mismatch =
            runtime::compare(got, first->second, runtime::tolerance_for(graph_)).mismatch;
        if (!mismatch.empty())
          throw Error(fmt::format("{} and {} disagree: {}", runner.name, first->first, mismatch));
      }
    }
  }

  /// Prints each runner's time, and gives each team's best, or 0 for an empty one. The runners take turns, so
  /// that the GPU's clock and heat favour none.
  std::vector<double> time(std::initializer_list<std::span<const Runner>> teams) const {
    constexpr size_t kRounds = 5;
    const runtime::Job job(setup_.device, signature_, inputs_);
    std::map<const Runner*, std::vector<double>> times;
    for (size_t round = 0; round < (setup_.is_small ? 1 : kRounds); ++round) {
      for (const std::span<const Runner> team : teams) {
        for (const Runner& runner : team)
          times[&runner].push_back(
              runtime::seconds_of(setup_.device, [&] { runner.queue(job.arguments()); }));
      }
    }
    std::vector<double> bests;
    for (const std::span<const Runner> team : teams) {
      double& best = bests.emplace_back();
      for (const Runner& runner : team) {
        std::vector<double>& own = times[&runner];
        std::ranges::sort(own);
        const double median = own[own.size() / 2];
        fmt::print("{:12.1f} us, from {:.1f} to {:.1f}  {}\n", median * 1e6, own.front() * 1e6,
                   own.back() * 1e6, runner.name);
        best = best == 0 ? median : std::min(best, median);
      }
    }
    return bests;
  }

 private:
  const Setup& setup_;
  std::string kernel_;
  Graph graph_;
  Signature signature_;
  runtime::Inputs inputs_;
};

/// Prints Heddle's speed as a share of a peer's, and says whether that is enough.
bool reaches(double percent, std::string_view what, double ours, double theirs) {
  if (theirs == 0) {
    fmt::print("SKIPPED: Heddle's results are unchecked, and its share of {} is unknown\n", what);
    return true;
  }
  const double share = ours == 0 ? 0 : 100 * theirs / ours;
  fmt::print("{}Heddle's best has {:.1f}% of {}{}\n", share < percent ? "MISSED: " : "", share, what,
             percent != 0 ? fmt::format(", and the target is {}%", percent) : "");
  return share >= percent;
}

bool race_gemm(const Setup& setup) {
  const Race race(setup, "gemm",
                  setup.is_small ? std::vector<std::string>{"m=32", "n=48", "k=16"}
                                 : std::vector<std::string>{"m=8192", "n=8192", "k=8192"});
  const std::vector<Runner> ours = race.heddles({{{"N", 256}}, {{"M", 256}}, {{"K", 32}}});
  std::vector<Runner> theirs;
  if (setup.is_nvidia()) enter(theirs, "cuBLAS", cublas);
  race.check_results({theirs, ours});
  const std::vector<double> best = race.time({ours, theirs});
  return reaches(90, "the speed of cuBLAS", best[0], best[1]);
}

bool race_attention(const Setup& setup) {
  const Race race(
      setup, "attention",
      {setup.is_small ? "heads=1" : "heads=32", setup.is_small ? "n=80" : "n=4096", "gain=0.125"});
  const std::vector<Runner> ours = race.heddles({{{"M", 128}}, {{"M", 128}, {"N", 128}}}),
                            theirs = tritons(setup, "attention");
  race.check_results({theirs, ours});
  const std::vector<double> best = race.time({ours, theirs});
  return reaches(100, "the speed of Triton's best", best[0], best[1]);
}

bool race_softmax(const Setup& setup) {
  const Race race(setup, "softmax", {setup.is_small ? "m=16" : "m=65536", "n=1024"});
  const std::vector<Runner> ours = race.heddles(), theirs = tritons(setup, "softmax"), copies{copy(setup)};
  race.check_results({theirs, ours});
  const std::vector<double> best = race.time({ours, theirs, copies});
  reaches(0, "the speed of Triton's best", best[0], best[1]);
  return reaches(95, "a copy's bandwidth", best[0], best[2]);
}

bool race_saxpy(const Setup& setup) {
  constexpr double kBytesForEachOfTheCopy = 1.5;
  const Race race(setup, "saxpy", {setup.is_small ? "n=1024" : "n=67108864", "a=0.5"});
  const std::vector<double> best = race.time({race.heddles(), std::array{copy(setup)}});
  return reaches(95, "a copy's bandwidth", best[0], best[1] * kBytesForEachOfTheCopy);
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> words(argv + 1, argv + argc);
  const bool tma = std::erase(words, "--tma") != 0, is_small = std::erase(words, "--small") != 0;
  if (words.size() != 2) {
    fmt::print(stderr, "usage: bench_run_time KERNELS RIVALS [--tma] [--small]\n");
    return 2;
  }
  const Setup setup{Device::gpu(), words[0], words[1], tma, is_small};
  fmt::print("\nraces on {}\n", setup.device.name());
  bool all_met = true;
  for (const auto race : {race_saxpy, race_softmax, race_attention, race_gemm}) {
    try {
      all_met &= race(setup);
    } catch (const Error& error) {
      fmt::print("FAIL: {}\n", error.what());
      all_met = false;
    }
    std::fflush(stdout);
  }
  return all_met ? 0 : 1;
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
