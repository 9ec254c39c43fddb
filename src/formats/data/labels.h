#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace edgewise {

/// A text file with one class name a line.
class Labels {
 public:
  explicit Labels(std::string_view file);

  bool fit(size_t classes) const { return classes == lines_.size() || classes == names_.size(); }

  /// One name for each class. The count tells whether blank lines are unnamed classes or only
  /// spacing. Throws if it fits neither way, since every name might then be off by one.
  const std::vector<std::string>& for_classes(size_t classes) const;

 private:
  std::vector<std::string> lines_;  // Up to the last that is not blank.
  std::vector<std::string> names_;  // Those that are not blank.
};

}  // namespace edgewise
