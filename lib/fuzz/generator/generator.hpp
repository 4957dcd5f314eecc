// The state of the kernel generator, which writes text and keeps track of what each name may be used for.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fuzz/generate.hpp"
#include "fuzz/random.hpp"

namespace heddle::fuzz {

/// A piece of a kernel's text.
struct Piece {
  Piece(std::string words) : text(std::move(words)) {}
  Piece(const char* words) : text(words) {}
  Piece(Type type) : text(name_of(type)) {}
  template <std::integral Integer>
  Piece(Integer number) : text(std::to_string(number)) {}
  std::string text;
};

/// Fills `{}` and `{0}` as fmt does. A braced list is evaluated in order, as a function's arguments are not,
/// so random pieces are drawn in the same order under every compiler.
std::string fill(std::string_view form, std::initializer_list<Piece> pieces);
std::string with_commas(const std::vector<std::string>& items);
std::string spell(const Shape& shape);

/// The latest thing that an expression may depend on.
enum class Reach : uint8_t { Launch, Workgroup, Thread };

struct Want {
  Type type = i32;
  Reach reach = Reach::Thread;
  int depth = 2;
  Shape shape;  // of a tile; empty for a scalar

  Want as(Type other) const { return {other, reach, depth, shape}; }
  Want shaped(Shape other) const { return {type, reach, depth, std::move(other)}; }
};

struct Name {
  std::string text;
  Type type = i32;
  Reach reach = Reach::Thread;
  Shape shape;
  bool is_variable = false;
};

/// A tensor, a shared buffer or a view, all of whose elements hold values.
struct Memory {
  std::string text;
  Type type = i32;
  Shape extents;                   // in this launch
  bool is_writable = false;        // by this workgroup, and then no other touches it
  bool is_dense = false;           // row-major, with constant extents
  uint32_t alignment = 1;          // bytes
  Reach reach = Reach::Workgroup;  // of its starts
};

/// A tensor in which each thread has a point, whose neighbours it reads.
struct Field {
  std::string text;
  Type type = i32;
  bool is_writable = false;
  std::string row, column;  // of the point
  std::string form;         // of an element
};

/// Where loads stand. Apart, they are only stored or added to the checksum, and steer no address or branch.
enum class Loads : uint8_t { InExpressions, Apart };

class Generator {
 public:
  Generator(uint64_t seed, const std::optional<Modes>& modes, Loads loads = Loads::InExpressions,
            Neighbours neighbours = Neighbours::Few);
  Generated run();

 private:
  using Action = void (Generator::*)();
  struct Choice {
    uint32_t weight;
    Action action;
  };

  bool has(Mode mode) const { return result_.modes.contains(mode); }
  bool is_manual() const { return has(Mode::Barriers); }
  std::string fresh(std::string_view stem) { return std::string(stem) + std::to_string(names_made_++); }
  std::string fill_any(std::initializer_list<const char*> forms, std::initializer_list<Piece> pieces) {
    return fill(random_.one_of(forms), pieces);
  }

  // header.cpp
  void choose_launch();
  void add_scalars();
  void add_inputs();
  void add_workspaces();
  std::string scalar_parameter(Scalar value);
  std::string extent(uint32_t value);
  std::string tensor(Type type, const Shape& extents, const std::string& attributes = "");
  Scalar edge_value(Type type);

  // expressions.cpp
  Type any_type();
  Type integer_type();
  Type number_type();
  std::string literal(Type type);
  std::string expression(Want want);
  std::string leaf(const Want& want);
  std::string built_in(Reach reach);
  std::string condition(const Want& want);
  std::string integer(const Want& want);
  std::string real(const Want& want);
  std::string conversion(const Want& want);
  std::string second(const Want& want);
  std::string divisor(const Want& want);
  std::string small_integer(const Want& want);
  std::string below(uint32_t limit, Reach reach);
  std::string bits_of_value(const std::string& value, Type type);

  // statements.cpp
  void line(const std::string& text);
  void block(const std::string& opening, Reach control, const std::function<void()>& write,
             const std::string& closing = "}");
  void statements(uint32_t count);
  void statement();
  void observe(const Name& name);
  Reach any_reach();
  Reach control_reach();
  std::string decision(Reach reach);
  void declare(const Want& want, const std::string& value);
  void definition();
  void assignment();
  void swap_variables();
  void branch();
  void counted_loop();
  void open_loop();
  void assertion();
  void inexact();
  void crowd_registers();

