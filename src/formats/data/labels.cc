#include "formats/data/labels.h"

#include "base/error.h"
#include "formats/data/text_file.h"

namespace edgewise {

Labels::Labels(std::string_view file) : lines_(decode_lines(file)), names_(lines_) {
  std::erase(names_, "");
  require(!names_.empty(), "it holds no labels");
  while (lines_.back().empty()) lines_.pop_back();
}

const std::vector<std::string>& Labels::for_classes(size_t classes) const {
  const bool off_by_one = names_.size() == classes + 1 || names_.size() + 1 == classes;
  require(fit(classes), "it has {} labels, but the model scores {} classes; {}", names_.size(),
          classes,
          off_by_one ? "check the first line for a heading or a 'background' class"
                     : "give one label a line, in the order of the classes");
  return classes == lines_.size() ? lines_ : names_;
}

}  // namespace edgewise
