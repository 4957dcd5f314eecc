#include "cli/page.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "amdgpu/generate.hpp"
#include "cli/build.hpp"
#include "cli/explain.hpp"
#include "heddle/views.hpp"
#include "linear.hpp"
#include "ptx/generate.hpp"

namespace heddle::cli {
namespace {

constexpr std::string_view kSkeleton =
#include "page.html.inc"
    ;
constexpr std::string_view kStyle =
#include "page.css.inc"
    ;
// clang-format off: they run in this order
constexpr std::string_view kScript =
#include "widgets.js.inc"
#include "panes.js.inc"
#include "memory.js.inc"
#include "layouts.js.inc"
#include "notes.js.inc"
#include "start.js.inc"
    ;
// clang-format on

using Row = std::vector<Json>;

std::set<uint32_t> lines_in(const Graph& graph) {
  std::set<uint32_t> lines{graph.place.line};
  for_each_node(graph, graph.control.body, [&](NodeId id) { lines.insert(graph[id].place.line); });
  lines.erase(0);
  return lines;
}

/// The language also ends a line at a lone CR, and PTX does not.
std::string_view take_source_line(std::string_view& text, Source::Kind kind) {
  const size_t end = text.find_first_of("\r\n");
  if (kind != Source::Kind::Text || end == std::string_view::npos || text[end] == '\n' ||
      text.substr(end).starts_with("\r\n"))
    return take_line(text);
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end + 1);
  return line;
}

/// Near one of the lines, or between two that are not far apart.
bool is_near(const std::set<uint32_t>& lines, uint32_t number) {
  constexpr int64_t kContext = 30, kLongestGap = 1000, kFar = int64_t{1} << 40;
  const auto next = lines.lower_bound(number);
  const int64_t ahead = next == lines.end() ? kFar : *next - number;
  const int64_t behind = next == lines.begin() ? kFar : number - *std::prev(next);
  return std::min(ahead, behind) <= kContext || ahead + behind <= kLongestGap;
}

/// Rows of [number, text, origin]: the lines near the kernel's own, since a file may hold hundreds of
/// kernels. A saved graph only names its source, and a page must not disclose a file that was not asked for.
Json source_of(const Source& source, const std::set<uint32_t>& used) {
  constexpr size_t kLongestLine = 2000;
  std::vector<Row> rows;
  if (source.kind() == Source::Kind::Yaml) {
    for (const uint32_t number : used) rows.push_back({number, fmt::format("line {}", number), ""});
    return rows;
  }
  std::string_view rest = without_mark(source.bytes());
  const bool has_origins = source.kind() == Source::Kind::Ptx && rest.find(".loc") != std::string_view::npos;
  for (uint32_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = take_source_line(rest, source.kind());
    if (!is_near(used, number)) continue;
    rows.push_back(
        {number, fmt::format("{}{}", line.substr(0, kLongestLine), line.size() > kLongestLine ? "..." : ""),
         has_origins && used.contains(number) ? source.origin_of(number) : ""});
  }
  return rows;
}

/// Rows of [source line, text, vector registers, scalar registers].
Json assembly_of(Graph lowered, const Target& target) {
  const linear::Program program = linear::linearize(lowered);
  const bool is_ptx = target.family == Target::Family::Ptx;
  std::vector<Row> rows;
  for (const ListedLine& line : is_ptx ? ptx::listing(program, target) : amdgpu::listing(program, target))
    rows.push_back({line.source_line, line.text, line.vector_registers, line.scalar_registers});
  return rows;
}

Json barrier_lines(const Graph& lowered) {
  std::vector<uint32_t> lines;
  for_each_node(lowered, lowered.control.body, [&](NodeId id) {
    if (lowered[id].as<ops::Barrier>()) lines.push_back(lowered[id].place.line);
  });
  return lines;
}

Json shared_memory_of(const Graph& lowered) {
  std::vector<Json> buffers;
  for (BufferId id{0}; lowered.coordinates.buffers.contains(id); ++id.index) {
    const Buffer& buffer = lowered[id];
    if (buffer.space != Space::Shared || buffer.extent != Buffer::Extent::Declared || !buffer.offset)
      continue;
    buffers.push_back(Json()
                          .set("name", buffer.name)
                          .set("line", buffer.place.line)
                          .set("offset", *buffer.offset)
                          .set("bytes", shared_size(lowered, id))
                          .set("swizzled", static_cast<bool>(buffer.swizzle)));
  }
  return buffers;
}

/// With a remark for each load that stays, too.
Remarks all_remarks(const Explained& explained) {
  Remarks remarks = explained.kernel.remarks;
  for (const ShuffleDecision& decision : explained.shuffles.decisions) {
    if (!decision.replaced)
      remarks.push_back({std::string(kShuffleStep), decision.place, describe(decision)});
  }
  return remarks;
}

Json facts_of(const Explained& explained) {
  const auto& [options, source, how, kernel, occupancy, shuffles] = explained;
  const Graph written = source.graph(options);
  Graph lowered = written;
  lower(lowered, kernel.target, how);
  const Json layouts =
      written.foreign
          ? Json(Row{})
          : layouts_of(lowered, graph_before("lower_tiles", written, kernel.target, how), kernel.target);
  return Json()
      .set("report", report_of(kernel))
      .set("file", source.kind() == Source::Kind::Yaml
                       ? fmt::format("{}, whose text is not in {}", written.file, source.path())
                       : source.path())
      .set("is_ptx", kernel.target.family == Target::Family::Ptx)
      .set("is_imported", source.kind() == Source::Kind::Ptx)
      .set("wave_size", kernel.target.wave_size)
      .set("threads", threads_of(kernel))
      .set("occupancy", Json()
                            .set("waves", occupancy.waves)
                            .set("most_waves", occupancy.most_waves)
                            .set("limited_by", occupancy.limit))
      .set("source", source_of(source, lines_in(written)))
      .set("written", graphs_of(written))
      .set("lowered", graphs_of(lowered))
      .set("assembly", assembly_of(lowered, kernel.target))
      .set("footprints", footprints_of(written, inputs_given(options, source), threads_of(kernel)))
      .set("shared", shared_memory_of(lowered))
      .set("layouts", layouts)
      .set("barrier_lines", barrier_lines(lowered))
      .set("remarks", report_of(all_remarks(explained)));
}

/// Only a `<` can end a script element or change how it is read, and in JSON one can stand only in a string.
std::string as_script_data(std::string_view json) {
  std::string text;
  text.reserve(json.size());
  for (const char& c : json) text += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  return text;
}

}  // namespace

std::string page_of(const Explained& explained) {
  return fmt::format(fmt::runtime(kSkeleton), fmt::arg("style", kStyle), fmt::arg("script", kScript),
                     fmt::arg("facts", as_script_data(facts_of(explained).text())));
}

}  // namespace heddle::cli
