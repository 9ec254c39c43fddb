// Linear, convolutions and MatMul, all on cu/gemm.cu.
#include "backends/cuda/kernel.h"
#include "ops/convolution.h"

namespace edgewise::cuda {
namespace {

// Small tiles finish a slice of the depth sooner, so they ask for more slices ahead.
constexpr Tile kTiles[] = {
    {128, 128, 64, 3}, {128, 64, 64, 3}, {128, 32, 32, 3}, {64, 64, 32, 4}, {32, 64, 16, 4}};

/// The depth of a slice in float16.
constexpr int64_t kSlice = kStageBytes / 2;

struct Variant {
  Tile tile;
  /// Whether blocks share out the depth, where there would be too few of them otherwise.
  bool splits;
};

int64_t tiles_of(const Gemm& gemm, const Tile& tile) {
  return gemm.items * ceil_div(gemm.rows, tile.rows) * ceil_div(gemm.columns, tile.columns);
}

void split_depth(Gemm& gemm, const Variant& variant) {
  constexpr int64_t kWantedBlocks = 3 * orin::kProcessors, kLeastSlices = 4;
  const int64_t slices = ceil_div(gemm.depth, kSlice);
  const int64_t wanted =
      std::min(kWantedBlocks / tiles_of(gemm, variant.tile), slices / kLeastSlices);
  gemm.depth_of_part =
      narrow(ceil_div(slices, variant.splits ? std::max<int64_t>(wanted, 1) : 1) * kSlice);
  gemm.parts = narrow(ceil_div(gemm.depth, gemm.depth_of_part));
}

bool has_whole_chunks(const Matrices& m) {
  return m.column_stride == 1 && starts_chunks(m.items) && starts_chunks(m.rows);
}

bool has_window(const Gemm& gemm) { return gemm.channels > 0; }

bool reads_whole_chunks(const Gemm& gemm) {
  if (!has_window(gemm)) return has_whole_chunks(gemm.x);
  return gemm.channels % kLanes == 0 && gemm.input.channel_stride == 1 &&
         starts_chunks(index_of(pixel_starts(gemm.input)).value());
}

/// In float16. A processor is bound by its tensor cores or by its loads, and a lone block by their
/// latency.
double gemm_nanoseconds(const Gemm& gemm, const Tile& tile) {
  constexpr double kProductsPerCycle = 1024, kLoadsPerCycle = 16, kGathersPerCycle = 3;
  constexpr double kResultsPerCycle = 8, kLatencyCycles = 600;
  const auto loads = [](int rows, bool is_whole) {
    return rows * kSlice / (is_whole ? kLoadsPerCycle : kGathersPerCycle);
  };
  const double area = tile.rows * tile.columns;
  const double slice = std::max(
      area * kSlice / kProductsPerCycle,
      loads(tile.rows, reads_whole_chunks(gemm)) + loads(tile.columns, has_whole_chunks(gemm.w)));
  const auto slices = static_cast<double>(gemm.depth_of_part) / kSlice;
  const auto turns =
      static_cast<double>(ceil_div(tiles_of(gemm, tile) * gemm.parts, orin::kProcessors));
  const double cycles = turns * (slices * slice + area / kResultsPerCycle) +
                        kLatencyCycles * (1 + slices / (tile.stages - 1) / turns);
  const int64_t results = int64_t{gemm.items} * gemm.rows * gemm.columns;
  const int apart = (gemm.y.column_stride != 1) + (std::abs(gemm.residual.column_stride) > 1);
  return cycles / orin::kCyclesPerNanosecond + apart * orin::scattered(results);
}

/// `bias` and `residual` may be null.
Launches launch_gemm(const Variant& variant, const Step& step, Gemm gemm, const Binding& bias,
                     const Binding& residual) {
  split_depth(gemm, variant);
  const Tile& tile = variant.tile;
  const int64_t vectors = int64_t{gemm.items} * gemm.rows * ceil_div(gemm.columns, kLanes);
  const Binding partials =
      gemm.parts > 1 ? Binding{Binding::Kind::kScratch, gemm.parts * vectors * kLanes} : Binding{};
  const int shared_bytes =
      std::max(tile.stages * (tile.rows + tile.columns) * (kStageBytes + kChunk),
               tile.rows * (tile.columns + kLanes) * int{sizeof(float)});
  Launch launch{.files = {"multiply", "epilogue", "gemm"},
                .bindings = {Binding::operand(0), Binding::operand(1), bias, residual, partials,
                             Binding::output(step)},
                .blocks = tiles_of(gemm, tile) * gemm.parts,
                .threads = tile.rows / tile.warp_rows * tile.columns / kWarpColumns * kWarp,
                .shared_bytes = {shared_bytes, shared_bytes},
                .nanoseconds = gemm_nanoseconds(gemm, tile)};
  launch.define(
      "TILE", fmt::format("{}, {}, {}, {}", tile.rows, tile.columns, tile.warp_rows, tile.stages));
  launch.define("WINDOW", has_window(gemm));
  launch.define("WHOLE_X", reads_whole_chunks(gemm));
  launch.define("WHOLE_W", has_whole_chunks(gemm.w));
  launch.define_activation(step.op.activation());
  launch.pass(gemm);
  if (gemm.parts == 1) return {launch};

  Launch sum{.files = {"epilogue", "sum_parts"},
             .bindings = {bias, residual, partials, Binding::output(step)},
             .nanoseconds = 2.0 * sizeof(float) * static_cast<double>(partials.number) /
                            orin::kBytesPerNanosecond};
  sum.define_activation(step.op.activation());
  sum.spread(vectors);
  sum.pass(gemm);
  return {launch, sum};
}

bool read_matrices(const std::optional<Layout>& layout, int rows, int columns, Matrices& result) {
  const std::optional<Matrices> matrices =
      layout ? matrices_of(*layout, rows, columns) : std::nullopt;
  if (matrices) result = *matrices;
  return matrices.has_value();
}

/// A result or a residual.
bool read_result(const Operand& operand, const Gemm& gemm, Matrices& result) {
  if (!has_window(gemm)) return read_matrices(operand.layout, gemm.rows, gemm.columns, result);
  const std::optional<FeatureMap> map = feature_map_of(operand);
  if (!map) return false;
  result = {{.strides = {gemm.items > 1 ? gemm.columns * map->channel_stride : 0}},
            index_of(pixel_starts(*map)).value(),
            map->channel_stride};
  return true;
}

/// [groups, outputs, taps..., inputs], of weights of rank `rank`.
Dims filter_order(size_t rank) {
  Dims order = {0, 1};
  for (size_t axis = 3; axis < rank; ++axis) order.push_back(static_cast<int64_t>(axis));
  order.push_back(2);
  return order;
}

std::vector<Step> propose_weighted(const Request& request) {
  Step step = with_channels_last(request.step);
  Operand& weights = step.inputs[weighted::kWeights];
  weights.layout = Layout::ordered(weights.shape(), filter_order(weights.type.rank()));
  return {step};
}

Launches launch_weighted(const Variant& variant, const Step& step) {
  const Operand &input = step.inputs[weighted::kInput], &weights = step.inputs[weighted::kWeights];
  const Shape& w = weights.shape();
  const std::optional<Epilogue> epilogue = epilogue_of(step);
  if (!epilogue) return {};
  Gemm gemm{.items = narrow(w[0]),
            .rows = narrow(step.output().type.count() / (w[0] * w[1])),
            .columns = narrow(w[1]),
            .depth = narrow(element_count(w.from(2))),
            .epilogue = *epilogue};
  if (step.op == Op::kConv) {
    const std::optional<FeatureMap> x = feature_map_of(input), y = feature_map_of(step.output());
    if (!x || !y) return {};
    gemm.input = *x;
    gemm.output = *y;
    gemm.channels = narrow(w[2]);
    std::tie(gemm.down, gemm.across) = axes_of(weighted::window(step.op, w));
  }
  const std::optional<Layout> filters =
      weights.layout.through(Layout::transpose(w, filter_order(w.size())));
  const bool suits =
      (has_window(gemm) || read_matrices(input.layout, gemm.rows, gemm.depth, gemm.x)) &&
      read_matrices(filters, gemm.columns, gemm.depth, gemm.w) &&
      read_result(step.output(), gemm, gemm.y) &&
      (!epilogue->has_residual ||
       read_result(step.inputs[weighted::kResidual], gemm, gemm.residual));
  if (!suits) return {};
  return launch_gemm(variant, step, gemm, Binding::operand(weighted::kBias),
                     Binding::operand_or_null(step, weighted::kResidual));
}

std::vector<Step> propose_matmul(const Request& request) {
  Step step = request.step;
  step.inputs[1].layout = Layout::ordered(step.inputs[1].shape(), {0, 2, 1});
  return {step};
}

Launches launch_matmul(const Variant& variant, const Step& step) {
  const Shape& y = step.output().shape();
  Gemm gemm{.items = narrow(y[0]),
            .rows = narrow(y[1]),
            .columns = narrow(y[2]),
            .depth = narrow(step.inputs[0].shape()[2]),
            .epilogue = {.alpha = -HUGE_VALF, .beta = HUGE_VALF}};
  const bool suits = read_matrices(step.inputs[0].layout, gemm.rows, gemm.depth, gemm.x) &&
                     read_matrices(transposed(step.inputs[1]), gemm.columns, gemm.depth, gemm.w) &&
                     read_result(step.output(), gemm, gemm.y);
  return suits ? launch_gemm(variant, step, gemm, {}, {}) : Launches{};
}

bool is_linear(const Step& step) {
  return is_float_op<Op::kLinear>(step) && has_kernel(step.op.activation());
}

bool is_dense_conv(const Step& step) {
  return is_float_op<Op::kConv>(step) && is_image(step.output()) && !is_depthwise(step) &&
         has_kernel(step.op.activation());
}

void add_variant(Kernels& kernels, const Variant& variant) {
  const auto name = [&](std::string_view stem) {
    return fmt::format("{}_{}x{}{}", stem, variant.tile.rows, variant.tile.columns,
                       variant.splits ? "_split" : "");
  };
  const auto launch = std::bind_front(launch_weighted, variant);
  kernels.push_back({name("linear"), is_linear, propose_weighted, launch});
  kernels.push_back({name("conv"), is_dense_conv, propose_weighted, launch});
  kernels.push_back({name("matmul"), is_float_op<Op::kMatMul>, propose_matmul,
                     std::bind_front(launch_matmul, variant)});
}

}  // namespace

void add_gemms(Kernels& kernels) {
  for (const Tile& tile : kTiles) add_variant(kernels, {tile, false});
  for (const Tile& tile : kTiles) {
    if (tile.rows <= 64) add_variant(kernels, {tile, true});
  }
}

}  // namespace edgewise::cuda
