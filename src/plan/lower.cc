#include "plan/lower.h"

#include <set>

#include "base/interrupt.h"

namespace edgewise {
namespace {

constexpr size_t kMostEnclosingNames = 64;

void move_to_buffer_of(const Operand& other, Operand& operand) {
  operand.space = other.space;
  operand.location = other.location;
}

/// A layout in the order of `wanted` that stores only once what `constant` broadcasts. Empty if it
/// broadcasts nothing, or there is no such layout.
std::optional<Layout> compact_layout(const Tensor& constant, const Layout& wanted) {
  const Layout& own = constant.layout();
  if (!own.repeats()) return std::nullopt;
  Modes modes;
  Layout rest = wanted;
  for (size_t i = own.modes().size(); i-- > 0;) {
    const Mode mode = own.modes()[i];
    const std::optional<Layout::Rows> split = rest.rows(mode.extent);
    if (!split || modes.size() + split->within.modes().size() > kMaxModes) return std::nullopt;
    size_t position = 0;
    for (const Mode& piece : split->within.modes()) {
      modes.insert(position++, {piece.extent, mode.stride == 0 ? Size(0) : piece.stride});
    }
    rest = split->starts;
  }
  return Layout(modes).compacted();
}

Layout without_repeats(const Layout& layout) {
  Modes modes;
  for (const Mode& mode : layout.modes()) {
    if (mode.stride != 0) modes.push_back(mode);
  }
  return Layout(modes, layout.offset());
}

class Lowering {
 public:
  Lowering(const Units& units, const Access& access, Choices choices)
      : units_(units),
        graph_(units.graph),
        access_(access),
        choices_(std::move(choices.list)),
        placed_by_(choices_.size()),
        forms_(graph_.values.size()) {}

  Lowered lower() && {
    for (size_t i = 0; i < choices_.size(); ++i) {
      if (units_.list[i].kind != Unit::Kind::kKernel) continue;
      computed_.insert(step_of(i).sources.begin(), step_of(i).sources.end());
    }
    for (size_t i = 0; i < choices_.size(); ++i) {
      if (step_of(i).op == Op::kEmbedding) share_packing(i);
    }
    for (size_t i = choices_.size(); i-- > 0;) give_buffer(i);
    for (size_t i = 0; i < choices_.size(); ++i) {
      const Unit& unit = units_.list[i];
      if (unit.value) forms_[*unit.value] = {step_of(i).output()};
      if (unit.kind == Unit::Kind::kKernel) add_kernel(i);
      if (unit.kind == Unit::Kind::kCollect) add_collecting_copies(i);
    }
    return {std::move(steps_), std::move(recipes_)};
  }

 private:
  Step& step_of(size_t unit) { return choices_[unit].candidate.step; }

  Operand new_buffer(const TensorType& type, const Layout& layout) {
    return {.type = type, .layout = layout, .location = buffers_++};
  }

  /// Stores a constant in the operand's own layout. Steps that pack it alike share one buffer.
  void place_constant(ValueId value, Operand& operand, const WeightTransform& transform = nullptr) {
    add_recipe({*graph_.constant(value), value, operand.stored_shape(), operand.layout, transform},
               operand);
  }

  /// For a constant that has open sizes, or is read through a view that has. It is stored without
  /// its broadcasts, and if it is not viewed, in the order of `wanted`.
  Operand place_open_constant(const Source& source, const Operand& wanted) {
    const Tensor& constant = *graph_.constant(source.root);
    const std::optional<Layout> ordered = units_.is_whole(source) && source.view.is_identity()
                                              ? compact_layout(constant, wanted.layout.compacted())
                                              : std::nullopt;
    const Layout stored =
        ordered && !without_repeats(*ordered).is_open() ? *ordered : stored_once(constant);
    const Layout from = with_sizes(without_repeats(constant.layout()), &Size::simplified);
    const Layout to = with_sizes(without_repeats(stored), &Size::simplified);
    Operand operand{wanted.type, stored.through(source.view).value()};
    add_recipe({constant.restrided({from.count()}, from), source.root, {from.count()}, to},
               operand);
    return operand;
  }

