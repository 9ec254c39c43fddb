// A profile, in each form that `edgewise report` gives it.
#pragma once

#include "program/program.h"

namespace edgewise {

/// For a terminal: the load phases, every step, and the lines that add up to a run.
std::string report_table(const Profile& profile);
/// For a terminal: those lines and the slowest steps, of the most used plan.
std::string report_summary(const Profile& profile);

std::string report_json(const Profile& profile);
std::string report_csv(const Profile& profile);
/// In the JSON format of Perfetto and Chrome. Loading and the latest runs lie end to end.
std::string report_trace(const Profile& profile);
/// One HTML file that loads nothing else.
std::string report_page(const Profile& profile);

}  // namespace edgewise
