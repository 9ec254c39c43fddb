// Finds the layers of an ONNX model and what lies between them, and ties that to the model's nodes.
#pragma once

#include "quantize/dataset.h"
#include "quantize/source/sites.h"
#include "quantize/subject.h"

namespace edgewise::quant {

/// The tensors that errors are measured on. They are the model's outputs, except where it picks
/// from its own results, as TopK and NonMaxSuppression do. A near tie changes all that follows from
/// a pick, so there they are the tensors that it picks from.
std::vector<onnx::Declaration> judged_outputs(const SiteModel& source);

/// One graph of fixed sizes, with each stage that the samples take the model through. It is only to
/// be looked at, since nothing joins the stages.
class Structure {
 public:
  /// `judged` is the model with its judged_outputs(). The others must outlive this.
  Structure(const SiteModel& source, const ModelIndex& index, onnx::Model judged, Machine machine,
            const Dataset& data);

  /// Of a layer or a table: the node that has its weights.
  const onnx::Node& main_node(const Node& node) const;
  /// The node whose output holds the results of `node`, in whatever order.
  const onnx::Node& last_node(const Node& node) const;

  Graph graph;
  Limits limits;
  /// See channel_axes().
  std::map<std::string, int64_t> axes;

 private:
  const onnx::Node* find_main_node(const Node& node) const;
  std::string refusal_of(const Node& node) const;
  std::set<std::string> find_escaping() const;
  void find_limits();

  const SiteModel& source_;
  const ModelIndex& index_;
};

}  // namespace edgewise::quant
