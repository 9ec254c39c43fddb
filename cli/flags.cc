#include "flags.h"

#include <cmath>

#include "edgewise/custom_op.h"
#include "edgewise/image.h"

namespace edgewise::cli {
namespace {

void expect(bool condition, std::string_view what, std::string_view text) {
  if (!condition) throw UsageError(fmt::format("expected {}, not '{}'", what, text));
}

/// "WxH", or "N" for a square.
ImageSize parse_size(std::string_view text) {
  const std::vector<std::string> sides = split(text, 'x');
  expect(sides.size() <= 2, "N or WxH", text);
  return {parse_number<int64_t>(sides.front(), 1, kMaxPixels),
          parse_number<int64_t>(sides.back(), 1, kMaxPixels)};
}

std::vector<float> parse_channel_values(std::string_view text) {
  std::vector<float> values;
  for (const std::string& item : split(text, ',')) {
    expect(read_number(item, values.emplace_back()) && std::isfinite(values.back()),
           "numbers such as 0.5,0.4,0.3", text);
  }
  expect(values.size() == 1 || values.size() == 3, "one number, or one for each of three channels",
         text);
  return values;
}

}  // namespace

std::vector<std::string> split(std::string_view list, char separator) {
  std::vector<std::string> items;
  for (size_t start = 0; start <= list.size();) {
    const std::string_view item = list.substr(start, list.find(separator, start) - start);
    expect(!items.emplace_back(trimmed(item)).empty(), "a list without an empty item", list);
    start += item.size() + 1;
  }
  return items;
}

int64_t parse_bytes(std::string_view text) {
  double number = 0;
  const char* end = std::from_chars(text.begin(), text.end(), number).ptr;
  std::string unit = lower_case(std::string(trimmed({end, text.end()})));
  if (unit.ends_with('b')) unit.pop_back();
  const std::map<std::string, double> units = {
      {"", 1}, {"k", 1e3}, {"m", 1e6}, {"g", 1e9}, {"ki", 0x1p10}, {"mi", 0x1p20}, {"gi", 0x1p30}};
  const double bytes = units.contains(unit) ? number * units.at(unit) : 0;
  expect(bytes >= 1 && bytes < 1e18, "a size such as 500000, 8M or 1.5GiB", text);
  return static_cast<int64_t>(bytes);
}

size_t parse_choice(std::string_view text, std::string_view choices) {
  const std::vector<std::string> names = split(choices, '|');
  const auto choice = std::ranges::find(names, text);
  expect(choice != names.end(), choices, text);
  return choice - names.begin();
}

Shapes::value_type parse_shape(std::string_view text) {
  const size_t start = text.rfind('=') + 1;  // The name may contain more of them.
  std::vector<int64_t> sizes;
  for (const std::string& item : split(text.substr(start), ',')) {
    expect(read_number(item, sizes.emplace_back()) && sizes.back() >= 0,
           "sizes such as NAME=1,3,224,224", text);
  }
  return {std::string(text.substr(0, start == 0 ? 0 : start - 1)), sizes};
}

bool take_ranges(std::string_view text, Ranges& all) {
  const size_t start = text.rfind('=') + 1;
  if (text.find("..", start) == text.npos && text.find('?', start) == text.npos) return false;
  std::vector<SizeRange> ranges;
  for (const std::string& item : split(text.substr(start), ',')) {
    auto& [least, most] = ranges.emplace_back();
    if (item == "?") continue;
    const size_t dots = item.find("..");
    const std::string last = dots == item.npos ? item : item.substr(dots + 2);
    expect(read_number(item.substr(0, dots), least) && (last.empty() || read_number(last, most)) &&
               least >= 0 && least <= most,
           "sizes or ranges such as NAME=1,1..512", text);
  }
  if (all.emplace(text.substr(0, start == 0 ? 0 : start - 1), ranges).second) return true;
  throw UsageError("expected one range of shapes for each input");
}

CLI::Option* add_parsed(CLI::App& app, const std::string& flag, const std::string& form,
                        const std::string& help, const std::function<void(std::string)>& parse) {
  return app.add_option(flag, help)->type_name(form)->each(parse);
}

bool uses_group(const CLI::App& app, std::string_view group) {
  return std::ranges::count(app.parse_order(), group, &CLI::Option::get_group) > 0;
}

void add_plugin_flag(CLI::App& app) {
  add_parsed(app, "--plugin", "FILE", "Load custom operators from this library", load_plugin)
      ->take_all();
}

void add_model_path(CLI::App& app, std::string& path) {
  app.add_option("MODEL", path, "An .onnx model or an .ewm container")
      ->type_name("FILE")
      ->required();
  add_plugin_flag(app);
}

void add_shape_flag(CLI::App& app, Shapes& shapes) {
  add_parsed(app, "--shape", "[NAME=]1,3,224,224", "Fix the dynamic dimensions of an input",
             [&](const std::string& text) {
               if (shapes.insert(parse_shape(text)).second) return;
               throw UsageError("expected one shape for each input");
             })
      ->take_all();
}

void add_model_flags(CLI::App& app, ModelFlags& model) {
  add_model_path(app, model.path);
  add_shape_flag(app, model.shapes);
}

void add_prefer_flag(CLI::App& app, Preference& prefer) {
  add_choice<Preference>(app, "--prefer", "speed|size", prefer, "With size, store no weight twice");
}

void add_session_flags(CLI::App& app, SessionOptions& session) {
  add_plan_flags(app, session);
  add_choice<GpuPrecision>(app, "--gpu-precision", "auto|float32|float16", session.gpu_precision,
                           "With auto, float16 if the GPU computes in it");
  app.add_option("--cache-dir", session.cache_dir,
                 "Keep compiled GPU and NPU programs here (default: ~/.cache/edgewise)")
      ->type_name("DIR");
  add_number(app, "--seed", session.seed, "For the model's random operators (default: 0)",
             uint64_t{0}, UINT64_MAX);
  add_cpu_flags(app, session);
}

void add_device_flag(CLI::App& app, std::string& address) {
  CLI::Option* device =
      app.add_option("--device", address,
                     "Use ssh://[USER@]HOST[:PORT] or adb://[SERIAL], not this machine")
          ->type_name("ADDRESS");
  // Of the commands that run models, these name what only this machine has.
  if (app.get_option_no_throw("--cache-dir") != nullptr)
    device->excludes("--cache-dir", "--plugin");
}

void add_context_flag(CLI::App& app, int64_t& context) {
  add_number(app, "--context", context, "The most tokens in the sequence", int64_t{1});
}

void add_image_flags(CLI::App& app, ImageSettings& image) {
  const std::string group = app.option_defaults()->get_group();
  app.option_defaults()->group("Images");
  add_parsed(app, "--resize", "N|WxH", "Scale the shorter side to N, or the image to WxH",
             [&](const std::string& text) {
               if (text.find('x') == std::string::npos) {
                 image.resize_shorter = parse_size(text).width;
               } else {
                 image.resize = parse_size(text);
               }
             });
  add_parsed(app, "--crop", "N|WxH", "Then cut this from the centre (default: the input's size)",
             [&](const std::string& text) { image.crop = parse_size(text); });
  add_choice<Letterbox>(app, "--letterbox", "off|center|top-left", image.letterbox,
                        "Fit the whole image in, unstretched (default: off)");
  add_number(app, "--letterbox-fill", image.letterbox_fill, "The grey around it (default: 114)", 0,
             UINT8_MAX);
  add_choice<PixelRange>(app, "--pixel-range", "1|255", image.pixel_range,
                         "The value of white (default: 1, unless the mean or std is for 255)");
  add_parsed(app, "--mean", "M|M,M,M", "Subtract this from the pixels",
             [&](const std::string& text) { image.mean = parse_channel_values(text); });
  add_parsed(app, "--std", "S|S,S,S", "Then divide by this", [&](const std::string& text) {
    image.std = parse_channel_values(text);
    expect(std::ranges::count(image.std, 0.0F) == 0, "numbers other than 0", text);
  });
  add_choice<ChannelOrder>(app, "--channel-order", "rgb|bgr", image.channel_order,
                           "The model's order (default: rgb)");
  app.option_defaults()->group(group);
}

void add_raw_layout_flag(CLI::App& app, RawLayouts& layouts) {
  add_layout_flag(app, "--raw-layout", "nchw|nhwc|model", layouts,
                  "Of .raw images: nchw, nhwc (SNPE's) or model");
}

CLI::Option* add_input_list_flag(CLI::App& app, std::string& path) {
  return app.add_option("--input-list", path, "Files, one inference a line; or a folder of them")
      ->type_name("LIST");
}

void add_input_flags(CLI::App& app, InputFlags& inputs) {
  app.add_option("--input", inputs.files, "An input: .npy, .raw, JPEG or PNG")
      ->type_name("[NAME=]FILE");
  add_raw_layout_flag(app, inputs.raw_layouts);
  add_image_flags(app, inputs.image);
}

void add_stream_flags(CLI::App& app, Shapes& shapes, StreamFlags& stream) {
  add_parsed(app, "--shape", "[NAME=]1,3,224,224", "Fix dynamic dimensions, or vary them (8..128)",
             [&](const std::string& text) {
               if (take_ranges(text, stream.ranges) || shapes.insert(parse_shape(text)).second)
                 return;
               throw UsageError("expected one shape for each input");
             })
      ->take_all();
  add_input_list_flag(app, stream.list);
  add_input_flags(app, stream.inputs);
}

}  // namespace edgewise::cli
