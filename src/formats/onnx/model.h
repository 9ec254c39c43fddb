#pragma once

#include "base/attributes.h"
#include "base/file.h"
#include "base/tensor.h"

/// An ONNX file, as written.
namespace edgewise::onnx {

using Tensors = std::map<std::string, Tensor, std::less<>>;

/// The element types that are packed two to a byte in a file, and held as uint8 and int8 here.
inline constexpr int64_t kUint4 = 21;
inline constexpr int64_t kInt4 = 22;
inline bool is_4_bit(int64_t element_type) {
  return element_type == kUint4 || element_type == kInt4;
}

/// An element type that holds quantized values.
struct QuantizedType {
  /// NaN becomes the lowest value.
  double saturate(double x) const { return x > lowest ? std::min(x, highest) : lowest; }

  int64_t code;
  DType dtype;
  int bits;
  double lowest;
  double highest;
};

inline constexpr QuantizedType kQuantizedTypes[] = {
    {kUint4, DType::kUint8, 4, 0, 15},
    {kInt4, DType::kInt8, 4, -8, 7},
    {2, DType::kUint8, 8, 0, UINT8_MAX},
    {3, DType::kInt8, 8, INT8_MIN, INT8_MAX},
    {4, DType::kUint16, 16, 0, UINT16_MAX},
    {5, DType::kInt16, 16, INT16_MIN, INT16_MAX},
    {6, DType::kInt32, 32, INT32_MIN, INT32_MAX},
};

/// Limits that are far above any real model.
inline constexpr int64_t kMaxNodes = 250'000;
inline constexpr size_t kMaxNesting = 32;

struct Model;

struct Node {
  std::string name;  ///< Made up from the operator and its position if the file has none.
  std::string op;
  std::string domain;  ///< Empty for ONNX's own.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  Tensors tensor_attributes;
  std::map<std::string, std::vector<std::string>, std::less<>> text_lists;
  /// Branches and loop bodies, by the name of their attribute.
  std::map<std::string, std::shared_ptr<const Model>, std::less<>> graphs;
  /// In a function: attributes that take the value of one of the caller's, and its name.
  std::map<std::string, std::string> references;
  /// The tensor attributes that have a 4-bit element type in the file, with that type.
  std::map<std::string, int64_t, std::less<>> packed;
  /// The names of attributes whose type cannot be read, such as lists of tensors.
  std::vector<std::string> unreadable;
};

/// For each attribute, "tensor", "texts", "graph" or "reference", or else nothing.
using AttributeTypes = std::map<std::string, std::string_view, std::less<>>;
AttributeTypes attribute_types(const Node& node);

/// "Conv", or with another domain than ONNX's own "com.microsoft.QGemm".
inline std::string full_op(const Node& node) {
  return node.domain.empty() ? node.op : node.domain + '.' + node.op;
}

/// A graph input or output.
struct Declaration {
  std::string name;
  int64_t element_type = 0;
  /// With kDynamic for open sizes. Absent if not even the rank is given.
  std::optional<Shape> shape;
};

/// A model, or else a branch, a loop body or a function within one.
struct Model {
  int64_t opset = 0;
  /// Those of other domains than ONNX's own.
  std::map<std::string, int64_t, std::less<>> other_opsets;
  std::vector<Node> nodes;
  Tensors initializers;
  /// The constants that have a 4-bit element type in the file, with that type.
  std::map<std::string, int64_t, std::less<>> packed;
  std::vector<Declaration> inputs;  ///< Less those that have an initializer.
  /// Those that have one. It is their value unless a run gives another.
  std::vector<Declaration> optional_inputs;
  std::vector<Declaration> outputs;
  std::vector<std::filesystem::path> external_files;
  /// By full_op().
  std::map<std::string, std::shared_ptr<const Model>, std::less<>> functions;
  /// Of a function: holds the attributes that a caller may leave out.
  Node defaults;
  /// Of a function: the names of its other attributes.
  std::vector<std::string> parameters;
};

/// Gets the bytes of an external data file: map_file or read_file.
using FileLoader = std::function<Bytes(const std::filesystem::path&)>;

/// Parses `file`. Weights point into it, or into external data files within `folder`.
Model read_model(const Bytes& file, const std::filesystem::path& folder,
                 const FileLoader& load = map_file);

/// The bytes of a file, for a model of fixed shapes whose nodes are ONNX's own and have no
/// subgraphs or lists of text.
std::string write_model(const Model& model);

}  // namespace edgewise::onnx
