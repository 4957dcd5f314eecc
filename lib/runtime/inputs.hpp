// A launch as the command line gives it: by name, on the host, and with some of it left out.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "heddle/signature.hpp"
#include "runtime/array.hpp"

namespace heddle::runtime {

/// A tensor that lies over another, `offset` bytes in.
struct Overlay {
  std::string base;
  uint64_t offset = 0;
};

/// A tensor of zeros, until `complete` knows its shape.
struct Zeros {};

using Input = std::variant<Scalar, Array, Overlay, Zeros>;
using Inputs = std::map<std::string, Input>;

/// Decimal, or for an integer type a bit pattern in hexadecimal. Throws an Error that has no location.
Scalar parse_scalar(std::string_view text, Type type);
/// `@x`, `@x+BYTES`, `zeros`, or the path of a .npy file.
Input parse_tensor(const std::string& text);

/// Splits `NAME=VALUE`.
std::pair<std::string, std::string> split_assignment(std::string_view word);
/// Words of that form, for a kernel's parameters.
Inputs parse_inputs(const Signature& signature, std::span<const std::string> words);

/// Follows overlays to the tensor that has memory of its own. Throws if they go round.
Overlay root_of(const Inputs& inputs, const std::string& tensor);

/// Checks that the inputs fit the parameters, and adds the scalars that the arrays' shapes imply.
void imply_scalars(const Signature& signature, Inputs& inputs);

/// Does that, and adds random arrays for the tensors that are missing. Throws if a scalar is.
void complete(const Signature& signature, Inputs& inputs, uint64_t seed = 0);

enum class Specialize : uint8_t { None, Alignment, Values };
/// As `--specialize` spells it. Any other word stands for None.
std::string_view name_of(Specialize level);
Specialize specialize_named(std::string_view name);

/// What may be assumed of a launch with these inputs. An array's address is a multiple of 16.
Specialization specialization_for(const Inputs& inputs, Specialize level);

}  // namespace heddle::runtime
