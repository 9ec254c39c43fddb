// Words and numbers, and users' text made fit for a terminal or a page.
#pragma once

#include <fmt/format.h>

#include "edgewise/report.h"

namespace edgewise {

inline constexpr size_t kTerminalWidth = 100;

/// The columns that a terminal gives to UTF-8 `text`, as fmt counts them: two for a wide character.
size_t display_width(std::string_view text);

/// Loses the middle of `text` if it is wider than `width`, which is at least 2.
std::string shortened(std::string_view text, size_t width);

/// `label`, then `text` without controls, broken into indented lines that fit a terminal.
std::string labelled(std::string_view label, std::string_view text);

/// For an element or an attribute. Braces are escaped too, since they mark the gaps in our pages.
std::string escaped_html(std::string_view text);

/// `page` with the markup for each of its gaps, which look like "{{name}}".
std::string filled_page(std::string_view page,
                        std::initializer_list<std::pair<std::string_view, std::string>> gaps);
/// One of the large figures at the top of a page. All three are markup.
std::string page_figure(std::string_view title, std::string_view value, std::string_view detail);

/// Milliseconds, with the decimals that suit a time as long as `scale`.
std::string format_ms(double ms, double scale);

/// "1 step", "2 steps".
inline std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

inline std::string fixed(double value, int decimals) {
  return fmt::format("{:.{}f}", value, decimals);
}
inline std::string millions(int64_t count) { return fixed(count / 1e6, 2); }
inline std::string percent(double share, int decimals = 1) {
  return fixed(100 * share, decimals) + '%';
}

}  // namespace edgewise
