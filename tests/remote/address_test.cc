#include "remote/address.h"

#include <gmock/gmock.h>

#include "edgewise/error.h"

namespace edgewise::remote {
namespace {

using ::testing::ElementsAre;

/// What follows the options that every ssh gets.
std::vector<std::string> ssh_words(std::string_view address) {
  const std::vector<std::string> command = Address(address).command;
  return {command.begin() + std::ssize(Address("ssh://a").command) - 3, command.end()};
}

TEST(Address, GivesSshItsParts) {
  EXPECT_THAT(ssh_words("ssh://board"), ElementsAre("--", "board", "sh"));
  EXPECT_THAT(ssh_words("ssh://pi@board.local/"), ElementsAre("--", "pi@board.local", "sh"));
  EXPECT_THAT(ssh_words("ssh://a@b.org@board:2222"),
              ElementsAre("-p", "2222", "--", "a@b.org@board", "sh"));
  EXPECT_THAT(ssh_words("ssh://[fe80::1%eth0]"), ElementsAre("--", "fe80::1%eth0", "sh"));
  EXPECT_THAT(ssh_words("ssh://pi@[::1]:22"), ElementsAre("-p", "22", "--", "pi@::1", "sh"));
}

TEST(Address, GivesAdbItsSerial) {
  EXPECT_THAT(Address("adb://").command, ElementsAre("adb", "shell", "-T", "sh"));
  EXPECT_THAT(Address("adb://phone:5555").command,
              ElementsAre("adb", "-s", "phone:5555", "shell", "-T", "sh"));
}

TEST(Address, RefusesWhatCouldBeAnOptionOrACommand) {
  for (const char* address : {"board",
                              "ssh:/",
                              "http://board",
                              "ssh://",
                              "ssh://-oProxyCommand=x",
                              "ssh://-l@board",
                              "ssh://pi@-v",
                              "ssh://@board",
                              "ssh://a b",
                              "ssh://$(x)",
                              "ssh://`x`@board",
                              "ssh://a;b",
                              "ssh://board:",
                              "ssh://board:0",
                              "ssh://board:65536",
                              "ssh://board:22x",
                              "ssh://::1",
                              "ssh://board/path",
                              "ssh://pi:secret@board",
                              "adb://-a"}) {
    EXPECT_THROW(Address{address}, InputError) << address;
  }
}

}  // namespace
}  // namespace edgewise::remote
