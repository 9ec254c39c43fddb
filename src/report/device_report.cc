// Where a device's cycles went, and what makes up the gap between two of its profiles.
#include <fmt/ranges.h>

#include <cmath>

#include "formats/timings/device_profile.h"
#include "report/comparison.h"

namespace edgewise {

EDGEWISE_JSON_FIELDS(Spread, p10, p50, p90)

namespace {

constexpr std::string_view kMatMuls = "matmul/convolution", kOtherKind = "other";

/// The kinds of operators, each with the words of ONNX, PyTorch and Qualcomm for it between spaces.
constexpr std::pair<std::string_view, std::string_view> kKindWords[] = {
    {kMatMuls,
     " addmm bmm conv convolution convtranspose einsum fullyconnected gemm linear matmul mm "},
    {"permutes", " depthtospace permute spacetodepth transpose "},
    {"reshapes", " cat concat expand flatten pad reshape slice split squeeze unsqueeze view "},
    {"quantize", " quantize quantizelinear "},
    {"dequantize", " dequantize dequantizelinear "},
    // As in "conv1_relu", these outrank a layer's name before them.
    {kOtherKind, " add batchnormalization clip gelu layernormalization mul relu sigmoid softmax "}};

/// A kind is named as a cause if it makes up this share of all that is lost, or of all that is won.
constexpr double kLeastShare = 0.05;

/// The runs of letters after the last slash, in lower case.
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words(1);
  for (const char c : name.substr(name.rfind('/') + 1)) {
    if (const char lower = static_cast<char>(c | 0x20); lower >= 'a' && lower <= 'z') {
      words.back() += lower;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

/// The files give no operator's type, so this goes by the last word of its name that names one.
std::string_view kind_of(std::string_view name) {
  if (name == "Input" || name == "Output") return "input and output";
  const std::vector<std::string> words = words_of(name);
  for (size_t i = words.size(); i-- > 0;) {
    const bool is_deconvolution = i > 0 && words[i - 1] == "conv" && words[i] == "transpose" &&
                                  name.find("conv_transpose") != std::string_view::npos;
    if (is_deconvolution) return kMatMuls;
    for (const auto& [kind, list] : kKindWords) {
      if (list.find(" " + words[i] + " ") != std::string_view::npos) return kind;
    }
  }
  return kOtherKind;
}

/// Version 1 of both JSON formats has the kind "products" for matmuls and convolutions.
std::string device_document(std::string_view format, Json fields) {
  for (const char* list : {"kinds", "operators"}) {
    for (Json& entry : fields[list]) {
      if (entry["kind"] == kMatMuls) entry["kind"] = "products";
    }
  }
  return dump(JsonFormat{format, 1}.document(fields), 2) + '\n';
}

/// "1,860,300".
std::string grouped(double cycles) {
  std::string text = fixed(std::abs(cycles), 0);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return cycles <= -0.5 ? '-' + text : text;
}

std::string in_ms(double ms) { return format_ms(ms, ms); }

std::string origin_of(const DeviceProfile& profile) {
  return fmt::format("{}, {}",
                     profile.format == "qnn-csv" ? "the QNN provider" : "ExecuTorch's inspector",
                     profile.samples ? counted(*profile.samples, "sample") : "several samples");
}

Json totals_json(const DeviceProfile& profile) {
  return {{"source", profile.format},
          {"samples", json_of(profile.samples)},
          {"emulated", profile.emulated},
          {"wall_ms", json_of(profile.wall_ms)},
          {"cycles", json_of(profile.cycles)}};
}

struct KindCycles {
  std::string_view kind;
  size_t operators = 0;
  double cycles = 0;
};
EDGEWISE_JSON_FIELDS(KindCycles, kind, operators, cycles)

/// The sums of the medians, the largest first.
std::vector<KindCycles> cycles_by_kind(const DeviceProfile& profile) {
  std::vector<KindCycles> sums;
  for (const DeviceEvent& event : profile.operators) {
    const std::string_view kind = kind_of(event.name);
    const auto known = std::ranges::find(sums, kind, &KindCycles::kind);
    KindCycles& sum = known != sums.end() ? *known : sums.emplace_back(KindCycles{kind});
    ++sum.operators;
    sum.cycles += event.amount.p50;
  }
  std::ranges::stable_sort(sums, std::greater(), &KindCycles::cycles);
  return sums;
}

/// Prints figures in one unit, with their spread only if there are `several` samples.
struct SpreadFormat {
  bool several;
  std::string unit;
  std::string (*number)(double);

  TableRow cells(const Spread& spread) const {
    if (!several) return {{unit, number(spread.p50), kRight}};
    return {{"p50 " + unit, number(spread.p50), kRight},
            {"p10", number(spread.p10), kRight},
            {"p90", number(spread.p90), kRight}};
  }
  std::string text(const Spread& spread) const {
    if (!several) return number(spread.p50) + ' ' + unit;
    return fmt::format("{} {} (p10 {}, p90 {})", number(spread.p50), unit, number(spread.p10),
                       number(spread.p90));
  }
};

/// Operators pair up by name, and then wherever a kind has one left on each side.
std::vector<Gap> operator_gaps(const DeviceProfile& a, const DeviceProfile& b) {
  if (a.operators.empty() || b.operators.empty()) return {};
  std::map<std::string, Gap> by_name;
  const auto add = [&](const DeviceProfile& side, auto position, auto amount) {
    for (size_t i = 0; i < side.operators.size(); ++i) {
      const auto& [name, cycles] = side.operators[i];
      Gap& gap = by_name.try_emplace(name, Gap{kind_of(name)}).first->second;
      gap.*position = i;
      gap.*amount += cycles.p50;
    }
  };
  add(a, &Gap::in_a, &Gap::a);
  add(b, &Gap::in_b, &Gap::b);
  std::vector<Gap> gaps;
  std::map<std::string_view, std::vector<Gap>> only_a, only_b;
  for (const auto& [name, gap] : by_name) {
    (!gap.in_b ? only_a[gap.kind] : !gap.in_a ? only_b[gap.kind] : gaps).push_back(gap);
  }
  for (auto& [kind, lone] : only_a) {
    if (kind != kOtherKind && lone.size() == 1 && only_b[kind].size() == 1) {
      lone[0].in_b = only_b[kind][0].in_b;
      lone[0].b = only_b[kind][0].b;
      only_b.erase(kind);
    }
    gaps.insert(gaps.end(), lone.begin(), lone.end());
  }
  for (const auto& [kind, lone] : only_b) gaps.insert(gaps.end(), lone.begin(), lone.end());
  sort_widest_first(gaps);
  return gaps;
}

GapFormat operator_format(const DeviceProfile& a, const DeviceProfile& b) {
  const auto name = [&](size_t side, size_t i) { return (side == 0 ? a : b).operators[i].name; };
  const auto cells = [=](const Gap& gap) {
    return TableRow{{"operator in A", gap.in_a ? name(0, *gap.in_a) : "-"},
                    {"operator in B", gap.in_b ? name(1, *gap.in_b) : "-"}};
  };
  return {"cycles", grouped, "kind, by name", "kind", cells, name};
}

std::vector<std::string> warnings_on(const DeviceProfile& a, const DeviceProfile& b) {
  std::vector<std::string> warnings;
  warnings.reserve(a.warnings.size() + b.warnings.size());
  for (const std::string& each : a.warnings) {
    warnings.push_back((std::ranges::count(b.warnings, each) > 0 ? "A and B: " : "A: ") + each);
  }
  for (const std::string& each : b.warnings) {
    if (std::ranges::count(a.warnings, each) == 0) warnings.push_back("B: " + each);
  }
  if (a.format != b.format) {
    warnings.emplace_back(
        "A and B are from different tools, whose wall times cover different work");
  }
  return warnings;
}

/// B's median over A's.
std::optional<double> ratio_of(const std::optional<Spread>& a, const std::optional<Spread>& b) {
  if (!a || !b || a->p50 == 0 || b->p50 == 0) return std::nullopt;
  return b->p50 / a->p50;
}

/// A word and a sentence on B. There is a difference if the ranges from p10 to p90 do not overlap.
std::pair<std::string, std::string> verdict_on(const Spread& a, const Spread& b, bool several) {
  const std::string side = b.p50 > a.p50 ? "slower" : "faster";
  const char* same = "no difference beyond the spread of the samples";
  if (several && (b.p10 > a.p90 || b.p90 < a.p10)) return {side, "B is " + side};
  if (several) return {"no difference", same};
  return {"too few runs",
          a.p50 == b.p50 ? same : "B looks " + side + ", but one sample is too few to be sure"};
}

std::string side_line(std::string_view label, const std::string& name,
                      const DeviceProfile& profile) {
  std::string text = name + ":";
  if (profile.wall_ms) text += fmt::format(" {} ms,", in_ms(profile.wall_ms->p50));
  if (profile.cycles) text += fmt::format(" {} cycles,", grouped(profile.cycles->p50));
  return labelled(label, fmt::format("{} from {}", text, origin_of(profile)));
}

/// The kinds in which B loses cycles if `sign` is 1, or wins them if it is -1.
std::string cause_line(std::string_view label, std::vector<Gap> kinds, double sign) {
  if (sign < 0) std::ranges::reverse(kinds);
  double total = 0;
  for (const Gap& gap : kinds) total += std::max(0.0, sign * gap.size());
  if (total == 0) return "";
  std::vector<std::string> causes;
  for (const Gap& gap : kinds) {
    const double share = sign * gap.size() / total;
    if (share >= kLeastShare) causes.push_back(fmt::format("{} {}", gap.kind, percent(share, 0)));
  }
  return labelled(label, fmt::format("{} cycles: {}", grouped(total), fmt::join(causes, ", ")));
}

}  // namespace

std::string device_profile_table(const std::filesystem::path& file) {
  const DeviceProfile profile = read_device_profile(file);
  const bool several = profile.samples != 1;
  const SpreadFormat ms{several, "ms", in_ms}, cycles{several, "cycles", grouped};
  std::string text = labelled("from", origin_of(profile));
  if (profile.wall_ms) text += labelled("host", ms.text(*profile.wall_ms));
  if (profile.cycles) text += labelled("NPU", cycles.text(*profile.cycles));
  for (const std::string& warning : profile.warnings) text += labelled("warning", warning);

  double total = 0;
  for (const DeviceEvent& event : profile.operators) total += event.amount.p50;
  const auto share = [&](double part) {
    return TableCell("share", total > 0 ? percent(part / total) : "-", kRight);
  };
  Table kinds, operators, timers, loading;
  for (const auto& [kind, count, sum] : cycles_by_kind(profile)) {
    kinds.add({{"kind, by name", kind},
               {"operators", std::to_string(count), kRight},
               share(sum),
               {"cycles", grouped(sum), kRight}});
  }
  for (const auto& [name, amount] : profile.operators) {
    operators.add({{"operator", name}, {"kind", kind_of(name)}, share(amount.p50)},
                  cycles.cells(amount));
  }
  for (const auto& [name, amount] : profile.timers) {
    timers.add({{"wall time (the rows overlap)", name}}, ms.cells(amount));
  }
  for (const auto& [name, amount] : profile.loading)
    loading.add({{"loading", name}}, ms.cells(amount));
  for (const std::string& table : {kinds.text(), operators.text(), timers.text(), loading.text()}) {
    if (!table.empty()) text += '\n' + table;
  }
  return text;
}

std::string device_profile_json(const std::filesystem::path& file) {
  const DeviceProfile profile = read_device_profile(file);
  Json json = merged(totals_json(profile),
                     {{"warnings", profile.warnings}, {"kinds", cycles_by_kind(profile)}});
  for (const char* list : {"operators", "timers", "loading"}) json[list] = Json::array();
  for (const auto& [name, cycles] : profile.operators) {
    json["operators"].push_back({{"name", name}, {"kind", kind_of(name)}, {"cycles", cycles}});
  }
  for (const auto& [name, ms] : profile.timers)
    json["timers"].push_back({{"name", name}, {"ms", ms}});
  for (const auto& [name, ms] : profile.loading)
    json["loading"].push_back({{"name", name}, {"ms", ms}});
  return device_document("edgewise-device-report", json);
}

ComparisonReport compare_device_profiles(const std::string& file_a, const std::string& file_b) {
  const DeviceProfile a = read_device_profile(file_a), b = read_device_profile(file_b);
  const auto wall_ratio = ratio_of(a.wall_ms, b.wall_ms),
             cycle_ratio = ratio_of(a.cycles, b.cycles);
  require<InputError>(
      wall_ratio || cycle_ratio,
      "{} and {} have neither wall time nor cycles in common; profile both in the same way", file_a,
      file_b);
  const auto figure = wall_ratio ? &DeviceProfile::wall_ms : &DeviceProfile::cycles;
  const auto [verdict, result] =
      verdict_on(*(a.*figure), *(b.*figure), a.samples != 1 && b.samples != 1);
  const std::vector<std::string> warnings = warnings_on(a, b);
  const std::vector<Gap> operators = operator_gaps(a, b);
  std::vector<Gap> kinds = sum_by_kind(operators);
  std::ranges::stable_sort(kinds, std::greater(), &Gap::size);
  const GapFormat format = operator_format(a, b);

  std::vector<std::string> ratios;
  if (wall_ratio) ratios.push_back(fixed(*wall_ratio, 2) + "x the wall time");
  if (cycle_ratio) ratios.push_back(fixed(*cycle_ratio, 2) + "x the cycles");
  std::string table = side_line("A", file_a, a) + side_line("B", file_b, b) +
                      labelled("result", result) +
                      labelled("B / A", fmt::to_string(fmt::join(ratios, "; "))) +
                      cause_line("B loses", kinds, 1) + cause_line("B wins", kinds, -1);
  for (const std::string& warning : warnings) table += labelled("warning", warning);
  if (!kinds.empty()) table += format.tables(kinds, operators);

  const Json json = {{"a", merged({{"name", file_a}}, totals_json(a))},
                     {"b", merged({{"name", file_b}}, totals_json(b))},
                     {"verdict", verdict},
                     {"wall_ratio", json_of(wall_ratio)},
                     {"cycle_ratio", json_of(cycle_ratio)},
                     {"warnings", warnings},
                     {"kinds", format.json(kinds)},
                     {"operators", format.json(operators)}};
  return {table, device_document("edgewise-device-comparison", json)};
}

}  // namespace edgewise
