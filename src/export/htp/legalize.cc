#include "export/htp/rewrites.h"
#include "legalize/decompose.h"
#include "legalize/rules.h"
#include "passes/pipeline.h"

namespace edgewise::htp {
namespace {

Result drop_copy(Rewriter& /*r*/, const Node& node) {
  return node.op == Op::kCopy ? Result(node.inputs[0]) : std::nullopt;
}

/// The HTP casts floats only to int32, which holds all that its 16-bit floats do.
Result cast_through_int32(Rewriter& r, const Node& node) {
  if (node.op != Op::kCast || !is_float(r.dtype(node.inputs[0])) ||
      r.dtype(node.outputs[0]) != DType::kInt64) {
    return std::nullopt;
  }
  return r.cast(r.cast(node.inputs[0], DType::kInt32), DType::kInt64);
}

/// Writes what the HTP has no operator for, or none of that rank, in other primitives. It follows
/// the quantizer, which leaves these operators whole.
Pass decompose(bool split_heads) {
  const auto lacks = [](const Activation& f) {
    return f.kind == Op::kSoftsign || f.kind == Op::kCosh;
  };
  return Pass::of("decompose", {decompose_attention({split_heads, /*has_nans=*/false}),
                                decompose_activations(lacks),
                                flatten_axes(target().max_compute_rank), drop_copy});
}

}  // namespace

Graph legalize(Graph graph) {
  static const Pass passes[] = {
      {"expand_integers", expand_integers},
      {"unfuse", [](const Graph& fused) { return unfuse(fused, /*keeps_clips=*/true); }},
      Pass::of("expand", {rules::linear_to_matmul, restore_strided_conv, cast_through_int32,
                          decompose_activations(is_nonstandard_gate)}),
      // Elementwise nodes follow the convolutions that were restored.
      Pass::of("erase_views", {rules::hoist_elementwise}),
  };
  return run_passes(canonicalize(std::move(graph)), passes);
}

void require_supported(const Graph& legal) {
  target().require_supported(decompose(false).run(legal));
}

Exported lower(const Graph& legal, const ExportOptions& options,
               std::span<const Quantization> grids) {
  int float_layers = 0;
  const bool has_scales = is_quantized(legal);
  std::vector<Pass> passes = {
      decompose(options.heads == ExportOptions::Heads::kSplit),
      Pass::of("erase_views", {rules::hoist_elementwise}),
      // In a float graph, the scale of attention joins the weights that make its queries.
      has_scales ? Pass::of("pair_quantizers", {pair_quantizers})
                 : Pass::of("fold_scales", {rules::fold_affine}),
      Pass::of("restore_resizes", {restore_resize}),
      {"share_repeats", rules::share_repeated_nodes},
  };
  const auto settle = [&](Graph graph) {
    return settle_quantization(std::move(graph), grids, float_layers);
  };
  if (has_scales) passes.push_back({"settle_quantization", settle});
  if (options.pad_channels == ExportOptions::Padding::kOn)
    passes.push_back(Pass::of("pad_channels", {pad_channels()}));
  const Graph graph = run_passes(unfuse(legal), passes);
  target().require_supported(graph);

  Exported exported = write_in_best_forms(graph, options.form);
  exported.float_layers = float_layers;
  return exported;
}

}  // namespace edgewise::htp
