#include "frontend/understood.h"

#include <fmt/ranges.h>

#include <unordered_map>

namespace edgewise::onnx {
namespace {

using Words = std::vector<std::string_view>;

constexpr size_t kAny = SIZE_MAX;

/// What some operators take. Each list is of words with a space between them.
struct Takes {
  std::string_view ops;
  /// The most that a node may have.
  size_t inputs;
  /// Those that the lowering reads.
  std::string_view attributes;
  /// Those that cannot change a result by more than its rounding. Each has its reason beside it.
  std::string_view idle;
  /// From this opset on, it replaces an earlier entry.
  int64_t since = 0;
};

// An operator that is not listed takes one input and no attributes.
// clang-format off
constexpr Takes kOnnxTakes[] = {
    {"Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Expand Greater GreaterOrEqual Less "
     "LessOrEqual MatMul Mul Or Pow PRelu Sub Tile Xor", 2},
    {"Max Mean Min Sum", kAny},
    {"AffineGrid", 2, "align_corners"},
    {"ArgMax ArgMin", 1, "axis keepdims select_last_index"},
    // Precisions: floats are computed in float32, or in float64 if that is their type.
    {"Attention", 7, "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
                     "right_window_size scale softcap", "softmax_precision"},
    {"AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    // Training, which is refused, updates the statistics by the momentum.
    {"BatchNormalization", 5, "epsilon spatial training_mode", "momentum"},
    {"BitCast", 1, "to"},
    {"BitShift", 2, "direction"},
    {"BlackmanWindow HammingWindow HannWindow", 1, "output_datatype periodic"},
    // These two apply to floats under 16 bits, which are refused.
    {"Cast", 1, "to", "round_mode saturate"},
    {"CastLike", 2, "", "round_mode saturate"},
    {"CausalConvWithState", 4, "activation"},
    {"Celu Elu LeakyRelu Swish ThresholdedRelu", 1, "alpha"},
    {"CenterCropPad Squeeze Unsqueeze", 2, "axes"},
    {"Clip", 1, "max min"},
    {"Clip", 3, "", "", 11},
    {"Col2Im", 3, "dilations pads strides"},
    {"Compress Gather GatherElements", 2, "axis"},
    {"Concat", kAny, "axis"},
    {"Constant", 0, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", 1, "value"},
    {"Conv", 3, "auto_pad dilations group kernel_shape pads strides"},
    {"ConvInteger", 4, "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", 3, "auto_pad dilations group kernel_shape output_padding output_shape pads "
                         "strides"},
    {"CumProd CumSum", 2, "exclusive reverse"},
    {"DeformConv", 5, "dilations group kernel_shape offset_group pads strides"},
    {"DepthToSpace SpaceToDepth", 1, "blocksize mode"},
    {"DequantizeLinear", 3, "axis block_size output_dtype"},
    {"DFT", 2, "axis inverse onesided"},
    {"DFT", 3, "inverse onesided", "", 20},
    // Only training drops anything.
    {"Dropout", 3, "", "ratio seed"},
    {"Einsum", kAny, "equation"},
    {"EyeLike", 1, "dtype k"},
    {"Flatten Hardmax LogSoftmax Softmax", 1, "axis"},
    {"GatherND", 2, "batch_dims"},
    {"Gelu", 1, "approximate"},
    {"Gemm", 3, "alpha beta transA transB"},
    {"GlobalLpPool", 1, "p"},
    {"GridSample", 2, "align_corners mode padding_mode"},
    // stash_type is a precision, here and below.
    {"GroupNormalization", 3, "epsilon num_groups", "stash_type"},
    {"GRU", 6, "activation_alpha activation_beta activations clip direction hidden_size layout "
               "linear_before_reset"},
    {"HardSigmoid", 1, "alpha beta"},
    {"If", 1, "else_branch then_branch"},
    {"InstanceNormalization", 3, "epsilon"},
    {"IsInf", 1, "detect_negative detect_positive"},
    {"LayerNormalization", 3, "axis epsilon stash_type"},
    // ONNX calls chunk_size a hint for tuning.
    {"LinearAttention", 6, "kv_num_heads q_num_heads scale update_rule", "chunk_size"},
    {"Loop", kAny, "body"},
    {"LpNormalization", 1, "axis p"},
    {"LpPool", 1, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"LRN", 1, "alpha beta bias size"},
    {"LSTM", 8, "activation_alpha activation_beta activations clip direction hidden_size "
                "input_forget layout"},
    {"MatMulInteger", 4},
    {"MaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"MaxUnpool", 3, "kernel_shape pads strides"},
    {"MeanVarianceNormalization", 1, "axes"},
    {"MelWeightMatrix", 5, "output_datatype"},
    {"Mod", 2, "fmod"},
    {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", 3, "ignore_index reduction"},
    {"NonMaxSuppression", 5, "center_point_box"},
    {"OneHot Scatter", 3, "axis"},
    {"Pad", 1, "mode pads value"},
    {"Pad", 4, "mode", "", 11},
    {"QLinearConv", 9, "auto_pad dilations group kernel_shape pads strides"},
    {"QLinearMatMul", 8},
    // As for Cast.
    {"QuantizeLinear", 3, "axis block_size output_dtype precision", "saturate"},
    {"Range", 3, "", "stash_type"},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare", 2, "axes keepdims noop_with_empty_axes"},
    {"Reshape", 2, "allowzero"},
    {"Resize", 2, "mode"},
    {"Resize", 4, "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                  "extrapolation_value keep_aspect_ratio_policy mode nearest_mode", "", 11},
    {"ReverseSequence", 2, "batch_axis time_axis"},
    {"RMSNormalization SimplifiedLayerNormalization", 2, "axis epsilon", "stash_type"},
    {"RNN", 6, "activation_alpha activation_beta activations clip direction hidden_size layout"},
    {"RoiAlign", 3, "coordinate_transformation_mode mode output_height output_width sampling_ratio "
                    "spatial_scale"},
    {"RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim"},
    {"Scan", kAny, "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
                   "scan_output_directions"},
    {"ScatterElements", 3, "axis reduction"},
    {"ScatterND", 3, "reduction"},
    {"Selu", 1, "alpha gamma"},
    {"Shape", 1, "end start"},
    {"Shrink", 1, "bias lambd"},
    {"Slice", 5, "axes ends starts"},
    {"Split", 2, "axis num_outputs split"},
    {"STFT", 4, "onesided"},
    {"TensorScatter", 3, "axis mode"},
    {"TopK", 1, "axis k"},
    // Any order will do for unsorted results.
    {"TopK", 2, "axis largest", "sorted", 10},
    {"Transpose", 1, "perm"},
    {"Trilu", 2, "upper"},
    {"Unique", 1, "axis sorted"},
    {"Upsample", 1, "mode scales"},
    {"Upsample", 2, "mode", "", 9},
    {"Where", 3},
};

constexpr std::string_view kMicrosoft = "com.microsoft";
constexpr Takes kMicrosoftTakes[] = {
    // Only do_rotary, which is refused, reads rotary_embedding_dim.
    {"Attention", 6, "do_rotary mask_filter_value num_heads past_present_share_buffer "
                     "qkv_hidden_sizes scale unidirectional", "rotary_embedding_dim"},
    {"BiasGelu FastGelu", 2},
    {"DequantizeLinear", 3, "axis block_size"},
    {"DynamicQuantizeMatMul", 5},
    // mask_index_type tells whether the second output is wanted.
    {"EmbedLayerNormalization", 9, "epsilon", "mask_index_type"},
    {"FusedConv", 4, "activation activation_params auto_pad dilations group kernel_shape pads "
                     "strides"},
    {"FusedGemm", 3, "activation activation_alpha activation_beta activation_gamma alpha beta "
                     "transA transB"},
    {"FusedMatMul", 2, "alpha transA transB transBatchA transBatchB"},
    {"MatMulIntegerToFloat", 7},
    // accuracy_level is the lowest precision that is allowed.
    {"MatMulNBits", 6, "bits block_size K N weight_prepacked", "accuracy_level"},
    {"MultiHeadAttention", 8, "mask_filter_value num_heads scale unidirectional"},
    {"NhwcMaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads strides"},
    {"QAttention", 9, "do_rotary mask_filter_value num_heads past_present_share_buffer scale "
                      "unidirectional"},
    {"QGemm", 9, "alpha transA transB"},
    {"QLinearAdd QLinearMul", 8},
    {"QLinearAveragePool", 5, "auto_pad ceil_mode channels_last count_include_pad dilations "
                              "kernel_shape pads strides"},
    {"QLinearConcat", kAny, "axis"},
    {"QLinearConv", 9, "auto_pad channels_last dilations group kernel_shape pads strides"},
    {"QLinearGlobalAveragePool", 5, "channels_last"},
    {"QLinearLeakyRelu", 5, "alpha"},
    {"QLinearSigmoid", 5},
    {"QLinearSoftmax", 5, "axis opset"},
    {"QLinearWhere", 9},
    {"QuantizeLinear", 3, "axis block_size output_dtype"},
    {"QuickGelu", 1, "alpha"},
    {"RotaryEmbedding", 4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
    {"SkipLayerNormalization", 5, "epsilon"},
    {"SkipSimplifiedLayerNormalization", 4, "epsilon"},
};
// clang-format on

/// The operators whose next version means something else, and the last opset before that.
constexpr std::pair<std::string_view, int64_t> kLastOpsets[] = {
    {"HammingWindow", 28},
    {"LinearAttention", 28},
    {"MeanVarianceNormalization", 28},
};

Words words_of(std::string_view list) {
  Words words;
  for (size_t start = 0; start < list.size(); start += words.back().size() + 1) {
    words.push_back(list.substr(start, list.find(' ', start) - start));
  }
  return words;
}

Takes takes_of(const Node& node, int64_t opset) {
  static const auto by_op = [] {
    std::unordered_map<std::string, std::vector<const Takes*>> table;
    const auto add = [&](std::string_view domain, const Takes& takes) {
      for (const std::string_view op : words_of(takes.ops)) {
        table[full_op({.op = std::string(op), .domain = std::string(domain)})].push_back(&takes);
      }
    };
    for (const Takes& takes : kOnnxTakes) add("", takes);
    for (const Takes& takes : kMicrosoftTakes) add(kMicrosoft, takes);
    return table;
  }();
  Takes found{{}, 1};
  if (const auto entries = by_op.find(full_op(node)); entries != by_op.end()) {
    for (const Takes* takes : entries->second) {
      if (takes->since <= opset) found = *takes;
    }
  }
  return found;
}

template <typename Map>
void append_keys(const Map& map, Words& words) {
  for (const auto& entry : map) words.emplace_back(entry.first);
}

Words attribute_names(const Node& node) {
  Words names;
  append_keys(node.attributes.entries(), names);
  append_keys(node.tensor_attributes, names);
  append_keys(node.text_lists, names);
  append_keys(node.graphs, names);
  append_keys(node.references, names);
  return names;
}

void check_names(const Node& node, const Words& known) {
  for (const std::string_view name : attribute_names(node)) {
    // ONNX leaves names that start with two underscores to the notes of tools.
    if (std::ranges::count(known, name) > 0 || name.starts_with("__")) continue;
    fail("attribute '{}' is not supported; export the model without it. The operator takes {}",
         name, known.empty() ? "no attributes" : fmt::to_string(fmt::join(known, ", ")));
  }
}

/// A lowering looks for each attribute among those of one kind, and would miss it among the others.
void check_kinds(const Node& node) {
  for (const std::string_view name : attribute_names(node)) {
    if (name.starts_with("__") || node.references.contains(std::string(name))) continue;
    const bool is_tensor = name == "value" && node.op != "Pad";
    const bool is_graph = name == "body" || name.ends_with("_branch");
    require(node.tensor_attributes.contains(name) == is_tensor &&
                node.graphs.contains(name) == is_graph &&
                node.text_lists.contains(name) == (name == "activations"),
            "attribute '{}' has the wrong type", name);
  }
}

}  // namespace

void check_version(const Node& node, const Model& owner, int64_t opset) {
  if (!node.domain.empty()) {
    const auto named = owner.other_opsets.find(node.domain);
    const int64_t version = named == owner.other_opsets.end() ? 1 : named->second;
    return require(version == 1,
                   "it is of opset {} of {}, but only opset 1 is implemented; use the model as it "
                   "was before ONNX Runtime optimized it",
                   version, node.domain);
  }
  require(opset >= kOldestOpset,
          "opset {} is too old; convert the model to opset {} or later with onnx.version_converter",
          opset, kOldestOpset);
  int64_t last = kNewestOpset;
  for (const auto& [op, its_last] : kLastOpsets) last = op == node.op ? its_last : last;
  require(opset <= last,
          "it is of opset {}, but the operator is implemented up to opset {}; export the model for "
          "that opset, or convert it with onnx.version_converter",
          opset, last);
}

void check_understood(const Node& node, int64_t opset) {
  const Takes takes = takes_of(node, opset);
  Words known = words_of(takes.attributes);
  std::ranges::copy(words_of(takes.idle), std::back_inserter(known));
  check_names(node, known);
  check_kinds(node);
  for (size_t i = takes.inputs; i < node.inputs.size(); ++i) {
    require(node.inputs[i].empty(),
            "input {} ('{}') is not supported; export the model without it. The operator takes at "
            "most {}",
            i, node.inputs[i], takes.inputs);
  }
}

void check_call(const Node& call, const Model& function) {
  Words known = attribute_names(function.defaults);
  known.insert(known.end(), function.parameters.begin(), function.parameters.end());
  check_names(call, known);
}

}  // namespace edgewise::onnx
