#include "feeds.h"

#include <fmt/core.h>

#include <algorithm>

namespace edgewise::python {
namespace {

/// Upright and in RGB, as the command decodes a file.
nb::object pixels_of(nb::handle image) {
  const std::string mode = to_text(image.attr("mode"), "an image's mode");
  if (mode.starts_with('I') || mode.starts_with('F')) {
    reject(image, "an image", "of 8 bits a channel");  // Pillow would clip it to those.
  }
  const nb::object upright = nb::module_::import_("PIL.ImageOps").attr("exif_transpose")(image);
  return nb::module_::import_("numpy").attr("asarray")(upright.attr("convert")("RGB"));
}

Image to_image(std::string_view name, nb::handle image) {
  const OwnedTensor pixels =
      from_numpy(name, is_pillow_image(image) ? pixels_of(image) : nb::borrow(image));
  const std::vector<int64_t>& shape = pixels.shape;
  const bool is_grey = shape.size() == 2;
  const bool is_rgb = shape.size() == 3 && shape[2] == 3;
  if (pixels.dtype != DType::kUint8 || (!is_grey && !is_rgb)) {
    throw InputError(
        fmt::format("an image must be uint8[height,width,3] or uint8[height,width], not {}",
                    type_name(pixels.dtype, shape)));
  }
  Image rgb({shape[1], shape[0]}, 3);
  const auto* from = static_cast<const uint8_t*>(pixels.data.get());
  uint8_t* to = rgb.row(0);
  for (int64_t i = 0; i < shape[0] * shape[1] * 3; ++i) to[i] = from[is_grey ? i / 3 : i];
  return rgb;
}

}  // namespace

bool is_pillow_image(nb::handle value) {
  return PyObject_CheckBuffer(value.ptr()) == 0 && nb::hasattr(value, "getbands");
}

OwnedTensor ImageTarget::preprocess(std::string_view name, nb::handle image) const {
  const auto input = name.empty() && inputs.size() == 1
                         ? inputs.begin()
                         : std::ranges::find(inputs, name, &TensorInfo::name);
  if (input == inputs.end()) {
    throw InputError(name.empty()
                         ? "the model has several inputs; name the one that takes the image"
                         : fmt::format("the model has no input '{}'", name));
  }
  if (settings == ImageSettings{} && is_float(input->dtype)) {
    throw InputError(fmt::format(
        "input '{}' is an image, but no image settings are given or stored; give compile(), "
        "quantize(), evaluate() or Session.preprocess() the resize, crop, mean and std that the "
        "model was trained with, or mean=0 for plain values in 0..1",
        input->name));
  }
  return edgewise::preprocess(to_image(input->name, image), settings, *input);
}

std::vector<NamedTensor> to_feeds(nb::handle inputs, std::string_view name,
                                  const ImageTarget& target) {
  std::vector<NamedTensor> tensors;
  for (const auto [key, value] : to_dict(inputs, name, "a dict of names to arrays")) {
    NamedTensor& input = tensors.emplace_back(NamedTensor{name_from_python(key)});
    input.tensor = is_pillow_image(value) ? target.preprocess(input.name, value)
                                          : from_numpy(input.name, value);
  }
  return tensors;
}

nb::dict to_keywords(const ImageSettings& image) {
  constexpr const char* kLetterboxes[] = {"off", "center", "top-left"};
  nb::dict keywords;
  if (image.resize_shorter) keywords["resize"] = *image.resize_shorter;
  if (image.resize) keywords["resize"] = nb::make_tuple(image.resize->width, image.resize->height);
  if (image.crop) keywords["crop"] = nb::make_tuple(image.crop->width, image.crop->height);
  if (!image.mean.empty()) keywords["mean"] = image.mean;
  if (!image.std.empty()) keywords["std"] = image.std;
  if (image.channel_order) {
    keywords["channel_order"] = image.channel_order == ChannelOrder::kBgr ? "bgr" : "rgb";
  }
  if (image.letterbox) {
    keywords["letterbox"] = kLetterboxes[std::min(static_cast<int>(*image.letterbox), 2)];
  }
  if (image.letterbox_fill) keywords["letterbox_fill"] = *image.letterbox_fill;
  if (image.pixel_range) keywords["pixel_range"] = image.pixel_range == PixelRange::kUnit ? 1 : 255;
  return keywords;
}

nb::object iterate_samples(nb::handle samples) {
  // A lone dict and a path are iterable too, but not as meant.
  const bool is_iterable = nb::hasattr(samples, "__iter__") || PySequence_Check(samples.ptr());
  if (!is_iterable || nb::hasattr(samples, "keys") || nb::isinstance<nb::str>(samples)) {
    reject(samples, "samples", "an iterable of dicts of names to arrays");
  }
  return nb::iter(samples);
}

nb::object next_of(nb::handle iterator) {
  nb::object item = nb::steal(PyIter_Next(iterator.ptr()));
  if (PyErr_Occurred() != nullptr) nb::raise_python_error();
  return item;
}

}  // namespace edgewise::python
