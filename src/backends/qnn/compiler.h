// Qualcomm's own compiler, which needs no device. It comes with the optional extra "qnn".
#pragma once

#include "base/file.h"
#include "edgewise/export.h"

namespace edgewise::qnn {

bool is_installed();
/// Throws a DeviceError that says how to install it, unless it is there.
void require_installed();

struct Compilation {
  ExportVariant::Compiled figures;
  /// If it is accepted: the context, which a device loads without compiling, and an ONNX model of
  /// one EPContext node. That expects `binary` in its own folder, as STEM_qnn.bin.
  Bytes binary;
  Bytes model;
  /// "QAIRT 2.51.0, ONNX Runtime 1.32.0".
  std::string versions;
};

// Both take the bytes of an ONNX model that has fixed shapes and no external data, and a chip's
// htp::Soc::model. They work in a child process, and throw a DeviceError if the compiler is not
// installed, fails or crashes.

/// Rejected nodes are a result, and no failure. `stem` is a file name, with no folder.
Compilation compile(std::string_view model, int soc_model, const std::string& stem);
/// The model in SNPE's format. It must be one that compile() accepts.
Bytes to_dlc(std::string_view model, int soc_model);

struct ChildResult {
  /// What it wrote to stdout and stderr.
  std::string output;
  /// What it threw, or how it died. Empty if it did neither.
  std::optional<std::string> failure;
};

/// Calls `work` in a forked process, so that its crashes, prints and memory are not ours. The child
/// leaves the files "output" and "failure" in `folder`.
ChildResult run_in_child(const std::filesystem::path& folder, const std::function<void()>& work);

}  // namespace edgewise::qnn
