#include "formats/timings/device_profile.h"

#include <algorithm>
#include <fstream>

#include "base/error.h"
#include "base/file.h"
#include "formats/data/text_file.h"
#include "formats/timings/device_table.h"

namespace edgewise {

using namespace device_table;

bool is_device_profile(const std::filesystem::path& path) {
  constexpr size_t kHeadBytes = 1 << 16;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  const std::string extension = lower_case(path.extension().string());
  const bool is_named_so = extension == ".csv" || extension == ".tsv" || extension == ".txt";
  try {
    const Bytes file = map_file(path);
    std::string_view text = file.text().substr(0, kHeadBytes);
    // Only a cut after two bytes of ASCII is sure to split no character, in UTF-8 and in UTF-16.
    while (text.size() >= 2 && ((text.end()[-2] | text.back()) & 0x80) != 0) text.remove_suffix(2);
    const std::vector<std::string> head = decode_lines(text);
    const auto first = std::ranges::find_if_not(head, &std::string::empty);
    if (first != head.end() && first->starts_with('{')) return false;
    return is_named_so || find_table(head, kQnnColumn) || find_table(head, kInspectorColumn);
  } catch (const Error&) {
    return is_named_so;
  }
}

bool is_profile(const std::filesystem::path& path) {
  std::error_code ignored;
  if (is_directory(path, ignored) || path.extension() == ".json") return true;
  return is_device_profile(path) ||
         (is_regular_file(path, ignored) && std::ifstream(path).peek() == '{');
}

DeviceProfile parse_device_profile(std::string_view file) {
  const std::vector<std::string> lines = decode_lines(file);
  const std::optional<Table> qnn = find_table(lines, kQnnColumn);
  const std::optional<Table> inspector = qnn ? std::nullopt : find_table(lines, kInspectorColumn);
  require(
      qnn || inspector,
      "it is no profile: it has neither the column 'Event Identifier' of the QNN provider's CSV "
      "nor the column 'event_name' of ExecuTorch's inspector, and it is not JSON");
  DeviceProfile profile = qnn ? read_qnn(*qnn) : read_inspector(*inspector);
  std::vector<std::string>& warnings = profile.warnings;
  if (profile.samples == 1) {
    warnings.emplace(warnings.begin(),
                     "there is one sample, so noise and a cold first run cannot be told from the "
                     "model's speed; profile 20 inferences or more");
  }
  if (profile.emulated) {
    warnings.emplace(
        warnings.begin(),
        "no HVX thread was used, so this looks like Qualcomm's emulator, whose figures say "
        "nothing about a chip");
  }
  return profile;
}

DeviceProfile read_device_profile(const std::filesystem::path& path) {
  return in_context<InputError>(path.string(),
                                [&] { return parse_device_profile(read_file(path).text()); });
}

}  // namespace edgewise
