#pragma once

// Each command is a struct of options, which command_line.cc fills, and a function in its own file.

#include <optional>
#include <string>
#include <vector>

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
  std::string output_dir;
  TensorFormat output_format = TensorFormat::kRaw;
  std::string labels;
  std::optional<int> top_k;
  bool json = false;
};

struct BenchCommand {
  ModelFlags model;
  SessionOptions session;
  InputFlags inputs;
  int runs = 50;
  int warmup = 5;
  bool json = false;
};

struct InspectCommand {
  ModelFlags model;
  SessionOptions session;
  bool json = false;
};

void execute(const CompileCommand& command);
void execute(const RunCommand& command);
void execute(const BenchCommand& command);
void execute(const InspectCommand& command);

}  // namespace edgewise::cli
