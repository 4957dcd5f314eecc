// The pieces that generated C++ headers are written with.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "heddle/contract.hpp"

namespace heddle::cpp {

/// What lies inside the namespace of one of the library's files, which the build has embedded.
std::string_view body_of(std::string_view source);

/// Text that many headers hold. Its namespace is named after the text, so that the headers of different
/// releases can be used together.
struct SharedPart {
  SharedPart(std::string_view stem, std::initializer_list<std::string_view> pieces);

  std::string space;
  std::string text;  // with its guard
};

/// `namespace NAME { BODY }`, through an inline namespace that is named after the body. Otherwise the linker
/// would mix up two kernels of one name from different files.
std::string in_namespace(std::string_view name, std::string_view body);

/// Letters, digits and underscores stay, and so a suffix keeps it clear of keywords and macros.
std::string identifier(std::string_view name);
/// A parameter's name in C++. It ends with an underscore, or is `arg` and the position.
std::string name_of_parameter(std::string_view name, size_t position);
/// A string literal on one line, of any bytes. It may also stand in a `//` comment.
std::string quoted(std::string_view bytes);
/// Of a value. The 16-bit floats are those of expression/numbers.hpp.
std::string type_of(Type type);

}  // namespace heddle::cpp

namespace heddle::contract {

/// The part that is the same for every contract. It has all of expression/numbers.hpp and boxes.hpp.
cpp::SharedPart shared_part();
/// A whole header, whose namespace is NAME_contract.
std::string header_of(const Contract& contract, std::string_view name);

}  // namespace heddle::contract
