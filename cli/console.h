// Results go to standard output, and notices and progress to standard error.
#pragma once

#include <chrono>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace edgewise::cli {

using Json = nlohmann::ordered_json;

void notice(std::string_view text);
inline void ignore_notice(std::string_view /*text*/) {}

/// Bytes that are not UTF-8, which names may hold, become U+FFFD.
void print_json(const Json& json);

/// "1 thread", "2 threads".
std::string counted(size_t count, std::string_view noun);

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// A bar on a terminal, and elsewhere a line for each quarter. A notice erases the bar until its
/// next update.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  /// `share` is from 0 to 1. Another `stage` starts a new bar.
  void update(std::string_view stage, double share);
  static void clear();

 private:
  std::string stage_;
  Stopwatch stopwatch_;
  int shown_ = -1;  // In percent on a terminal, and else in quarters.
};

}  // namespace edgewise::cli
