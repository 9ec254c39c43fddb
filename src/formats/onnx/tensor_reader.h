// Reads TensorProto messages, wherever their data is.
#pragma once

#include "formats/onnx/model.h"
#include "formats/onnx/wire.h"

namespace edgewise::onnx {

/// Where the data of one model's tensors comes from.
struct DataSources {
  Bytes file;
  std::filesystem::path folder;
  FileLoader load;
  /// Those that were read so far, by their path from `folder`.
  std::map<std::string, Bytes> external_files;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
  int64_t element_type;  ///< As the file has it.
};

NamedTensor read_tensor(Message message, DataSources& sources);
/// Reads a SparseTensorProto, and gives it dense.
NamedTensor read_sparse_tensor(Message message, DataSources& sources);

}  // namespace edgewise::onnx
