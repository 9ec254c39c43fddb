// Flags that several commands have.
#pragma once

#include "edgewise/session.h"
#include "flags.h"

namespace edgewise::cli {

/// The model and the sizes of its dynamic inputs.
struct ModelFlags {
  std::string path;
  /// A shape given without a name is stored under the empty one.
  Shapes shapes;
};

struct InputFlags {
  /// Each is NAME=FILE or FILE. Both may contain '=', so only the model's names can split them.
  std::vector<std::string> files;
  ImageSettings image;
  RawLayouts raw_layouts;
};

void add_shape_flag(Flags& flags, Shapes& shapes);
/// The plug-ins are loaded as the command line is read.
void add_plugin_flag(Flags& flags);
void add_model_path(Flags& flags, std::string& path);
void add_model_flags(Flags& flags, ModelFlags& model);
void add_as_written_flag(Flags& flags, bool& as_written);
void add_runtime_flag(Flags& flags, std::vector<std::string>& runtimes);
void add_extra_output_flag(Flags& flags, std::vector<std::string>& names);
void add_memory_limit_flag(Flags& flags, int64_t& bytes);
void add_prefer_flag(Flags& flags, Preference& prefer);
void add_session_flags(Flags& flags, SessionOptions& session);
void add_image_flags(Flags& flags, ImageSettings& image);
void add_raw_layout_flag(Flags& flags, RawLayouts& layouts);
Flag add_input_list_flag(Flags& flags, std::string& path);
void add_input_flags(Flags& flags, InputFlags& inputs);

}  // namespace edgewise::cli
