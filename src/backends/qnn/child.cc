#include "backends/qnn/compiler.h"

#include "backends/qnn/library.h"
#include "base/platform/system.h"

namespace edgewise::qnn {
namespace {

constexpr const char* kOutput = "output";
/// Empty after a success. A child that dies does not write it.
constexpr const char* kFailure = "failure";

void record_outcome(const std::filesystem::path& folder, const std::function<void()>& work) {
  std::string failure;
  try {
    work();
  } catch (const std::exception& error) {
    failure = *error.what() == '\0' ? "it gave no reason" : error.what();
  }
  write_file(folder / kFailure, failure);
}

std::optional<std::string> text_of(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return std::nullopt;
  return std::string(read_file(path).text());
}

}  // namespace

ChildResult run_in_child(const std::filesystem::path& folder, const std::function<void()>& work) {
  std::unique_lock alone(Library::mutex());
  const platform::Fork child(folder / kOutput, [&] { record_outcome(folder, work); });
  alone.unlock();

  const std::string death = child.wait();
  ChildResult result{text_of(folder / kOutput).value_or(""),
                     text_of(folder / kFailure).value_or(death)};
  if (result.failure->empty()) result.failure.reset();
  return result;
}

}  // namespace edgewise::qnn
