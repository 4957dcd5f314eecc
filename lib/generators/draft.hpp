// What the generators share: a builder whose sizes are either compiled in or parameters.
#pragma once

#include <string>
#include <vector>

#include "heddle/generators.hpp"

namespace heddle::generators {

inline constexpr std::string_view kWorkspace = "workspace";

/// Throws an Error that names the generator, unless the condition holds.
void check(bool holds, std::string_view generator, const std::string& otherwise);

class Draft : public Builder {
 public:
  /// The kernel is named after the generator, with the suffix.
  explicit Draft(const std::string& generator, const std::string& suffix = {}, Site at = {})
      : Builder(generator + suffix, at), generator_(generator) {}

  /// Which is not negative.
  Value size(const std::string& name, const Size& size, Type type = i32, Site at = {});
  Value factor(const std::string& name, const Factor& factor, Type type, Site at = {});
  Array workspace(Type element, const Args& extents, Site at = {});

  /// That no two elements of a tensor which is written have one address.
  void assume_distinct(const std::string& tensor, const std::vector<Value>& extents,
                       const std::vector<Value>& strides, Site at = {});

  /// Throws the words of an assumption that is already known to fail. A launch checks any other.
  Graph done();

 private:
  std::string generator_;
};

inline Value wide(const Arg& size) { return convert(size, i64); }

inline bool has_scales(const Gemm& problem) { return problem.a.scaled || problem.b.scaled; }

/// To the nearest value of the type, where `convert` would truncate a float to an integer.
Value rounded(const Value& value, Type from, Type to);

}  // namespace heddle::generators
