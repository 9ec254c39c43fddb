#include <array>

#include "files/input_list.h"
#include "fuzz/targets.h"
#include "support/folder.h"

namespace edgewise::fuzz {
namespace {

struct Samples : testing::Folder {
  Samples() {
    for (const char* name : {"a.raw", "b.npy", "c d.raw", "#e.raw"}) saved(*this / name, "");
  }
};

}  // namespace

void input_list_file(std::string_view file) {
  static const Samples samples;
  static const std::array<TensorInfo, 3> all = {{{"x"}, {"y:0"}, {"the x"}}};
  const std::span inputs(all.data(), 1 + file.size() % all.size());
  const cli::InputList list = cli::read_input_list(saved(samples / "list.txt", file), inputs);
  promise(!list.entries.empty(), "a list is empty");
  for (const cli::InputList::Entry& entry : list.entries) {
    promise(entry.files.size() == inputs.size(), "a line does not fill each input");
    for (const std::filesystem::path& path : entry.files) {
      promise(is_regular_file(path), "a line names something other than a file");
    }
  }
}

}  // namespace edgewise::fuzz
