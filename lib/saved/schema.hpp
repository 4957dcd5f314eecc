// The saved forms of a compiled kernel and of a contract, stated as graph/serialize/schema.hpp states a
// graph's. Later releases must read these files: a name here never changes, and a new field either has a
// usual value or comes with a new version.
#pragma once

#include "saved/saved_kernel.hpp"
#include "serialize/schema.hpp"

// The codec finds the names of an enumeration in its namespace.

namespace heddle {

inline yaml::Names names_of(ArgumentUse) { return {"never", "launch", "device"}; }
inline yaml::Names names_of(Idempotence) { return {"idempotent", "non-idempotent", "conditional"}; }

namespace ranges {
inline yaml::Names names_of(Input::Kind) {
  return {"parameter", "groups", "threads", "variable", "allocation_begin", "allocation_end"};
}
}  // namespace ranges

namespace contract {
inline yaml::Names names_of(Code) {
  return {"linear", "multiply", "min",   "max", "divide", "shift",
          "select", "wrap",     "power", "and", "or",     "xor"};
}
}  // namespace contract
}  // namespace heddle

namespace heddle::yaml {

// Contracts. A register is a number: 0 holds 0, and then come the loads and the steps.

void fields(auto& io, contract::Load& load) {
  io("kind", load.input.kind);
  io("index", load.input.index);
  io("type", load.input.type);
  io("low", load.valid.low, Interval().low);
  io("high", load.valid.high, Interval().high);
}
void fields(auto& io, contract::Step& step) {
  io("op", step.code);
  io("a", step.a, {});
  io("b", step.b, {});
  io("c", step.c, {});
  io("j", step.j, {});
  io("k", step.k, {});
}
void fields(auto& io, contract::Test& test) {
  io("value", test.value, {});
  io("least", test.least, {});
}
void fields(auto& io, contract::PlannedCondition& condition) {
  io("alive", condition.alive);
  io("value", condition.value);
  io("least", condition.least);
  io("most", condition.most);
}
void fields(auto& io, contract::PlannedRuns& runs) {
  constexpr std::array kPitches{"pitch0", "pitch1", "pitch2", "pitch3", "pitch4"};
  constexpr std::array kCounts{"count0", "count1", "count2", "count3", "count4"};
  io("origin", runs.origin);
  io("width", runs.width);
  io("rank", runs.rank, {});
  for (int i = 0; i < std::min<int>(runs.rank, contract::kMostAxes); ++i) {
    io(kPitches.at(i), runs.pitches[i]);
    io(kCounts.at(i), runs.counts[i]);
  }
}
void fields(auto& io, contract::PlannedRange& range) {
  io("alive", range.alive);
  io("low", range.low);
  io("end", range.end);
  io("sure", range.is_sure);
  io("filled", range.filled);
  io("runs", range.runs);
  io("gapped_runs", range.gapped_runs);
}
void fields(auto& io, contract::Plan& plan) {
  io("loads", plan.loads);
  io("steps", plan.steps);
  io("bound_steps", plan.bound_steps);
  io("conditions", plan.conditions);
  io("reads", plan.reads);
  io("writes", plan.writes);
}
void fields(auto& io, Contract::Note& note) {
  io("text", note.text);
  io("lines", note.lines, {});
}
void fields(auto& io, Contract::Description::NamedParameter& parameter) {
  io("name", parameter.name);
  io("type", parameter.type);
  io("tensor", parameter.is_tensor, false);
  io("offset", parameter.offset, 0U);
}

void fields(auto& io, saved::SavedContract& contract) {
  io("kernel", contract.kernel);
  io("class", contract.idempotence);
  io("reason", contract.notes.reason);
  io("ranges", contract.notes.ranges);
  io("parameters", contract.parameters);
  io("variables", contract.variables, {});
  io("argument_bytes", contract.argument_bytes);
  io("traces_writes", contract.traces_writes);
  io.section("precise", contract.precise);
  io.section("coarse", contract.coarse);
}

// Kernels. A formula is the position of a step in the `formulas` beside it.

void fields(auto& io, Scalar& value) {
  io("type", value.type);
  io("bits", value.bits);
}
void fields(auto& io, runtime::FormulaStep& step) {
  io("op", step.op);
  io("type", step.type);
  if (arity_of(step.op) == 0) return io(step.op == Op::Constant ? "bits" : "index", step.payload);
  constexpr std::array kKeys{"a", "b", "c"};
  for (uint32_t i = 0; i < arity_of(step.op); ++i) io(kKeys[i], step.operands[i]);
}
void fields(auto& io, Signature::Entry& parameter) {
  auto& [name, type, place, is_tensor, extents, strides, alignment, noalias, only_value, multiple_of_16,
         offset, packed] = parameter;
  io("name", name);
  io("type", type);
  io("tensor", is_tensor, false);
  io("extents", extents, {});
  io("strides", strides, {});
  io("alignment", alignment, 1U);
  io("noalias", noalias, false);
  io("only_value", only_value);
  io("multiple_of_16", multiple_of_16, false);
  io("offset", offset, 0U);
  io("packed", packed);
  io.place(place);
}
void fields(auto& io, runtime::SignatureParts::Condition& condition) {
  io("holds", condition.holds);
  io("otherwise", condition.otherwise, std::string());
  io.place(condition.place);
}
void fields(auto& io, runtime::SignatureParts& signature) {
  io("name", signature.name);
  io("file", signature.file, {});
  io.place(signature.place);
  io("threads", signature.threads);
  io("grid", signature.grid);
  io("foreign", signature.foreign);
  io("parameters", signature.parameters);
  io("assumptions", signature.assumptions);
  io("formulas", signature.formulas);
}
void fields(auto& io, ArgumentLayout::Slot& slot) {
  io("name", slot.name);
  io("type", slot.type);
  io("offset", slot.offset);
  io("value", slot.value);
}
void fields(auto& io, saved::SavedLayout& layout) {
  io("bytes", layout.bytes);
  io("starts", layout.starts);
  io("tensor_maps", layout.tensor_maps, {});
  io("slots", layout.slots);
  io("formulas", layout.formulas);
}
void fields(auto& io, Remark& remark) {
  io("transform", remark.transform);
  io("text", remark.text);
  io.place(remark.place);
}
void fields(auto& io, Resources& used) {
  io("vector_registers", used.vector_registers);
  io("scalar_registers", used.scalar_registers);
  io("spilled_bytes", used.spilled_bytes);
  io("shared_bytes", used.shared_bytes);
}
void fields(auto& io, Code& code) {
  auto& [bytes, entry, dynamic_shared_bytes, resources, source_file, origins, is_imported] = code;
  io("entry", entry);
  io("dynamic_shared_bytes", dynamic_shared_bytes, 0U);
  io("resources", resources);
  io("imported", is_imported, false);
  io("source_file", source_file, {});
  io("origins", origins);
  io.bytes("bytes", bytes);
}
void fields(auto& io, saved::SavedKernel& kernel) {
  io("target", kernel.target);
  io.section("signature", kernel.signature);
  io.section("arguments", kernel.layout);
  io("uses", kernel.uses);
  io("remarks", kernel.remarks);
  io.section("contract", kernel.contract);
  io.section("code", kernel.code);
}

}  // namespace heddle::yaml
