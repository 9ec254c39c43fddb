#include "formats/data/output_folder.h"

#include <algorithm>
#include <string>
#include <system_error>

#include "base/error.h"
#include "base/shape.h"
#include "formats/data/npy.h"

namespace edgewise {
namespace {

/// File systems allow 255 bytes, which must also hold the position and the extension.
constexpr size_t kMaxNameBytes = 200;

bool is_ordinary_folder(std::string_view name) {
  // A folder with an extension of ours could be in the way of another tensor's file.
  return !name.empty() && name != "." && name != ".." && !name.ends_with(".raw") &&
         !name.ends_with(".npy");
}

bool is_ordinary(std::string_view name) {
  const auto is_reserved = [](unsigned char c) { return c < ' ' || c == '\\' || c == '~'; };
  if (name.size() > kMaxNameBytes || std::any_of(name.begin(), name.end(), is_reserved)) {
    return false;
  }
  for (size_t slash = name.find('/'); slash != std::string_view::npos; slash = name.find('/')) {
    if (!is_ordinary_folder(name.substr(0, slash))) return false;
    name.remove_prefix(slash + 1);
  }
  return !name.empty() && !name.starts_with('.');  // It would be a hidden file.
}

std::string simplified(std::string_view name) {
  const auto is_unsafe = [](char c) {
    return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9');
  };
  std::string safe(name.substr(0, kMaxNameBytes));
  std::replace_if(safe.begin(), safe.end(), is_unsafe, '_');
  return safe;
}

}  // namespace

std::filesystem::path tensor_file_name(std::string_view name, size_t position,
                                       TensorFormat format) {
  const std::string_view extension = format == TensorFormat::kNpy ? "npy" : "raw";
  if (is_ordinary(name)) return fmt::format("{}.{}", name, extension);
  return fmt::format("{}~{}.{}", simplified(name), position, extension);
}

OutputFolder::OutputFolder(std::filesystem::path folder, TensorFormat format)
    : folder_(std::move(folder)), format_(format) {}

OutputFolder::~OutputFolder() {
  files_.clear();
  std::error_code ignored;  // A folder that holds anything is not removed.
  for (; !created_.empty(); created_.pop_back()) std::filesystem::remove(created_.back(), ignored);
}

std::filesystem::path OutputFolder::add(const TensorView& tensor) {
  const TensorType type{tensor.dtype, Shape(tensor.shape)};
  std::filesystem::path path = folder_ / tensor_file_name(tensor.name, files_.size(), format_);
  create_folders(path.parent_path());
  AtomicFile& file = files_.emplace_back(path);
  if (format_ == TensorFormat::kNpy) {
    file.write(in_context(path.string(), [&] { return npy_header(type); }));
  }
  file.write(std::span(static_cast<const std::byte*>(tensor.data), type.bytes()));
  return path;
}

void OutputFolder::commit() {
  for (AtomicFile& file : files_) file.commit();
  created_.clear();
}

void OutputFolder::create_folders(const std::filesystem::path& folder) {
  std::filesystem::path partial;
  for (const std::filesystem::path& part : folder) {
    partial /= part;
    std::error_code error;
    if (std::filesystem::create_directory(partial, error)) created_.push_back(partial);
    require(!error, "{}: cannot create the folder: {}", partial.string(), error.message());
  }
}

}  // namespace edgewise
