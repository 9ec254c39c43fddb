// The public ways to register custom operators.

#include <mutex>

#include "base/platform/shared_library.h"
#include "ops/custom.h"

namespace edgewise {
namespace {

/// The items of an attribute, which `member` holds if it has the type that is asked for.
template <typename T>
std::optional<std::span<const T>> items_of(const ew_node& node, const char* name,
                                           const T* ew_attribute::*member, std::string_view type) {
  const ew_attribute* attribute = ew_find_attribute(&node, name);
  if (attribute == nullptr) return std::nullopt;
  require(attribute->count == 0 || attribute->*member != nullptr, "attribute '{}' must hold {}",
          name, type);
  return std::span(attribute->*member, attribute->count);
}

template <typename T>
T only_item(const std::optional<std::span<const T>>& items, const char* name, T fallback) {
  require(!items || items->size() == 1, "attribute '{}' must be one number", name);
  return items ? items->front() : fallback;
}

void throw_if_any(const char* message) {
  if (message != nullptr) throw Error(message);
}

std::vector<CustomType> infer_with(const ew_op& op, const CustomNode& node) {
  std::array<ew_operand, EW_MAX_OPERANDS> outputs{};
  size_t count = 1;
  throw_if_any(op.infer(&node.raw(), outputs.data(), &count));
  require(count <= outputs.size(), "its shape rule gave {} outputs, which is too many", count);
  std::vector<CustomType> types;
  for (const ew_operand& output : std::span(outputs).first(count)) {
    require(dtype_from_code(output.dtype) && output.rank >= 0 && output.rank <= EW_MAX_RANK,
            "its shape rule gave output {} the element type {} and the rank {}", types.size(),
            output.dtype, output.rank);
    types.push_back(CustomOperand<void>(output).type());
  }
  return types;
}

/// Functions that `op` lacks stay empty, for the registry to judge.
CustomOp adapt(const ew_op& op) {
  CustomOp result{.name = op.name != nullptr ? op.name : "",
                  .layouts = op.layouts != 0 ? op.layouts : ew_layout{EW_ROW_MAJOR},
                  .opencl = op.opencl != nullptr ? op.opencl : ""};
  if (op.infer != nullptr) result.infer = std::bind_front(infer_with, op);
  if (op.parts != nullptr) {
    result.parts = [parts = op.parts](const CustomNode& node) { return parts(&node.raw()); };
  }
  if (op.run != nullptr) {
    result.run = [run = op.run](const CustomNode& node, int64_t first, int64_t end) {
      throw_if_any(run(&node.raw(), first, end));
    };
  }
  return result;
}

platform::SharedLibrary open_library(const std::filesystem::path& path) {
  std::error_code error;
  // A full path keeps the loader from searching other folders for the name.
  const std::filesystem::path file = std::filesystem::canonical(path, error);
  require(!error, "cannot open it: {}", error.message());
  require(std::filesystem::is_regular_file(file, error), "it is not a file");
  platform::SharedLibrary library(file);
  if (!library) fail("it does not load as a shared library: {}", library.error());
  return library;
}

void register_library(const platform::SharedLibrary& library) {
  const auto entry = library.find<decltype(&edgewise_plugin)>("edgewise_plugin");
  require(entry != nullptr, "it does not export the function edgewise_plugin; see plugin.h");
  const ew_plugin* plugin = entry();
  require(plugin != nullptr, "its function edgewise_plugin returned null");
  register_plugin(*plugin);
}

}  // namespace

CustomOperand<const void> CustomNode::input(size_t i) const {
  require(i < raw_.input_count, "input {} is missing", i);
  return CustomOperand<const void>(raw_.inputs[i]);
}

CustomOperand<void> CustomNode::output(size_t i) const {
  require(i < raw_.output_count, "there is no output {}", i);
  return CustomOperand<void>(raw_.outputs[i]);
}

int64_t CustomNode::integer(const char* name, int64_t fallback) const {
  return only_item(items_of(raw_, name, &ew_attribute::ints, "an integer"), name, fallback);
}

double CustomNode::real(const char* name, double fallback) const {
  return only_item(items_of(raw_, name, &ew_attribute::floats, "a float"), name, fallback);
}

std::string_view CustomNode::text(const char* name, std::string_view fallback) const {
  const auto items = items_of(raw_, name, &ew_attribute::text, "text");
  return items ? std::string_view(items->data(), items->size()) : fallback;
}

std::span<const int64_t> CustomNode::ints(const char* name) const {
  return items_of(raw_, name, &ew_attribute::ints, "integers").value_or(std::span<int64_t>());
}

std::span<const double> CustomNode::floats(const char* name) const {
  return items_of(raw_, name, &ew_attribute::floats, "floats").value_or(std::span<double>());
}

void register_op(CustomOp op) {
  in_context<InputError>("", [&] { custom::register_all({std::move(op)}); });
}

void register_plugin(const ew_plugin& plugin) {
  require<InputError>(
      plugin.abi == EW_PLUGIN_ABI,
      "it was built for plug-in ABI {}, and this release has ABI {}; build it again with this "
      "release's edgewise/plugin.h",
      plugin.abi, EW_PLUGIN_ABI);
  require<InputError>(plugin.ops != nullptr && plugin.op_count > 0, "it lists no operators");
  std::vector<CustomOp> ops(plugin.op_count);
  std::ranges::transform(std::span(plugin.ops, plugin.op_count), ops.begin(), adapt);
  in_context<InputError>("", [&] { custom::register_all(std::move(ops)); });
}

void load_plugin(const std::filesystem::path& path) {
  static std::mutex mutex;
  // Operators point into these libraries, so they are never closed.
  static auto& loaded = *new std::vector<platform::SharedLibrary>;
  const std::scoped_lock lock(mutex);
  in_context<InputError>("plug-in " + path.string(), [&] {
    platform::SharedLibrary library = open_library(path);
    if (std::ranges::count(loaded, library) > 0) return library.close();
    try {
      register_library(library);
    } catch (...) {
      library.close();  // So that it can be mended and loaded again.
      throw;
    }
    loaded.push_back(std::move(library));
  });
}

}  // namespace edgewise
