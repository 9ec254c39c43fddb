// Plans, profiles and the results of advise(), export_model() and quantize(), as the command prints
// them. Tables fit a terminal of 100 columns, and pages are HTML files that load nothing else.
// Names from users' files stay plain text in every format.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "edgewise/advise.h"
#include "edgewise/export.h"
#include "edgewise/profile.h"
#include "edgewise/quantize.h"

#pragma GCC visibility push(default)
namespace edgewise {

/// The inputs and outputs, a row for each step, and the totals.
std::string plan_table(const PlanSummary& plan);
/// As plan_table(), but each step comes with the choices that the planner passed over.
std::string plan_explanation(const PlanSummary& plan);

// These take a profile as parse_profile() or read_profile() returns it.

/// The load phases, every step, and the lines that add up to a run.
std::string profile_table(const Profile& profile);
/// Those lines and the slowest steps, of the most used plan.
std::string profile_summary(const Profile& profile);
/// The figures of profile_table(), as `edgewise report --json` prints them.
std::string profile_report_json(const Profile& profile);
std::string profile_csv(const Profile& profile);
/// In the JSON format of Perfetto and Chrome. Loading and the latest runs lie end to end.
std::string profile_trace(const Profile& profile);
std::string profile_page(const Profile& profile);

// These read a file for which is_device_profile() holds, and throw InputError if it is damaged.

std::string device_profile_table(const std::filesystem::path& file);
std::string device_profile_json(const std::filesystem::path& file);

/// A paragraph for each of the first `most` findings.
std::string advice_text(const Advice& advice, size_t most);
std::string advice_json(const Advice& advice);

std::string export_table(const ExportReport& report);
std::string export_json(const ExportReport& report);

/// A row for each layer, input and output, then the totals.
std::string quantize_table(const QuantizeReport& report);
/// The fields of QuantizeReport, under their own names.
std::string quantize_json(const QuantizeReport& report);
std::string quantize_page(const QuantizeReport& report, std::string_view model);

/// The same for a language model. The table has only the totals.
std::string quantize_table(const DecoderQuantizeReport& report);
std::string quantize_json(const DecoderQuantizeReport& report);

/// `text` as valid UTF-8, with a space for each character that could move a terminal's cursor or
/// reorder a line.
std::string without_controls(std::string_view text);

}  // namespace edgewise
#pragma GCC visibility pop
