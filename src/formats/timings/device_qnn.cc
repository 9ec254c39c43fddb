// The QNN provider appends rows to its file as things happen. Loading a graph gives some, and each
// call of a graph gives a run of them that ends with the message EXECUTE.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/error.h"
#include "formats/data/text_file.h"
#include "formats/timings/device_table.h"

namespace edgewise::device_table {
namespace {

Spread spread_of(std::vector<double> samples) {
  const Summary summary = summarize(std::move(samples));
  return {summary.p10, summary.p50, summary.p90};
}

/// Samples by name.
struct Series {
  /// In the order in which they first came.
  std::vector<std::string> names;
  std::map<std::string, std::vector<double>> samples;

  void add(const std::string& name, double sample) {
    if (samples[name].empty()) names.push_back(name);
    samples[name].push_back(sample);
  }
  void add(const Series& other) {
    for (const std::string& name : other.names) {
      for (const double sample : other.samples.at(name)) add(name, sample);
    }
  }
  DeviceEvent event(const std::string& name) const { return {name, spread_of(samples.at(name))}; }
};

/// The calls of one graph. A model has several graphs if some nodes between them ran on the CPU.
struct Calls {
  Series operators;
  Series timers;
  std::vector<double> wall_ms;
  std::vector<double> cycles;
};

class CsvReader {
 public:
  explicit CsvReader(const Table& table)
      : table_(table),
        message_(table.column("message")),
        time_(table.column("time")),
        unit_(table.column("unit of measurement")),
        level_(table.column("event level")),
        identifier_(table.column(kQnnColumn)) {}

  void read(const Row& row) {
    const std::string name = name_in(row), event = lower_case(name);
    if (event == kQnnColumn) return;
    const std::string message = lower_case(row.text(message_)), unit = lower_case(row.text(unit_));
    const bool is_root = lower_case(row.text(level_)) == "root";
    if (message != "node" && !is_root) return;  // Phases of compiling, and estimates.

    const double amount = row.number(time_);
    require(amount == std::floor(amount),
            "line {}: '{}' is not whole, as the provider's figures are; leave out the separator "
            "between thousands",
            row.line, row.text(time_));
    const std::optional<double> scale = milliseconds_in(unit);
    if (message == "node") {
      add_operator(row, name, unit, amount);
    } else if (event == kGraphCycles) {
      call_.cycles = {amount};
    } else if (event == "number of hvx threads used") {
      profile_.emulated |= amount == 0;
    } else if (message == "execute") {
      require(scale.has_value(), "line {}: '{}' is no unit of time", row.line, row.text(unit_));
      end_call(name, amount * *scale);
    } else if (scale && is_loading(message, event)) {
      loading_.add(name, amount * *scale);
      if (message == "finalize" || message == "init") ++loads_;
    } else if (scale && event != "performance estimates") {
      call_.timers.add(name, amount * *scale);
    }
  }

  DeviceProfile finish() && {
    require(!graphs_.empty(),
            "it holds no whole inference; run the model with profiling_level=detailed, and keep "
            "the rows in their order");
    for (const Calls& calls : graphs_) add_graph(calls);
    for (const std::string& name : loading_.names) profile_.loading.push_back(loading_.event(name));
    warn();
    return std::move(profile_);
  }

 private:
  /// The provider quotes nothing, so a name in the last column may hold commas.
  std::string name_in(const Row& row) const {
    std::string name = identifier_ < row.cells.size() ? row.cells[identifier_] : "";
    if (identifier_ + 1 != table_.header.cells.size()) return name;
    for (size_t i = identifier_ + 1; i < row.cells.size(); ++i) {
      name.append(table_.separator) += row.cells[i];
    }
    return name;
  }

  static bool is_loading(std::string_view message, std::string_view event) {
    return message == "finalize" || message == "init" || message == "deinit" ||
           std::ranges::any_of(
               std::array{"(finalize)", "(load binary)", "(deinit)"},
               [&](const char* phase) { return event.find(phase) != std::string_view::npos; });
  }

  void add_operator(const Row& row, const std::string& name, std::string_view unit, double amount) {
    require(unit == "cycles",
            "line {}: an operator is in '{}' and not in cycles; only profiles of the HTP are read",
            row.line, row.text(unit_));
    require(!call_.operators.samples.contains(name),
            "line {}: '{}' comes twice in one inference; keep the rows as the provider wrote them",
            row.line, name);
    call_.operators.add(name, amount);
    operator_cycles_ += amount;
  }

  void end_call(const std::string& name, double ms) {
    const auto [known, is_new] = graph_of_.try_emplace(call_.operators.names, graphs_.size());
    Calls& calls = is_new ? graphs_.emplace_back() : graphs_[known->second];
    calls.operators.add(call_.operators);
    calls.timers.add(call_.timers);
    calls.timers.add(name, ms);
    calls.wall_ms.push_back(ms);
    if (!call_.cycles.empty() || !call_.operators.names.empty()) {
      calls.cycles.push_back(call_.cycles.empty() ? operator_cycles_ : call_.cycles[0]);
    }
    call_ = {};
    operator_cycles_ = 0;
  }

  void add_graph(const Calls& calls) {
    profile_.samples = std::min(profile_.samples.value_or(SIZE_MAX), calls.wall_ms.size());
    profile_.wall_ms = profile_.wall_ms + spread_of(calls.wall_ms);
    if (!calls.cycles.empty()) profile_.cycles = profile_.cycles + spread_of(calls.cycles);
    for (const std::string& name : calls.operators.names) {
      profile_.operators.push_back({operator_name(name), calls.operators.event(name).amount});
    }
    for (const std::string& name : calls.timers.names) {
      std::vector<DeviceEvent>& timers = profile_.timers;
      const auto known = std::ranges::find(timers, name, &DeviceEvent::name);
      DeviceEvent& sum = known != timers.end() ? *known : timers.emplace_back(DeviceEvent{name});
      sum.amount = sum.amount + calls.timers.event(name).amount;
    }
  }

  void warn() {
    std::vector<std::string>& warnings = profile_.warnings;
    if (!call_.operators.names.empty() || !call_.timers.names.empty()) {
      warnings.emplace_back("the file ends within an inference, which is left out");
    }
    if (graphs_.size() > 1) {
      warnings.push_back(fmt::format(
          "it holds {} graphs, which are added up as parts of one model, without the CPU's work "
          "between them; the provider appends, so give each model a new file",
          graphs_.size()));
    } else if (loads_ > 1) {
      warnings.push_back(fmt::format(
          "a graph was loaded {} times, and all calls are taken as samples of one model; the "
          "provider appends, so give each model a new file",
          loads_));
    }
  }

  const Table& table_;
  size_t message_, time_, unit_, level_, identifier_;
  DeviceProfile profile_{.format = "qnn-csv"};
  Series loading_;
  size_t loads_ = 0;
  Calls call_;
  double operator_cycles_ = 0;
  std::vector<Calls> graphs_;
  /// A graph is known by the names of its operators.
  std::map<std::vector<std::string>, size_t> graph_of_;
};

}  // namespace

DeviceProfile read_qnn(const Table& table) {
  CsvReader reader(table);
  for (const Row& row : table.rows) reader.read(row);
  return std::move(reader).finish();
}

}  // namespace edgewise::device_table
