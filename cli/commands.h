#pragma once

// Each command is a struct of options, which command_line.cc fills, and a function in its own file.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "edgewise/quantize.h"
#include "edgewise/session.h"
#include "formats/data/output_folder.h"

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
  std::optional<TensorLayout> raw_layout;
};

struct CompileCommand {
  ModelFlags model;
  std::string output;
  CompileOptions options;
  bool json = false;
};

struct RunCommand {
  ModelFlags model;
  SessionOptions session;
  InputFlags inputs;
  /// A list or a folder, in place of inputs.files.
  std::string input_list;
  std::string output_dir;
  TensorFormat output_format = TensorFormat::kRaw;
  std::string labels;
  std::optional<int> top_k;
  /// With session.profile. The default depends on how long a run takes.
  std::optional<int> runs;
  bool json = false;
};

struct QuantizeCommand {
  ModelFlags model;
  std::string output;
  std::string input_list;
  std::optional<TensorLayout> raw_layout;
  QuantizeOptions options;
  std::string html;
  bool json = false;
};

struct BenchCommand {
  ModelFlags model;
  SessionOptions session;
  InputFlags inputs;
  int runs = 50;
  int warmup = 5;
  std::string profile;
  bool json = false;
};

struct InspectCommand {
  ModelFlags model;
  SessionOptions session;
  bool explain = false;
  bool json = false;
};

struct ReportCommand {
  std::string results;
  std::string csv;
  std::string trace;
  std::string html;
  bool json = false;
};

struct CompareCommand {
  std::array<std::string, 2> paths;
  Shapes shapes;
  SessionOptions session;
  InputFlags inputs;
  /// 0 for A and 1 for B. session.as_written stands for both.
  std::optional<size_t> as_written_side;
  double seconds = 4;
  double tolerance = 1e-3;
  /// Whether a flag was given that means nothing for profiles.
  bool runs_models = false;
  bool json = false;

  bool is_as_written(size_t side) const { return session.as_written || as_written_side == side; }
};

void execute(const CompileCommand& command);
void execute(const RunCommand& command);
void execute(const QuantizeCommand& command);
void execute(const BenchCommand& command);
void execute(const InspectCommand& command);
void execute(const ReportCommand& command);
void execute(const CompareCommand& command);

/// What execute() does with an input list.
void run_input_list(const RunCommand& command);

}  // namespace edgewise::cli
