// The .ewm file: a portable graph with its weights, and plans that are ready to run.
#pragma once

#include <map>

#include "edgewise/compile.h"
#include "graph/graph.h"
#include "program/weight.h"

namespace edgewise::container {

namespace fb {
struct Container;
}

/// What a container records about its making. A plan that is rebuilt follows it too.
struct Settings {
  ImageSettings image;
  bool as_written = false;
  bool prefer_size = false;
  /// Tells graphs of different structure apart.
  uint64_t fingerprint = 0;
  /// The list that sessions use by default.
  std::vector<std::string> runtimes;
  int64_t memory_limit = 0;
  /// Those that were stated. The graph has them already.
  TensorLayouts input_layouts;
};

/// What a container holds in place of a graph if shapes are open or depend on data.
struct Source {
  /// The ONNX model under the empty name, and its external data under their paths.
  using Files = std::map<std::string, Bytes>;

  /// With kDynamic for open dimensions.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Of each plan; see Settings::fingerprint.
  std::vector<uint64_t> fingerprints;
};

/// Writes the file whole or not at all. A constant that a plan only rearranges is stored once.
void write(const std::filesystem::path& path, const Graph& graph, std::span<const Plan> plans,
           const Settings& settings);

/// The same with a source. Weights that are still views of `files` are stored once.
void write(const std::filesystem::path& path, const Source& source, const Source::Files& files,
           std::span<const Plan> plans, const Settings& settings);

/// Whether `file` starts as a container does.
bool has_magic(const Bytes& file);

/// Reads a container in place. Each part is checked when it is asked for; failures throw Error.
class Reader {
 public:
  /// `file` must start on a multiple of 64.
  explicit Reader(Bytes file);

  Settings settings() const;
  std::vector<Target> targets() const;
  /// The plan for targets()[index]. Its weights point into the file.
  Program program(size_t index) const;
  /// Its inputs alone, which costs no check of the weights.
  std::vector<TensorInfo> inputs(size_t index) const;
  /// If there is one, graph() is empty.
  std::optional<Source> source() const;
  /// Requires a source. The files are put together in memory.
  Source::Files source_files() const;
  /// The caller has yet to verify its nodes.
  Graph graph() const;
  /// Throws unless all weights are still those that the file held when it was opened.
  void verify_sections() const;

 private:
  Bytes section(uint32_t index) const;

  Bytes file_;
  Bytes metadata_;
  const fb::Container* root_;
};

}  // namespace edgewise::container
