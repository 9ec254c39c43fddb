// Sequences and optionals within a model. They exist only while it is imported; see Containers.
#include "frontend/common.h"
#include "frontend/control_flow.h"

namespace edgewise::onnx {
namespace {

ValueId make_container(const Context& c, Container container) {
  const ValueId handle = c.b.filled({DType::kBool, {}}, 0);
  deferred(c).containers->emplace(handle, std::move(container));
  return handle;
}

const Container* find_container(const Context& c, size_t i) {
  const Containers& containers = *deferred(c).containers;
  const auto found = containers.find(c.input(i));
  return found == containers.end() ? nullptr : &found->second;
}

Outputs elements_of(const Context& c) {
  const Container* sequence = find_container(c, 0);
  require<InvalidModelError>(sequence != nullptr && *sequence, "input 0 must be a sequence");
  return **sequence;
}

ValueId tensor_input(const Context& c, size_t i) {
  require<InvalidModelError>(find_container(c, i) == nullptr, "input {} must be a tensor", i);
  return c.input(i);
}

/// Input `i` as one of `places`, of which a negative one counts back from `count`.
int64_t position(const Context& c, size_t i, int64_t count, int64_t places) {
  tensor_input(c, i);
  const int64_t given = c.known_integer(i), place = given < 0 ? given + count : given;
  require(place >= 0 && place < places, "position {} is out of range for {} tensors", given, count);
  return place;
}

ValueId lower_sequence_construct(const Context& c) {
  Outputs elements;
  for (size_t i = 0; i < c.inputs.size(); ++i) elements.push_back(tensor_input(c, i));
  return make_container(c, elements);
}

ValueId lower_sequence_at(const Context& c) {
  const Outputs elements = elements_of(c);
  return elements[position(c, 1, std::ssize(elements), std::ssize(elements))];
}

ValueId lower_sequence_insert(const Context& c) {
  Outputs elements = elements_of(c);
  const int64_t count = std::ssize(elements);
  elements.insert(elements.begin() + (c.has(2) ? position(c, 2, count, count + 1) : count),
                  tensor_input(c, 1));
  return make_container(c, elements);
}

ValueId lower_sequence_erase(const Context& c) {
  Outputs elements = elements_of(c);
  const int64_t count = std::ssize(elements);
  require(count > 0, "the sequence is empty");
  elements.erase(elements.begin() + (c.has(1) ? position(c, 1, count, count) : count - 1));
  return make_container(c, elements);
}

ValueId lower_sequence_length(const Context& c) {
  return scalar_of(c.b, std::ssize(elements_of(c)));
}

ValueId lower_split_to_sequence(const Context& c) {
  const ValueId x = tensor_input(c, 0);
  const size_t axis = c.axis(0);
  const Size total = c.shape(0)[axis];
  if (c.has(1)) tensor_input(c, 1);
  Sizes sizes = c.has(1) ? c.sizes(1) : Sizes{1};
  if (!c.has(1) || c.rank(1) == 0) {
    const Size each = sizes[0];
    require(each > 0, "the length of a part must be positive");
    const int64_t count = ceil_div(total, each);
    require<UnsupportedError>(count <= kMaxNodes, "it gives more than {} tensors", kMaxNodes);
    sizes.assign(count, each);
    if (count > 0) sizes.back() = total - (count - 1) * each;
  }
  Outputs parts;
  Size start = 0;
  for (const Size size : sizes) {
    require(size >= 0 && size <= total - start, "the sizes add up to more than {}", total);
    parts.push_back(c.has(1) || c.flag("keepdims", true) ? c.b.slice(x, axis, start, size)
                                                         : pick(c.b, x, axis, start));
    start += size;
  }
  require(agree(start, total), "the sizes add up to {}, not {}", start, total);
  return make_container(c, parts);
}

ValueId lower_concat_from_sequence(const Context& c) {
  Outputs parts = elements_of(c);
  require(!parts.empty(), "the sequence is empty");
  const bool stacks = c.flag("new_axis");
  const size_t axis = checked_axis(c.integer("axis"), c.b.type(parts[0]).rank() + (stacks ? 1 : 0));
  for (ValueId& part : parts) {
    require(c.b.type(part).rank() + (stacks ? 1 : 0) > axis, "its tensors differ in rank");
    if (stacks) part = with_new_axis(c.b, part, axis);
  }
  return c.b.concat(parts, axis);
}

/// An optional that has an element is that element.
ValueId lower_optional(const Context& c) {
  return c.has(0) ? c.input(0) : make_container(c, std::nullopt);
}

bool has_element(const Context& c) {
  return c.has(0) && (find_container(c, 0) == nullptr || find_container(c, 0)->has_value());
}

ValueId lower_has_element(const Context& c) {
  return c.b.filled({DType::kBool, {}}, has_element(c) ? 1 : 0);
}

ValueId lower_get_element(const Context& c) {
  require(has_element(c), "the optional is empty");
  return c.input(0);
}

}  // namespace

bool takes_containers(std::string_view op) {
  static const Lowerings own = sequence_lowerings();
  return op == "Identity" || op == "Loop" || std::ranges::count(own, op, &Lowering::op) > 0;
}

Lowerings sequence_lowerings() {
  return {
      {"ConcatFromSequence", lower_concat_from_sequence, 1, "axis new_axis"},
      {"Optional", lower_optional},
      {"OptionalGetElement", lower_get_element},
      {"OptionalHasElement", lower_has_element},
      {"SequenceAt", lower_sequence_at, 2},
      {"SequenceConstruct", lower_sequence_construct, kAnyCount},
      // dtype is that of the tensors that are yet to be inserted.
      {"SequenceEmpty", lower_sequence_construct, 0, "dtype"},
      {"SequenceErase", lower_sequence_erase, 2},
      {"SequenceInsert", lower_sequence_insert, 3},
      {"SequenceLength", lower_sequence_length},
      {"SplitToSequence", lower_split_to_sequence, 2, "axis keepdims"},
  };
}

}  // namespace edgewise::onnx