  void add_recipe(WeightRecipe recipe, Operand& operand) {
    const ValueId value = recipe.value;
    operand.space = Space::kWeights;
    check_expansion(recipe.source, recipe.layout.end_position());
    for (auto [it, end] = recipes_by_value_.equal_range(value); it != end; ++it) {
      operand.location = it->second;
      if (recipes_[it->second].makes_same_as(recipe)) return;
    }
    operand.location = std::ssize(recipes_);
    recipes_by_value_.emplace(value, operand.location);
    recipes_.push_back(std::move(recipe));
  }

  /// Lets a step that takes any packing read its weights as another has them packed.
  void share_packing(size_t index) {
    for (size_t i = 0; const Source& source : units_.list[index].inputs) {
      Operand& operand = step_of(index).inputs[i++];
      for (const auto& [reader, input] : units_.readers[source.root]) {
        const Operand& other = step_of(reader).inputs[input];
        if (other.packed_shape && !choices_[reader].candidate.transform) operand = other;
      }
    }
  }

  /// Units come last to first, so a Concat knows its own place before it offers places in it.
  void give_buffer(size_t index) {
    const Unit& unit = units_.list[index];
    Step& step = step_of(index);
    if (step.output().space == Space::kArena && !placed_by_[index]) {
      step.outputs[0].location = buffers_++;
    }
    for (size_t i = 0; i < unit.inputs.size() && unit.kind == Unit::Kind::kCollect; ++i) {
      const std::optional<size_t> producer = units_.producers[unit.inputs[i].root];
      if (!producer || placed_by_[*producer]) continue;
      Step& producing = step_of(*producer);
      const auto placed = access_.placement(producing, unit, step, i);
      if (!placed ||
          placed->second > access_.read_price(unit, step, i, producing.output().layout)) {
        continue;
      }
      placed_by_[*producer] = {index, i};
      if (producing.op == Op::kConcat) lay_out_concat(producing, placed->first);
      producing.outputs[0].layout = placed->first;
      producing.nanoseconds += placed->second;
      move_to_buffer_of(step.output(), producing.outputs[0]);
      add_new(producing.sources, unit.inputs[i].nodes);
      // Down a chain of Concats each would otherwise be named after all that enclose it.
      if (producing.op != Op::kConcat || step.sources.size() < kMostEnclosingNames) {
        add_new(producing.sources, step.sources);
      }
    }
  }

  void copy(const Operand& from, const Operand& to, const std::vector<std::string>& sources) {
    std::vector<Step> steps = access_.copies(from.type, from.layout, to.layout);
    Operand input = from;
    for (Step& step : steps) {
      step.inputs[0] = input;
      input = &step == &steps.back() ? to : new_buffer(from.type, step.output().layout);
      step.outputs[0] = input;
      step.sources = sources;
      steps_.push_back({std::move(step)});
    }
  }

  /// Stores `value` in one more layout.
  Operand add_form(ValueId value, const Layout& layout, const std::vector<std::string>& sources) {
    const Operand form = new_buffer(graph_.type(value), layout);
    copy(forms_[value][0], form, sources);
    return forms_[value].emplace_back(form);
  }

  /// Input `i` of a unit, in the stored form that is cheapest to read.
  Operand find_input(size_t index, size_t i, const std::vector<std::string>& sources) {
    const Unit& unit = units_.list[index];
    const Source& source = unit.inputs[i];
    const auto price = [&](const Layout& layout) {
      return access_.read_price(unit, step_of(index), i, layout);
    };
    const std::vector<Operand>& forms = forms_[source.root];
    Operand form =
        forms.size() == 1
            ? forms[0]
            : std::ranges::min(forms, {}, [&](const Operand& f) { return price(f.layout); });
    const std::optional<Layout>& shared = choices_[*units_.producers[source.root]].shared_layout;
    if (shared && price(*shared) < price(form.layout))
      form = add_form(source.root, *shared, sources);
    if (!form.layout.through(source.view)) {
      form = add_form(source.root, Layout::identity(form.type.count()), sources);
    }
    form.type = step_of(index).inputs[i].type;
    form.layout = *form.layout.through(source.view);
    return form;
  }

