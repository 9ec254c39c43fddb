#include "compiler/quantize_files.h"

#include "compiler/export_job.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;

void add_quantize_files(FileGuard& files, const fs::path& output, const QuantizeOptions& options) {
  files.reads(options.overrides, "the overrides file");
  files.reads(options.encodings_in, "the encodings file that is being read");
  files.writes(output, is_named_as(output, FileFormat::kContainer) ? FileFormat::kContainer
                                                                   : FileFormat::kOnnx);
  files.writes(encodings_file(output, options), FileFormat::kJson);
}

}  // namespace

fs::path encodings_file(const fs::path& output, const QuantizeOptions& options) {
  const bool is_implied = options.encodings_out.empty() && options.target == "htp" &&
                          !is_named_as(output, FileFormat::kContainer);
  return is_implied ? beside(output, ".onnx", ".encodings.json") : options.encodings_out;
}

void add_quantize_files(FileGuard& files, const fs::path& model, const fs::path& output,
                        const QuantizeOptions& options) {
  files.reads_model(model, weight_files(model));
  add_quantize_files(files, output, options);
}

FileGuard check_quantize_files(const fs::path& model, const fs::path& output,
                               const QuantizeOptions& options, const fs::path& page,
                               const fs::path& list) {
  FileGuard files;
  files.reads_model(model, weight_files(model));
  files.reads(list, "the input list");
  add_quantize_files(files, output, options);
  files.writes(page, FileFormat::kHtml);
  return files;
}

void check_quantize_files(const ModelFile& file, const fs::path& model, const fs::path& output,
                          const QuantizeOptions& options) {
  FileGuard files;
  files.reads_model(model, weight_files(file));
  add_quantize_files(files, output, options);
}

}  // namespace edgewise
