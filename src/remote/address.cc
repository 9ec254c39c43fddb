#include "remote/address.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace edgewise::remote {
namespace {

/// Nothing else may pass: ssh puts names into the user's ProxyCommand, which a shell reads, and a
/// leading '-' would make an option.
bool is_plain_name(std::string_view name, std::string_view punctuation) {
  const auto is_plain = [&](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           punctuation.find(c) != punctuation.npos;
  };
  return !name.empty() && name[0] != '-' && std::ranges::all_of(name, is_plain);
}

bool is_port(std::string_view text) {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
  return error == std::errc() && end == text.data() + text.size() && port != 0;
}

std::vector<std::string> ssh_command(std::string_view rest) {
  // The user's configuration for logins may ask for a terminal, a command or listening ports.
  std::vector<std::string> command = {
      "ssh", "-T", "-x", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none"};
  const size_t at = rest.rfind('@');
  const std::string user(rest.substr(0, at + 1));
  require(user.empty() || is_plain_name(rest.substr(0, at), "._-+@"), "that is no user's name");
  std::string_view host = rest.substr(user.size());
  if (const size_t colon = host.rfind(':'); colon != host.npos && !host.ends_with(']')) {
    require(is_port(host.substr(colon + 1)), "the port must be a number from 1 to 65535");
    command.insert(command.end(), {"-p", std::string(host.substr(colon + 1))});
    host = host.substr(0, colon);
  }
  const bool is_ipv6 = host.starts_with('[') && host.ends_with(']');
  if (is_ipv6) host = host.substr(1, host.size() - 2);
  require(is_plain_name(host, is_ipv6 ? ":.%_-" : "._-"),
          "that is no host's name; write ssh://[USER@]HOST[:PORT], with an IPv6 address in []");
  command.insert(command.end(), {"--", user + std::string(host), "sh"});
  return command;
}

std::vector<std::string> adb_command(std::string_view serial) {
  if (serial.empty()) return {"adb", "shell", "-T", "sh"};
  require(serial[0] != '-', "a serial cannot begin with '-'; `adb devices` lists them");
  return {"adb", "-s", std::string(serial), "shell", "-T", "sh"};
}

}  // namespace

Address::Address(std::string_view address) : text(address) {
  constexpr size_t kSchemeLength = std::string_view("ssh://").size();
  in_context<InputError>(fmt::format("device '{}'", address), [&] {
    require(address.starts_with("ssh://") || address.starts_with("adb://"),
            "write ssh://[USER@]HOST[:PORT] or adb://[SERIAL]");
    std::string_view rest = address.substr(kSchemeLength);
    if (rest.ends_with('/')) rest.remove_suffix(1);
    command = address.starts_with("ssh") ? ssh_command(rest) : adb_command(rest);
  });
}

}  // namespace edgewise::remote
