#pragma once

#include <string>

#include "base/stopwatch.h"

namespace edgewise::cli {

/// Shows progress on standard error: a bar on a terminal, and elsewhere a line for each quarter.
class ProgressBar {
 public:
  explicit ProgressBar(std::string title);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  /// `share` is from 0 to 1.
  void update(double share);
  /// Makes room for other text, until the next update.
  void clear();

 private:
  std::string title_;
  bool is_terminal_;
  Stopwatch stopwatch_;
  int shown_ = -1;  // In percent on a terminal, and else in quarters.
};

}  // namespace edgewise::cli
