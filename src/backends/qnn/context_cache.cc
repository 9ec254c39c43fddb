// An entry is a line that holds the format's version, the key and a checksum of the rest, and then
// an ONNX model with the context embedded. Qualcomm's loader never sees damaged bytes.
#include "backends/qnn/loaded_step.h"
#include "base/checksum.h"
#include "base/scratch_folder.h"
#include "base/stopwatch.h"

namespace edgewise::qnn {
namespace {

namespace fs = std::filesystem;

/// The sizes tell releases apart where the libraries come without a version.
std::string key_of(const Library& library, std::string_view model, std::string_view chip) {
  std::error_code ignored;
  return to_hex(
      checksum(fmt::format("{} {} {} {} {} {}", checksum(model), model.size(), chip,
                           library.versions, fs::file_size(library.installation.plugin(), ignored),
                           fs::file_size(library.installation.htp(), ignored))));
}

std::string header_of(std::string_view key, std::string_view context) {
  return fmt::format("edgewise-qnn-context 1 {} {}\n", key, to_hex(checksum(context)));
}

/// Does `work`, and turns its failure into a notice.
template <typename Work>
void attempt(const DeviceOptions& options, std::string_view otherwise, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    options.notify(fmt::format("dsp: {}: {}", otherwise, error.what()));
  }
}

}  // namespace

Owned<OrtSession> open_cached(const Library& library, std::string_view model,
                              const SessionSettings& settings, std::string_view chip,
                              const DeviceOptions& options) {
  constexpr std::string_view kNotKept = "the compiled context will not be cached";
  if (options.cache_folder.empty()) return library.open(model, settings);
  const std::string key = key_of(library, model, chip);
  const fs::path entry = options.cache_folder / (key + ".qnn");
  Owned<OrtSession> session(nullptr, library.api.ReleaseSession);
  std::error_code ignored;
  if (fs::exists(entry, ignored)) {
    attempt(options, fmt::format("rebuilding the cached context {}", entry.string()), [&] {
      const Bytes file = read_file(entry);
      const std::string_view context =
          file.text().substr(std::min(file.size, header_of(key, "").size()));
      require(!context.empty() && file.text().starts_with(header_of(key, context)),
              "it is damaged");
      session = library.open(context, settings);
    });
    if (session != nullptr) {
      options.notify(fmt::format("dsp: used the cached context {}", entry.string()));
      return session;
    }
  }

  fs::create_directories(options.cache_folder, ignored);
  std::optional<ScratchFolder> scratch;
  attempt(options, kNotKept, [&] { scratch.emplace(options.cache_folder); });
  if (!scratch) return library.open(model, settings);
  const fs::path context = scratch->path / "context.onnx";
  SessionSettings saving = settings;
  saving.session["ep.context_enable"] = "1";
  saving.session["ep.context_embed_mode"] = "1";
  saving.session["ep.context_file_path"] = context.string();
  const Stopwatch stopwatch;
  session = library.open(model, std::move(saving));
  attempt(options, kNotKept, [&] {
    const Bytes compiled = read_file(context);
    AtomicFile file(entry);
    file.write(header_of(key, compiled.text()));
    file.write(compiled.text());
    file.commit();
    options.notify(fmt::format("dsp: compiled a context in {:.1f} s, and cached it as {}",
                               stopwatch.milliseconds() / 1000, entry.string()));
  });
  return session;
}

}  // namespace edgewise::qnn
