// Compiling as the options ask, and reporting on it: what all the commands share.
#pragma once

#include <string>
#include <vector>

#include "cli/json.hpp"
#include "cli/source.hpp"
#include "heddle/device.hpp"
#include "runtime/inputs.hpp"

namespace heddle::cli {

/// The one that --target names, or gfx942.
const Target& target_of(const Options& options);
/// The same, but the default is the first with the kernel's wave size if gfx942 has another.
const Target& target_for(const Options& options, const Graph& graph);

SimulatorOptions simulator_options(const Options& options);
/// As --on asks: a GPU that runs code for the target, or else its simulator.
Device open_device(const Options& options, const Target& target);
/// The same, but with no --target any GPU will do.
Device open_any_device(const Options& options, const Target& target);

ShufflePolicy shuffle_policy(const Options& options);
CompileOptions compile_options(const Options& options, const runtime::Inputs& inputs);
/// For a command that launches nothing, whose arguments only say what to specialise for.
CompileOptions compile_options(const Options& options, const Source& source);

/// Those arguments, with the scalars that their files imply.
runtime::Inputs inputs_given(const Options& options, const Source& source);

bool to_standard_output(const Options& options);
/// To where -o says, whole or not at all.
void write_output(const Options& options, std::string_view bytes);

double median_of(std::vector<double> samples);

struct Build {
  Kernel kernel;
  double seconds = 0;  // from the source text to the code; the median of --repeat
};
Build build(const Options& options, const Source& source, const Target& target, CompileOptions how);

/// The parameters that nothing needs. Of an imported kernel's structs, the runs of bytes, as `arg2[8:16]`.
std::vector<std::string> never_referenced(const Kernel& kernel);

/// One line: the time, the registers and the memory.
std::string summary_of(const Build& build);
Json report_of(const Kernel& kernel);
Json report_of(const Build& build);
Json report_of(const Counters& counted);
Json report_of(const Remarks& remarks);

}  // namespace heddle::cli
