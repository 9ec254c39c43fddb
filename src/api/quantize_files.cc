#include "api/quantize_files.h"

#include "api/model_file.h"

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

void check_quantize_files(const fs::path& model, const fs::path& output,
                          const QuantizeOptions& options, const fs::path& page,
                          const fs::path& list) {
  const ModelFile file = in_context(model.string(), [&] { return ModelFile(model, {}); });
  const std::array outputs = {output, page, options.encodings_out};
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
