#include "runtime/driver.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <vector>

#include "heddle/error.hpp"

namespace heddle::runtime {

DriverLibrary::DriverLibrary(std::string title, const char* variable,
                             std::initializer_list<const char*> files)
    : title_(std::move(title)) {
  const char* chosen = std::getenv(variable);
  const std::vector<const char*> choices =
      chosen != nullptr && *chosen != 0 ? std::vector{chosen} : std::vector(files);
  for (const char* file : choices) {
    handle_ = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    if (handle_ != nullptr) return;
  }
  std::vector<std::string> reasons;
  for (const char* file : choices) {
    handle_ = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    reasons.emplace_back(dlerror());
  }
  throw Error(fmt::format("{} does not load ({})", title_, fmt::join(reasons, "; ")));
}

void* DriverLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) throw Error(fmt::format("{} has no function {}", title_, name));
  return address;
}

DriverLibrary hip_library() {
  return {"the HIP runtime",
          "HEDDLE_HIP_LIBRARY",
          {"libamdhip64.so.7", "libamdhip64.so.6", "/opt/rocm/lib/libamdhip64.so", "libamdhip64.so",
           "libamdhip64.so.5"}};
}

DriverLibrary cuda_library() { return {"the CUDA driver", "HEDDLE_CUDA_LIBRARY", {"libcuda.so.1"}}; }

}  // namespace heddle::runtime
