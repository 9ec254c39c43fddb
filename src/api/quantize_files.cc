#include "api/quantize_files.h"

#include "api/export_job.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;

/// The files need not exist yet.
bool are_same(const fs::path& a, const fs::path& b) {
  if (a.empty() || b.empty()) return false;
  std::error_code ignored;
  const auto resolved = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  return fs::equivalent(a, b, ignored) || (!resolved(a).empty() && resolved(a) == resolved(b));
}

}  // namespace

fs::path encodings_file(const fs::path& output, const QuantizeOptions& options) {
  const bool is_implied =
      options.encodings_out.empty() && options.target == "htp" && output.extension() != ".ewm";
  return is_implied ? beside(output, ".onnx", ".encodings.json") : options.encodings_out;
}

void check_quantize_files(const fs::path& model, const fs::path& output,
                          const QuantizeOptions& options, const fs::path& page,
                          const fs::path& list) {
  const ModelFile file = in_context(model.string(), [&] { return ModelFile(model, {}); });
  check_quantize_files(file, model, output, options, page, list);
}

void check_quantize_files(const ModelFile& file, const fs::path& model, const fs::path& output,
                          const QuantizeOptions& options, const fs::path& page,
                          const fs::path& list) {
  const std::array outputs = {output, page, encodings_file(output, options)};
  for (const fs::path& path : outputs) {
    const auto is_it = [&](const fs::path& other) { return are_same(path, other); };
    require(!is_it(model), "{}: the output is the model itself; name another file", path.string());
    require(!is_it(list) && !is_it(options.overrides) && !is_it(options.encodings_in),
            "{}: the output is one of the inputs; name another file", path.string());
    require(std::ranges::count_if(outputs, is_it) <= 1, "{}: it is named for two outputs",
            path.string());
    file.check_output(path);
  }
}

}  // namespace edgewise
