// Writes a kernel as a C++ header: its contract's header, the text of the files beside this one, the code,
// and a class that puts them together.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "builder/names.hpp"
#include "contract/cpp_text.hpp"
#include "heddle/saved.hpp"
#include "launcher/prepare.hpp"

namespace heddle {
namespace {

// The build copies the files into these.
constexpr std::string_view kValuesSource =
#include "values.hpp.inc"
    ;
constexpr std::string_view kLaunchSource =
#include "launch.hpp.inc"
    ;
constexpr std::string_view kHipSource =
#include "hip.hpp.inc"
    ;
constexpr std::string_view kCudaSource =
#include "cuda.hpp.inc"
    ;
constexpr std::string_view kTensorMapSource =
#include "tensor_map.hpp.inc"
    ;

constexpr std::string_view kFile =
    R"(// The kernel {name} for {target}: its code, its launcher and its contract. It needs only {needs}.
//
//   const {name}_kernel::Launcher kernel(device);
//   kernel.launch(stream{arguments});
//
{contract}
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

{common}
#if __has_include(<{driver_header}>)
{prelude}#include <{driver_header}>

{driver}#endif

{kernel})";

constexpr std::string_view kKernel = R"(namespace detail {{

using namespace {common};

alignas(64) inline constexpr char kCode[] ={code};
inline constexpr Image kImage{{{image}}};

struct Layout : Packed<{bytes}> {{
  static constexpr std::array<uint32_t, {start_count}> kStarts{{{starts}}};
  static constexpr std::array<uint32_t, {map_count}> kTensorMaps{{{maps}}};
}};

/// Checks a launch, and packs the arguments that the code reads.
inline Shape prepare([[maybe_unused]] Layout& packed{parameters}) {{
{prepare}}}

#if __has_include(<{driver_header}>)
/// The kernel on one device. Copies share it, any number of threads may launch it, and the last copy to go
/// waits for the device. A failure of the driver throws std::runtime_error.
class Launcher {{
 public:
  explicit Launcher(int device) : loaded(std::make_shared<const {driver}::Module>(device, kImage)) {{}}

  /// Queues the kernel. Throws std::invalid_argument for a launch that breaks one of its conditions.
  void launch({driver}::Stream stream{parameters}) const {{
    Layout packed;
    const Shape checked = prepare(packed{arguments});
    if (!checked.is_empty()) loaded->launch(stream, checked, packed);
  }}

  {driver}::ModuleHandle module() const {{ return loaded->handle(); }}

 private:
  std::shared_ptr<const {driver}::Module> loaded;
}};
#else
using Launcher = Unavailable;
#endif

}}  // namespace detail

using detail::Launcher;
)";

constexpr std::string_view kHipPlatform =
    R"(#if !defined(__HIP_PLATFORM_AMD__) && !defined(__HIP_PLATFORM_NVIDIA__)
#define __HIP_PLATFORM_AMD__
#endif
)";

/// A line of text stays a line.
std::string literal_of(std::string_view code, bool is_text) {
  constexpr size_t kBytesInLine = 32;
  std::string lines = code.empty() ? " \"\"" : "";
  while (!code.empty()) {
    const size_t count = std::min(is_text ? code.find('\n') : kBytesInLine - 1, code.size() - 1) + 1;
    lines += "\n    " + cpp::quoted(code.substr(0, count));
    code.remove_prefix(count);
  }
  return lines;
}

/// With the `a` of PTX that runs on that chip alone.
std::string chip_of(const Kernel& kernel) {
  const std::string only = fmt::format("{}a", kernel.target.name);
  return kernel.code.bytes.find(".target " + only) != std::string::npos ? only
                                                                        : std::string(kernel.target.name);
}

cpp::SharedPart driver_part(bool is_ptx, const cpp::SharedPart& common) {
  const std::string uses = fmt::format("using namespace {};\n", common.space);
  if (!is_ptx) return {"hip", {uses, cpp::body_of(kHipSource)}};
  return {"cuda",
          {uses, "\nnamespace ptx {\n", cpp::body_of(kTensorMapSource), "}  // namespace ptx\n",
           cpp::body_of(kCudaSource)}};
}

}  // namespace

std::string to_header(const Kernel& kernel, const std::string& name) {
  if (!name.empty() && !builder::is_identifier(name))
    throw Error(fmt::format("'{}' cannot name a header's namespaces: use letters, digits and '_'", name));
  const std::string stem = name.empty() ? cpp::identifier(kernel.signature.name()) : name;
  const bool is_ptx = kernel.target.family == Target::Family::Ptx;
  const char* driver_header = is_ptx ? "cuda.h" : "hip/hip_runtime_api.h";
  const cpp::SharedPart common("launch", {fmt::format("namespace contract = {0};\nnamespace numbers = {0};\n",
                                                      contract::shared_part().space),
                                          cpp::body_of(kValuesSource), cpp::body_of(kLaunchSource)});
  const cpp::SharedPart driver = driver_part(is_ptx, common);

  std::string parameters, arguments;
  for (const launcher::CppParameter& parameter : launcher::parameters_of(kernel.signature)) {
    parameters += fmt::format(", {} {}", parameter.type, parameter.name);
    arguments += ", " + parameter.name;
  }
  const ArgumentLayout& layout = kernel.layout;
  const std::string image = fmt::format("{}, {}, {}, kCode, {}", cpp::quoted(kernel.signature.name()),
                                        cpp::quoted(kernel.code.entry), cpp::quoted(chip_of(kernel)),
                                        kernel.code.dynamic_shared_bytes);
  const std::string own =
      fmt::format(fmt::runtime(kKernel), fmt::arg("common", common.space), fmt::arg("driver", driver.space),
                  fmt::arg("driver_header", driver_header),
                  fmt::arg("code", literal_of(kernel.code.bytes, is_ptx)), fmt::arg("image", image),
                  fmt::arg("bytes", layout.bytes), fmt::arg("start_count", layout.starts.size()),
                  fmt::arg("starts", fmt::to_string(fmt::join(layout.starts, ", "))),
                  fmt::arg("map_count", layout.tensor_maps.size()),
                  fmt::arg("maps", fmt::to_string(fmt::join(layout.tensor_maps, ", "))),
                  fmt::arg("parameters", parameters), fmt::arg("arguments", arguments),
                  fmt::arg("prepare", launcher::body_of_prepare(kernel)));
  return fmt::format(fmt::runtime(kFile), fmt::arg("name", stem), fmt::arg("target", kernel.target.name),
                     fmt::arg("needs", is_ptx ? "the CUDA driver" : "HIP"), fmt::arg("arguments", arguments),
                     fmt::arg("contract", contract::header_of(kernel.contract, stem)),
                     fmt::arg("common", common.text), fmt::arg("driver_header", driver_header),
                     fmt::arg("prelude", is_ptx ? "" : kHipPlatform), fmt::arg("driver", driver.text),
                     fmt::arg("kernel", cpp::in_namespace(stem + "_kernel", own)));
}

}  // namespace heddle
