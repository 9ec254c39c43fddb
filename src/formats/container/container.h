// The .ewm file: a portable graph with its weights, and plans that are ready to run.
#pragma once

#include "edgewise/compile.h"
#include "formats/decoder/settings.h"
#include "graph/graph.h"
#include "program/weight.h"

namespace edgewise::container {

static_assert(std::endian::native == std::endian::little, "containers are little-endian");

inline constexpr std::array<char, 8> kMagic = {'\x89', 'E', 'W', 'M', '\r', '\n', '\x1a', '\n'};
inline constexpr uint64_t kVersion = 3;

/// The start of the file. Sections follow, each on a multiple of 64, and the metadata ends it.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kVersion;
  uint64_t metadata_offset = 0;
  uint64_t metadata_size = 0;
  uint64_t metadata_checksum = 0;
};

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
  /// For each input that was compiled with open dimensions.
  Ranges ranges;
  /// Null unless it is a language model. Its graph is then open; see graph/decoder.h.
  std::shared_ptr<const DecoderSettings> decoder;
  CpuPrecision precision = CpuPrecision::kFloat32;
};

/// What a container holds in place of a graph if it has open sizes, or several stages or shapes.
struct Source {
  /// The ONNX model under the empty name, and its external data under their paths.
  using Files = std::map<std::string, Bytes>;

  /// With kDynamic for open dimensions.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Of each plan; see Settings::fingerprint.
  std::vector<uint64_t> fingerprints;
  Files files;
};

/// What tells a container's plans apart.
struct StoredPlan {
  Target target;
  std::vector<TensorInfo> inputs;
  uint64_t fingerprint = 0;
  StageLinks links;
  /// Null unless it is open.
  std::shared_ptr<Symbols> symbols;
};

/// Throws if an option asks a container for what only its .onnx model can give.
void check_options(const Settings& settings, bool as_written,
                   std::span<const std::string> extra_outputs);

/// Writes the file whole or not at all. A constant that a plan only rearranges is stored once, and
/// so are weights that are still views of the files of `source`. With that, `graph` is empty.
/// Transformed weights are stored as long as the file stays within twice the model's size, and the
/// rest are left to Program::untransformed.
void write(const std::filesystem::path& path, const Graph& graph, std::span<const Plan> plans,
           const Settings& settings, const Source* source = nullptr);

/// Throws if it is a language model, for those who take no such thing.
void refuse_decoder(const Settings& settings);

/// Whether `file` starts as a container does.
bool has_magic(const Bytes& file);

/// Reads a container in place. Each part is checked when it is asked for, and damage is an
/// InvalidModelError.
class Reader {
 public:
  /// `file` must start on a multiple of 64.
  explicit Reader(Bytes file);

  const Settings& settings() const { return settings_; }
  /// Those of the model, with kDynamic for open dimensions.
  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  const std::vector<StoredPlan>& plans() const { return plans_; }
  /// That of plans()[index]. Its weights point into the file, but for the untransformed ones.
  std::pair<Program, StageLinks> stage(size_t index) const;
  Program program(size_t index) const { return stage(index).first; }
  /// If so, graph() is empty.
  bool has_source() const;
  /// Requires a source. The files are put together in memory.
  Source::Files source_files() const;
  /// The caller has yet to verify its nodes.
  Graph graph() const;
  /// Throws unless all weights are still those that the file held when it was opened.
  void verify_sections() const;

 private:
  void read_contents();
  Bytes section(uint32_t index) const;

  Bytes file_;
  Bytes metadata_;
  const fb::Container* root_;
  Settings settings_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  std::vector<StoredPlan> plans_;
};

}  // namespace edgewise::container
