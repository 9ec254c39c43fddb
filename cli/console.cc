#include "console.h"

#include <fmt/core.h>

#include <utility>

#include "edgewise/report.h"
#include "edgewise/system.h"

namespace edgewise::cli {
namespace {

bool is_bar_drawn = false;

bool can_redraw() {
  const char* terminal = std::getenv("TERM");
  return is_terminal(stderr) && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

void notice(std::string_view text) {
  ProgressBar::clear();
  fmt::print(stderr, "edgewise: notice: {}\n", without_controls(text));
}

void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace));
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void ProgressBar::update(std::string_view stage, double share) {
  constexpr int kWidth = 30;
  static const bool redraws = can_redraw();
  if (stage != stage_) {
    stage_ = stage;
    stopwatch_ = {};
    shown_ = -1;
  }
  const int percent = static_cast<int>(100 * std::clamp(share, 0.0, 1.0));
  const int step = redraws ? percent : percent / 25;
  if (std::exchange(shown_, step) == step && is_bar_drawn == redraws) return;
  const double seconds = stopwatch_.milliseconds() / 1000;
  if (redraws) {
    fmt::print(stderr, "\r{} [{:<{}}] {:3}%  {:.0f} s\x1B[K", stage,
               std::string(percent * kWidth / 100, '#'), kWidth, percent, seconds);
    is_bar_drawn = true;
  } else {
    fmt::print(stderr, "edgewise: {}: {}% after {:.1f} s\n", stage, percent, seconds);
  }
}

void ProgressBar::clear() {
  if (std::exchange(is_bar_drawn, false)) std::fputs("\r\x1B[K", stderr);
}

}  // namespace edgewise::cli
