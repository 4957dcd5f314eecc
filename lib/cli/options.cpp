// Each command's options and help. This is the only file that includes CLI11, which is slow to compile.
#include "cli/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cmath>

#include "fuzz/criterion.hpp"
#include "heddle/compile.hpp"
#include "runtime/inputs.hpp"

namespace heddle::cli {
namespace {

using Words = std::vector<std::string>;

CLI::Validator one_of(Words choices) { return CLI::IsMember(std::move(choices)); }

/// A check that passes where `parse` throws no Error.
CLI::Validator parsed_by(const std::function<void(const std::string&)>& parse) {
  const auto complaint = [parse](const std::string& word) {
    try {
      parse(word);
      return std::string();
    } catch (const Error& error) {
      return error.message();
    }
  };
  return {complaint, ""};
}

CLI::Validator assignment() {
  return parsed_by([](const std::string& word) { runtime::split_assignment(word); });
}

/// CLI11 would let a negative number wrap.
CLI::Validator count_from(uint64_t least) {
  return parsed_by([least](const std::string& word) {
    const bool is_count = !word.empty() && word.find_first_not_of("0123456789") == std::string::npos;
    if (!is_count || runtime::parse_scalar(word, u64).bits < least) {
      throw Error(fmt::format("'{}' is not a whole number from {} up", word, least));
    }
  });
}

CLI::Validator share() {
  return parsed_by([](const std::string& word) {
    const double number = runtime::parse_scalar(word, f64).as_float();
    if (number < 0 || !std::isfinite(number))
      throw Error(fmt::format("'{}' is not a finite number from 0 up", word));
  });
}

CLI::Validator a_target() {
  Words names;
  for (const Target& target : Target::all()) names.emplace_back(target.name);
  return parsed_by([](const std::string& name) { Target::named(name); })
      .description(fmt::format("{{{}}}", fmt::join(names, ",")));
}

void add_choice_of_kernel(CLI::App& command, Options& options) {
  command.add_option("--kernel", options.kernel, "Which of the file's kernels to take");
  command.add_option("-D", options.defines, "Set a compile-time integer")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false)
      ->check(assignment());
}

void add_json(CLI::App& command, Options& options) {
  command.add_flag("--json", options.json, "Print one JSON object, and nothing else, on standard output");
}

void add_specialize(CLI::App& command, Options& options) {
  command.add_option("--specialize", options.specialize, "What to assume of the arguments given")
      ->check(one_of({"none", "alignment", "values"}));
}

/// The options of every command that compiles.
CLI::App& add_common(CLI::App& app, const std::string& name, const std::string& purpose, Options& options) {
  CLI::App& command = *app.add_subcommand(name, purpose);
  add_choice_of_kernel(command, options);
  add_specialize(command, options);
  command.add_option("--shuffle", options.shuffle, "When a value that the wave holds stands in for a load")
      ->check(one_of({"auto", "always", "never"}));
  command.add_option("--stages", options.tuning.stages, "Trips in flight in a loop of products; 0 chooses")
      ->check(CLI::Range(0U, Tuning::kMaxStages));
  command.add_option("--band", options.tuning.band, "Rows in the bands that workgroups sweep; 0 chooses")
      ->check(CLI::Range(0U, Tuning::kMaxBand));
  command.add_flag("--tma", options.tuning.tma, "Copy tiles with the tensor memory accelerator of sm_90");
  command.add_flag("--direct", options.tuning.direct, "Copy tiles with the direct loads to LDS of gfx942");
  command.add_flag("--verify-each", options.verify_each, "Run the verifier after each transform");
  add_json(command, options);
  return command;
}

void add_file(CLI::App& command, Options& options) {
  command
      .add_option("FILE", options.file,
                  "A .hed, .yaml or .ptx file; for run also a saved kernel or a code object")
      ->required();
  command.add_option("ARGUMENT", options.arguments, "A number, a .npy file, or @TENSOR+BYTES")
      ->type_name("NAME=VALUE")
      ->check(assignment());
}

/// Adds a command that compiles one kernel for one target.
CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& purpose, Options& options) {
  CLI::App& command = add_common(app, name, purpose, options);
  add_file(command, options);
  command.add_option("--target", options.target, "What to compile for")->check(a_target());
  return command;
}

void add_fixed_threads(CLI::App& command, Options& options) {
  command.add_option("--threads", options.fixed_threads, "For PTX: the one workgroup size to compile for")
      ->type_name("X,Y,Z");
}

