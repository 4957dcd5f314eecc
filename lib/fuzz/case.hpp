// A kernel with all that it takes to run it and to judge the result.
#pragma once

#include <map>
#include <span>
#include <string>

#include "fuzz/generate.hpp"
#include "runtime/job.hpp"

namespace heddle::fuzz {

struct Case {
  std::string text;
  runtime::Inputs inputs;
  double tolerance = 0;                      // as a share of a tensor's largest value
  std::map<std::string, double> tolerances;  // of the tensors that have one of their own
  uint64_t step_limit = 0;                   // for the simulators; 0 for their default
  uint64_t reference_step_limit = 0;
  uint32_t statements = 0;  // of a generated kernel
};

Case case_of(Generated generated);

/// `words` are NAME=VALUE. Tensors that are left out get random values. Scalars that are left out, and that
/// no shape implies, get the first of a few values with which the kernel runs.
Case case_of(const Graph& graph, std::span<const std::string> words);

/// The NAME=VALUE words of a file's `# arguments:` comment, with paths that start at the file's folder.
std::vector<std::string> arguments_in(const std::string& path, std::string_view contents);

/// For a graph that came from a file. `words` override the arguments that its comments name.
Case case_of(const Graph& graph, const std::string& path, std::string_view contents,
             std::span<const std::string> words);

/// Writes the kernel to `path`, as YAML if the name says so, and its tensors to a folder beside it. A device
/// or a pipe gets the kernel alone.
void save(const Case& example, const std::string& path);

runtime::Arrays run_reference(const Graph& graph, const Case& example);

/// Empty where the tensors agree.
std::string difference(const Case& example, const runtime::Arrays& got, const runtime::Arrays& want);

}  // namespace heddle::fuzz
