#include "edgewise/file_guard.h"

#include "base/platform/files.h"
#include "base/platform/shared_library.h"
#include "compiler/model_file.h"
#include "formats/data/text_file.h"
#include "formats/decoder/folder.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;

/// Absolute, with all links followed as far as it exists, and without a slash at its end.
fs::path fully_resolved(const fs::path& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  fs::path result = fs::weakly_canonical(absolute, error);
  if (error) result = absolute;  // Opening it will fail too, and say why.
  return result.has_filename() ? result : result.parent_path();
}

[[noreturn]] void refuse_output(const fs::path& output, std::string_view reason) {
  fail<InputError>("{}: {}; name another output", output.string(), reason);
}

struct NamedFormat {
  /// Each ends in a space. The first is the usual one.
  std::string_view extensions;
  std::string_view description;
  /// The command that writes such a file, if there is one.
  std::string_view command;
  /// Set for the formats that an output can have.
  std::optional<FileFormat> format;
};

constexpr std::string_view kPlainText = "plain text";
constexpr std::string_view kExportForApple = "`edgewise export --target ane -o NAME.mlpackage`";

constexpr NamedFormat kNamedFormats[] = {
    {".ewm ", "an Edgewise container", "`edgewise compile` or `edgewise quantize`",
     FileFormat::kContainer},
    {".onnx ", "an ONNX model", "`edgewise export --target htp` or `edgewise quantize`",
     FileFormat::kOnnx},
    {".mlpackage ", "a Core ML package", kExportForApple, FileFormat::kCoreMl},
    {".json ", "JSON", {}, FileFormat::kJson},
    {".csv ", "a CSV table", "`edgewise report --csv`", FileFormat::kCsv},
    {".html .htm ", "an HTML page", "`edgewise report --html`", FileFormat::kHtml},
    {".dlc ", "a Qualcomm DLC",
     "`edgewise export --target htp --compiler on -o NAME.onnx`, which also writes NAME.dlc"},
    {".mlmodel .mlmodelc ", "a Core ML model that is no package", kExportForApple},
    {".ort ", "an ONNX Runtime model"},
    {".onnxtxt .onnxtext .onnxjson .textproto .txtpb .pbtxt .prototxt ", "a model as text"},
    {".tflite .lite .litertlm ", "a TensorFlow Lite model"},
    {".pb ", "a TensorFlow model"},
    {".keras .h5 .hdf5 ", "a Keras or HDF5 file"},
    {".pt .pth .pt2 .ptl .torchscript .ckpt ", "a PyTorch model or a checkpoint"},
    {".pte ", "an ExecuTorch program"},
    {".safetensors ", "a safetensors file"},
    {".gguf .ggml ", "a GGUF model"},
    {".engine .plan .trt ", "a TensorRT engine"},
    {".mnn .ncnn .param .rknn .hef .xmodel .kmodel .pdmodel .caffemodel .armnn .vmfb ",
     "a model for another runtime"},
    {".xml ", "XML, such as an OpenVINO model"},
    {".pkl .pickle .joblib ", "a Python pickle"},
    {".npy .npz ", "NumPy data"},
    {".raw ", "a raw tensor"},
    {".jpg .jpeg .jfif .png .bmp .webp .gif .tif .tiff .svg ", "an image"},
    {".zip .tar .gz .tgz .bz2 .xz .zst .7z ", "an archive"},
    {".so .a .dll .dylib .exe .apk .aar ", "a library or a program"},
    {".py .c .cc .cpp .h .js .sh ", "source code"},
    {".yaml .yml .toml ", "YAML or TOML"},
    {".tsv ", "a table with tabs"},
    {".pdf .md .docx .xls .xlsx .ods ", "a document or a spreadsheet"},
    {".txt .log ", kPlainText},
};

/// Null if the name says nothing.
const NamedFormat* format_named_by(const fs::path& path) {
  // Not extension(), which finds none in ".dlc" and in "model.mlpackage/".
  const std::string name = (path.has_filename() ? path : path.parent_path()).filename().string();
  const size_t dot = name.rfind('.');
  if (dot == std::string::npos) return nullptr;
  const std::string extension = lower_case(name.substr(dot)) + ' ';
  const auto* found = std::ranges::find_if(kNamedFormats, [&](const NamedFormat& each) {
    return each.extensions.find(extension) != std::string_view::npos;
  });
  return found == std::end(kNamedFormats) ? nullptr : found;
}

