#include "files/input_list.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <sstream>

#include "edgewise/file.h"
#include "files/errors.h"
#include "files/text.h"

namespace edgewise::cli {
namespace {

namespace fs = std::filesystem;
using Inputs = std::span<const TensorInfo>;

constexpr std::string_view kAssign = ":=";

std::string_view unquoted(std::string_view text) {
  const bool quoted =
      text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0];
  return quoted ? text.substr(1, text.size() - 2) : text;
}

std::string names_of(Inputs inputs) {
  std::string names;
  for (const TensorInfo& input : inputs) {
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", input.name);
  }
  return names;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// Turns the lines of one list into paths.
class LineReader {
 public:
  LineReader(const fs::path& list, Inputs inputs) : folder_(list.parent_path()), inputs_(inputs) {}

  std::vector<fs::path> read(std::string_view line) const {
    return line.find(kAssign) != std::string_view::npos ? read_named(line) : read_bare(line);
  }

  std::optional<fs::path> find(std::string_view written) const {
    std::string text(unquoted(trimmed(written)));
    if (std::optional<fs::path> path = find_exactly(text)) return path;
    std::ranges::replace(text, '\\', '/');  // The list may come from Windows.
    return find_exactly(text);
  }

 private:
  std::optional<fs::path> find_exactly(const fs::path& path) const {
    const fs::path beside = folder_ / path;
    if (!is_file(path)) return is_file(beside) ? std::optional(beside) : std::nullopt;
    std::error_code ignored;
    require(!is_file(beside) || fs::equivalent(path, beside, ignored),
            "'{}' is both in the working folder and beside the list; run from the list's folder, "
            "or write the whole path",
            path.string());
    return path;
  }

  fs::path locate(std::string_view written) const {
    if (const std::optional<fs::path> path = find(written)) return *path;
    const fs::path path = unquoted(trimmed(written));
    require(!path.empty(), "a path is missing");
    fail("there is no file '{}'{}", path.string(),
         path.is_relative() ? " in the working folder or beside the list" : "");
  }

  /// The input whose name ends `text`, after a space or alone. The longest name wins.
  size_t input_named_at_end(std::string_view text) const {
    std::optional<size_t> best;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const std::string& name = inputs_[i].name;
      if (!text.ends_with(name) || (best && name.size() < inputs_[*best].name.size())) continue;
      const std::string_view before = text.substr(0, text.size() - name.size());
      if (before.empty() || kSpace.find(before.back()) != std::string_view::npos) best = i;
    }
    require(best.has_value(), "the model has no input '{}'; it takes {}",
            text.substr(text.find_last_of(kSpace) + 1), names_of(inputs_));
    return *best;
  }

  /// From the right, since only the next name says where a path with spaces ends.
  std::vector<fs::path> read_named(std::string_view line) const {
    std::vector<fs::path> files(inputs_.size());
    for (size_t at = 0; (at = line.rfind(kAssign)) != std::string_view::npos;) {
      const std::string_view head = trimmed(line.substr(0, at));
      const size_t input = input_named_at_end(head);
      require(files[input].empty(), "input '{}' is given twice", inputs_[input].name);
      files[input] = locate(line.substr(at + kAssign.size()));
      line = head.substr(0, head.size() - inputs_[input].name.size());
    }
    require(trimmed(line).empty(), "'{}' has no name; write name:=path for every input or for none",
            trimmed(line));
    for (size_t i = 0; i < files.size(); ++i) {
      require(!files[i].empty(), "input '{0}' is missing; add {0}:=path", inputs_[i].name);
    }
    return files;
  }

  /// Each path but the last is the shortest run of words that names a file.
  std::vector<fs::path> read_bare(std::string_view line) const {
    std::vector<fs::path> files;
    while (files.size() + 1 < inputs_.size()) {
      const size_t first_space = line.find_first_of(kSpace);
      require(first_space != std::string_view::npos, "it needs a path for each of {}",
              names_of(inputs_));
      size_t end = first_space;
      while (end != std::string_view::npos && !find(line.substr(0, end))) {
        end = line.find_first_of(kSpace, end + 1);
      }
      if (end == std::string_view::npos) end = first_space;
      files.push_back(locate(line.substr(0, end)));
      line = trimmed(line.substr(end));
    }
    if (const size_t space = line.find_first_of(kSpace); !find(line)) {
      require(space == std::string_view::npos || !find(line.substr(0, space)),
              "it has more than a path for each of {}: '{}' is left over", names_of(inputs_),
              trimmed(line.substr(std::min(space, line.size()))));
    }
    files.push_back(locate(line));
    return files;
  }

  fs::path folder_;
  Inputs inputs_;
};

InputList read_lines(const fs::path& path, Inputs inputs) {
  const std::vector<std::string> lines =
      in_context(path.string(), [&] { return decode_lines(read_file(path).text()); });
  const LineReader reader(path, inputs);
  InputList list;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string& line = lines[i];
    const std::string place = fmt::format("{}, line {}", path.string(), i + 1);
    in_context(place, [&] {
      if (line.empty() || (line[0] == '#' && !reader.find(line))) return;
      if (line[0] == '%' && list.entries.empty() && !reader.find(line)) {
        std::istringstream names(line.substr(1));
        list.output_tensors.assign(std::istream_iterator<std::string>(names), {});
      } else {
        list.entries.push_back({place, reader.read(line)});
      }
    });
  }
  require(!list.entries.empty(), "{}: the list names no files", path.string());
  return list;
}

InputList list_folder(const fs::path& folder, Inputs inputs, const fs::path& output_folder) {
  require(inputs.size() == 1, "a folder can fill one input, but the model takes {}; use a list",
          names_of(inputs));
  InputList list = find_samples(folder, output_folder);
  std::string reasons;
  for (const std::string& omission : list.omissions) reasons += "\n  " + omission;
  require(!list.entries.empty(), "the folder holds no JPEG, PNG, .npy or .raw file to read{}",
          reasons);
  return list;
}

}  // namespace

InputList read_input_list(const fs::path& path, Inputs inputs, const fs::path& output_folder) {
  require(!inputs.empty(), "{}: the model has no inputs to fill", path.string());
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return read_lines(path, inputs);
  return in_context(path.string(), [&] { return list_folder(path, inputs, output_folder); });
}

}  // namespace edgewise::cli
