#include "exec/feeds.h"

#include "base/attributes.h"

namespace edgewise {
namespace {

std::string names_of(std::span<const TensorInfo> tensors) {
  std::string names;
  for (const TensorInfo& tensor : tensors) {
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", tensor.name);
  }
  return names.empty() ? "none" : names;
}

}  // namespace

void match_inputs(std::span<const TensorInfo> expected, std::span<const TensorView> given,
                  std::span<const TensorView*> matched) {
  std::ranges::fill(matched, nullptr);
  for (const TensorView& input : given) {
    const auto info = std::ranges::find(expected, input.name, &TensorInfo::name);
    if (info == expected.end()) {
      fail<InputError>("the model has no input '{}'; its inputs are {}", input.name,
                       names_of(expected));
    }
    const TensorView*& slot = matched[info - expected.begin()];
    require<InputError>(slot == nullptr, "input '{}' is given twice", input.name);
    require<InputError>(input.dtype == info->dtype, "input '{}' must be {}, but is {}; convert it",
                        input.name, name_of(info->dtype), name_of(input.dtype));
    slot = &input;
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    if (matched[i] != nullptr) continue;
    fail<InputError>("input '{}' is missing; the model's inputs are {}", expected[i].name,
                     names_of(expected));
  }
}

std::vector<TensorInfo> with_arguments(std::vector<TensorInfo> inputs,
                                       std::span<const int64_t> arguments) {
  for (TensorInfo& input : inputs) {
    input.shape = to_ints(arguments.subspan(1, arguments[0]));
    arguments = arguments.subspan(1 + input.shape.size());
  }
  return inputs;
}

void check_shapes(std::span<const TensorInfo> expected, const Ranges& ranges,
                  std::span<const TensorInfo> given) {
  const auto holds = [](const SizeRange& range, int64_t size) {
    return size >= range.least && size <= range.most;
  };
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto& [name, dtype, shape] = given[i];
    if (!is_open(expected[i]) && expected[i].shape != shape) {
      fail<InputError>("input '{}' must have the shape {}, but has {}", name,
                       to_string(expected[i].shape), to_string(shape));
    }
    const auto stated = ranges.find(name);
    if (stated == ranges.end() || std::ranges::equal(stated->second, shape, holds)) continue;
    fail<InputError>(
        "input '{}' has the shape {}, but the container was compiled for {}; give an input in that "
        "range, or compile the .onnx model with a wider --shape",
        name, to_string(shape), to_string(stated->second));
  }
}

std::string to_string(std::span<const SizeRange> ranges) {
  std::string text;
  for (const auto [least, most] : ranges) {
    text += text.empty() ? "" : ",";
    if (least == 0 && most == INT64_MAX) {
      text += '?';
    } else {
      text += std::to_string(least) + (least == most ? "" : "..") +
              (least == most || most == INT64_MAX ? "" : std::to_string(most));
    }
  }
  return '[' + text + ']';
}

std::vector<TensorInfo> with_shapes(std::vector<TensorInfo> compiled, const Shapes& shapes) {
  const auto fits = [](int64_t open, int64_t size) { return open == kDynamic || open == size; };
  for (const auto& [name, shape] : shapes) {
    const auto input = std::ranges::find(compiled, name, &TensorInfo::name);
    require<InputError>(input != compiled.end(), "a shape is given for '{}', which is not an input",
                        name);
    require<InputError>(
        std::ranges::equal(input->shape, shape, fits),
        "input '{}' was compiled for the shape {}, not {}; compile the .onnx model with --shape",
        name, to_string(input->shape), to_string(shape));
    input->shape = shape;
  }
  return compiled;
}

bool is_open(const TensorInfo& info) { return std::ranges::count(info.shape, kDynamic) > 0; }

bool is_open(std::span<const TensorInfo> tensors) {
  return std::ranges::any_of(tensors, [](const TensorInfo& info) { return is_open(info); });
}

Shapes shapes_of(std::span<const TensorInfo> tensors) {
  Shapes shapes;
  for (const TensorInfo& info : tensors) shapes.emplace(info.name, info.shape);
  return shapes;
}

Shapes shapes_of(std::span<const TensorView* const> tensors) {
  Shapes shapes;
  for (const TensorView* view : tensors) shapes.emplace(view->name, to_ints(view->shape));
  return shapes;
}

void check_buffer(const TensorInfo& info, const void* data) {
  require<InputError>(data != nullptr || element_count(info.shape) == 0,
                      "the buffer for '{}' is null", info.name);
  require<InputError>(reinterpret_cast<uintptr_t>(data) % size_of(info.dtype) == 0,
                      "the buffer for '{}' is not aligned to the size of its elements", info.name);
}

}  // namespace edgewise
