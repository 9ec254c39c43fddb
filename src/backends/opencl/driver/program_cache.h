#pragma once

#include <filesystem>
#include <map>

#include "backends/opencl/driver/context.h"

namespace edgewise::opencl {

/// Builds each distinct source once for a device, and keeps the result in a folder for the next
/// process. One thread uses it at a time.
class ProgramCache {
 public:
  struct Entry {
    Handle<cl_program> program;
    /// Whether it was built from its source, and save() has not seen it yet.
    bool fresh = false;
  };

  /// An empty `folder` means memory alone.
  ProgramCache(const Context& context, std::filesystem::path folder)
      : context_(context), folder_(std::move(folder)) {}

  /// Throws DeviceFailure if the source does not build.
  const Entry& get(const std::string& source);

  /// Writes the fresh programs to the folder. Some drivers finish compiling a kernel only when it
  /// is first run, so they should have run. A failure is only a notice.
  void save();

  /// What happened since the last call, in sentences.
  std::vector<std::string> take_notices();

 private:
  /// All that a binary depends on.
  std::string key_of(const std::string& source) const;
  std::filesystem::path path_of(const std::string& key) const;
  Handle<cl_program> read(const std::string& key);
  void write(const std::string& key, cl_program program) const;
  void build(cl_program program) const;

  const Context& context_;
  std::filesystem::path folder_;
  std::map<std::string, Entry> entries_;  ///< By key.
  int64_t read_ = 0;
  int64_t built_ = 0;
  /// Of the files that were there, but of no use.
  int64_t rejected_ = 0;
  std::string first_rejection_;
  std::string write_failure_;
};

}  // namespace edgewise::opencl
