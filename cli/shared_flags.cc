#include "shared_flags.h"

#include "base/error.h"
#include "base/perf_profile.h"
#include "base/thread_pool.h"
#include "edgewise/custom_op.h"

namespace edgewise::cli {

void add_shape_flag(Flags& flags, Shapes& shapes) {
  flags
      .value("--shape", "[NAME=]1,3,224,224", "Fix the dynamic dimensions of an input",
             [&](const std::string& value) { parse_shape(value, shapes); })
      .repeats();
}

void add_plugin_flag(Flags& flags) {
  flags
      .value("--plugin", "FILE", "Load custom operators from this library",
             [](const std::string& path) { load_plugin(path); })
      .repeats();
}

void add_model_path(Flags& flags, std::string& path) {
  flags.text("MODEL", "FILE", "An .onnx model or an .ewm container", path).required();
  add_plugin_flag(flags);
}

void add_model_flags(Flags& flags, ModelFlags& model) {
  add_model_path(flags, model.path);
  add_shape_flag(flags, model.shapes);
}

void add_as_written_flag(Flags& flags, bool& as_written) {
  flags.toggle("--as-written", "Keep the model's spelling: fuse nothing, copy to transpose",
               as_written);
}

void add_runtime_flag(Flags& flags, std::vector<std::string>& runtimes) {
  flags.list("--runtime", "LIST",
             "gpu, dsp and cpu in order of preference; or auto (default: as compiled, or cpu)",
             runtimes);
}

void add_extra_output_flag(Flags& flags, std::vector<std::string>& names) {
  flags
      .value("--extra-output", "TENSOR", "Also give this tensor of an .onnx model as an output",
             [&](const std::string& name) { names.push_back(name); })
      .repeats();
}

void add_memory_limit_flag(Flags& flags, int64_t& bytes) {
  flags.value("--memory-limit", "BYTES", "Keep the working memory within this, such as 8M",
              [&](const std::string& value) { bytes = parse_bytes(value); });
}

void add_prefer_flag(Flags& flags, Preference& prefer) {
  flags.choice<Preference>("--prefer", "speed|size", "With size, store no weight twice", prefer);
}

void add_session_flags(Flags& flags, SessionOptions& session) {
  add_runtime_flag(flags, session.runtimes);
  flags.value("--perf-profile", "NAME", "From burst to extreme_power_saver (default: default)",
              [&](const std::string& name) {
                try {
                  session.perf_profile = find_perf_profile(name).name;
                } catch (const Error& error) {
                  throw UsageError(error.what());
                }
              });
  flags.choice<GpuPrecision>("--gpu-precision", "auto|float32|float16",
                             "With auto, float16 if the GPU computes in it", session.gpu_precision);
  flags.text("--cache-dir", "DIR",
             "Keep compiled GPU and NPU programs here (default: ~/.cache/edgewise)",
             session.cache_dir);
  add_extra_output_flag(flags, session.extra_outputs);
  add_memory_limit_flag(flags, session.memory_limit);
  flags.text("--cpu", "ISA", "Force avx512, avx2, neon or portable", session.cpu);
  add_as_written_flag(flags, session.as_written);
  flags.count("--threads", "Threads (default: one for each available CPU)", session.threads, 0,
              kMaxThreads);
}

void add_image_flags(Flags& flags, ImageSettings& image) {
  const auto add = [&](const char* flag, const char* form, const char* help, const auto& read) {
    flags.value(flag, form, help, read).under("Photos");
  };
  add("--resize", "N|WxH", "Scale the shorter side to N, or the photo to WxH",
      [&](const std::string& value) { parse_resize(value, image); });
  add("--crop", "N|WxH", "Then cut this from the centre (default: the input's size)",
      [&](const std::string& value) { image.crop = parse_size(value); });
  add("--mean", "M|M,M,M", "Subtract this from pixels scaled to 0..1",
      [&](const std::string& value) { image.mean = parse_channel_values(value); });
  add("--std", "S|S,S,S", "Then divide by this",
      [&](const std::string& value) { image.std = parse_deviations(value); });
  flags
      .choice<ChannelOrder>("--channel-order", "rgb|bgr", "The model's order (default: rgb)",
                            image.channel_order)
      .under("Photos");
}

void add_raw_layout_flag(Flags& flags, RawLayouts& layouts) {
  flags
      .value("--raw-layout", "[NAME=]ORDER", "Of .raw images: nchw, nhwc (SNPE's) or model",
             [&](const std::string& value) { parse_raw_layout(value, layouts); })
      .repeats();
}

Flag add_input_list_flag(Flags& flags, std::string& path) {
  return flags.text("--input-list", "LIST", "Files, one inference a line; or a folder of them",
                    path);
}

void add_input_flags(Flags& flags, InputFlags& inputs) {
  flags
      .value("--input", "[NAME=]FILE", "An input: .npy, .raw, JPEG or PNG",
             [&](const std::string& value) { inputs.files.push_back(value); })
      .takes_many();
  add_raw_layout_flag(flags, inputs.raw_layouts);
  add_image_flags(flags, inputs.image);
}

}  // namespace edgewise::cli
