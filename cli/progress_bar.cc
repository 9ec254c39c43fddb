#include "progress_bar.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace edgewise::cli {
namespace {

bool can_redraw() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

ProgressBar::ProgressBar(std::string title)
    : title_(std::move(title)), is_terminal_(can_redraw()) {}

void ProgressBar::update(double share) {
  constexpr int kWidth = 30;
  const int percent = static_cast<int>(100 * std::clamp(share, 0.0, 1.0));
  const int stage = is_terminal_ ? percent : percent / 25;
  if (std::exchange(shown_, stage) == stage) return;
  const double seconds = stopwatch_.milliseconds() / 1000;
  if (is_terminal_) {
    fmt::print(stderr, "\r{} [{:<{}}] {:3}%  {:.0f} s\x1B[K", title_,
               std::string(percent * kWidth / 100, '#'), kWidth, percent, seconds);
  } else {
    fmt::print(stderr, "edgewise: {}: {}% after {:.1f} s\n", title_, percent, seconds);
  }
}

void ProgressBar::clear() {
  if (is_terminal_ && std::exchange(shown_, -1) >= 0) std::fputs("\r\x1B[K", stderr);
}

}  // namespace edgewise::cli