void check_extension(const fs::path& path, FileFormat format) {
  const NamedFormat* said = format_named_by(path);
  const bool is_text =
      format == FileFormat::kJson || format == FileFormat::kCsv || format == FileFormat::kHtml;
  if (said == nullptr || said->format == format || (is_text && said->description == kPlainText)) {
    return;
  }
  const NamedFormat& written = *std::ranges::find(kNamedFormats, format, &NamedFormat::format);
  fail<InputError>("{}: the name says {}, but the output is {}; end the name in {}{}{}",
                   path.string(), said->description, written.description,
                   written.extensions.substr(0, written.extensions.find(' ')),
                   said->command.empty() ? "" : ", or use ", said->command);
}

}  // namespace

bool is_named_as(const fs::path& path, FileFormat format) {
  const NamedFormat* said = format_named_by(path);
  return said != nullptr && said->format == format;
}

FileGuard::Identity FileGuard::identity_of(const fs::path& resolved) {
  fs::path existing = resolved;
  std::optional<platform::FileStatus> status;
  while (!(status = platform::status_of(existing)) && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  if (!status) status.emplace();
  return {status->device, status->number, resolved.lexically_relative(existing).string()};
}

bool FileGuard::is_loaded_library(const Identity& identity) {
  return std::ranges::any_of(platform::loaded_libraries(), [&](const fs::path& library) {
    return library.is_absolute() && identity_of(library) == identity;
  });
}

void FileGuard::reads(const fs::path& path, std::string_view role) {
  if (path.empty()) return;
  std::string reason = fmt::format("it is {}", role);
  for (fs::path part = fully_resolved(path); part.has_relative_path(); part = part.parent_path()) {
    const Identity identity = identity_of(part);
    if (const auto output = outputs_.find(identity); output != outputs_.end()) {
      refuse_output(output->second, reason);
    }
    inputs_.emplace(identity, reason);
    reason = fmt::format("it holds {}, which is {}", path.string(), role);
  }
}

void FileGuard::reads_model(const fs::path& path, std::span<const fs::path> weights) {
  reads(path, "the model itself");
  for (const fs::path& file : weights) reads(file, "a file that holds the model's weights");
}

void FileGuard::check_replaceable(const fs::path& path) const {
  const Identity identity = identity_of(fully_resolved(path));
  if (const auto input = inputs_.find(identity); input != inputs_.end()) {
    refuse_output(path, input->second);
  }
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored) && is_loaded_library(identity)) {
    refuse_output(path, "it is a plug-in or another library that is in use");
  }
}

void FileGuard::writes(const fs::path& path) {
  if (path.empty()) return;
  check_replaceable(path);
  if (!outputs_.emplace(identity_of(fully_resolved(path)), path).second) {
    refuse_output(path, "it is named for two outputs");
  }
}

void FileGuard::writes(const fs::path& path, FileFormat format) {
  writes(path);
  check_extension(path, format);
  std::error_code ignored;
  if (!fs::is_symlink(path.has_filename() ? path : path.parent_path(), ignored)) return;
  in_context(path.string() + " is a link",
             [&] { check_extension(fs::canonical(path, ignored), format); });
}

std::vector<fs::path> weight_files(const fs::path& path) {
  return in_context<InvalidModelError>(path.string(), [&] {
    if (is_decoder_folder(path)) {
      DecoderFolder folder = read_decoder_folder(fs::absolute(path));
      std::ranges::move(weight_files(folder.model), std::back_inserter(folder.files));
      folder.files.push_back(folder.model);
      return folder.files;
    }
    const Bytes file = map_model(path);
    if (container::has_magic(file)) return std::vector<fs::path>();
    return onnx::read_model(file, fs::absolute(path).parent_path()).external_files;
  });
}

}  // namespace edgewise