  // memory.cpp
  std::optional<Memory> memory(const std::function<bool(const Memory&)>& fits);
  std::string any_element(const Memory& memory, Reach reach);
  std::string element_at(const Memory& memory, const std::string& flat);
  void with_own_element(const Memory& memory, const std::function<void(const std::string&)>& write);
  void between_barriers(const std::function<void()>& write);
  bool may_write_shared() const { return !is_manual() || control_ <= Reach::Workgroup; }
  std::string settled(const Want& want);
  void shared_buffer();
  void view();
  void exchange();
  void lone_load();
  void own_store();
  void atomic();
  void atomic_reduction();
  void vector_access();
  void stencil();

  // irregular.cpp
  void loop_block(const std::string& opening, Reach control, const std::function<void()>& write,
                  const std::string& closing = "}");
  void jump();
  void store_checksum();
  /// Ends the kernel with statements among which any thread may return.
  void part_ways();
  void wave_operation();
  void private_array();
  void handover();

  // neighbours.cpp
  void add_field();
  /// `row` and `column` are added to the point, as in " + i".
  static std::string field_element(const Field& field, int down, int right, const std::string& row,
                                   const std::string& column);
  void load_neighbours(const Field& field, const std::string& row, const std::string& column);
  void neighbours();

  // tiles.cpp
  Shape any_shape();
  std::string tile_access(const Memory& memory, const Shape& shape);
  std::string tile_leaf(const Want& want);
  std::string rearranged(const Want& want);
  std::string reduction(const Want& want);
  std::string product(Type operand, const Want& want);
  void tile_definition();
  void tile_store();
  void tile_accumulation();
  void tile_in_place();
  std::string streamed_operand(Type type, const Shape& shape, size_t k_axis, const std::string& counter);
  void product_loop();

  // narrow.cpp
  Type narrow_type();
  /// Of two axes or more, with whole bytes along the last.
  std::string narrow_tensor(Type type, const Shape& extents, const std::function<Scalar()>& element);
  void narrow_access();
  void narrow_store();
  std::string narrow_factor(Type type, uint32_t lines, uint32_t k, const std::string& counter, bool is_left);
  void narrow_product_loop();

  // gathers.cpp
  /// Gives the index tile for an axis of that extent, of that shape, and the first of its access or not.
  using IndexMaker = std::function<std::string(uint32_t extent, const Shape& shape, bool is_first)>;
  std::string selection(const Memory& memory, const Shape& shape, size_t sliced,
                        const IndexMaker& make_index);
  size_t sliced_axes(const Memory& memory, const Shape& shape);
  std::string any_indices(uint32_t extent, const Shape& shape, bool is_first);
  std::string distinct_indices(uint32_t extent, const Shape& shape, bool is_first);
  std::string gather(const Want& want);
  std::string part(const Want& want);
  std::string indexed_tile(const Want& want);
  std::optional<std::string> lone_element(const Want& want);
  void collection();
  void scatter();
  void tile_atomic();

  Random random_;
  Loads loads_;
  Neighbours neighbours_;
  Generated result_;
  Dim3 threads_{1, 1, 1};
  Dim3 grid_{1, 1, 1};
  uint32_t thread_count_ = 1;
  uint32_t group_count_ = 1;
  std::vector<std::string> parameters_;
  std::vector<std::string> assumptions_;
  std::string body_;
  std::vector<Name> names_;
  std::vector<Memory> memories_;
  std::vector<Memory> own_;  // a row for each thread; they may lie over one another
  std::vector<Field> fields_;
  Reach control_ = Reach::Launch;
  std::optional<Reach>
      loop_control_;  // that the body of the innermost loop is written for, if it may be left
  Reach kernel_control_ = Reach::Workgroup;  // likewise, for the rest of the kernel
  uint32_t nesting_ = 0;
  uint32_t trips_ = 1;  // the most times that the statement being written may run
  uint32_t shared_bytes_ = 0;
  uint32_t names_made_ = 0;
  uint32_t indirections_ = 0;  // the indices that the expression being written is inside
  bool allows_tiles_ = false;  // in the scalar expression being written
};

}  // namespace heddle::fuzz
