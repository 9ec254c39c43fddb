// Linear, convolutions, MatMul and attention, all on cl/gemm.cl.
#include "backends/opencl/kernels/operands.h"
#include "ops/convolution.h"
#include "ops/matmul.h"

namespace edgewise::opencl {
namespace {

using namespace weighted;

/// What sets apart the kernels of this file.
struct Variant {
  const Family& family;
  Tile tile;
  bool images = false;
};

/// `window` is that of cl/gemm.cl.
Launch gemm_launch(const Variant& variant, int window) {
  Launch launch = launch_of("gemm", variant.family, variant.tile.lanes);
  launch.define("ROWS", variant.tile.rows);
  launch.define("WINDOW", window);
  launch.define("FOURS", !variant.family.serial);
  return launch;
}

Launch finished(Launch launch, const Variant& variant, const Gemm& gemm) {
  const auto [rows, lanes] = variant.tile;
  const bool has_window = gemm.down.size > 0;
  const int x_stride = has_window ? gemm.input.channel_stride : gemm.x.column_stride;
  const double load = variant.images ? variant.family.image_load : variant.family.buffer_load;
  const double tap = gemm.depth * (rows * lanes + load * (lanes + rows * (x_stride == 1 ? 1 : 3)));
  const double taps = has_window ? static_cast<double>(gemm.down.size) * gemm.across.size : 1;
  launch.operations = taps * (tap + 8 * rows) + 8 * rows * lanes;
  launch.grid = {ceil_div(gemm.columns, lanes), ceil_div(gemm.rows, rows), gemm.items};
  launch.pass(gemm);
  return launch;
}

/// For each group, panels of `lanes` outputs; in each, the taps, the inputs, and then the lanes.
Operand in_panels(Operand weights, int64_t lanes) {
  Shape shape = weights.shape();
  shape[1] = round_up(shape[1], lanes);
  const int64_t inputs = shape[2], taps = element_count(shape.from(3));
  weights.packed_shape = shape;
  weights.layout = {{shape[0] * shape[1] / lanes, taps * inputs * lanes},
                    {lanes, 1},
                    {inputs, lanes},
                    {taps, inputs * lanes}};
  return weights;
}

bool read_panels(const Operand& weights, int lanes, Gemm& gemm) {
  const Operand expected = in_panels(weights, lanes);
  if (weights.packed_shape != expected.packed_shape || weights.layout != expected.layout) {
    return false;
  }
  const Shape& shape = *weights.packed_shape;
  gemm.w_items.strides[0] = narrow(element_count(shape.from(1)));
  gemm.w_panel_stride = narrow(element_count(shape.from(2)) * lanes);
  gemm.w_depth_stride = lanes;
  return true;
}

/// Takes the right factor as it lies, which needs adjacent columns.
bool read_factor(const std::optional<Layout>& layout, int lanes, Gemm& gemm) {
  const std::optional<Layout::Rows> rows = layout ? layout->rows(gemm.columns) : std::nullopt;
  if (!rows || !rows->within.is_identity()) return false;
  const std::optional<Matrices> starts = matrices_of(rows->starts, 1, gemm.depth);
  if (!starts) return false;
  gemm.w_items = starts->items;
  gemm.w_panel_stride = lanes;
  gemm.w_depth_stride = starts->column_stride;
  return true;
}

bool read_left(const Operand& x, Gemm& gemm) {
  const std::optional<Matrices> matrices = matrices_of(x.layout, gemm.rows, gemm.depth);
  gemm.x = matrices.value_or(Matrices{});
  return matrices.has_value();
}

/// A result or a residual, which needs adjacent columns.
bool read_result(const Operand& operand, const Gemm& gemm, Matrices& result) {
  std::optional<Matrices> matrices;
  if (gemm.down.size == 0) {
    matrices = matrices_of(operand.layout, gemm.rows, gemm.columns);
  } else if (const std::optional<FeatureMap> map = channels_last_map_of(operand)) {
    matrices = {{.strides = {gemm.columns}}, index_of(pixel_starts(*map)).value(), 1};
  }
  result = matrices.value_or(Matrices{});
  return result.column_stride == 1;
}

bool read_window(const Step& step, Gemm& gemm) {
  const std::optional<FeatureMap> x = feature_map_of(step.inputs[kInput]),
                                  y = feature_map_of(step.output());
  if (!x || !y || x->channel_stride < 0) return false;
  gemm.input = *x;
  gemm.output = *y;
  std::tie(gemm.down, gemm.across) = axes_of(window(step.op, step.inputs[kWeights].shape()));
  return true;
}

bool suits_images(const Step& step, const Gemm& gemm) {
  if (gemm.depth % 4 != 0 || !step.inputs[kWeights].packed_shape) return false;
  if (step.op != Op::kLinear) {
    return gemm.input.channel_stride == 1 && starts_on_texels(pixel_starts(gemm.input));
  }
  return gemm.x.column_stride == 1 &&
         starts_on_texels(step.inputs[kInput].layout.rows(gemm.depth)->starts);
}

bool computes_weighted(const Step& step, bool linear) {
  return step.op.as<ops::Convolution>() && (step.op == Op::kLinear) == linear &&
         (linear || is_image(step.output())) && is_plain_float(step, kWeights) &&
         has_kernel(step.op.activation());
}

std::vector<Step> propose_weighted(const Variant& variant, const Request& request) {
  Step step = with_channels_last(request.step);
  Operand& weights = step.inputs[kWeights];
  weights = weights.space == Space::kWeights
                ? in_panels(weights, variant.tile.lanes)
                : Operand{weights.type, Layout::channels_last(weights.shape())};
  return {step};
}

Launches launch_weighted(const Variant& variant, const Step& step) {
  const Operand& weights = step.inputs[kWeights];
  const Shape& w = weights.shape();
  const bool linear = step.op == Op::kLinear;
  Launch launch = gemm_launch(variant, linear ? 0 : step.op == Op::kConv ? 1 : -1);
  Gemm gemm{.items = narrow(w[0]),
            .rows = narrow(step.output().type.count() / (w[0] * w[1])),
            .depth = narrow(w[2]),
            .columns = narrow(w[1]),
            .scale = 1};
  const std::optional<Epilogue> epilogue = epilogue_of(step, launch);
  const bool suits =
      epilogue && (linear ? read_left(step.inputs[kInput], gemm) : read_window(step, gemm)) &&
      (weights.packed_shape
           ? read_panels(weights, variant.tile.lanes, gemm)
           : linear && read_factor(transposed(weights), variant.tile.lanes, gemm)) &&
      read_result(step.output(), gemm, gemm.y) &&
      (!epilogue->has_residual || read_result(step.inputs[kResidual], gemm, gemm.residual)) &&
      (!variant.images || suits_images(step, gemm));
  if (!suits) return {};
  gemm.epilogue = *epilogue;
  launch.bindings = {operand(kInput, variant.images),
                     operand(kWeights, variant.images),
                     operand(kBias),
                     operand_or_zeros(step, kResidual),
                     zeros((w[2] - 1) * gemm.input.channel_stride + 1),
                     output_of(step)};
  return {finished(std::move(launch), variant, gemm)};
}

/// One of the two matrices of a plain GEMM, or its result.
struct Placed {
  Binding binding;
  Operand operand;
};

/// `right` is the layout of [items, depth, columns]. Gives one launch, or none.
Launches multiply(const Variant& variant, const Placed& left, Binding binding,
                  const std::optional<Layout>& right, const Placed& result, double scale = 1) {
  const Shape& y = result.operand.shape();
  Gemm gemm{.items = narrow(y[0]),
            .rows = narrow(y[1]),
            .depth = narrow(left.operand.shape()[2]),
            .columns = narrow(y[2]),
            .scale = static_cast<float>(scale)};
  if (!read_left(left.operand, gemm) || !read_factor(right, variant.tile.lanes, gemm) ||
      !read_result(result.operand, gemm, gemm.y)) {
    return {};
  }
  Launch launch = gemm_launch(variant, 0);
  std::tie(gemm.epilogue.alpha, gemm.epilogue.beta) = define_activation(launch, {});
  launch.bindings = {left.binding, binding, zeros(y[0] * y[2]), zeros(), zeros(), result.binding};
  return {finished(std::move(launch), variant, gemm)};
}

Launches launch_matmul(const Variant& variant, const Step& step) {
  return multiply(variant, {operand(0), step.inputs[0]}, operand(1), step.inputs[1].layout,
                  {output_of(step), step.output()});
}

std::vector<Step> propose_attention(const Request& request) {
  Step step = request.step;
  Operand& keys = step.inputs[attention::kKeys];
  keys.layout = Layout::ordered(keys.shape(), {0, 2, 1});
  return {step};
}

/// The scores go through scratch memory, so attention needs no kernel that others lack.
Launches launch_attention(const Variant& variant, const Step& step) {
  using namespace attention;
  const Shape& q = step.inputs[kQueries].shape();
  const int64_t rows = q[0] * q[1], keys = step.inputs[kKeys].shape()[1];
  const int64_t pitch = round_up(keys, kMostLanes);
  if (rows * pitch > kMostElements) return {};
  const Placed scores{{Binding::Kind::kScratch, rows * pitch},
                      {{DType::kFloat32, {q[0], q[1], keys}}, {{rows, pitch}, {keys, 1}}}};
  const Index starts{.strides = {narrow(pitch)}};
  Normalization softmax{.rows = narrow(rows), .columns = narrow(keys), .x = starts, .y = starts};

  const Launches score =
      multiply(variant, {operand(kQueries), step.inputs[kQueries]}, operand(kKeys),
               transposed(step.inputs[kKeys]), scores, step.op.get<ops::Attention>().scale);
  const Launches mix = multiply(variant, scores, operand(kValues), step.inputs[kValues].layout,
                                {output_of(step), step.output()});
  if (score.empty() || mix.empty() || !read_mask(step, softmax)) return {};
  Launch normalize = softmax_launch(variant.family, softmax, false);
  normalize.bindings = {scores.binding, operand_or_zeros(step, kMask), scores.binding};
  return {score[0], normalize, mix[0]};
}

void add_variant(Kernels& kernels, const Variant& variant) {
  const auto name = [&](std::string_view stem) {
    return fmt::format("{}_{}x{}{}", stem, variant.tile.rows, variant.tile.lanes,
                       variant.images ? "_image" : "");
  };
  for (const bool linear : {true, false}) {
    kernels.push_back({name(linear ? "linear" : "conv"),
                       [linear](const Step& step) { return computes_weighted(step, linear); },
                       std::bind_front(propose_weighted, variant),
                       std::bind_front(launch_weighted, variant)});
  }
  if (variant.images) return;
  kernels.push_back({name("matmul"), is_float_op<Op::kMatMul>,
                     [](const Request& request) { return std::vector{request.step}; },
                     std::bind_front(launch_matmul, variant)});
  kernels.push_back({name("attention"), is_float_op<Op::kAttention>, propose_attention,
                     std::bind_front(launch_attention, variant)});
}

}  // namespace

void add_gemms(Kernels& kernels, const Family& family) {
  for (const Tile& tile : family.tiles) {
    add_variant(kernels, {family, tile});
    if (family.image_load > 0) add_variant(kernels, {family, tile, true});
  }
}

}  // namespace edgewise::opencl
