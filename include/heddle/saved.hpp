// Compiled kernels and contracts as text, and these and graphs as files. See docs/formats.md.
//
// Each form has a version and a checksum. Reading a newer version, or a damaged copy, throws an Error that
// names the file. The checksum is no signature: a kernel holds machine code, so load only those you trust.
#pragma once

#include <string>
#include <string_view>

#include "heddle/compile.hpp"
#include "heddle/serialize.hpp"

namespace heddle {

std::string to_yaml(const Kernel& kernel);
std::string to_yaml(const Contract& contract);

/// `file` names the text in errors.
Kernel kernel_from_yaml(std::string_view text, const std::string& file = {});
Contract contract_from_yaml(std::string_view text, const std::string& file = {});

/// The file appears whole or not at all, and any number of threads or processes may save to one path.
void save(const Graph& graph, const std::string& path);
void save(const Kernel& kernel, const std::string& path);
void save(const Contract& contract, const std::string& path);

Graph load_graph(const std::string& path);
Kernel load_kernel(const std::string& path);
Contract load_contract(const std::string& path);

/// A C++17 header with the code, its launcher and its contract, which needs only HIP or the CUDA driver. Its
/// namespaces are NAME_kernel and NAME_contract, after the kernel unless told. See docs/ahead-of-time.md.
std::string to_header(const Kernel& kernel, const std::string& name = {});

}  // namespace heddle
