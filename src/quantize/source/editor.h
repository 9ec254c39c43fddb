// Reads and changes an ONNX model that has been through onnx::flatten(), so that a name is enough
// to find a node or a tensor in any of its graphs.
#pragma once

#include <set>

#include "formats/onnx/model.h"

namespace edgewise::quant {

class ModelIndex {
 public:
  struct Entry {
    const onnx::Node* node;
    const onnx::Model* graph;
  };

  /// `model` must outlive it.
  explicit ModelIndex(const onnx::Model& model);

  /// Each comes after the nodes that it reads from, and after those of its subgraphs.
  std::span<const Entry> nodes() const { return entries_; }
  /// The place of a node among those.
  size_t position(const std::string& node) const { return positions_.at(node); }
  const Entry& entry(const std::string& node) const { return entries_[position(node)]; }
  std::span<const Entry> readers(const std::string& tensor) const;
  /// Whether it is the output of some graph.
  bool is_output(const std::string& tensor) const { return outputs_.contains(tensor); }
  /// Empty unless it depends only on constants.
  std::optional<Tensor> constant(const std::string& tensor) const;

 private:
  void add(const onnx::Model& graph);

  int64_t opset_;
  std::vector<Entry> entries_;
  std::map<std::string, size_t> positions_;
  std::map<std::string, std::vector<Entry>> readers_;
  std::set<std::string> outputs_;
  /// The tensors that nodes compute from constants, until they are asked for.
  std::map<std::string, const onnx::Node*> foldable_;
  mutable std::map<std::string, Tensor> constants_;
};

/// Builds a changed copy of a model, node by node.
class Editor {
 public:
  /// Offers a copy of each node to `visit`, which must put() it or what replaces it.
  static onnx::Model edit(const onnx::Model& model,
                          const std::function<void(Editor&, onnx::Node)>& visit);

  /// The original of the graph that nodes now go to.
  const onnx::Model* graph() const { return from_; }

  void put(onnx::Node node) { to_->nodes.push_back(std::move(node)); }
  /// Adds a node that is named after the visited one, and gives the name of its one output.
  std::string add(std::string_view op, std::vector<std::string> inputs, Attributes attributes = {});
  /// The node that was added or put last.
  onnx::Node& last() { return to_->nodes.back(); }
  /// Passes the first output of that node through the nodes that `chain` adds, for all its readers.
  void extend(const std::function<void(const std::string& tensor)>& chain);
  /// With a 4-bit `element_type`, it is stored as that.
  std::string constant(const Tensor& tensor, std::string_view role, int64_t element_type = 0);

 private:
  void reserve_names(const onnx::Model& graph);
  void copy(const onnx::Model& from, onnx::Model& to,
            const std::function<void(Editor&, onnx::Node)>& visit);

  onnx::Model result_;
  const onnx::Model* from_ = nullptr;
  onnx::Model* to_ = nullptr;
  std::string stem_;
  std::set<std::string> taken_;
};

/// The same model, in which equal large initializers are one.
onnx::Model with_shared_constants(onnx::Model model);

}  // namespace edgewise::quant
