// The OpenCL kernels of operators that a user has registered, within cl/custom.cl.
#include <locale>

#include "backends/opencl/kernels/operands.h"
#include "program/custom_step.h"

namespace edgewise::opencl {
namespace {

using Table = std::vector<int32_t>;

/// Empty for a type that not every device has.
std::string_view element_type(DType dtype) {
  constexpr std::pair<DType, std::string_view> kTypes[] = {
      {DType::kFloat32, "Real"}, {DType::kBool, "uchar"},  {DType::kInt8, "char"},
      {DType::kUint8, "uchar"},  {DType::kInt16, "short"}, {DType::kUint16, "ushort"},
      {DType::kInt32, "int"},    {DType::kUint32, "uint"}};
  for (const auto& [known, name] : kTypes) {
    if (known == dtype) return name;
  }
  return {};
}

void add_operands(const Step& step, const ew_node& node, Launch& launch, Table& table) {
  std::string parameters, names;
  for (size_t i = 0; i < step.operand_count(); ++i) {
    const bool is_input = i < node.input_count;
    const size_t number = is_input ? i : i - node.input_count;
    const std::string name = fmt::format("{}_{}", is_input ? "input" : "output", number);
    const DType dtype = step.operand(i).type.dtype;
    const std::string_view comma = i > 0 ? ", " : "", verb = is_input ? "load" : "store";
    parameters += fmt::format("{}global {}{}* {}", comma, is_input ? "const " : "",
                              element_type(dtype), name);
    names += fmt::format("{}{}", comma, name);
    launch.define(fmt::format("{}_{}", verb, name),
                  fmt::format("{}_{}", verb, dtype == DType::kFloat32 ? "real" : "integer"));
    launch.bindings.push_back(operand(i));

    const ew_operand& seen = is_input ? node.inputs[number] : node.outputs[number];
    table.insert(table.end(), {narrow(step.operand(i).layout.offset()), seen.rank});
    std::ranges::transform(seen.shape, std::back_inserter(table), narrow);
    std::ranges::transform(seen.strides, std::back_inserter(table), narrow);
  }
  launch.define("OPERANDS", parameters);
  launch.define("OPERAND_NAMES", names);
  launch.define("INPUT_COUNT", std::ssize(step.inputs));
  launch.define("OUTPUT_COUNT", std::ssize(step.outputs));
  launch.define("MAX_RANK", EW_MAX_RANK);
}

/// Whether an attribute's name may go into the source: only if it is a word that is there already.
bool is_named_in(std::string_view source, std::string_view name) {
  const auto is_word = [](char c) { return c == '_' || std::isalnum(c, std::locale::classic()); };
  return std::ranges::all_of(name, is_word) && source.find(name) != std::string_view::npos;
}

/// False if an integer needs more than 32 bits.
bool add_attributes(const ew_node& node, std::string_view source, Launch& launch, Table& table) {
  std::vector<ew_attribute> used(node.attributes, node.attributes + node.attribute_count);
  std::erase_if(used, [&](const ew_attribute& each) { return !is_named_in(source, each.name); });
  size_t entry = table.size();
  table.resize(entry + 2 * used.size());
  for (const ew_attribute& each : used) {
    launch.define(fmt::format("attribute_{}", each.name), each.floats ? "as_float" : "as_int");
    launch.define(fmt::format("attribute_entry_{}", each.name), static_cast<int64_t>(entry));
    table[entry++] = narrow(std::ssize(table));
    table[entry++] = narrow(static_cast<int64_t>(each.count));
    for (size_t i = 0; i < each.count; ++i) {
      const int64_t item = each.floats ? std::bit_cast<int32_t>(static_cast<float>(each.floats[i]))
                           : each.ints ? each.ints[i]
                                       : static_cast<uint8_t>(each.text[i]);
      if (!std::in_range<int32_t>(item)) return false;
      table.push_back(narrow(item));
    }
  }
  return true;
}

bool computes(const Step& step) {
  if (step.op != Op::kCustom || step.op.get<ops::Custom>().definition().opencl.empty())
    return false;
  const auto suits = [](const Operand& each) { return !element_type(each.type.dtype).empty(); };
  return std::ranges::all_of(step.inputs, suits) && std::ranges::all_of(step.outputs, suits);
}

Launches launch_custom(const Family& family, const Step& step) {
  if (!custom::layout_of(step)) return {};
  const custom::StepInvocation invocation(step);
  const int64_t parts = invocation.parts();
  Launch launch = launch_of("custom", family, family.lanes);
  launch.custom_source = invocation.op().opencl;
  launch.bindings = {{Binding::Kind::kTable}};
  Table table;
  add_operands(step, invocation.node(), launch, table);
  if (parts > kMostElements ||
      !add_attributes(invocation.node(), invocation.op().opencl, launch, table)) {
    return {};
  }
  const auto bytes = std::as_bytes(std::span(table));
  launch.table.assign(bytes.begin(), bytes.end());
  launch.pass(narrow(parts));
  launch.spread(parts);
  launch.group = {family.groups[0][0] * family.groups[0][1], 1};
  // A guess, since nothing is known of the kernel.
  constexpr double kPerElement = 8;
  int64_t elements = 0;
  for (size_t i = 0; i < step.operand_count(); ++i) elements += step.operand(i).type.count();
  launch.operations = kPerElement * static_cast<double>(elements) / static_cast<double>(parts);
  return {std::move(launch)};
}

}  // namespace

void add_custom(Kernels& kernels, const Family& family) {
  kernels.push_back({"custom", computes,
                     [](const Request& r) { return custom::in_accepted_layouts(r.step); },
                     std::bind_front(launch_custom, std::cref(family))});
}

}  // namespace edgewise::opencl
