// ONNX Runtime's operators on weights that are quantized in blocks.
#include "frontend/common.h"
#include "ops/blocks.h"

namespace edgewise::onnx {
namespace {

Tensor constant_input(const Context& c, size_t i) {
  require<UnsupportedError>(c.constant(i) != nullptr, "input {} must be a constant", i);
  return *c.constant(i);
}

int64_t checked_bits(const Context& c) {
  const int64_t bits = c.integer("bits", 4);
  require<UnsupportedError>(bits == 2 || bits == 4 || bits == 8, "{} bits are not supported", bits);
  return bits;
}

/// A byte for each of the numbers that are packed along the last axis, from the lowest bits up.
ValueId unpacked(Builder& b, const Tensor& packed, int64_t bits) {
  require(packed.dtype() == DType::kUint8 && !packed.shape().empty(), "the weights must be uint8");
  Shape shape = packed.shape();
  shape.back() *= 8 / bits;
  const Tensor bytes = packed.dense(), numbers({DType::kUint8, shape});
  uint8_t* next = numbers.data<uint8_t>();
  for (const uint8_t byte : std::span(bytes.data<uint8_t>(), bytes.count())) {
    for (int64_t shift = 0; shift < 8; shift += bits) *next++ = byte >> shift & ((1 << bits) - 1);
  }
  return b.constant(numbers);
}

/// `x` with each element along `axis` there `times` times, and then cut to `size`.
ValueId stretched(Builder& b, ValueId x, size_t axis, int64_t times, Size size) {
  Shape shape = b.shape(x);
  shape[axis] *= times;
  return b.slice(b.reshape(repeated(b, x, axis + 1, times), shape), axis, 0, size);
}

/// A tensor whose elements along one axis are quantized in blocks.
struct Quantized {
  Tensor codes;
  int64_t bits;  ///< That each code takes in `codes`.
  /// float32, with one element for each block.
  ValueId scales, zeros;
  size_t axis;
  int64_t block;
  Size size;  ///< Of that axis.

  ValueId floats(Builder& b) const {
    const ValueId numbers = bits == 8 ? b.constant(codes) : unpacked(b, codes, bits);
    const auto each = [&](ValueId x) { return stretched(b, x, axis, block, size); };
    const ValueId wide = b.cast(b.slice(numbers, axis, 0, size), DType::kFloat32);
    return b.add(Op::kMul, {b.add(Op::kSub, {wide, each(zeros)}), each(scales)});
  }

  /// Whether ops/blocks.h can hold it.
  bool suits_kernels() const {
    return codes.dtype() == DType::kUint8 && codes.shape().size() == 2 && axis == 1 && bits >= 4 &&
           codes.count() > 0 && block % blocks::kSize == 0 && size % blocks::kSize == 0;
  }

