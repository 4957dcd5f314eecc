// Writes a graph as text. Each node becomes a line. An expression gets a `let` where it is first needed if it
// has several uses or is long, and a view gets a `view`; a block that cannot see the name writes them again.
// Names are handed out in the order of the text, and never twice, so ids leave no trace in it.
#pragma once

#include <fmt/format.h>

#include <string>
#include <unordered_map>

#include "text/syntax.hpp"
#include "text/usage.hpp"

namespace heddle::text {

class Printer {
 public:
  explicit Printer(const Graph& graph);
  std::string run();

  /// From this byte of the text on, the lines are a node's; or with none, the kernel's own.
  struct Stretch {
    size_t begin = 0;
    NodeId node;
  };
  /// In order, once it has run.
  const std::vector<Stretch>& stretches() const { return stretches_; }

 private:
  // Lines and names.

  template <class... Parts>
  void line(fmt::format_string<Parts...> format, Parts&&... parts) {
    write_line(fmt::format(format, std::forward<Parts>(parts)...));
  }
  void write_line(std::string_view text);
  std::string new_name(std::string_view wanted);
  std::string new_short_name(std::string_view wanted);
  std::string new_temporary();
  /// Gives a name that lasts to the end of the block.
  const std::string& bind(std::string& slot, std::string name);
  void unbind_to(size_t count);
  const std::string& variable(VariableId id);

  // Expressions. Each may write the lines that its text needs.

  struct Phrase {
    std::string text;
    Level level = Level::Atom;
  };
  /// Whether something else gives a literal its type.
  enum class Context : uint8_t { None, Typed };
  std::string spell(Expr e, Context context = Context::None, Level loosest = Level::Choice);
  std::string spell(std::span<const Expr> list, Context context);
  Phrase phrase(Expr e, Context context);
  Phrase constant(Scalar value, Context context) const;
  Phrase leaf(Expr e);
  Phrase operation(Expr e);
  Phrase infix(const Expression& x);
  std::string operand(const Expression& x, uint32_t index, Level loosest);
  std::string name(Expr e, std::string_view text);
  std::string index(Expr e);
  std::string indices(std::span<const Expr> list);

  std::string view(ViewId id);
  std::string view_step(ViewId id);
  std::string element(const Element& element);
  std::string qualifiers(const Element& element);
  std::string tile(const Selection& selection);

  // The kernel.

  void header();
  void foreign_clause();
  void memory(BufferId id);
  std::string parameter(ParameterId id, Graph& scratch);
  void block(const Block& nodes);
  void node(NodeId id);
  void define(std::span<const Expr> results, std::string_view text);
  void print(const ops::Read& read);
  void print(const ops::Assign& assign);
  void print(const ops::Load& load);
  void print(const ops::Store& store);
  void print(const ops::Atomic& atomic);
  void print(const ops::Declare& declare);
  void print(const ops::LoadTile& load);
  void print(const ops::StoreTile& store);
  void print(const ops::Gather& gather);
  void print(const ops::Scatter& scatter);
  void print(const ops::AtomicTile& atomic);
  void print(const ops::Collect& collect);
  void print(const ops::Take& take);
  void print(const ops::Scan& scan);
  void print(const ops::Reduce& reduce);
  void print(const ops::MatMul& product);
  void print(const ops::If& branch);
  void print(const ops::For& loop);
  void print(const ops::Loop& loop);
  void print(const ops::Independent& independent);
  void print(const ops::Assert& assertion);
  void print(const ops::Barrier& barrier);
  void print(const ops::Fence& fence);
  void print(const ops::Wave& wave);
  void print(const ops::Opaque& opaque);
  void print(const ops::Shuffle& shuffle);
  void print(const ops::Ballot& ballot);
  void print(const ops::Mma& mma);
  void print(const ops::Copy& copy);
  void print(const ops::CopyTile& copy);
  void print(const ops::Commit& commit);
  void print(const ops::Await& await);
  void print(const ops::LoadMatrices& load);
  void print(const ops::WarpgroupMma& product);

  const Graph& graph_;
  const ExprPool& pool_;
  const Usage usage_;
  std::string out_;
  std::vector<Stretch> stretches_{1};
  size_t indent_ = 0;
  bool in_header_ = true;  // which has no room for a `let`

  std::unordered_map<std::string, uint32_t> taken_;  // with the last suffix that each was given
  uint32_t temporaries_ = 0;
  std::vector<std::string> parameters_, variables_, buffers_, views_, exprs_;  // by id
  std::vector<VariableId> inline_reads_;                                       // by the result's id
  std::vector<std::string*> bound_;
};

}  // namespace heddle::text
