#include "formats/coreml/program.h"

#include <cmath>
#include <functional>

#include "base/float16.h"

namespace edgewise::coreml {
namespace {

constexpr std::string_view kReserved[] = {
    "any",    "bf16",   "bool",  "dict",  "false", "fp16",   "fp32",    "fp64",
    "func",   "int8",   "int16", "int32", "int64", "list",   "program", "state",
    "string", "tensor", "true",  "tuple", "uint8", "uint16", "uint32",  "uint64"};

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_word_character(char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '_'; }

bool is_valid(std::string_view name) {
  return !name.empty() && is_letter(name[0]) && std::ranges::all_of(name, is_word_character) &&
         std::ranges::find(kReserved, name) == std::end(kReserved);
}

}  // namespace

uint16_t to_half(float value) {
  constexpr float kLargest = kLargestHalf;
  return float16_bits(std::isfinite(value) ? std::clamp(value, -kLargest, kLargest) : value);
}

Tensor converted(const Tensor& tensor, DType to) {
  Tensor from = tensor.dense();
  if (from.dtype() == to) return from;
  Tensor result({to, from.shape()});
  const int64_t count = from.count();
  if (to == DType::kFloat16 && from.dtype() == DType::kFloat32 && count > 1) {
    std::transform(from.data<float>(), from.data<float>() + count, result.data<uint16_t>(),
                   to_half);
    return result;
  }
  for (int64_t i = 0; i < count; ++i) {
    double value = from.get(i);
    if (!is_float(to)) value = std::clamp<double>(value, INT32_MIN, INT32_MAX);
    if (to == DType::kFloat16 && std::isfinite(value)) {
      // A lone tiny number is an epsilon or a scale, whose point is not to be zero.
      const double least = count == 1 && value != 0 ? kSmallestHalf : 0;
      value = std::copysign(std::clamp(std::abs(value), least, kLargestHalf), value);
    }
    result.ref().set(i, value);
  }
  return result;
}

Var Program::add_variable(const TensorType& type, std::optional<Tensor> constant) {
  variables.push_back({type, std::move(constant)});
  return static_cast<Var>(variables.size() - 1);
}

void Program::drop_dead_code() {
  std::vector<bool> needed(variables.size());
  for (const Feature& output : outputs) needed[output.var] = true;
  for (size_t i = operations.size(); i-- > 0;) {
    if (!needed[operations[i].result]) continue;
    for (const Operand& operand : operations[i].operands) needed[operand.var] = true;
  }
  std::erase_if(operations, [&](const Operation& op) { return !needed[op.result]; });
}

bool Identifiers::take_as_is(const std::string& name) {
  return is_valid(name) && taken_.insert(name).second;
}

std::string Identifiers::take(std::string_view wanted) {
  std::string stem(wanted);
  std::ranges::replace_if(stem, std::not_fn(is_word_character), '_');
  stem.erase(0, stem.find_first_not_of('_'));
  if (!is_valid(stem)) stem.insert(0, "var_");
  std::string name = stem;
  for (int number = 1; !taken_.insert(name).second; ++number) {
    name = fmt::format("{}_{}", stem, number);
  }
  return name;
}

}  // namespace edgewise::coreml
