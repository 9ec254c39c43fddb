#include "compiler/output_name.h"

#include <algorithm>
#include <optional>

#include "base/error.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;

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
  std::string extension = name.substr(dot) + ' ';
  for (char& c : extension) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  const auto* found = std::ranges::find_if(kNamedFormats, [&](const NamedFormat& each) {
    return each.extensions.find(extension) != std::string_view::npos;
  });
  return found == std::end(kNamedFormats) ? nullptr : found;
}

void check_one_name(const fs::path& path, FileFormat format) {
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

void check_output_name(const fs::path& path, FileFormat format) {
  check_one_name(path, format);
  std::error_code ignored;
  if (!fs::is_symlink(path.has_filename() ? path : path.parent_path(), ignored)) return;
  in_context(path.string() + " is a link",
             [&] { check_one_name(fs::canonical(path, ignored), format); });
}

}  // namespace edgewise
