// einsum [--target T] [EQUATION...]   compiles each equation on a thread of its own, runs it, and checks it
// einsum --print EQUATION             prints the kernel as text
// einsum --mistakes                   shows how a generator's bugs are reported
#include <algorithm>
#include <chrono>
#include <future>
#include <iostream>
#include <map>
#include <random>

#include "einsum.hpp"

namespace {

using einsum::Equation;
using heddle::Value;
using Indices = std::map<char, int>;

Value scaled_relu(const Value& sum) { return max(sum * 0.5, 0); }
float scaled_relu_on_host(float sum) { return std::max(sum * 0.5F, 0.0F); }

/// Some are longer than a tile, and none is a multiple of one.
int extent_of(char letter) { return letter == 'i' ? 70 : letter == 'j' ? 37 : 2 + letter % 4; }

size_t size_of(const std::string& letters) {
  size_t size = 1;
  for (const char letter : letters) size *= extent_of(letter);
  return size;
}

size_t offset_of(const std::string& letters, const Indices& indices) {
  size_t offset = 0;
  for (const char letter : letters) offset = offset * extent_of(letter) + indices.at(letter);
  return offset;
}

std::vector<float> on_host(const Equation& equation, const std::vector<std::vector<int>>& operands) {
  std::vector<float> result(size_of(equation.result));
  const std::string letters = equation.letters();
  Indices indices;
  for (size_t point = 0; point < size_of(letters); ++point) {
    for (size_t rest = point; const char letter : letters) {
      indices[letter] = static_cast<int>(rest % extent_of(letter));
      rest /= extent_of(letter);
    }
    int term = 1;
    for (size_t i = 0; i < operands.size(); ++i)
      term *= operands[i][offset_of(equation.operands[i], indices)];
    result[offset_of(equation.result, indices)] += static_cast<float>(term);
  }
  std::ranges::transform(result, result.begin(), scaled_relu_on_host);
  return result;
}

/// Small integers make every sum exact, in any order.
bool is_right(const heddle::Device& device, const Equation& equation, const heddle::Kernel& kernel) {
  std::minstd_rand random(size_of(equation.letters()));
  std::vector<std::vector<int>> operands;
  std::vector<heddle::DeviceBuffer> buffers;
  for (const std::string& letters : equation.operands) {
    std::vector<uint16_t> halves;
    for (int& element : operands.emplace_back(size_of(letters))) {
      element = static_cast<int>(random() % 6) - 2;
      halves.push_back(heddle::Scalar::of_float(heddle::f16, element).bits);
    }
    buffers.push_back(device.upload(halves));
  }
  buffers.push_back(device.allocate(heddle::f32, size_of(equation.result)));

  std::vector<heddle::Argument> arguments;
  for (const char letter : equation.letters()) arguments.emplace_back(extent_of(letter));
  for (const heddle::DeviceBuffer& buffer : buffers) arguments.push_back(buffer);
  device.load(kernel).launch_with({}, arguments);
  return buffers.back().download<float>() == on_host(equation, operands);
}

void show_error(const char* what, const std::function<void()>& attempt) {
  try {
    attempt();
  } catch (const heddle::Error& error) {
    std::cout << what << ":\n  " << error.what() << '\n';
  }
}

/// Each error names the line of C++ that is to blame, however long after that line it is found.
void show_mistakes() {
  const Equation product("ij,jk->ik");
  show_error("a tail that shifts a float",
             [&] { einsum::generate(product, heddle::f16, [](const Value& sum) { return sum << 1; }); });

  const auto device = heddle::Device::open();
  const auto kernel = device.load(einsum::generate(product, heddle::f16, scaled_relu));
  const auto in = device.allocate(heddle::f16, 64), out = device.allocate(heddle::f32, 10);
  show_error("a launch whose result does not fit", [&] { kernel.launch({}, 8, 8, 8, in, in, out); });
}

/// Builders and compiles share nothing, so they need no lock.
std::vector<heddle::Kernel> compile_all(const std::vector<Equation>& equations,
                                        const heddle::Target& target) {
  std::vector<std::future<heddle::Kernel>> pending;
  pending.reserve(equations.size());
  for (const Equation& equation : equations) {
    pending.push_back(std::async(std::launch::async, [&] {
      return heddle::compile(einsum::generate(equation, heddle::f16, scaled_relu), target);
    }));
  }
  std::vector<heddle::Kernel> kernels;
  kernels.reserve(pending.size());
  for (auto& kernel : pending) kernels.push_back(kernel.get());
  return kernels;
}

bool check_all(const heddle::Device& device, const std::vector<std::string>& texts) {
  const std::vector<Equation> equations(texts.begin(), texts.end());
  const auto start = std::chrono::steady_clock::now();
  const std::vector<heddle::Kernel> kernels = compile_all(equations, device.target());
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::cout << "compiled for " << device.name() << " in " << time.count() << " ms\n";

  bool all_right = true;
  for (size_t i = 0; i < equations.size(); ++i) {
    const bool right = is_right(device, equations[i], kernels[i]);
    std::cout << texts[i] << (right ? " is right\n" : " is WRONG\n");
    all_right &= right;
  }
  return all_right;
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 1 && words[0] == "--mistakes") {
    show_mistakes();
    return 0;
  }
  if (words.size() == 2 && words[0] == "--print") {
    std::cout << to_text(einsum::generate(Equation(words[1]), heddle::f16, scaled_relu));
    return 0;
  }
  const bool has_target = words.size() >= 2 && words[0] == "--target";
  const auto device =
      has_target ? heddle::Device::simulator(heddle::Target::named(words[1])) : heddle::Device::open();
  if (has_target) words.erase(words.begin(), words.begin() + 2);
  if (words.empty())
    words = {"bij,bjk->bik", "ji,kj->ki", "bhid,bhjd->bhij", "ijc,cjk->ik", "ij,j->i",
             "ij->ji",       "ii->",      "i,ij,j->"};
  return check_all(device, words) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
