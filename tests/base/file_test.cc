#include "base/file.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>

#include "edgewise/error.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Enough for a file to be mapped, and not copied.
constexpr size_t kLarge = 2 << 20;

class File : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "edgewise-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder = pattern;
    path = folder / "file";
  }
  void TearDown() override { fs::remove_all(folder); }

  static void write(const fs::path& to, std::string_view text) {
    AtomicFile file(to);
    file.write(text);
    file.commit();
  }
  int64_t entries() const { return std::distance(fs::directory_iterator(folder), {}); }

  fs::path folder;
  fs::path path;
};

TEST_F(File, AppearsWholeOnCommit) {
  AtomicFile file(path);
  file.write("head");
  file.write("tail");
  file.overwrite(2, std::as_bytes(std::span("AD", 2)));
  EXPECT_EQ(file.size(), 8);
  EXPECT_FALSE(fs::exists(path));
  file.commit();
  EXPECT_EQ(map_file(path).text(), "heADtail");
  EXPECT_EQ(read_file(path).text(), "heADtail");
  EXPECT_EQ(entries(), 1);
}

TEST_F(File, KeepsItsOldContentWhenWritingIsAbandoned) {
  write(path, "old");
  AtomicFile(path).write("new");
  EXPECT_EQ(read_file(path).text(), "old");
  EXPECT_EQ(entries(), 1);
}

TEST_F(File, StaysMappedAfterItIsReplaced) {
  write(path, "first" + std::string(kLarge, ' '));
  const Bytes part = map_file(path).slice(1, 3);
  write(path, "second");
  EXPECT_EQ(part.text(), "irs");
  EXPECT_NO_THROW(require_mapped_files_unchanged());
}

TEST_F(File, ThatIsCutShortUnderItsReaderSpoilsNoOutput) {
  write(path, std::string(kLarge, 'x'));
  const Bytes mapped = map_file(path);
  std::ofstream(path) << "short";
  EXPECT_EQ(mapped.text().back(), '\0');
  EXPECT_THAT([&] { write(folder / "out", mapped.text()); },
              ThrowsMessage<Error>(HasSubstr("file was overwritten while it was being read")));
  EXPECT_EQ(entries(), 1);
}

TEST_F(File, KeepsItsPermissionsWhenItIsReplaced) {
  for (const auto mode : {fs::perms{0600}, fs::perms{0775}, fs::perms{0444}}) {
    write(path, "old");
    fs::permissions(path, mode);
    write(path, "new");
    EXPECT_EQ(fs::status(path).permissions(), mode);
  }
}

TEST_F(File, IsWrittenThroughALink) {
  write(path, "old");
  fs::create_symlink(path, folder / "link");
  write(folder / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(read_file(path).text(), "new");
}

TEST_F(File, MayBeEmpty) {
  write(path, "");
  EXPECT_EQ(map_file(path).size, 0U);
  EXPECT_EQ(read_file(path).size, 0U);
}

TEST_F(File, SaysWhyItCannotBeUsed) {
  EXPECT_THAT([&] { map_file(path); }, ThrowsMessage<Error>(HasSubstr("No such file")));
  EXPECT_THAT([&] { map_file(folder); }, ThrowsMessage<Error>(HasSubstr("a folder")));
  EXPECT_THAT([&] { write(folder, "x"); }, ThrowsMessage<Error>(HasSubstr("a folder")));
  EXPECT_THAT([&] { write(path / "inner", "x"); }, ThrowsMessage<Error>(HasSubstr("file/inner")));
}

TEST(Bytes, ChecksRangesWithoutOverflow) {
  const Bytes bytes{nullptr, 8};
  EXPECT_TRUE(bytes.contains(8, 0));
  EXPECT_FALSE(bytes.contains(4, 5));
  EXPECT_FALSE(bytes.contains(4, UINT64_MAX - 1));
}

}  // namespace
}  // namespace edgewise
