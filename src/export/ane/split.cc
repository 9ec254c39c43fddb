#include "export/ane/ane.h"

namespace edgewise::ane {
namespace {

using coreml::Feature;
using coreml::Var;

/// For each variable, the last operation that reads it; 0 if none does.
std::vector<size_t> last_readers(const Program& program) {
  std::vector<size_t> last(program.variables.size());
  for (size_t i = 0; i < program.operations.size(); ++i) {
    for (const auto& [name, x] : program.operations[i].operands) last[x] = i;
  }
  return last;
}

/// The bytes that would cross a cut before each operation. There is no cut where bools or 8-bit
/// integers would cross, which are no types for an output, or where nothing would.
std::vector<std::optional<int64_t>> crossing_bytes(const Program& program,
                                                   const std::vector<size_t>& last) {
  std::vector<std::optional<int64_t>> bytes(program.operations.size(), 0);
  for (size_t i = 0; i < bytes.size(); ++i) {
    const Var y = program.operations[i].result;
    const TensorType& type = program.type(y);
    for (size_t cut = i + 1; cut <= last[y]; ++cut) {
      if (size_of(type.dtype) == 1) bytes[cut].reset();
      if (bytes[cut]) *bytes[cut] += type.bytes();
    }
  }
  std::ranges::replace(bytes, std::optional<int64_t>(0), std::optional<int64_t>());
  return bytes;
}

/// The first operation of each part, and then the end.
std::vector<size_t> find_cuts(const Program& program, const std::vector<size_t>& last, int count) {
  const std::vector<std::optional<int64_t>> bytes = crossing_bytes(program, last);
  const double share = static_cast<double>(bytes.size()) / count;
  std::vector<size_t> cuts = {0};
  for (int part = 1; part < count; ++part) {
    // The fewest bytes within a quarter of a share of the ideal place, or else the nearest cut.
    std::optional<std::tuple<double, int64_t, double, size_t>> best;
    for (size_t cut = cuts.back() + 1; cut < bytes.size(); ++cut) {
      if (!bytes[cut]) continue;
      const double distance = std::abs(static_cast<double>(cut) - share * part);
      const std::tuple rank{std::max(distance, share / 4), *bytes[cut], distance, cut};
      if (!best || rank < *best) best = rank;
    }
    require<InputError>(best.has_value(),
                        "the model's {} operators do not make {} packages; ask for fewer",
                        bytes.size(), count);
    cuts.push_back(std::get<3>(*best));
  }
  cuts.push_back(bytes.size());
  return cuts;
}

}  // namespace

std::vector<Program> split(const Program& program, int count) {
  const std::vector<size_t> last = last_readers(program);
  const std::vector<size_t> cuts = find_cuts(program, last, count);

  coreml::Identifiers identifiers;
  for (const auto* features : {&program.inputs, &program.outputs}) {
    for (const Feature& feature : *features) identifiers.take(feature.name);
  }
  std::vector<Program> parts;
  std::vector<Feature> given = program.inputs;
  for (int number = 0; number < count; ++number) {
    const size_t end = cuts[number + 1];
    Program part{program.variables,
                 {program.operations.begin() + cuts[number], program.operations.begin() + end}};
    std::set<Var> read, made;
    for (const Operation& op : part.operations) {
      for (const auto& [name, x] : op.operands) read.insert(x);
      made.insert(op.result);
    }
    for (const Feature& feature : given) {
      // The first part also takes the inputs that nothing reads.
      if (read.contains(feature.var) || (number == 0 && last[feature.var] < end)) {
        part.inputs.push_back(feature);
      }
    }
    part.outputs = program.outputs;
    std::erase_if(part.outputs, [&](const Feature& y) { return !made.contains(y.var); });
    for (const Var y : made) {
      if (last[y] < end) continue;
      given.push_back({identifiers.take(fmt::format("part{}_result", number + 1)), y});
      part.outputs.push_back(given.back());
    }
    parts.push_back(std::move(part));
  }
  return parts;
}

}  // namespace edgewise::ane
