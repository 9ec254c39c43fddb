// What one stage of a model hands on to the next; see program/stage.h.
#pragma once

#include "graph/builder.h"
#include "program/stage.h"

namespace edgewise::onnx {

/// The tensors of a sequence, or none for an optional that is empty.
using Container = std::optional<std::vector<ValueId>>;
/// The graph has only tensors, so a container is known by a constant that stands in for it.
using Containers = std::map<ValueId, Container>;

/// The values that an import holds at a junction, in terms of the junction's arguments.
struct Baggage {
  /// A number, or else the argument of that index.
  struct Extent {
    int64_t number = 0;
    bool is_argument = false;
  };

  /// A tensor of the run, unless it is a constant or a list of sizes.
  struct Item {
    DType dtype = DType::kFloat32;
    std::vector<Extent> shape;
    /// It is broadcast to that shape.
    std::optional<Tensor> constant;
    std::optional<std::vector<Extent>> list;
    /// Whether its elements are the junction's last arguments.
    bool decides = false;
  };

  struct Parameter {
    Bounds bounds;
    /// As it was in the stage that first came here.
    int64_t typical = 0;
    /// Whether it changes from one turn of a loop to the next.
    bool varies = false;
  };

  /// Starts the graph of a stage for `arguments`, with one value for each item, in order. Unless
  /// `is_exact`, the arguments become its symbols.
  void unpack(std::span<const int64_t> arguments, bool is_exact, Graph& graph,
              StageLinks& links) const;

  /// `arguments` with `change` applied to each number that decides, but not to truth values.
  Arguments with_decision(Arguments arguments, const std::function<int64_t(int64_t)>& change) const;
  /// The typical arguments, and a decision whose elements are all `value`.
  Arguments typical_arguments(int64_t value) const;

  std::vector<Item> items;
  /// For all arguments but those of the decision.
  std::vector<Parameter> parameters;
  /// Where it is the same, two imports go on alike, so they are at the same junction.
  std::string key;
};

/// Ends a stage. Each value that it is shown becomes the index of an item of the baggage.
class Packer {
 public:
  /// `decider` is the value whose contents the import needs.
  Packer(Graph& graph, ValueId decider, Containers held)
      : graph_(graph), decider_(decider), held_(std::move(held)) {}

  /// Adds to the key.
  void note(std::string_view text) { baggage.key += fmt::format("{}:{}", text.size(), text); }
  void pack(ValueId& value);
  /// As a tensor of the run, whatever it is now. The axes with a bit in `growing` become open.
  void pack_varying(ValueId& value, uint32_t growing);
  /// For a list of sizes whose first element changes from turn to turn.
  void pack_counter(ValueId& counter);
  /// For `whole` with `last` added to its first axis.
  void pack_appended(ValueId& whole, ValueId last);

  Baggage baggage;
  StageExit exit;
  /// Those that it was shown, in terms of items.
  Containers containers;

 private:
  Baggage::Extent extent(Size size, Bounds bounds, bool varies = false);
  Baggage::Item item_of(const TensorType& type, uint32_t growing = 0);
  std::optional<Tensor> without_open_axes(const Tensor& constant) const;
  size_t number_of(ValueId value);
  ValueId add(Baggage::Item item);

  Graph& graph_;
  ValueId decider_;
  Containers held_;
  std::map<ValueId, ValueId> items_;
  std::map<ValueId, size_t> numbers_;
  std::map<const Formula*, int64_t> arguments_;
};

}  // namespace edgewise::onnx
