#include "runtime/driver.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "heddle/error.hpp"

namespace heddle::runtime {

DriverLibrary::DriverLibrary(std::string title, const char* variable, std::vector<std::string> files)
    : title_(std::move(title)) {
  if (const char* chosen = std::getenv(variable); chosen != nullptr && *chosen != 0) files = {chosen};
  for (const std::string& file : files) {
    handle_ = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (handle_ != nullptr) return;
  }
  std::vector<std::string> reasons;  // of the files that are there
  for (const std::string& file : files) {
    handle_ = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    const std::string reason = dlerror();
    if (!reason.starts_with(file + ":") || !reason.ends_with(std::strerror(ENOENT)))
      reasons.push_back(reason);
  }
  if (reasons.empty()) reasons.push_back(fmt::format("there is no {}", fmt::join(files, ", ")));
  throw Error(
      fmt::format("{} does not load ({}); {} can name it", title_, fmt::join(reasons, "; "), variable));
}

bool DriverLibrary::has(const char* name) const { return dlsym(handle_, name) != nullptr; }

void* DriverLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) throw Error(fmt::format("{} has no function {}", title_, name));
  return address;
}

DriverLibrary hip_library() {
  // Only a development package has the name with no version. ROCm 5 comes last, since distributions ship
  // releases of it that are older than gfx942.
  constexpr std::array kNames{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so", "libamdhip64.so.5"};
  std::vector<std::string> files;
  if (const char* root = std::getenv("ROCM_PATH"); root != nullptr && *root != 0) {
    for (const char* name : kNames) files.push_back(fmt::format("{}/lib/{}", root, name));
  }
  for (const char* name : kNames) {
    files.emplace_back(name);
    files.push_back(fmt::format("/opt/rocm/lib/{}", name));
  }
  return {"the HIP runtime", "HEDDLE_HIP_LIBRARY", std::move(files)};
}

DriverLibrary cuda_library() { return {"the CUDA driver", "HEDDLE_CUDA_LIBRARY", {"libcuda.so.1"}}; }

}  // namespace heddle::runtime
