// Drivers are opened at run time, so that one binary works on any machine.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "heddle/error.hpp"

namespace heddle::runtime {

/// A GPU is there, but no target serves it.
class UnknownGpu : public Error {
 public:
  using Error::Error;
};

/// A shared library. It is never closed, because drivers leave threads and exit handlers behind.
class DriverLibrary {
 public:
  /// Opens the file that the environment variable names, or else the first of `files` that opens. One that
  /// the program has already loaded comes before all others: the caller's pointers and streams belong to it.
  DriverLibrary(std::string title, const char* variable, std::vector<std::string> files);

  bool has(const char* name) const;

  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  std::string title_;
  void* handle_ = nullptr;
};

DriverLibrary hip_library();
DriverLibrary cuda_library();

/// Undoes something when its scope ends.
template <class Undo>
class [[nodiscard]] Finally {
 public:
  explicit Finally(Undo undo) : undo_(std::move(undo)) {}
  Finally(const Finally&) = delete;
  Finally& operator=(const Finally&) = delete;
  ~Finally() { undo_(); }

 private:
  Undo undo_;
};

}  // namespace heddle::runtime
