// A launch's key holds all that its variant assumes: a bit for each parameter that is a multiple of 16, and
// then the values that are compiled in. One mutex guards the table, and is held neither to compile nor to
// launch.
#include "heddle/specializing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "runtime/scratch.hpp"

namespace heddle {
namespace {

using Key = std::span<const uint64_t>;

struct KeyHash {
  using is_transparent = void;
  size_t operator()(Key key) const {
    uint64_t hash = 0;
    for (const uint64_t word : key) hash = (std::rotl(hash, 26) ^ word) * 0x9E3779B97F4A7C15;
    return hash;
  }
};

struct KeyEqual {
  using is_transparent = void;
  bool operator()(Key a, Key b) const { return std::ranges::equal(a, b); }
};

struct Variant {
  std::mutex compiling;
  std::atomic<bool> is_ready = false;
  std::optional<LoadedKernel> kernel;
  uint64_t last_use = 0;  // under the table's mutex
};

}  // namespace

class SpecializingKernel::Variants {
 public:
  Variants(Device device, Graph graph, SpecializingOptions options)
      : device_(std::move(device)),
        graph_(std::move(graph)),
        options_(std::move(options)),
        signature_(graph_, options_.compile.known),
        bit_words_((signature_.parameters().size() + 63) / 64) {
    if (graph_.foreign) {
      throw Error(signature_.location(),
                  fmt::format("'{}' cannot be specialised, because it is imported", graph_.name));
    }
    if (options_.capacity == 0) throw Error("a specialising kernel needs room for at least one variant");
    for (const std::string& name : options_.values) {
      const Signature::Entry& parameter =
          signature_.parameters()[valued_.emplace_back(signature_.index_of(name))];
      if (!parameter.is_tensor) continue;
      throw Error(signature_.location(parameter.place),
                  fmt::format("{} is a tensor, and only a scalar's value can be compiled in", name));
    }
  }

  std::shared_ptr<Variant> ready_for(std::span<const Argument> arguments) {
    if (arguments.size() != signature_.parameters().size()) signature_.bind(arguments);  // throws
    const runtime::Scratch<uint64_t, runtime::kUsualParameters> key(bit_words_ + valued_.size());
    make_key(arguments, *key);
    std::shared_ptr<Variant> variant = find(*key);
    if (variant && variant->is_ready.load(std::memory_order_acquire)) return variant;

    signature_.bind(arguments);
    if (!variant) variant = insert(*key);
    const std::scoped_lock lock(variant->compiling);
    if (variant->kernel) return variant;
    variant->kernel = device_.load(graph_, options_for(*key));
    variant->is_ready.store(true, std::memory_order_release);
    ++compiles;
    return variant;
  }

  std::atomic<uint64_t> compiles = 0;

 private:
  /// An integer's low bits are the same in any type that holds it, so only the values need converting.
  void make_key(std::span<const Argument> arguments, std::span<uint64_t> key) const {
    for (size_t word = 0; word < bit_words_; ++word) {
      uint64_t multiples = 0;
      for (size_t i = word * 64; i < std::min(arguments.size(), word * 64 + 64); ++i) {
        const auto* scalar = std::get_if<Scalar>(&arguments[i].value);
        if (scalar != nullptr && !is_integer(scalar->type)) continue;
        const uint64_t bits =
            scalar != nullptr ? scalar->bits : std::get<DevicePointer>(arguments[i].value).address;
        multiples |= uint64_t{bits % 16 == 0} << i % 64;
      }
      key[word] = multiples;
    }
    for (size_t i = 0; i < valued_.size(); ++i)
      key[bit_words_ + i] =
          signature_.value_for(signature_.parameters()[valued_[i]], arguments[valued_[i]]).bits;
  }

  CompileOptions options_for(Key key) const {
    CompileOptions options = options_.compile;
    const std::vector<Signature::Entry>& parameters = signature_.parameters();
    for (size_t i = 0; i < valued_.size(); ++i)
      options.known.values[parameters[valued_[i]].name] = {parameters[valued_[i]].type, key[bit_words_ + i]};
    for (size_t i = 0; i < parameters.size(); ++i) {
      if ((key[i / 64] >> i % 64 & 1) != 0 && !options.known.values.contains(parameters[i].name))
        options.known.multiples_of_16.insert(parameters[i].name);
    }
    return options;
  }

  std::shared_ptr<Variant> find(Key key) {
    const std::scoped_lock lock(mutex_);
    const auto found = table_.find(key);
    if (found == table_.end()) return nullptr;
    found->second->last_use = ++clock_;
    return found->second;
  }

  std::shared_ptr<Variant> insert(Key key) {
    auto fresh = std::make_shared<Variant>();
    std::shared_ptr<Variant> evicted;  // unloading waits for the device, so it comes after the unlocking
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Variant> variant =
        table_.try_emplace({key.begin(), key.end()}, std::move(fresh)).first->second;
    variant->last_use = ++clock_;
    if (table_.size() > options_.capacity) {
      const auto oldest =
          std::ranges::min_element(table_, {}, [](const auto& entry) { return entry.second->last_use; });
      evicted = std::move(oldest->second);
      table_.erase(oldest);
    }
    return variant;
  }

  const Device device_;
  const Graph graph_;
  const SpecializingOptions options_;
  const Signature signature_;
  const size_t bit_words_;
  std::vector<uint32_t> valued_;  // the parameters of options_.values

  std::mutex mutex_;
  uint64_t clock_ = 0;
  std::unordered_map<std::vector<uint64_t>, std::shared_ptr<Variant>, KeyHash, KeyEqual> table_;
};

SpecializingKernel::SpecializingKernel(Device device, Graph graph, SpecializingOptions options)
    : variants_(std::make_shared<Variants>(std::move(device), std::move(graph), std::move(options))) {}

LaunchReport SpecializingKernel::launch_with(const Stream& stream,
                                             std::span<const Argument> arguments) const {
  return variant_for(arguments)->launch_with(stream, arguments);
}

std::shared_ptr<const LoadedKernel> SpecializingKernel::variant_for(
    std::span<const Argument> arguments) const {
  std::shared_ptr<Variant> variant = variants_->ready_for(arguments);
  const LoadedKernel* kernel = &*variant->kernel;  // NOLINT(bugprone-unchecked-optional-access): it is ready
  return {std::move(variant), kernel};
}

uint64_t SpecializingKernel::compiles() const { return variants_->compiles; }

}  // namespace heddle
