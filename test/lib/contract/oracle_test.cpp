#include "lib/contract/oracle.hpp"

#include "heddle/effects.hpp"
#include "sim/reference/reference.hpp"
#include "support/catch.hpp"

namespace heddle::test {
namespace {

constexpr uint64_t kFirstAddress = uint64_t{0x7F} << 40;

void sort_unique(ByteSet& bytes) {
  if (!std::is_sorted(bytes.data(), bytes.data() + bytes.size()))
    std::sort(bytes.data(), bytes.data() + bytes.size());
  bytes.resize(std::unique(bytes.data(), bytes.data() + bytes.size()) - bytes.data());
}

/// The first of `some` that is not in `all`, or 0.
uint64_t first_missing(const ByteSet& all, const ByteSet& some) {
  const uint64_t* at = all.data();
  const uint64_t* end = at + all.size();
  for (const uint64_t byte : std::span(some)) {
    while (at != end && *at < byte) ++at;
    if (at == end || *at != byte) return byte;
  }
  return 0;
}

}  // namespace

class Trace::Recorder : public sim::Observer {
 public:
  Recorder(const Graph& graph, std::vector<std::vector<uint8_t>>& uses) : graph_(graph), uses_(uses) {}

  void begin_workgroup() override {}
  void end_step() override {}
  void access(NodeId id, uint32_t, int64_t offset, uint32_t size) override {
    if (id != node_) look_at(id);
    if (bytes_ == nullptr) return;
    for (uint8_t* use = bytes_ + offset; use != bytes_ + offset + size; ++use) {
      if (reads_ && (*use & kWritten) == 0) *use |= kRead;
      if (writes_) *use |= kWritten;
    }
  }

 private:
  void look_at(NodeId id) {
    const Node& node = graph_[node_ = id];
    const ParameterId parameter = graph_[graph_[view_of(node)].buffer].parameter;
    writes_ = writes_view(node);
    reads_ = !writes_ || is_atomic(node);
    size_t tensor = 0;
    for (uint32_t i = 0; parameter && i < parameter.index; ++i)
      tensor += graph_[ParameterId{i}].tensor ? 1 : 0;
    bytes_ = parameter ? uses_[tensor].data() : nullptr;
  }

  const Graph& graph_;
  std::vector<std::vector<uint8_t>>& uses_;
  NodeId node_;
  uint8_t* bytes_ = nullptr;
  bool reads_ = false;
  bool writes_ = false;
};

Trace::Trace(Graph graph, const Inputs& inputs) {
  simplify(graph);  // a load whose value goes nowhere is no read
  sim::Memory memory;
  std::vector<uint64_t> arguments;
  for (const Parameter& parameter : graph.parameters) {
    const runtime::Input& input = inputs.at(parameter.name);
    if (const auto* scalar = std::get_if<Scalar>(&input)) {
      scalars_.emplace_back(*scalar);
      arguments.push_back(scalar->bits);
      continue;
    }
    const std::vector<std::byte>& bytes = std::get<Array>(input).bytes;
    scalars_.emplace_back();
    sizes_.push_back(bytes.size());
    uses_.emplace_back(bytes.size());
    arguments.push_back(memory.allocate(bytes.size()));
    memory.write(arguments.back(), bytes.data(), bytes.size());
  }
  Recorder recorder(graph, uses_);
  sim::run_reference(graph, memory, arguments,
                     {.step_limit = 20'000, .host_threads = 1, .observer = &recorder});
}

std::vector<uint64_t> Trace::addresses_apart() const {
  std::vector<uint64_t> addresses(sizes_.size());
  for (size_t i = 0; i < addresses.size(); ++i) addresses[i] = kFirstAddress + (uint64_t{i} << 36);
  return addresses;
}

std::vector<Argument> Trace::arguments(std::span<const uint64_t> addresses) const {
  std::vector<Argument> all;
  all.reserve(scalars_.size());
  const uint64_t* address = addresses.data();
  for (const std::optional<Scalar>& scalar : scalars_)
    all.push_back(scalar ? Argument(*scalar) : DevicePointer{*address++});
  return all;
}

Truth Trace::truth(std::span<const uint64_t> addresses) const {
  Truth truth;
  for (size_t tensor = 0; tensor < uses_.size(); ++tensor) {
    const uint8_t* uses = uses_[tensor].data();
    for (uint64_t at = 0, size = sizes_[tensor], base = addresses[tensor]; at < size; ++at) {
      if ((uses[at] & kRead) != 0) truth.read.push_back(base + at);
      if ((uses[at] & kWritten) != 0) truth.written.push_back(base + at);
    }
  }
  sort_unique(truth.read);
  sort_unique(truth.written);
  std::ranges::set_intersection(truth.read, truth.written, std::back_inserter(truth.to_save));
  return truth;
}

ByteSet bytes_in(const Contract& contract, Bytes set, const LaunchView& launch) {
  const uint64_t count = contract.count(set, launch).value();
  REQUIRE(count < 1 << 24);
  ByteSet bytes;
  bytes.reserve(count);
  contract.for_each(set, launch, [&](const PitchedRange& range) {
    for (uint64_t row = 0; row < range.rows; ++row) {
      for (uint64_t at = 0; at < range.width; ++at) bytes.push_back(range.begin + row * range.pitch + at);
    }
  });
  REQUIRE(bytes.size() == count);
  sort_unique(bytes);
  REQUIRE(bytes.size() == count);
  return bytes;
}

Judgement judge(const Contract& contract, const Trace& trace, std::span<const uint64_t> addresses) {
  const std::vector<Argument> arguments = trace.arguments(addresses);
  const LaunchView launch{.arguments = arguments};
  const Truth truth = trace.truth(addresses);
  const ByteSet read = bytes_in(contract, Bytes::Read, launch);
  const ByteSet written = bytes_in(contract, Bytes::Written, launch);
  const ByteSet saved = bytes_in(contract, Bytes::ToSave, launch);
  const auto [is_proven, cause] = contract.check(launch);
  REQUIRE(first_missing(read, truth.read) == 0);
  REQUIRE(first_missing(written, truth.written) == 0);
  REQUIRE(first_missing(saved, truth.to_save) == 0);
  REQUIRE(first_missing(truth.written, bytes_in(contract, Bytes::SurelyWritten, launch)) == 0);
  const bool is_false_yes = is_proven && !truth.to_save.empty();
  REQUIRE_FALSE(is_false_yes);
  if (contract.idempotence() == Idempotence::NonIdempotent && cause != LaunchVerdict::Cause::Overflow)
    REQUIRE(truth.written.empty() == truth.to_save.empty());
  return {truth.to_save.empty(), is_proven, truth.to_save.size(), saved.size(),
          read.size() == truth.read.size() && written.size() == truth.written.size()};
}

TEST_CASE("the oracle sees what a launch touches") {
  const Graph graph = example("move");
  const Trace trace(graph, inputs_for(graph, "size=10 n=2 source=0 target=1"));
  const Truth truth = trace.truth(std::vector<uint64_t>{100});
  CHECK(truth.read == ByteSet{100, 101, 102, 103, 104, 105, 106, 107});
  CHECK(truth.written.size() == 8);
  CHECK(truth.to_save == ByteSet{104, 105, 106, 107});
}

}  // namespace heddle::test
