// The field numbers are those of Apple's Model.proto, FeatureTypes.proto and MIL.proto.
#include <protozero/pbf_writer.hpp>

#include "formats/coreml/package.h"

namespace edgewise::coreml {
namespace {

using Message = protozero::pbf_writer;

constexpr int kSpecificationVersion = 8;
constexpr const char* kOpset = "CoreML7";
constexpr const char* kWeightsFile = "@model_path/weights/weight.bin";
constexpr int kStringCode = 2;

/// An element type has another number in each part of the format, or none.
struct Codes {
  DType dtype;
  int in_program;
  int in_weights;
  int in_description;
};

const Codes& codes_of(DType dtype) {
  static constexpr Codes kCodes[] = {
      {DType::kBool, 1, 0, 0},  {DType::kFloat16, 10, 1, 65552}, {DType::kFloat32, 11, 2, 65568},
      {DType::kInt8, 21, 4, 0}, {DType::kInt32, 23, 0, 131104},  {DType::kUint8, 31, 3, 0}};
  const Codes* codes = std::ranges::find(kCodes, dtype, &Codes::dtype);
  require<UnsupportedError>(codes != std::end(kCodes), "Core ML has no type {}", name_of(dtype));
  return *codes;
}

int code_of(const TensorType& type) { return codes_of(type.dtype).in_program; }

void add_text(Message& message, int field, std::string_view text) {
  message.add_string(field, text.data(), text.size());
}

/// One entry of a map from names to messages. `fill` writes the value.
template <typename Fill>
void add_entry(Message& message, int field, std::string_view key, const Fill& fill) {
  Message entry(message, field);
  add_text(entry, 1, key);
  Message value(entry, 2);
  fill(value);
}

/// The type of a Value or of a NamedValueType.
void add_type(Message& message, int code, const Shape& shape) {
  Message type(message, 2);
  Message tensor(type, 1);
  tensor.add_enum(1, code);
  tensor.add_int64(2, std::ssize(shape));
  for (const int64_t size : shape) {
    Message dimension(tensor, 3);
    Message(dimension, 1).add_uint64(1, size);
  }
}

void add_named_type(Message& message, int field, std::string_view name, int code,
                    const Shape& shape) {
  Message named(message, field);
  add_text(named, 1, name);
  add_type(named, code, shape);
}

/// A Value that holds its data. `fill` writes them into the list for their type.
enum class List : uint8_t { kFloats = 1, kInts = 2, kBools = 3, kStrings = 4, kBytes = 7 };
template <typename Fill>
void add_immediate(Message& value, List kind, const Fill& fill) {
  Message immediate(value, 3);
  Message tensor(immediate, 1);
  Message list(tensor, static_cast<int>(kind));
  fill(list);
}

void write_text_value(Message& value, std::string_view text) {
  add_type(value, kStringCode, {});
  add_immediate(value, List::kStrings, [&](Message& list) { add_text(list, 1, text); });
}

/// Any setting but text.
Variable as_variable(const Setting& setting, DType reals) {
  const auto list = [](DType dtype, const Ints& values) {
    const Shape shape = {std::ssize(values)};
    return Variable{{dtype, shape}, Tensor::of_ints(shape, values)};
  };
  const auto scalar = [](DType dtype, double value) {
    return Variable{{dtype, {}}, Tensor::filled({DType::kFloat64, {}}, value)};
  };
  if (const auto* flag = std::get_if<bool>(&setting)) return scalar(DType::kBool, *flag);
  if (const auto* integer = std::get_if<int64_t>(&setting)) return scalar(DType::kInt32, *integer);
  if (const auto* real = std::get_if<double>(&setting)) return scalar(reals, *real);
  if (const auto* ints = std::get_if<Ints>(&setting)) return list(DType::kInt32, *ints);
  const auto& flags = std::get<std::vector<bool>>(setting);
  return list(DType::kBool, Ints(flags.begin(), flags.end()));
}

/// weight.bin: a header, then for each tensor a record and its data, all on 64-byte boundaries.
class WeightsFile {
 public:
  explicit WeightsFile(AtomicFile& file) : file_(file) { file_.write(bytes_of(header_)); }

  /// Returns the offset of the record.
  int64_t add(const Tensor& dense) {
    file_.write(std::string(round_up(file_.size(), kAlignment) - file_.size(), '\0'));
    const int64_t offset = file_.size(), size = dense.type().bytes();
    file_.write(bytes_of(Record{
        .type = codes_of(dense.dtype()).in_weights, .size = size, .data = offset + kAlignment}));
    file_.write(std::span(dense.storage(), size));
    ++header_.count;
    return offset;
  }

  void finish() { file_.overwrite(0, bytes_of(header_)); }

 private:
  static constexpr int64_t kAlignment = 64;
  struct Header {
    uint32_t count = 0;
    uint32_t version = 2;
    uint64_t reserved[7] = {};
  };
  struct Record {
    uint32_t sentinel = 0xDEADBEEF;
    int32_t type = 0;
    int64_t size = 0;
    int64_t data = 0;
    uint64_t reserved[5] = {};
  };
  static_assert(sizeof(Header) == kAlignment && sizeof(Record) == kAlignment);

  template <typename T>
  static std::span<const std::byte> bytes_of(const T& item) {
    return std::as_bytes(std::span(&item, 1));
  }

  AtomicFile& file_;
  Header header_;
};

/// Writes the operations of a program, each after the constants that it needs.
class BlockWriter {
 public:
  BlockWriter(const Program& program, Message& block, WeightsFile& weights)
      : program_(program), block_(block), weights_(weights), names_(program.variables.size()) {
    for (const auto* features : {&program.inputs, &program.outputs}) {
      for (const Feature& feature : *features)
        names_[feature.var] = identifiers_.take(feature.name);
    }
  }

