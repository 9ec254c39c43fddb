#include "raw_order.h"

#include <algorithm>
#include <numeric>

#include "edgewise/report.h"
#include "files/errors.h"
#include "model.h"

namespace edgewise::cli {
namespace {

using Shape = std::vector<int64_t>;

bool counts_colours(int64_t size) { return size == 3 || size == 4; }

/// Whether the bytes of an image depend on where its channels are.
bool order_matters(const Shape& shape, const ImageAxes& axes) {
  const int64_t channels = axes.has_channels_last ? shape.back() : shape[axes.first];
  return channels > 1 && element_count(std::span(shape).subspan(axes.first)) > channels;
}

/// Whether a 4-d shape is that of an NCHW colour image, if perhaps of something else too.
bool looks_channels_first(const Shape& shape) {
  return shape.size() == 4 && (shape[1] == 3 || (shape[1] == 4 && shape[3] != 1 && shape[3] != 3));
}

/// The axes of a grey or colour image whose shape allows only one reading.
std::optional<ImageAxes> plain_image_axes(const Shape& shape) {
  if (shape.size() != 4) return std::nullopt;
  if (shape[1] == 1 || (looks_channels_first(shape) && shape[3] != shape[1])) return ImageAxes{};
  if (shape[1] != 3 && (shape[3] == 1 || (shape[3] == 3 && shape[2] != 3))) {
    return ImageAxes{.has_channels_last = true};
  }
  return std::nullopt;
}

/// Whether `shape` might be an image's that has its channels at the other end than `layout`.
bool might_differ_from(RawLayout layout, const Shape& shape) {
  if (shape.size() < 3 || (shape.size() == 3 && shape[0] == 1)) return false;
  if (layout == RawLayout::kNchw) return counts_colours(shape.back());
  if (shape.size() == 3) return counts_colours(shape[0]);
  return looks_channels_first(shape) || !counts_colours(shape.back());
}

/// `file` has the shape that its elements are to get.
OwnedTensor with_channels_moved(const OwnedTensor& file, const ImageAxes& axes) {
  Shape stored = file.shape, order(stored.size());
  std::iota(order.begin(), order.end(), 0);
  // The stored shape has the channels moved one way, and the transpose moves them back.
  Shape& to_front = axes.has_channels_last ? stored : order;
  Shape& to_back = axes.has_channels_last ? order : stored;
  std::rotate(to_front.begin() + axes.first, to_front.end() - 1, to_front.end());
  std::rotate(to_back.begin() + axes.first, to_back.begin() + axes.first + 1, to_back.end());
  return transpose_tensor({"", file.dtype, stored, file.data.get()}, order);
}

}  // namespace

RawOrder::RawOrder(std::string model, RawLayouts layouts, std::vector<TensorInfo> inputs)
    : model_(std::move(model)), layouts_(std::move(layouts)), inputs_(std::move(inputs)) {
  for (const auto& [name, layout] : layouts_) {
    require(name.empty() || std::ranges::count(inputs_, name, &TensorInfo::name) > 0,
            "--raw-layout names '{}', but the model takes {}", without_controls(name),
            describe(inputs_));
  }
}

OwnedTensor RawOrder::arrange(const OwnedTensor& file, size_t input) {
  const std::optional<ImageAxes> axes = axes_to_move(inputs_[input]);
  return axes ? with_channels_moved(file, *axes) : file;
}

std::optional<ImageAxes> RawOrder::axes_to_move(const TensorInfo& input) {
  const Shape& shape = input.shape;
  if (std::ranges::count_if(shape, [](int64_t size) { return size != 1; }) < 2) return std::nullopt;
  const bool is_named = layouts_.contains(input.name);
  const auto given = layouts_.find(is_named ? input.name : "");
  if (given == layouts_.end()) {
    require_evident_order(input);
    return std::nullopt;
  }
  const RawLayout layout = given->second;
  if (layout == RawLayout::kModel || (shape.size() < 3 && !is_named)) return std::nullopt;

  const auto differs = [&](const ImageAxes& axes) {
    return axes.has_channels_last != (layout == RawLayout::kNhwc) && order_matters(shape, axes);
  };
  if (const auto axes = axes_of(input).image) return differs(*axes) ? axes : std::nullopt;
  if (axes_of(input).has_heads) {
    if (!is_named) return std::nullopt;
  } else if (const auto axes = plain_image_axes(shape)) {
    if (!differs(*axes)) return std::nullopt;
    if (is_named || is_only_kind_of_image(input)) return axes;
    fail(
        "input {0} has the shape of an image, but the model does not show that it is one; add "
        "--raw-layout {1}=model if its file has the model's order, or --raw-layout {1}={2}",
        describe({&input, 1}), without_controls(input.name),
        layout == RawLayout::kNhwc ? "nhwc" : "nchw");
  } else if (!is_named && !might_differ_from(layout, shape)) {
    return std::nullopt;
  }
  fail(
      "the model does not show which axis of input {0} holds channels; give --raw-layout "
      "{1}=model if its file has the model's order, and otherwise use .npy, or compile with "
      "--input-layout {1}=nhwc if the file has the model's axis 1 last",
      describe({&input, 1}), without_controls(input.name));
}

void RawOrder::require_evident_order(const TensorInfo& input) {
  const Shape& shape = input.shape;
  if (shape.size() < 3 || axes_of(input).has_stored_layout) return;
  const InputAxes& known = axes_of(input);
  const bool holds_pixels = is_float(input.dtype) || size_of(input.dtype) <= 2;
  if (!known.image && (known.has_heads || !holds_pixels || !looks_channels_first(shape))) return;
  const ImageAxes axes = known.image.value_or(ImageAxes{});
  if (axes.has_channels_last || !order_matters(shape, axes)) return;
  fail(
      "input {0} {1} its channels first, and a raw file does not show its order; give "
      "--raw-layout {2}nhwc if it has the channels last, as SNPE's files do, or --raw-layout "
      "{2}{3} if it has the model's order",
      describe({&input, 1}), known.image ? "has" : "seems to have",
      inputs_.size() == 1 ? "" : without_controls(input.name) + "=",
      known.image || plain_image_axes(shape) ? "nchw" : "model");
}

const InputAxes& RawOrder::axes_of(const TensorInfo& input) {
  if (!axes_) axes_ = input_axes(model_, shapes_of(inputs_));
  return (*axes_)[input.name];
}

bool RawOrder::is_only_kind_of_image(const TensorInfo& input) {
  return std::ranges::none_of(inputs_, [&](const TensorInfo& other) {
    if (other.shape == input.shape || axes_of(other).has_heads) return false;
    const auto axes = axes_of(other).image ? axes_of(other).image : plain_image_axes(other.shape);
    return axes && order_matters(other.shape, *axes);
  });
}

}  // namespace edgewise::cli