  void add_kernel(size_t index) {
    stop_if_interrupted();
    const Unit& unit = units_.list[index];
    Candidate& candidate = choices_[index].candidate;
    Step& step = candidate.step;
    std::vector<std::string> sources;
    for (const Source& source : unit.inputs) add_new(sources, source.nodes);
    // A node that became a kernel and views is named by that kernel, not by the views' readers.
    std::erase_if(sources, [&](const std::string& name) { return computed_.contains(name); });
    add_new(step.sources, sources);  // Its own names stay first, since reports show the first.
    for (size_t i = 1; i < step.outputs.size(); ++i) step.outputs[i] = step_of(index + i).output();

    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const ValueId root = unit.inputs[i].root;
      Operand& operand = step.inputs[i];
      if (operand.type.count() == 0) {
        operand = new_buffer(operand.type, operand.layout);
      } else if (graph_.constant(root) == nullptr) {
        connect_input(step, i, find_input(index, i, step.sources));
      } else if (!units_.is_weights(unit.inputs[i])) {
        connect_input(step, i, place_open_constant(unit.inputs[i], operand));
      } else if (operand.packed_shape) {
        place_constant(root, operand, i == kTransformedInput ? candidate.transform : nullptr);
      } else {
        const std::optional<Layout> compact =
            compact_layout(*graph_.constant(root), operand.layout);
        if (compact && access_.direct_price(step, i, *compact)) operand.layout = *compact;
        place_constant(root, operand);
      }
    }
    steps_.push_back({std::move(step), candidate.overwritable});
  }

  /// Reads `found` as it is, or converts it first.
  void connect_input(Step& step, size_t i, const Operand& found) {
    Operand& operand = step.inputs[i];
    const std::optional<double> direct = access_.direct_price(step, i, found.layout);
    if (direct && (*direct <= 0 || step.is_copy() ||
                   *direct <= access_.copy_price(found.type, found.layout, operand.layout))) {
      step.nanoseconds += *direct;
      operand = found;
    } else {
      operand = new_buffer(operand.type, operand.layout);
      copy(found, operand, step.sources);
    }
  }

  void add_collecting_copies(size_t index) {
    const Unit& unit = units_.list[index];
    const Step& step = step_of(index);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const Source& source = unit.inputs[i];
      const std::optional<size_t> producer = units_.producers[source.root];
      Operand place = step.inputs[i];
      if (place.type.count() == 0 || (producer && placed_by_[*producer] == std::pair(index, i))) {
        continue;
      }
      move_to_buffer_of(step.output(), place);
      std::vector<std::string> sources = source.nodes;
      add_new(sources, step.sources);
      if (producer) {
        copy(find_input(index, i, sources), place, sources);
        continue;
      }
      if (!units_.is_weights(source)) {
        copy(place_open_constant(source, place), place, sources);
        continue;
      }
      const Layout dense = with_sizes(place.layout.compacted(), &Size::simplified);
      Operand constant{place.type,
                       compact_layout(*graph_.constant(source.root), dense).value_or(dense)};
      place_constant(source.root, constant);
      copy(constant, place, sources);
    }
  }

  const Units& units_;
  const Graph& graph_;
  const Access& access_;
  std::vector<Choice> choices_;
  std::vector<WeightRecipe> recipes_;
  std::multimap<ValueId, int64_t> recipes_by_value_;
  /// The source nodes of all kernels.
  std::set<std::string> computed_;
  /// For each unit that writes into a place of a collecting one: that unit, and which input.
  std::vector<std::optional<std::pair<size_t, size_t>>> placed_by_;
  /// For each value, where it is stored, first by its producer.
  std::vector<std::vector<Operand>> forms_;
  std::vector<DraftStep> steps_;
  int64_t buffers_ = 0;
};

}  // namespace

Lowered lower(const Units& units, const Access& access, Choices choices) {
  return Lowering(units, access, std::move(choices)).lower();
}

}  // namespace edgewise
