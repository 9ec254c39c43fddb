#include "backends/qnn/compiler.h"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "backends/qnn/library.h"
#include "base/platform/system.h"
#include "base/scratch_folder.h"

namespace edgewise::qnn {
namespace {

namespace fs = std::filesystem;

// Our own lines in the child's output start with these.
constexpr std::string_view kVersions = "versions: ";
constexpr std::string_view kComplaint = "complaint: ";

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

void print_line(std::string_view prefix, std::string_view text) {
  std::fputs(fmt::format("\n{}{}\n", prefix, text).c_str(), stderr);
}

void keep_if_useful(std::string_view message) {
  if (contains(message, "ERROR:")) return print_line(kComplaint, message);
  if (contains(message, "_bytes=")) print_line("", message);
}

/// What follows `prefix` on each line that starts with it.
std::vector<std::string_view> lines_after(std::string_view prefix, std::string_view text) {
  std::vector<std::string_view> found;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (line.starts_with(prefix)) found.push_back(line.substr(prefix.size()));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return found;
}

ChildResult open_in_child(std::string_view model, const SessionSettings& settings,
                          const ScratchFolder& scratch) {
  require_installed();
  return run_in_child(scratch.path, [&] {
    Library::listen(keep_if_useful);
    const Library& library = Library::get();
    print_line(kVersions, library.versions);
    library.open(model, settings);
  });
}

/// The plug-in's message seldom names the cause, and the compiler's first complaint often does.
[[noreturn]] void report_failure(const ChildResult& result) {
  const std::vector<std::string_view> complaints = lines_after(kComplaint, result.output);
  fail<DeviceError>("Qualcomm's compiler failed: {}{}", *result.failure,
                    complaints.empty() ? "" : fmt::format(" [{}]", complaints[0]));
}

Bytes read_result(const fs::path& path) {
  require<DeviceError>(fs::exists(path), "Qualcomm's compiler did not write {}",
                       path.filename().string());
  return read_file(path);
}

/// Returns the number of partitions that the HTP takes.
size_t read_trace(const fs::path& path, ExportVariant::Compiled& figures) try {
  const auto trace = nlohmann::json::parse(read_result(path).text());
  const auto none = nlohmann::json::array();
  for (const auto& node : trace.value("unsupported_nodes", none)) {
    figures.rejected.push_back(fmt::format("{} ({}): {}", node.value("node_name", ""),
                                           node.value("op_type", ""), node.value("reason", "")));
  }
  const auto partitions = trace.value("subgraph_traces", none);
  for (const auto& partition : partitions) {
    for (const auto& op : partition.at("op_mappings")) {
      if (op.at("dst_qnn_op_type") == "Transpose") ++figures.transposes;
    }
  }
  return partitions.size();
} catch (const nlohmann::json::exception& error) {
  fail<DeviceError>("cannot read the list of operators from Qualcomm's plug-in: {}", error.what());
}

/// From the "DDR bandwidth summary" that the compiler logs for each partition.
int64_t read_traffic(std::string_view output, size_t partitions) {
  int64_t total = 0;
  for (const char* prefix : {"read_total_bytes=", "write_total_bytes="}) {
    const std::vector<std::string_view> figures = lines_after(prefix, output);
    require<DeviceError>(
        figures.size() == partitions,
        "this release of Qualcomm's compiler does not report memory traffic as expected; "
        "\"pip install '.[qnn]'\" installs one that does");
    for (const std::string_view figure : figures) total += std::strtoll(figure.data(), nullptr, 10);
  }
  return total;
}

}  // namespace

void require_installed() { find_installation(); }

bool is_installed() {
  try {
    require_installed();
    return true;
  } catch (const Error&) {
    return false;
  }
}

Compilation compile(std::string_view model, int soc_model, const std::string& stem) {
  const ScratchFolder scratch(platform::temporary_folder());
  const fs::path context_model = scratch.path / (stem + ".onnx");
  const SessionSettings settings{.provider = {{"soc_model", std::to_string(soc_model)},
                                              {"enable_framework_op_trace", "1"},
                                              {"framework_op_trace_dir", scratch.path.string()}},
                                 .session = {{"ep.context_enable", "1"},
                                             {"ep.context_embed_mode", "0"},
                                             {"ep.context_file_path", context_model.string()}},
                                 .log_figures = true};
  const ChildResult result = open_in_child(model, settings, scratch);
  // ONNX Runtime raises this only once it has compiled the partitions that the HTP takes.
  if (result.failure && !contains(*result.failure, "fallback to CPU EP")) report_failure(result);

  Compilation compilation{.figures = {.accepted = !result.failure},
                          .versions = std::string(lines_after(kVersions, result.output).at(0))};
  const size_t partitions = read_trace(scratch.path / "qnn_op_trace.json", compilation.figures);
  compilation.figures.traffic_bytes = read_traffic(result.output, partitions);
  if (result.failure) return compilation;
  compilation.binary = read_result(scratch.path / (stem + "_qnn.bin"));
  compilation.model = read_result(context_model);
  return compilation;
}

Bytes to_dlc(std::string_view model, int soc_model) {
  const ScratchFolder scratch(platform::temporary_folder());
  const ChildResult result =
      open_in_child(model,
                    {.provider = {{"soc_model", std::to_string(soc_model)},
                                  {"dump_qnn_ir_dlc", "1"},
                                  {"dump_qnn_ir_dlc_dir", scratch.path.string()},
                                  {"qnn_ir_backend_path", find_installation().ir().string()}}},
                    scratch);
  if (result.failure) report_failure(result);
  std::vector<fs::path> files;
  for (const fs::path& path : fs::directory_iterator(scratch.path)) {
    if (path.extension() == ".dlc") files.push_back(path);
  }
  require<DeviceError>(files.size() == 1,
                       "Qualcomm's compiler wrote {} .dlc files, and one was expected",
                       files.size());
  return read_result(files[0]);
}

}  // namespace edgewise::qnn