  /// Requires suits_kernels(). It gives the matrix as if all zero points were in the middle, and
  /// unless they are, what that leaves to add to each block of blocks::kSize.
  std::pair<ValueId, std::optional<ValueId>> packed(Builder& b) const {
    const auto each = [&](ValueId x) {
      return stretched(b, x, 1, block / blocks::kSize, size / blocks::kSize);
    };
    const ValueId bytes = b.slice(b.constant(codes), 1, 0, size * bits / 8);
    std::vector<ValueId> inputs;
    for (Tensor& part :
         blocks::with_scales(*b.graph().constant(bytes), *b.graph().constant(each(scales)))) {
      inputs.push_back(b.constant(std::move(part)));
    }
    const ValueId matrix = b.add(ops::DequantizeBlocks{bits}, inputs);
    const double middle = 1 << (bits - 1);
    const Tensor& given = *b.graph().constant(zeros);
    if (given.uniform_value() == middle ||
        std::ranges::count(given.floats(), middle) == given.count()) {
      return {matrix, std::nullopt};
    }
    return {
        matrix,
        each(b.add(Op::kMul, {b.add(Op::kSub, {b.filled(b.type(zeros), middle), zeros}), scales}))};
  }
};

/// Input `i` as float32 like `scales`. It is packed with `bits` if it is uint8.
ValueId zero_points(const Context& c, size_t i, ValueId scales, int64_t bits, double fallback) {
  Builder& b = c.b;
  if (!c.has(i)) return b.filled(b.type(scales), fallback);
  const Tensor given = constant_input(c, i);
  Shape shape = b.shape(scales);
  if (given.dtype() != DType::kUint8) return b.cast(b.reshape(c.input(i), shape), DType::kFloat32);
  const Size count = std::exchange(shape.back(), ceil_div(shape.back() * bits, 8));
  const ValueId numbers = unpacked(b, *b.graph().constant(b.reshape(c.input(i), shape)), bits);
  return b.cast(b.slice(numbers, shape.size() - 1, 0, count), DType::kFloat32);
}

int64_t checked_block(const Context& c, int64_t block) {
  require<InvalidModelError>(block > 0 && block % 8 == 0 && block <= 1 << 24,
                             "block_size {} is out of range", block);
  constant_input(c, 2);
  return block;
}

ValueId lower_packed_matmul(const Context& c) {
  Builder& b = c.b;
  const int64_t depth = c.integer("K"), outputs = c.integer("N"), bits = checked_bits(c);
  const int64_t block = checked_block(c, c.integer("block_size"));
  require<UnsupportedError>(!c.has(4), "g_idx is not supported");
  require<UnsupportedError>(!c.flag("weight_prepacked"),
                            "weight_prepacked is not supported; export plain weights");
  require(constant_input(c, 1).dtype() == DType::kUint8, "the weights must be uint8");
  element_count(Shape{outputs, depth});
  const int64_t count = ceil_div(depth, block);
  const ValueId codes = b.reshape(c.input(1), {outputs, count * block * bits / 8});
  const ValueId scales = b.cast(b.reshape(c.input(2), {outputs, count}), DType::kFloat32);
  const Quantized weights{*b.graph().constant(codes),
                          bits,
                          scales,
                          zero_points(c, 3, scales, bits, 1 << (bits - 1)),
                          1,
                          block,
                          depth};

  const ValueId x = b.cast(c.input(0), DType::kFloat32);
  if (!c.keeps_blocks || !weights.suits_kernels()) {
    return plus_input(c, b.cast(matmul(b, x, b.transpose(weights.floats(b), {1, 0})), c.dtype(0)),
                      5);
  }
  Shape shape = c.shape(0);
  require(!shape.empty() && agree(shape.back(), depth), "the input's last axis is not {} long",
          depth);
  const Size rows = element_count(shape) / depth;
  const auto [matrix, offsets] = weights.packed(b);
  ValueId y =
      b.add(Op::kLinear, {b.reshape(x, {rows, depth}), b.reshape(matrix, {1, outputs, depth}),
                          b.filled({DType::kFloat32, {outputs}}, 0)});
  if (offsets) {
    const Size each_row = depth / blocks::kSize;
    const ValueId sums = b.add(Op::kReduceSum, {b.reshape(x, {rows * each_row, blocks::kSize})});
    y = b.add(Op::kAdd,
              {y, matmul(b, b.reshape(sums, {rows, each_row}), b.transpose(*offsets, {1, 0}))});
  }
  shape.back() = outputs;
  return plus_input(c, b.cast(b.reshape(y, shape), c.dtype(0)), 5);
}

ValueId lower_block_gather(const Context& c) {
  Builder& b = c.b;
  const Tensor codes = constant_input(c, 0);
  const size_t rank = c.rank(0), axis = checked_axis(c.integer("quantize_axis", 1), rank);
  const size_t gathered = checked_axis(c.integer("gather_axis", 0), rank);
  const bool is_widened = c.flag("is_widened");
  const int64_t stated_bits = checked_bits(c), bits = is_widened ? 8 : stated_bits;
  const int64_t block = checked_block(c, c.integer("block_size", 128));
  c.expect_rank(2, rank);
  const ValueId scales = b.cast(c.input(2), DType::kFloat32);
  const Quantized table{codes,
                        bits,
                        scales,
                        zero_points(c, 3, scales, bits, is_widened ? 0 : 1 << (bits - 1)),
                        axis,
                        block,
                        c.shape(0)[axis] * (axis + 1 == rank ? 8 / bits : 1)};
  if (!c.keeps_blocks || !table.suits_kernels() || gathered != 0) {
    return b.cast(gather(b, table.floats(b), c.input(1), gathered), c.dtype(2));
  }
  const auto [matrix, offsets] = table.packed(b);
  ValueId y = gather(b, matrix, c.input(1));
  if (offsets) {
    y = b.add(Op::kAdd, {y, stretched(b, gather(b, *offsets, c.input(1)), c.rank(1), blocks::kSize,
                                      table.size)});
  }
  return b.cast(y, c.dtype(2));
}

}  // namespace

Lowerings block_lowerings() {
  return {
      // The reader of the file adds is_widened, where the table has a 4-bit element type.
      {"com.microsoft.GatherBlockQuantized", lower_block_gather, 4,
       "bits block_size gather_axis is_widened quantize_axis"},
      // accuracy_level is the lowest precision that is allowed.
      {"com.microsoft.MatMulNBits", lower_packed_matmul, 6,
       "accuracy_level bits block_size K N weight_prepacked"},
  };
}

}  // namespace edgewise::onnx
