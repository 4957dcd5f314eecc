// The function of a generated header that checks one launch and packs its arguments.
#pragma once

#include <string>
#include <vector>

#include "heddle/compile.hpp"

namespace heddle::launcher {

struct CppParameter {
  std::string type;
  std::string name;
};

/// What the launcher takes after the stream.
std::vector<CppParameter> parameters_of(const Signature& signature);

/// The body of `Shape prepare(Layout& packed, PARAMETERS...)`, which uses values.hpp and launch.hpp.
std::string body_of_prepare(const Kernel& kernel);

}  // namespace heddle::launcher
