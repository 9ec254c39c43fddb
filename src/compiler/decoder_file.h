#pragma once

#include "compiler/model_file.h"
#include "formats/decoder/folder.h"

namespace edgewise {

/// The folder of a language model, or one .onnx model of it. Errors leave it to the caller to name
/// it.
class DecoderFile {
 public:
  /// See onnx::Context::keeps_blocks.
  explicit DecoderFile(const std::filesystem::path& path, bool keeps_blocks = true);

  const DecoderSettings& settings() const { return folder_.settings; }
  const ModelFile& model() const { return model_; }
  /// As decoder::canonicalize() and decoder::recognise() give them.
  const Graph& canonical() const { return canonical_; }
  const Graph& recognised() const { return recognised_; }

  /// Tells `files` what it has read.
  void add_to(FileGuard& files) const;

 private:
  void import(bool one_token, bool keeps_blocks);

  DecoderFolder folder_;
  ModelFile model_;
  Graph canonical_, recognised_;
};

/// A language model whose graph is ready to plan.
struct FinishedDecoder {
  /// `recognised` may have other weights than that of `file`.
  FinishedDecoder(const DecoderFile& file, const Graph& recognised);
  /// A container, or else what a DecoderFile takes.
  FinishedDecoder(const std::filesystem::path& path, const Bytes& file);

  Plan plan(const Backend& backend) const;
  /// With a plan for each of these instruction sets, or else for this machine's.
  void write(const std::filesystem::path& output, std::span<const std::string> cpus) const;

  Graph graph;
  container::Settings settings;
};

/// The part of compile() for language models.
void compile_decoder(const std::filesystem::path& model, const std::filesystem::path& output,
                     const CompileOptions& options);

}  // namespace edgewise
