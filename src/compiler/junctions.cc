#include "compiler/junctions.h"

#include <set>

#include "exec/feeds.h"
#include "frontend/import.h"
#include "plan/units.h"

namespace edgewise {
namespace {

/// Branches multiply, so the search needs an end.
constexpr size_t kMostImports = 1024;

/// Whether the stage is for one value only of a symbol that has more than two.
bool fixes_a_number(const ImportedStage& stage, size_t first_argument) {
  const std::span parameters = stage.links.parameters;
  size_t symbol = 0;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i]) continue;
    const Variable& variable = stage.graph.symbols->variables()[symbol++];
    if (i >= first_argument && variable.stated.most > 1 && variable.replacement &&
        variable.replacement->is_constant()) {
      return true;
    }
  }
  return false;
}

/// Arguments at which the stage's guards may fail: the other truth value, and the ends of each
/// size's range.
std::vector<Arguments> probes_of(const ImportedStage& stage) {
  std::vector<Arguments> probes;
  if (stage.graph.symbols == nullptr) return probes;
  Symbols& symbols = *stage.graph.symbols;
  const std::vector<int64_t> typical = symbols.typical_symbols();
  for (size_t i = 0; i < typical.size(); ++i) {
    const Variable variable = symbols.variables()[i];
    if (variable.replacement && variable.stated.most > 1) continue;
    for (const int64_t value :
         {int64_t{1}, int64_t{0}, variable.stated.least, static_cast<int64_t>(variable.least) - 1,
          static_cast<int64_t>(variable.most) + 1, variable.stated.most}) {
      constexpr int64_t kLargest = 1 << 20;
      if (value < 0 || value > kLargest || !variable.stated.contains(value)) continue;
      const std::vector<int64_t> values = symbols.with_symbol(typical, i, value);
      Arguments& probe = probes.emplace_back();
      for (size_t next = 0; const std::optional<int64_t>& parameter : stage.links.parameters) {
        probe.push_back(parameter ? *parameter : values[next++]);
      }
    }
  }
  return probes;
}

class Explorer {
 public:
  Explorer(const ModelFile& file, const Shapes& shapes, const Ranges& open, Junctions& junctions)
      : file_(file),
        inputs_(file.inputs(shapes)),
        shapes_(shapes),
        open_(open),
        junctions_(junctions) {}

  Exploration explore() && {
    add(first_stage(), 0, nullptr);
    for (size_t i = 0; i < result_.stages.size(); ++i) {
      const auto remainder = result_.stages[i].remainder;
      const StageLinks links = result_.stages[i].links;
      if (remainder != nullptr && visited_.insert(links.exit->junction).second) {
        enter(links.exit->junction, remainder);
      }
      for (const Arguments& probe : probes_of(result_.stages[i])) {
        attempt(links.junction, entries_[i], probe);
      }
    }
    for (const auto& [asker, is_passed] : is_passed_) {
      if (!is_passed) result_.dead_ends.push_back(asker);
    }
    return std::move(result_);
  }

 private:
  using Entry = std::shared_ptr<const onnx::Remainder>;

  ImportedStage first_stage() const {
    if (open_.empty()) return file_.first_stage(shapes_, open_);
    std::string first_failure;
    for (size_t guess = 0; guess < onnx::kGuesses; ++guess) {
      Shapes all = shapes_;
      std::string taken;
      for (const auto& [name, ranges] : open_) {
        std::vector<int64_t>& shape = all[name];
        for (const auto [least, most] : ranges) shape.push_back(least == most ? least : kDynamic);
        shape = onnx::plausible_shape(shape, guess);
        for (size_t axis = 0; axis < shape.size(); ++axis) {
          shape[axis] = std::clamp(shape[axis], ranges[axis].least, ranges[axis].most);
        }
        taken += fmt::format("'{}' {}, ", name, to_string(shape));
      }
      try {
        return file_.first_stage(all, open_);
      } catch (const InputError& error) {
        if (first_failure.empty()) first_failure = taken + error.what();
      }
    }
    fail<InputError>(
        "no usual sizes fit its open dimensions; give sizes or ranges that do, with --shape "
        "(shapes= in Python). With {}",
        first_failure);
  }

  /// Nothing is known of the value that decides. It tries one that suits most counts, and then the
  /// sizes at hand, which the model may need it to equal.
  void enter(uint64_t junction, const Entry& entry) {
    Arguments values = {32};
    for (const auto& parameter : entry->baggage.parameters) add_new(values, {parameter.typical});
    add_new(values, {1, 0});
    for (const int64_t value : values) {
      if (attempt(junction, entry, entry->baggage.typical_arguments(value))) {
        is_passed_[entry->asker] = true;
        return;
      }
    }
    is_passed_.try_emplace(entry->asker, false);
  }

  /// Whether there is now a stage for these arguments.
  bool attempt(uint64_t junction, Entry entry, const Arguments& arguments) {
    const auto takes_them = [&](const ImportedStage& stage) {
      return stage.links.junction == junction &&
             StageMatcher().admits(stage.links, stage.graph.symbols.get(), arguments);
    };
    if (std::ranges::any_of(result_.stages, takes_them)) return true;
    if (!tried_.emplace(junction, arguments).second || tried_.size() > kMostImports) return false;
    try {
      ImportedStage stage =
          entry != nullptr
              ? file_.next_stage(*entry, arguments, false)
              : file_.first_stage(shapes_of(with_arguments(inputs_, arguments)), open_);
      if (entry != nullptr && fixes_a_number(stage, entry->baggage.parameters.size())) return false;
      add(std::move(stage), junction, std::move(entry));
      return true;
    } catch (const SystemError&) {
      throw;
    } catch (const Error&) {
      return false;  // No run can get further with those arguments either.
    }
  }

  void add(ImportedStage stage, uint64_t junction, Entry entry) {
    stage.links.junction = junction;
    if (stage.links.exit) stage.links.exit->junction = junctions_.number(stage.remainder);
    result_.stages.push_back(std::move(stage));
    entries_.push_back(std::move(entry));
  }

  const ModelFile& file_;
  std::vector<TensorInfo> inputs_;
  const Shapes& shapes_;
  const Ranges& open_;
  Junctions& junctions_;
  Exploration result_;
  std::vector<Entry> entries_;  ///< Of each stage.
  std::set<uint64_t> visited_;
  /// For each node that ends a stage. Guesses that contradict each other lead to junctions that no
  /// run reaches, so one way past it is enough.
  std::map<std::string, bool> is_passed_;
  std::set<std::pair<uint64_t, Arguments>> tried_;
};

}  // namespace

uint64_t Junctions::number(std::shared_ptr<const onnx::Remainder>& remainder) {
  std::erase_if(by_key_, [](const auto& entry) { return entry.second.remainder.expired(); });
  Known& known = by_key_[remainder->baggage.key];
  if (auto same = known.remainder.lock()) {
    remainder = std::move(same);
  } else {
    known = {remainder, next_++};
  }
  return known.number;
}

Exploration explore(const ModelFile& file, const Shapes& shapes, const Ranges& open,
                    Junctions& junctions) {
  return Explorer(file, shapes, open, junctions).explore();
}

}  // namespace edgewise
