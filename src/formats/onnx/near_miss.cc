#include "formats/onnx/near_miss.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <span>

#include "formats/onnx/wire.h"

namespace edgewise::onnx {
namespace {

using namespace std::string_view_literals;

struct NearMiss {
  std::string_view what;
  std::string_view cure;
};

/// Bytes that tell a format, and the offset at which they are.
struct Signature {
  std::string_view bytes;
  NearMiss kind;
  size_t offset = 0;
};

constexpr std::string_view kGiveTheSource = "give the .onnx model that it was made from";
constexpr std::string_view kExportTheSource = "export the model that it was made from to ONNX";
constexpr std::string_view kExportFromTorch =
    "load the model in PyTorch and export it with `torch.onnx.export`";
constexpr std::string_view kUnpack = "unpack it, and give the .onnx model inside";
constexpr std::string_view kGiveTheModelFirst = "give the model first, and its inputs with --input";

constexpr NearMiss kLfsPointer{"a Git LFS pointer", "run `git lfs pull`"};
constexpr NearMiss kWebPage{"an HTML page",
                            "the download failed or fetched the page about the file, so download "
                            "the raw file"};
constexpr NearMiss kTorchCheckpoint{"a PyTorch checkpoint", kExportFromTorch};
constexpr NearMiss kDlc{"a Qualcomm DLC", kGiveTheSource};
constexpr NearMiss kTensorRt{"a TensorRT engine", kGiveTheSource};
constexpr NearMiss kCoreMlPackage{"a Core ML package", kExportTheSource};
constexpr NearMiss kSavedModel{
    "a TensorFlow SavedModel",
    "convert it with `python -m tf2onnx.convert --saved-model FOLDER --output model.onnx`"};
constexpr std::string_view kConvertKeras = "load the model in Keras and convert it with tf2onnx";

constexpr Signature kPointers[] = {
    {"version https://git-lfs", kLfsPointer},
    {"version https://hawser", kLfsPointer},
    {"/annex/objects/", {"a git-annex pointer", "run `git annex get`"}},
};

constexpr Signature kFlatBuffers[] = {
    {"ORTM", {"a model in ONNX Runtime's own .ort format", kGiveTheSource}, 4},
    {"TFL3",
     {"a TensorFlow Lite (TFLite, LiteRT) model",
      "convert it with `python -m tf2onnx.convert --tflite FILE --output model.onnx`"},
     4},
    {"ET12", {"an ExecuTorch program", kExportFromTorch}, 4},
    {"PTMF", {"a PyTorch Mobile model", kExportFromTorch}, 4},
};

constexpr Signature kSignatures[] = {
    // The number that torch.save pickles first, with and without a frame of protocol 4 before it.
    {"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", kTorchCheckpoint, 2},
    {"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", kTorchCheckpoint, 11},
    {"GGUF", {"a GGUF model", kExportTheSource}},
    {"\x89HDF\r\n\x1a\n", {"an HDF5 file, such as a Keras model", kConvertKeras}},
    {"ptrt", kTensorRt},
    {"ftrt", kTensorRt},
    {"7767517", {"an ncnn model", kGiveTheSource}},
    {"RKNN", {"an RKNN model", kGiveTheSource}},
    {"\x1f\x8b", {"a gzip archive", kUnpack}},
    {"BZh", {"a bzip2 archive", kUnpack}},
    {"\xfd\x37zXZ", {"an xz archive", kUnpack}},
    {"\x28\xb5\x2f\xfd", {"a Zstandard archive", kUnpack}},
    {"7z\xbc\xaf\x27\x1c", {"a 7-Zip archive", kUnpack}},
    {"ustar\0"sv, {"a tar archive", kUnpack}, 257},
    {"ustar  \0"sv, {"a tar archive", kUnpack}, 257},
    {"\x93NUMPY", {"a NumPy array", kGiveTheModelFirst}},
    {"\x89PNG", {"a PNG image", kGiveTheModelFirst}},
    {"\xff\xd8\xff", {"a JPEG image", kGiveTheModelFirst}},
    {"\177ELF",
     {"a program or a shared library", "give the .onnx model; --plugin loads a plug-in"}},
};

/// Zip archives, by a part of the name of one member. The first that matches decides.
constexpr Signature kZipMembers[] = {
    {"dlc.metadata", kDlc},
    {"model.params", kDlc},
    {"/constants.pkl", {"a PyTorch TorchScript model", kExportFromTorch}},
    {"archive_format", {"a PyTorch exported program", kExportFromTorch}},
    {"data.pkl", kTorchCheckpoint},
    {"model.weights.h5", {"a Keras model", kConvertKeras}},
    {"/model.mlmodel", {"a zip archive of a Core ML package", kExportTheSource}},
    {".npy", {"a zip archive of NumPy arrays", kExportTheSource}},
};

/// Folders, by a file that they hold.
constexpr Signature kFolderMembers[] = {
    {"Data/com.apple.CoreML", kCoreMlPackage},
    {"coremldata.bin", {"a compiled Core ML model", kExportTheSource}},
    {"saved_model.pb", kSavedModel},
};

using Verdict = std::optional<NearMiss>;

bool has_word(std::string_view text, std::string_view word) {
  return text.find(word) != std::string_view::npos;
}

Verdict by_signature(std::string_view file, std::span<const Signature> signatures) {
  for (const auto& [bytes, kind, offset] : signatures) {
    if (offset <= file.size() && file.substr(offset).starts_with(bytes)) return kind;
  }
  return {};
}

/// The start of a text in lower case, without a byte-order mark or leading space.
std::string opening_of(std::string_view file) {
  constexpr size_t kLength = 512;
  std::string text(file.substr(file.starts_with("\xef\xbb\xbf") ? 3 : 0, kLength));
  text.erase(0, text.find_first_not_of(" \t\r\n"));
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

Verdict as_placeholder(std::string_view file) {
  const std::string text = opening_of(file);
  if (text.starts_with('<') && (has_word(text, "<!doctype html") || has_word(text, "<html"))) {
    return kWebPage;
  }
  if (text.starts_with("<?xml") && has_word(text, "<error>")) {
    return NearMiss{"a server's error message in XML", "read it, and download the file again"};
  }
  return by_signature(text, kPointers);
}

Verdict as_flatbuffer(std::string_view file) {
  // The offset of the root table comes first, and is small. An ONNX model has the length of its
  // producer's name in the last of those bytes, and that name where the identifier would be.
  return file.size() >= 8 && file[3] == '\0' ? by_signature(file, kFlatBuffers) : Verdict();
}

Verdict as_zip(std::string_view file) {
  if (!file.starts_with("PK\x03\x04")) return {};
  // The directory of members ends the archive. An archive that was cut short has only the names in
  // front of each member's data.
  constexpr size_t kReach = 1 << 20, kFirstName = 256;
  const std::string_view tail = file.substr(file.size() - std::min(file.size(), kReach));
  const std::string_view directory = tail.substr(std::min(tail.find("PK\x01\x02"), tail.size()));
  for (const Signature& member : kZipMembers) {
    if (has_word(directory, ".onnx")) break;
    if (has_word(directory, member.bytes) || has_word(file.substr(0, kFirstName), member.bytes)) {
      return member.kind;
    }
  }
  return NearMiss{"a zip archive", kUnpack};
}

/// It starts with the length of a JSON object, and that object.
Verdict as_safetensors(std::string_view file) {
  uint64_t length = 0;
  if (file.size() <= sizeof(length) || file[sizeof(length)] != '{') return {};
  std::memcpy(&length, file.data(), sizeof(length));
  constexpr uint64_t kLongestHeader = 100'000'000;
  if (length > kLongestHeader) return {};
  return NearMiss{"a safetensors file of weights alone", kExportFromTorch};
}

Verdict as_pickle(std::string_view file) {
  if (file.size() < 2 || file[0] != '\x80' || file[1] < 2 || file[1] > 5) return {};
  return NearMiss{"a Python pickle, such as a PyTorch checkpoint",
                  "load the model in its framework and export it to ONNX"};
}

Verdict as_text(std::string_view file) {
  const std::string text = opening_of(file);
  if (text.starts_with('<') && has_word(text, "<net ")) {
    return NearMiss{"an OpenVINO model", kGiveTheSource};
  }
  if (text.starts_with("ir_version:") || (text.starts_with('<') && has_word(text, "ir_version:")) ||
      (text.starts_with('{') && has_word(text, "\"ir_version\""))) {
    return NearMiss{"ONNX written as text", "save it in binary with `onnx.save`, as NAME.onnx"};
  }
  if (text.starts_with('{') && has_word(text, "\":")) {
    return NearMiss{"JSON, such as a configuration, a profile or a server's error message",
                    "give the .onnx model"};
  }
  return {};
}

/// The numbers of the fields of a protobuf message. Empty if `bytes` are no whole message.
std::set<uint32_t> fields_of(std::string_view bytes) {
  std::set<uint32_t> fields;
  try {
    for (Message message(bytes); message.next(); message.skip()) fields.insert(message.field());
  } catch (const protozero::exception&) {
    fields.clear();
  }
  return fields;
}

/// Whether the first `field` of a whole message is a message with the field 1, and not a name.
bool nests_a_message(std::string_view bytes, uint32_t field) {
  try {
    for (Message message(bytes); message.next(); message.skip()) {
      if (message.field() == field) return fields_of(message.bytes()).contains(1);
    }
  } catch (const protozero::exception&) {
    return false;
  }
  return false;
}

/// Protobuf has no signatures, so the numbers of the outermost fields have to tell.
Verdict as_other_protobuf(std::string_view file) {
  const std::set<uint32_t> fields = fields_of(file);
  if (!fields.contains(1) && !fields.contains(2)) return {};
  const uint32_t last = *fields.rbegin();
  // A version, a description, and the model under a number for its type.
  if (last >= 200 && nests_a_message(file, 2)) return NearMiss{"a Core ML model", kExportTheSource};
  // A version and the meta graphs.
  if (last == 2 && nests_a_message(file, 2)) return kSavedModel;
  // The nodes, and then at most functions, versions and debug information.
  if (last <= 5 && nests_a_message(file, 1)) {
    return NearMiss{"a TensorFlow graph", "convert it with `python -m tf2onnx.convert --graphdef`"};
  }
  // A type and raw data.
  if (last == 9 && fields.contains(2)) {
    return NearMiss{"a single ONNX tensor, such as a test input", "give the .onnx model"};
  }
  return {};
}

void refuse_as(const Verdict& verdict, std::string_view expected) {
  if (verdict) fail("it is {}, not {}; {}", verdict->what, expected, verdict->cure);
}

constexpr std::string_view kAnyModel = "an ONNX model or an Edgewise container";

}  // namespace

bool looks_like_model(std::string_view file) {
  const std::set<uint32_t> fields = fields_of(file);
  return fields.contains(1) && fields.contains(7);
}

void refuse_placeholder(std::string_view file) { refuse_as(as_placeholder(file), "the weights"); }

void refuse_near_miss(std::string_view file) {
  if (looks_like_model(file)) return;  // Whatever its names and weights happen to spell.
  refuse_as(by_signature(file, kSignatures), kAnyModel);
  for (const auto test : {as_flatbuffer, as_zip, as_safetensors, as_placeholder, as_text, as_pickle,
                          as_other_protobuf}) {
    refuse_as(test(file), kAnyModel);
  }
}

void refuse_model_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) return;
  for (const Signature& member : kFolderMembers) {
    if (std::filesystem::exists(path / member.bytes, ignored)) refuse_as(member.kind, kAnyModel);
  }
}

}  // namespace edgewise::onnx
