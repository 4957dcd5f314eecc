#include "heddle/verify.hpp"
#include "runtime/host_backend.hpp"
#include "sim/reference/reference.hpp"

namespace heddle::runtime {
namespace {

class InterpretedModule final : public Module {
 public:
  InterpretedModule(HostBackend& backend, Graph graph) : backend_(backend), graph_(std::move(graph)) {
    verify(graph_);
  }

  LaunchReport launch(const Signature& /*signature*/, const LaunchShape& shape,
                      std::span<const Scalar> values, void* /*stream*/) const override {
    std::vector<uint64_t> arguments;
    arguments.reserve(values.size());
    for (const Scalar value : values) arguments.push_back(value.bits);
    sim::ReferenceOptions options{backend_.options().step_limit, backend_.options().host_threads};
    if (graph_.foreign) {
      options.grid = shape.grid;
      options.threads = shape.threads;
      options.dynamic_shared_bytes = shape.shared_bytes;
    }
    return backend_.run(
        [&](sim::Memory& memory) { return sim::run_reference(graph_, memory, arguments, options); });
  }

 private:
  HostBackend& backend_;
  Graph graph_;
};

class Reference final : public HostBackend {
 public:
  using HostBackend::HostBackend;

  std::string name() const override { return "the reference"; }
  const Target* target() const override { return nullptr; }
  std::unique_ptr<Module> load(const Kernel& /*kernel*/) override {
    throw Error("the reference runs graphs, and no compiled code");
  }
  std::unique_ptr<Module> interpret(const Graph& graph) override {
    return std::make_unique<InterpretedModule>(*this, graph);
  }
};

}  // namespace

std::shared_ptr<Backend> open_reference(const SimulatorOptions& options) {
  if (options.stop_after || options.on_access)
    throw Error("the reference cannot stop a launch or report its accesses; a simulator can");
  return std::make_shared<Reference>(options);
}

}  // namespace heddle::runtime
