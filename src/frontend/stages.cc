#include "frontend/stages.h"

#include "frontend/import.h"
#include "frontend/walker.h"

namespace edgewise::onnx {

struct Remainder {
  /// A constant, or else the tensor of that number.
  struct Carried {
    TensorType type;
    std::optional<Tensor> constant;
    size_t number = 0;
  };

  /// Its values are indices into `carried`.
  Walker walker;
  std::vector<Carried> carried;
  ValueId undecided = 0;
  /// How many tensors have a number.
  size_t numbered = 0;
};

namespace {

TensorType input_type(const Declaration& input) {
  if (!is_fixed(input)) {
    const std::string shape = to_string(describe(input).shape);
    fail("input '{}' has dynamic dimensions, {}; fix them with --shape {}={} (shapes= in Python)",
         input.name, shape, input.name, std::string_view(shape).substr(1, shape.size() - 2));
  }
  return {describe(input).dtype, *input.shape};
}

/// Makes outputs of all that the stage computes and the rest of the model will read.
void end_early(Stage& stage, Walker walker, ValueId undecided, size_t numbered) {
  Graph& graph = stage.graph;
  stage.asker = walker.place();
  std::map<ValueId, size_t> numbers;
  for (size_t i = 0; i < stage.reads.size(); ++i) numbers[graph.inputs[i].value] = stage.reads[i];

  std::vector<Remainder::Carried> carried;
  std::map<ValueId, ValueId> indices;
  walker.for_each_value([&](ValueId& value) {
    const auto [index, is_new] = indices.emplace(value, static_cast<ValueId>(carried.size()));
    if (is_new) {
      const Value& each = graph.values[value];
      if (each.producer != kNoNode) {
        graph.outputs.push_back({fmt::format("tensor {}", numbered), value});
        numbers[value] = numbered++;
      }
      carried.push_back({each.type, each.constant, numbers[value]});
    }
    value = index->second;
  });
  require(indices.contains(undecided),
          "{}: an input must be known at compile time; export it as a constant", stage.asker);
  stage.decider = numbers[undecided];
  stage.decider_type = graph.type(undecided);
  stage.remainder = std::make_shared<const Remainder>(
      Remainder{std::move(walker), std::move(carried), indices[undecided], numbered});
}

/// Requires a stage that has its inputs.
Stage complete(Stage stage, Walker walker, size_t numbered) {
  try {
    Builder builder(stage.graph);
    stage.graph.outputs = walker.walk(builder);
  } catch (const Undecided& undecided) {
    end_early(stage, std::move(walker), undecided.value, numbered);
  }
  stage.graph = without_dead_code(stage.graph);
  return stage;
}

}  // namespace

Stage import_first_stage(const Model& model, const Shapes& shapes) {
  check_supported(model);
  Stage stage;
  std::vector<ValueId> inputs;
  for (const Declaration& input : inputs_with(model, shapes)) {
    const TensorType type = input_type(input);
    const ValueId value = stage.graph.add_input(input.name, type);
    stage.reads.push_back(inputs.size());
    inputs.push_back(type.count() > 0 ? value : stage.graph.add_constant(Tensor(type)));
  }
  return complete(std::move(stage), Walker(model, inputs), inputs.size());
}

Stage import_next_stage(const Remainder& remainder, const Tensor& decision) {
  Stage stage;
  for (const auto& [type, constant, number] : remainder.carried) {
    const bool is_decided = std::ssize(stage.graph.values) == remainder.undecided;
    if (constant || is_decided) {
      stage.graph.add_constant(is_decided ? decision : *constant);
    } else {
      stage.graph.add_input(fmt::format("tensor {}", number), type);
      stage.reads.push_back(number);
    }
  }
  return complete(std::move(stage), remainder.walker, remainder.numbered);
}

void refuse_stages(const Stage& stage) {
  require(
      stage.remainder == nullptr,
      "{}: it depends on the values of the model's inputs, but here it must be known at compile "
      "time; export the model with that as a constant",
      stage.asker);
}

}  // namespace edgewise::onnx
