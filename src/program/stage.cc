#include "program/stage.h"

#include <bit>

namespace edgewise {

void append_shape(Arguments& arguments, std::span<const int64_t> shape) {
  arguments.push_back(std::ssize(shape));
  arguments.insert(arguments.end(), shape.begin(), shape.end());
}

void append_decision(Arguments& arguments, const TensorRef& decision) {
  for (int64_t i = 0, count = decision.count(); i < count; ++i) {
    const int64_t whole = decision.get_int(i), bits = std::bit_cast<int64_t>(decision.get(i));
    const bool is_whole =
        !is_float(decision.dtype) || bits == std::bit_cast<int64_t>(static_cast<double>(whole));
    arguments.insert(arguments.end(), {is_whole ? whole : 0, is_whole ? 0 : bits});
  }
}

StageLinks fixed_links(std::span<const TensorInfo> inputs) {
  Arguments arguments;
  for (const TensorInfo& input : inputs) append_shape(arguments, input.shape);
  return {.parameters = {arguments.begin(), arguments.end()}};
}

bool StageMatcher::admits(const StageLinks& links, const Symbols* symbols,
                          std::span<const int64_t> arguments) {
  broken_ = nullptr;
  if (arguments.size() != links.parameters.size()) return false;
  symbol_values_.clear();
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (links.parameters[i].value_or(arguments[i]) != arguments[i]) return false;
    if (!links.parameters[i]) symbol_values_.push_back(arguments[i]);
  }
  if (symbols == nullptr) return true;
  try {
    values_.assign(*symbols, symbol_values_);
    if (values_.stray_symbol()) return false;
    broken_ = values_.broken_guard();
    return broken_ == nullptr;
  } catch (const UnsupportedError&) {
    return false;  // The sizes are so large that they overflow.
  }
}

}  // namespace edgewise
