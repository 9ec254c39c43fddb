#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace edgewise {

/// How one tensor is stored: real = (stored - zero_point) * scale, where stored is unsigned and
/// runs from 0 to 2^bits - 1. A signed type is shifted to fit, so its 0 is 2^(bits - 1) here.
struct Encoding {
  int bits = 8;
  /// The tensor stays float, and has no scales.
  bool is_float = false;
  bool is_symmetric = false;
  /// One pair in all, or one for each output channel.
  std::vector<double> scales;
  std::vector<int64_t> zero_points;

  bool operator==(const Encoding&) const = default;
};

/// The contents of an AIMET or QAIRT encodings file, by the names of an ONNX model's tensors.
struct Encodings {
  std::map<std::string, Encoding, std::less<>> activations;
  std::map<std::string, Encoding, std::less<>> parameters;

  bool operator==(const Encodings&) const = default;
};

/// Reads any version of the format. Errors name the file and the tensor.
Encodings read_encodings(const std::filesystem::path& path);

/// Writes version 0.6.1, which every release of QAIRT reads. The file appears whole or not at all.
void write_encodings(const std::filesystem::path& path, const Encodings& encodings);

}  // namespace edgewise
