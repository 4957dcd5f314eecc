// The PTX back end.
#pragma once

#include <string_view>

#include "heddle/code.hpp"
#include "heddle/target.hpp"
#include "linear.hpp"
#include "listing.hpp"

namespace heddle::ptx {

/// One module of PTX text with one entry. Its parameters are `program.arguments`, in order, or those that a
/// foreign kernel declares.
Code generate(const linear::Program& program, const Target& target);

/// The body of that entry, each line with its source line and the values that are alive.
Listing listing(const linear::Program& program, const Target& target);

/// The part of such a module from the word `.entry` to the closing brace. It can stand in for the original in
/// the module that a foreign kernel came from.
std::string_view entry_of(const Code& code);

}  // namespace heddle::ptx