void add_watchers(CLI::App& command, Options& options) {
  command.add_flag("--time-passes", options.time_passes, "Print the time of each step on standard error");
  Words steps = transform_names();
  steps.insert(steps.begin(), {"all", "parse"});
  const auto add_steps = [&](const char* name, Words& chosen, const char* help) {
    command.add_option(name, chosen, help)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("STEP,...")
        ->check(one_of(steps).description(""));
  };
  add_steps("--print-after", options.print_after,
            "Print the kernel on standard error after these transforms, `parse`, or `all`");
  add_steps("--dot-after", options.dot_after, "The same, as DOT");
}

void add_timers(CLI::App& command, Options& options) {
  command
      .add_option("--repeat", options.repeat, "Compile from the source text N times, and report the median")
      ->type_name("N")
      ->check(count_from(1));
  add_watchers(command, options);
}

void add_compile(CLI::App& app, Options& options) {
  CLI::App& command = add_command(app, "compile", "Compile a kernel to a code object or PTX", options);
  command.get_option("--target")->required();
  command.add_option("-o,--output", options.output, "The file to write, or - for standard output")
      ->required();
  command.add_option("--emit", options.emit, "What to write; object unless told")
      ->check(one_of({"object", "asm", "text", "yaml", "dot", "header", "kernel", "contract"}));
  command.add_option("--name", options.header_name, "For a header: what to name its namespaces after");
  add_fixed_threads(command, options);
  add_timers(command, options);
}

void add_launch_checks(CLI::App& command, Options& options) {
  command
      .add_option("--tolerance", options.tolerance,
                  "The error that verifying allows, as a share of the largest value")
      ->check(share());
  command.add_option("--seed", options.seed, "Seed the tensors that are left out")->check(count_from(0));
  command
      .add_option("--step-limit", options.step_limit,
                  "The steps after which a simulated workgroup is stopped")
      ->check(count_from(1));
}

void add_run(CLI::App& app, Options& options) {
  CLI::App& command = add_command(app, "run", "Compile a kernel and launch it", options);
  command.add_option("--on", options.on, "Where to run; auto takes a GPU if one fits, else the simulator")
      ->check(one_of({"auto", "gpu", "sim", "reference"}));
  command.add_option("--out", options.out_folder, "Write every tensor to DIR/NAME.npy")->type_name("DIR");
  command.add_flag("--verify", options.verify, "Compare the result with the reference's");
  command.add_flag("--audit", options.audit,
                   "Compare the contract with the bytes that the simulator sees touched");
  add_launch_checks(command, options);
  command.add_option("--time", options.timed_launches, "Launch N more times, and report the mean")
      ->type_name("N")
      ->check(count_from(1));
  command.add_option("--grid", options.grid, "Workgroups, for PTX or a code object")->type_name("X,Y,Z");
  command.add_option("--threads", options.threads, "Threads in each, for PTX or a code object")
      ->type_name("X,Y,Z");
  command.add_option("--shared", options.shared, "Dynamic shared memory, for PTX or a code object")
      ->type_name("BYTES")
      ->check(count_from(0));
  add_timers(command, options);
}

void add_tune(CLI::App& app, Options& options) {
  CLI::App& command =
      *app.add_subcommand("tune", "Find the fastest compile-time integers and options for a launch");
  add_choice_of_kernel(command, options);
  command.get_option("-D")
      ->description("The values to try for a compile-time integer")
      ->type_name("NAME=A,B...");
  add_file(command, options);
  command.add_option("--target", options.target, "What to compile for")->check(a_target());
  command.add_option("--on", options.on, "A GPU gives times, and the simulator an estimate")
      ->check(one_of({"auto", "gpu", "sim"}));
  const auto add_list = [&](const char* name, auto& list, const char* help) {
    return command.add_option(name, list, help)->delimiter(',')->allow_extra_args(false)->type_name("A,B...");
  };
  add_list("--stages", options.stage_choices, "The stages to try; 0 to 4 unless told")
      ->check(CLI::Range(0U, Tuning::kMaxStages));
  add_list("--band", options.band_choices, "The bands to try; 0, and on a GPU also 1, 4 and 16, unless told")
      ->check(CLI::Range(0U, Tuning::kMaxBand));
  add_list("--shuffle", options.shuffle_choices, "The policies to try; all unless told")
      ->check(one_of({"auto", "always", "never"}));
  command.add_flag("--tma", options.tuning.tma, "Also try the tensor memory accelerator of sm_90");
  command.add_flag("--direct", options.tuning.direct, "Also try the direct loads to LDS of gfx942");
  add_specialize(command, options);
  add_list("--verify-at", options.verify_at,
           "Verify a smaller launch, with these arguments in place of the others")
      ->type_name("NAME=VALUE,...")
      ->check(assignment());
  add_launch_checks(command, options);
  add_json(command, options);
}