  void write(const Operation& op) {
    std::string& name = names_[op.result];
    if (name.empty()) name = identifiers_.take(fmt::format("{}_{}", op.source, op.type));
    const TensorType& result = program_.type(op.result);
    const DType reals = program_.is_float32(op) ? DType::kFloat32 : DType::kFloat16;
    if (op.type.starts_with("constexpr_")) {  // These take their arguments as attributes.
      Message operation = begin(op.type, name, code_of(result), result.shape);
      for (const auto& [key, x] : op.operands) add_attribute(operation, key, program_.variables[x]);
      for (const auto& [key, x] : op.settings) add_attribute(operation, key, as_variable(x, reals));
      return;
    }

    std::map<std::string_view, std::vector<std::string>> arguments;
    for (const auto& [parameter, x] : op.operands) {
      if (names_[x].empty()) {
        names_[x] = write_constant(fmt::format("{}_{}", name, parameter), program_.variables[x]);
      }
      arguments[parameter].push_back(names_[x]);
    }
    for (const auto& [parameter, setting] : op.settings) {
      arguments[parameter] = {write_setting(fmt::format("{}_{}", name, parameter), setting, reals)};
    }

    Message operation = begin(op.type, name, code_of(result), result.shape);
    for (const auto& [parameter, bound] : arguments) {
      add_entry(operation, 2, parameter, [&bound = bound](Message& argument) {
        for (const std::string& each : bound) Message(argument, 1).add_string(1, each);
      });
    }
  }

 private:
  static constexpr int kAttributes = 5;
  /// Apple's converter leaves smaller constants in the program.
  static constexpr int64_t kLeastInWeightsFile = 10;

  Message begin(std::string_view type, const std::string& name, int code, const Shape& shape) {
    Message operation(block_, 3);
    add_text(operation, 1, type);
    add_named_type(operation, 3, name, code, shape);
    add_entry(operation, kAttributes, "name", [&](Message& v) { write_text_value(v, name); });
    return operation;
  }

  void add_attribute(Message& operation, std::string_view key, const Variable& constant) {
    const Codes& codes = codes_of(constant.type.dtype);
    const Tensor data = converted(*constant.constant, codes.dtype);
    add_entry(operation, kAttributes, key, [&](Message& value) {
      add_type(value, codes.in_program, data.shape());
      if (codes.in_weights == 0) {
        const List kind = codes.dtype == DType::kBool ? List::kBools : List::kInts;
        const Ints ints = data.ints();
        add_immediate(value, kind,
                      [&](Message& list) { list.add_packed_int64(1, ints.begin(), ints.end()); });
      } else if (data.count() < kLeastInWeightsFile && codes.dtype == DType::kFloat32) {
        add_immediate(value, List::kFloats, [&](Message& list) {
          list.add_packed_float(1, data.data<float>(), data.data<float>() + data.count());
        });
      } else if (data.count() < kLeastInWeightsFile) {
        add_immediate(value, List::kBytes, [&](Message& list) {
          list.add_bytes(1, data.data<char>(), data.type().bytes());
        });
      } else {
        Message in_file(value, 5);
        in_file.add_string(1, kWeightsFile);
        in_file.add_uint64(2, weights_.add(data));
      }
    });
  }

  std::string write_constant(std::string_view wanted, const Variable& constant) {
    std::string name = identifiers_.take(wanted);
    Message operation = begin("const", name, code_of(constant.type), constant.type.shape);
    add_attribute(operation, "val", constant);
    return name;
  }

  std::string write_setting(std::string_view wanted, const Setting& setting, DType reals) {
    const auto* text = std::get_if<std::string>(&setting);
    if (text == nullptr) return write_constant(wanted, as_variable(setting, reals));
    std::string name = identifiers_.take(wanted);
    Message operation = begin("const", name, kStringCode, {});
    add_entry(operation, kAttributes, "val", [&](Message& v) { write_text_value(v, *text); });
    return name;
  }

  const Program& program_;
  Message& block_;
  WeightsFile& weights_;
  Identifiers identifiers_;
  std::vector<std::string> names_;
};

void add_description(Message& model, const Program& program) {
  Message description(model, 2);
  for (const auto& [field, features] : {std::pair{1, &program.inputs}, {10, &program.outputs}}) {
    for (const Feature& feature : *features) {
      const TensorType& type = program.type(feature.var);
      Message described(description, field);
      described.add_string(1, feature.name);
      Message feature_type(described, 3);
      Message array(feature_type, 5);
      array.add_packed_int64(1, type.shape.begin(), type.shape.end());
      array.add_enum(2, codes_of(type.dtype).in_description);
    }
  }
}

void write_function(Message& function, const Program& program, WeightsFile& weights) {
  for (const Feature& input : program.inputs) {
    const TensorType& type = program.type(input.var);
    add_named_type(function, 1, input.name, code_of(type), type.shape);
  }
  function.add_string(2, kOpset);
  add_entry(function, 3, kOpset, [&](Message& block) {
    for (const Feature& output : program.outputs) block.add_string(2, output.name);
    BlockWriter writer(program, block, weights);
    for (const Operation& op : program.operations) writer.write(op);
  });
}

}  // namespace

std::string write_model(const Program& program, AtomicFile& weights) {
  std::string bytes;
  WeightsFile file(weights);
  {
    Message model(bytes);
    model.add_int32(1, kSpecificationVersion);
    add_description(model, program);
    Message ml_program(model, 502);
    ml_program.add_int64(1, 1);
    add_entry(ml_program, 2, "main", [&](Message& main) { write_function(main, program, file); });
  }
  file.finish();
  return bytes;
}

}  // namespace edgewise::coreml
