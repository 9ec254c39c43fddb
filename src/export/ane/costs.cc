// What a program costs on the Neural Engine: to run, and to compile.
#include "export/ane/ane.h"

namespace edgewise::ane {
namespace {

/// How many times slower an operation is taken to be if it must leave the engine.
constexpr double kOffEngine = 20;

/// Whether `x` was made by a primitive of the same node of the model as `node`.
bool is_inner(const Graph& graph, const Node& node, ValueId x) {
  return graph.producer(x) != nullptr && graph.producer(x)->sources == node.sources;
}

bool exceeds_limits(const Program& program, const Operation& op) {
  const auto is_long = [&](coreml::Var x) {
    return std::ranges::any_of(program.type(x).shape,
                               [](int64_t size) { return size > target().max_extent; });
  };
  return is_long(op.result) || std::ranges::any_of(op.operands, is_long, &coreml::Operand::var);
}

bool multiplies(const Operation& op) {
  return op.type == "conv" || op.type == "conv_transpose" || op.type == "linear" ||
         op.type == "matmul" || op.type == "einsum";
}

int64_t batch_in(const Shape& shape) { return shape.size() >= 3 ? shape[0] : Size(1); }

int64_t batch_of(const Program& program, const Operation& op) {
  return multiplies(op) ? batch_in(program.type(op.operands[0].var).shape) : 1;
}

int64_t macs(const Program& program, const Operation& op) {
  const TensorType &x = program.type(op.operands[0].var), &y = program.type(op.result);
  if (op.type == "einsum") return y.count() * x.shape.back();
  if (op.type == "matmul") {
    return y.count() * x.shape[x.rank() - (std::get<bool>(op.settings.at("transpose_x")) ? 2 : 1)];
  }
  const int64_t filter = element_count(program.type(op.operands[1].var).shape.from(1));
  return (op.type == "conv_transpose" ? x : y).count() * filter;
}

/// The engine sums along the channel axis. So we take linear and matmul, which sum along the last
/// one, to transpose what they read and write, and to work on those copies.
std::optional<TensorType> hidden_copy(const Program& program, const Operation& op, coreml::Var x) {
  TensorType type = program.type(x);
  if ((op.type != "linear" && op.type != "matmul") || (x != op.operands[0].var && x != op.result) ||
      type.count() == type.shape.back()) {
    return std::nullopt;
  }
  std::swap(type.shape.back(), type.shape[type.rank() - 2]);
  return type;
}

}  // namespace

int64_t padded_bytes(const TensorType& type) {
  const int64_t last = type.rank() > 0 ? std::max<int64_t>(type.shape.back(), 1) : 1;
  const int64_t row = Accelerator::stored_bytes({type.dtype, {last}});
  return type.count() / last * round_up(row, target().last_axis_bytes);
}

double stream_seconds(int64_t bytes) {
  const int64_t on_chip = std::min(bytes, target().on_chip_bytes);
  return target().stream_seconds(on_chip) +
         static_cast<double>(bytes - on_chip) / target().costs.memory_bytes_per_second;
}

double seconds(const Program& program, const Operation& op) {
  const Accelerator& engine = target();
  const Shape &from = program.type(op.operands[0].var).shape, &to = program.type(op.result).shape;
  const bool keeps_rows = !from.empty() && !to.empty() && from.back() == to.back();
  // The rows stay where they are. It is not quite free, so that none is added idly.
  if (op.type == "reshape" && keeps_rows) return engine.costs.node_seconds / 8;

  int64_t activations = 0, constants = 0;
  double copying = 0;
  const auto add_activation = [&](coreml::Var x) {
    const int64_t bytes = padded_bytes(program.type(x));
    const std::optional<TensorType> copy = hidden_copy(program, op, x);
    activations += copy ? padded_bytes(*copy) : bytes;
    if (copy) copying += stream_seconds(bytes + padded_bytes(*copy));
  };
  add_activation(op.result);
  for (const auto& [name, x] : op.operands) {
    if (program.is_constant(x)) {
      constants += Accelerator::stored_bytes(program.type(x));
    } else {
      add_activation(op.type == "slice_by_index" || op.type == "gather" ? op.result : x);
    }
  }
  double time = stream_seconds(activations) +
                static_cast<double>(constants) / engine.costs.memory_bytes_per_second;
  if (op.type == "transpose" &&
      std::get<Ints>(op.settings.at("perm")).back() + 1 != std::ssize(to)) {
    time *= engine.costs.transpose_factor;
  }
  if (multiplies(op)) {
    time = std::max(time,
                    static_cast<double>(macs(program, op)) / engine.costs.float16_macs_per_second);
  }
  time += engine.costs.transpose_factor * copying;
  return (engine.costs.node_seconds + time) * (exceeds_limits(program, op) ? kOffEngine : 1);
}

double seconds(const Program& program) {
  double total = target().costs.call_seconds;
  for (const Operation& op : program.operations) total += seconds(program, op);
  return total;
}

double price(const Program& program, ExportOptions::Prefer prefer) {
  // The run time that is given up to save one operation, or one item of a matmul's batch.
  const double worth = prefer == ExportOptions::Prefer::kLoadTime ? 1e-3 : 2.5e-7;
  double total = 0;
  for (const Operation& op : program.operations) {
    total += seconds(program, op) + worth * static_cast<double>(batch_of(program, op));
  }
  return total;
}

Hazard hazard_of(const Program& program, const Operation& op) {
  if (op.type == "cast" || op.type == "identity") return Hazard::kNone;
  if (program.is_float32(op)) return Hazard::kFloat32;
  if (op.type == "gather" || op.type == "reduce_prod" ||
      program.type(op.result).dtype == DType::kInt32) {
    return Hazard::kOffEngine;
  }
  return exceeds_limits(program, op) ? Hazard::kTooLong : Hazard::kNone;
}

int64_t batch_of(const Graph& written, const Node& node) {
  if (node.op.as<ops::Convolution>() == nullptr && !node.op.is(Op::kMatMul, Op::kAttention))
    return 1;
  ValueId x = node.inputs[0];
  while (is_inner(written, node, x) && written.producer(x, Op::kView) != nullptr) {
    x = written.producer(x)->inputs[0];
  }
  return batch_in(written.shape(x));
}

Proxies proxies_of(const Program& program) {
  Proxies proxies{.largest_batch = 1};
  std::vector<int64_t> depths(program.variables.size());
  for (const Operation& op : program.operations) {
    if (op.type.starts_with("constexpr_")) continue;
    for (const auto& [name, x] : op.operands) {
      depths[op.result] = std::max(depths[op.result], depths[x] + 1);
    }
    ++proxies.operators;
    proxies.largest_batch = std::max(proxies.largest_batch, batch_of(program, op));
    proxies.depth = std::max(proxies.depth, depths[op.result]);
  }
  return proxies;
}

Proxies proxies_of(const Graph& written) {
  Proxies proxies{.largest_batch = 1};
  std::set<std::string_view> names;
  std::vector<int64_t> depths(written.values.size());
  for (const Node& node : written.nodes) {
    names.insert(node.sources.begin(), node.sources.end());
    int64_t depth = 0;
    for (const ValueId x : node.inputs) {
      depth = std::max(depth, depths[x] + (is_inner(written, node, x) ? 0 : 1));
    }
    for (const ValueId y : node.outputs) depths[y] = depth;
    proxies.depth = std::max(proxies.depth, depth);
    proxies.largest_batch = std::max(proxies.largest_batch, batch_of(written, node));
  }
  proxies.operators = std::ssize(names);
  return proxies;
}

}  // namespace edgewise::ane
