// A transform of one's own: a load that repeats an earlier one in its block takes that one's value.
#include <fmt/format.h>

#include <heddle/heddle.hpp>
#include <heddle/rewrite.hpp>
#include <heddle/visitor.hpp>
#include <vector>

using namespace heddle;

namespace {

bool same(const Element& a, const Element& b) {
  return a.view == b.view && a.indices == b.indices && a.guard == b.guard;
}

class LoadReuse : public Visitor {
 public:
  explicit LoadReuse(Graph& graph) : rewriter(graph) {}

  void visit(NodeId, const ops::Load& load) override {
    if (load.results.size() != 1) return;
    for (const ops::Load* earlier : available_) {
      if (!same(earlier->from, load.from)) continue;
      rewriter.replace(load.results[0], earlier->results[0]);
      ++reused;
      return;
    }
    available_.push_back(&load);
  }
  // Anything else might write memory. Forgetting is the safe side.
  void visit_other(NodeId) override { available_.clear(); }
  void leave(NodeId, uint32_t) override { available_.clear(); }

  Rewriter rewriter;
  int reused = 0;

 private:
  std::vector<const ops::Load*> available_;
};

int reuse_loads(Graph& graph) {
  LoadReuse finder(graph);
  walk(graph, finder);
  finder.rewriter.rewrite_kernel();
  simplify(graph);  // removes the loads that nothing uses now
  return finder.reused;
}

}  // namespace

int main() {
  Graph graph = parse(R"(
    kernel square(x: f32[64], y: f32[64]) grid(1) threads(64) {
      y[thread.x] = x[thread.x] * x[thread.x]
    })");
  const int reused = reuse_loads(graph);
  verify(graph);
  const Kernel kernel = compile(graph, Target::named("gfx942"));
  fmt::print("{}reused {}; {} bytes of code\n", to_text(graph), reused, kernel.code.bytes.size());
  return reused == 1 ? 0 : 1;
}