void add_explain(CLI::App& app, Options& options) {
  CLI::App& command = add_command(app, "explain", "Say what the compiler did to a kernel, and why", options);
  command.get_option("--target")->required();
  CLI::Option* html =
      command.add_flag("--html", options.html, "Write a web page that links source, graphs and assembly")
          ->excludes("--json");
  command.add_option("-o,--output", options.output, "The page to write; standard output unless told")
      ->needs(html);
  add_fixed_threads(command, options);
  add_timers(command, options);
}

void add_check(CLI::App& app, Options& options) {
  CLI::App& command =
      add_command(app, "check", "Say whether a launch may be run again, and what to save", options);
  command.get_option("ARGUMENT")->description("A number, or a tensor's address");
  command.add_option("--grid", options.grid, "Workgroups, for PTX")->type_name("X,Y,Z");
  command.add_option("--threads", options.threads, "Threads in each, for PTX")->type_name("X,Y,Z");
  command.add_option("--trace", options.trace, "Check every launch of a trace in PICKER's format")
      ->type_name("FILE");
}

void add_opt(CLI::App& app, Options& options) {
  CLI::App& command = add_command(app, "opt", "Print a kernel after some transforms", options);
  command
      .add_option("--pass", options.passes,
                  "The transforms, with commas between; the whole pipeline unless told")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(one_of(transform_names()));
  command.add_option("-o,--output", options.output, "The file to write; standard output unless told");
  command.add_option("--emit", options.emit, "What to write; text unless told")
      ->check(one_of({"text", "yaml", "dot"}));
  add_fixed_threads(command, options);
  add_watchers(command, options);
}

void add_lint(CLI::App& app, Options& options) {
  CLI::App& command = *app.add_subcommand("lint", "Check the barriers of a sync(manual) kernel");
  add_choice_of_kernel(command, options);
  command.add_option("FILE", options.file, "A .hed, .yaml or .ptx file")->required();
  add_fixed_threads(command, options);
  command.add_option("--target", options.target, "What it is to run on")->check(a_target());
  CLI::Option* fix = command.add_flag("--fix", options.fix, "Write the kernel with the right barriers");
  command
      .add_option("-o,--output", options.output,
                  "The file to write, or - for standard output; FILE unless told")
      ->needs(fix);
  add_json(command, options);
}

void add_test(CLI::App& command, Options& options) {
  command
      .add_option(
          "--test", options.test,
          "What is interesting: miscompiled, crashes, contracts, valid, or a command that exits with 0, in "
          "which {} is the file. Any failure unless told")
      ->check(parsed_by([](const std::string& test) { const fuzz::Criterion criterion({test}); }));
  command.add_option("--target", options.targets, "What to compile for; every target unless told")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(a_target());
  command.add_option("--on", options.on, "Where to run; the simulators unless told")
      ->check(one_of({"sim", "gpu"}));
  command.add_flag("--round-trip", options.round_trip,
                   "Compile to PTX and import that, before compiling for the target");
  command.add_option("--jobs", options.jobs, "Kernels to try at once; one for each core unless told")
      ->check(count_from(1))
      ->check(CLI::Range(1, 1024));
  command
      .add_option("--timeout", options.timeout,
                  "Seconds for each kernel; 60 unless told. 0 tries them in this process, for a debugger")
      ->check(share());
}

void add_fuzz(CLI::App& app, Options& options) {
  CLI::App& command = add_common(app, "fuzz", "Look for kernels that Heddle gets wrong", options);
  command.add_option("--generate", options.generate, "Try N random kernels")
      ->type_name("N")
      ->check(count_from(1))
      ->check(CLI::Range(1, 100'000'000));
  command.add_option("--kernels", options.kernels, "Try these kernels")->type_name("FILE...");
  command.add_option("--kernel-dir", options.kernel_dir, "Try the .hed files in and below a folder")
      ->type_name("DIR");
  command
      .add_option("--modes", options.modes, "What random kernels may hold; each draws its own unless told")
      ->delimiter(',')
      ->check(one_of(Words(fuzz::mode_names().begin(), fuzz::mode_names().end())));
  command.add_option("--seed", options.seed, "Seed the random kernels; 0 unless told")->check(count_from(0));
  add_test(command, options);
  command.add_option("-o,--output", options.output, "The folder for findings; `findings` unless told")
      ->type_name("DIR");
  command
      .add_option("--exclude-file", options.exclude_file,
                  "Skip the kernels that this file names, one to a line")
      ->type_name("FILE");
  command.add_option("--log", options.log, "Note each kernel here, and skip those that are noted already")
      ->type_name("FILE");
  command.add_flag("--reduce-dimension", options.reduce_dimension,
                   "Shrink each finding's grid and workgroup");
  command.add_flag("--reduce", options.reduce, "Shrink each finding in every way");
}

