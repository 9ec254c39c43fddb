// Linear, convolutions, MatMul and attention, all on cl/product.cl.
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

/// `window` is that of cl/product.cl.
Launch product_launch(const Variant& variant, int window) {
  Launch launch = launch_of("product", variant.family, variant.tile.lanes);
  launch.define("ROWS", variant.tile.rows);
  launch.define("WINDOW", window);
  launch.define("FOURS", !variant.family.serial);
  return launch;
}

Launch finished(Launch launch, const Variant& variant, const Product& product) {
  const auto [rows, lanes] = variant.tile;
  const bool has_window = product.down.size > 0;
  const int x_stride = has_window ? product.input.channel_stride : product.x.column_stride;
  const double load = variant.images ? variant.family.image_load : variant.family.buffer_load;
  const double tap =
      product.depth * (rows * lanes + load * (lanes + rows * (x_stride == 1 ? 1 : 3)));
  const double taps = has_window ? static_cast<double>(product.down.size) * product.across.size : 1;
  launch.operations = taps * (tap + 8 * rows) + 8 * rows * lanes;
  launch.grid = {ceil_div(product.columns, lanes), ceil_div(product.rows, rows), product.items};
  launch.pass(product);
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

bool read_panels(const Operand& weights, int lanes, Product& product) {
  const Operand expected = in_panels(weights, lanes);
  if (weights.packed_shape != expected.packed_shape || weights.layout != expected.layout) {
    return false;
  }
  const Shape& shape = *weights.packed_shape;
  product.w_items.strides[0] = narrow(element_count(shape.from(1)));
  product.w_panel_stride = narrow(element_count(shape.from(2)) * lanes);
  product.w_depth_stride = lanes;
  return true;
}

/// Takes the right factor as it lies, which needs adjacent columns.
bool read_factor(const std::optional<Layout>& layout, int lanes, Product& product) {
  const std::optional<Layout::Rows> rows = layout ? layout->rows(product.columns) : std::nullopt;
  if (!rows || !rows->within.is_identity()) return false;
  const std::optional<Matrices> starts = matrices_of(rows->starts, 1, product.depth);
  if (!starts) return false;
  product.w_items = starts->items;
  product.w_panel_stride = lanes;
  product.w_depth_stride = starts->column_stride;
  return true;
}

/// The layout of a batch of matrices with its last two axes swapped.
std::optional<Layout> transposed(const Operand& matrices) {
  return matrices.layout.through(Layout::transpose(matrices.shape(), {0, 2, 1}));
}

/// A result or a residual, which needs adjacent columns.
bool read_result(const Operand& operand, const Product& product, Matrices& result) {
  std::optional<Matrices> matrices;
  if (product.down.size == 0) {
    matrices = matrices_of(operand.layout, product.rows, product.columns);
  } else if (const std::optional<Pictures> pictures = channels_last_pictures_of(operand)) {
    matrices = {{.strides = {product.columns}}, index_of(pixel_starts(*pictures)).value(), 1};
  }
  result = matrices.value_or(Matrices{});
  return result.column_stride == 1;
}

bool read_left(const Operand& x, Product& product) {
  const std::optional<Matrices> matrices = matrices_of(x.layout, product.rows, product.depth);
  product.x = matrices.value_or(Matrices{});
  return matrices.has_value();
}

bool read_window(const Step& step, Product& product) {
  const std::optional<Pictures> x = pictures_of(step.inputs[kInput]),
                                y = pictures_of(step.output());
  if (!x || !y || x->channel_stride < 0) return false;
  product.input = *x;
  product.output = *y;
  std::tie(product.down, product.across) = axes_of(window(step.op, step.inputs[kWeights].shape()));
  return true;
}

bool suits_images(const Step& step, const Product& product) {
  if (product.depth % 4 != 0 || !step.inputs[kWeights].packed_shape) return false;
  if (step.op != Op::kLinear) {
    return product.input.channel_stride == 1 && starts_on_texels(pixel_starts(product.input));
  }
  return product.x.column_stride == 1 &&
         starts_on_texels(step.inputs[kInput].layout.rows(product.depth)->starts);
}

bool computes_weighted(const Step& step, bool linear) {
  return step.op.as<ops::Convolution>() && (step.op == Op::kLinear) == linear &&
         (linear || step.output().type.rank() == 3 || step.output().type.rank() == 4) &&
         is_plain_float(step, kWeights) && has_kernel(step.op.activation());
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
  Launch launch = product_launch(variant, linear ? 0 : step.op == Op::kConv ? 1 : -1);
  Product product{.items = narrow(w[0]),
                  .rows = narrow(step.output().type.count() / (w[0] * w[1])),
                  .depth = narrow(w[2]),
                  .columns = narrow(w[1]),
                  .scale = 1};
  const std::optional<Epilogue> epilogue = epilogue_of(step, launch);
  const bool suits =
      epilogue && (linear ? read_left(step.inputs[kInput], product) : read_window(step, product)) &&
      (weights.packed_shape
           ? read_panels(weights, variant.tile.lanes, product)
           : linear && read_factor(transposed(weights), variant.tile.lanes, product)) &&
      read_result(step.output(), product, product.y) &&
      (!epilogue->has_residual || read_result(step.inputs[kResidual], product, product.residual)) &&
      (!variant.images || suits_images(step, product));
  if (!suits) return {};
  product.epilogue = *epilogue;
  launch.bindings = {operand(kInput, variant.images),
                     operand(kWeights, variant.images),
                     operand(kBias),
                     operand_or_zeros(step, kResidual),
                     zeros((w[2] - 1) * product.input.channel_stride + 1),
                     output_of(step)};
  return {finished(std::move(launch), variant, product)};
}

/// One of the two matrices of a plain product, or its result.
struct Placed {
  Binding binding;
  Operand operand;
};

/// `right` is the layout of [items, depth, columns].
std::optional<Launch> multiply(const Variant& variant, const Placed& left, Binding binding,
                               const std::optional<Layout>& right, const Placed& result,
                               double scale = 1) {
  const Shape& y = result.operand.shape();
  Product product{.items = narrow(y[0]),
                  .rows = narrow(y[1]),
                  .depth = narrow(left.operand.shape()[2]),
                  .columns = narrow(y[2]),
                  .scale = static_cast<float>(scale)};
  if (!read_left(left.operand, product) || !read_factor(right, variant.tile.lanes, product) ||
      !read_result(result.operand, product, product.y)) {
    return std::nullopt;
  }
  Launch launch = product_launch(variant, 0);
  std::tie(product.epilogue.alpha, product.epilogue.beta) = define_activation(launch, {});
  launch.bindings = {left.binding, binding, zeros(y[0] * y[2]), zeros(), zeros(), result.binding};
  return finished(std::move(launch), variant, product);
}

Launches launch_matmul(const Variant& variant, const Step& step) {
  const std::optional<Launch> launch =
      multiply(variant, {operand(0), step.inputs[0]}, operand(1), step.inputs[1].layout,
               {output_of(step), step.output()});
  return launch ? Launches{*launch} : Launches{};
}

std::vector<Step> propose_attention(const Request& request) {
  Step step = request.step;
  Operand& keys = step.inputs[attention::kKeys];
  keys.layout = Layout::ordered(keys.shape(), {0, 2, 1});
  return {step};
}

bool read_mask(const Step& step, Normalizing& softmax) {
  softmax.zero_nan = step.op.get<ops::Attention>().zero_nan;
  if (step.inputs.size() <= attention::kMask) return true;
  const std::optional<Matrices> mask =
      matrices_of(step.inputs[attention::kMask].layout, 1, softmax.columns);
  if (!mask) return false;
  softmax.has_mask = 1;
  softmax.mask = mask->items;
  softmax.mask_stride = mask->column_stride;
  softmax.zero_blind = step.op.get<ops::Attention>().zero_blind;
  if (const auto hiding = step.op.get<ops::Attention>().hiding()) {
    softmax.has_fill = 1;
    softmax.fill = hiding->fill;
    softmax.cutoff = hiding->cutoff;
  }
  return true;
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
  Normalizing softmax{.rows = narrow(rows), .columns = narrow(keys), .x = starts, .y = starts};

  const std::optional<Launch> score =
      multiply(variant, {operand(kQueries), step.inputs[kQueries]}, operand(kKeys),
               transposed(step.inputs[kKeys]), scores, step.op.get<ops::Attention>().scale);
  const std::optional<Launch> mix =
      multiply(variant, scores, operand(kValues), step.inputs[kValues].layout,
               {output_of(step), step.output()});
  if (!score || !mix || !read_mask(step, softmax)) return {};
  Launch normalize = softmax_launch(variant.family, softmax, false);
  normalize.bindings = {scores.binding, operand_or_zeros(step, kMask), scores.binding};
  return {*score, normalize, *mix};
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
  kernels.push_back(
      {name("matmul"),
       [](const Step& step) { return step.op == Op::kMatMul && is_plain_float(step); },
       [](const Request& request) { return std::vector{request.step}; },
       std::bind_front(launch_matmul, variant)});
  kernels.push_back(
      {name("attention"),
       [](const Step& step) { return step.op == Op::kAttention && is_plain_float(step); },
       propose_attention, std::bind_front(launch_attention, variant)});
}

}  // namespace

void add_products(Kernels& kernels, const Family& family) {
  for (const Tile& tile : family.tiles) {
    add_variant(kernels, {family, tile});
    if (family.image_load > 0) add_variant(kernels, {family, tile, true});
  }
}

}  // namespace edgewise::opencl