void add_reduce(CLI::App& app, Options& options) {
  CLI::App& command = add_common(app, "reduce", "Shrink a kernel for as long as a test holds", options);
  add_file(command, options);
  add_test(command, options);
  command
      .add_option("-o,--output", options.output, "The file to write; its tensors go in a folder beside it")
      ->required();
}

void add_targets(CLI::App& app, Options& options) {
  add_json(*app.add_subcommand("targets", "List the targets, and what each supports"), options);
}

struct Command {
  std::string_view name;
  void (*add)(CLI::App&, Options&);
  std::string_view examples;
};
constexpr auto kCommands = std::to_array<Command>({
    {"compile", add_compile, R"(
  heddle compile saxpy.hed --target gfx942 -o saxpy.hsaco
  heddle compile saxpy.hed --target sm_90 --emit asm -o -
  heddle compile saxpy.hed --target gfx942 --emit header -o saxpy.hpp
  heddle compile saxpy.hed --target gfx942 --emit kernel -o saxpy.gfx942.yaml)"},
    {"run", add_run, R"(
  heddle run saxpy.hed n=1000 a=2 --verify
  heddle run saxpy.hed a=2 x=x.npy y=y.npy --on sim --target sm_90 --out results)"},
    {"tune", add_tune, R"(
  heddle tune transpose.hed m=256 n=256 -D T=8,16,32
  heddle tune gemm.hed m=128 n=128 k=64 -D M=64,128 --stages 1,2 --specialize alignment)"},
    {"check", add_check, R"(
  heddle check scale.hed n=1000 a=2 x=0x10000 y=0x20000)"},
    {"explain", add_explain, R"(
  heddle explain transpose.hed --target sm_90
  heddle explain gemm.hed --target gfx942 --html -o gemm.html)"},
    {"opt", add_opt, R"(
  heddle opt softmax.hed --pass simplify,lower_tiles
  heddle opt saxpy.hed --emit dot -o saxpy.dot)"},
    {"lint", add_lint, R"(
  heddle lint manual.hed
  heddle lint manual.hed --fix -o fixed.hed)"},
    {"fuzz", add_fuzz, R"(
  heddle fuzz --generate 10 --seed 7 --reduce)"},
    {"reduce", add_reduce, R"(
  heddle reduce saxpy.hed n=100 a=2 --test 'grep -q y {}' -o small.hed)"},
    {"targets", add_targets, R"(
  heddle targets --json)"},
});

constexpr std::string_view kFirstExamples = R"(Examples:
  heddle run saxpy.hed n=1000 a=2 --verify
  heddle compile saxpy.hed --target gfx942 -o saxpy.hsaco
  heddle compile --help)";

/// CLI11's own layout of a footer differs by version, and may join its lines.
class Help : public CLI::Formatter {
 public:
  std::string make_help(const CLI::App* app, std::string name, CLI::AppFormatMode mode) const override {
    std::string text = CLI::Formatter::make_help(app, std::move(name), mode);
    text.erase(text.find_last_not_of('\n') + 1);
    const auto* command = std::ranges::find(kCommands, app->get_name(), &Command::name);
    return command == kCommands.end() ? fmt::format("{}\n\n{}\n", text, kFirstExamples)
                                      : fmt::format("{}\n\nExamples:{}\n", text, command->examples);
  }
};

}  // namespace

std::string parse_command_line(int argc, char** argv, Options& options) {
  CLI::App app("Heddle compiles kernel graphs to AMDGPU code objects and PTX, and runs them.", "heddle");
  app.set_version_flag("--version", "heddle " HEDDLE_VERSION);
  app.formatter(std::make_shared<Help>());
  app.require_subcommand(0, 1);
  // Describing every command would take longer than most compiles.
  const std::string_view first = argc > 1 ? argv[1] : "";
  const bool is_named = std::ranges::find(kCommands, first, &Command::name) != kCommands.end();
  for (const Command& command : kCommands) {
    if (!is_named || command.name == first) command.add(app, options);
  }
  // These two are here for the help alone.
  app.add_subcommand("ptxas", "Stand in for NVIDIA's ptxas, and replace loads with shuffles");
  app.add_subcommand("wrap", "Run nvcc with `heddle ptxas` in place of ptxas");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) throw UsageError(error.what());
  }
  if (app.get_subcommands().empty())
    throw UsageError(
        "the first word must be a command: compile, run, tune, check, explain, opt, lint, fuzz, reduce, "
        "targets, ptxas or wrap");
  return app.get_subcommands().front()->get_name();
}

}  // namespace heddle::cli
