// Values as bytes, for the link between Edgewise and its runner. Both ends are 64-bit and
// little-endian, and of one release.
#pragma once

#include <cstring>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "base/error.h"

namespace edgewise::remote {

/// A struct that travels specializes this with `static auto of(auto& value)`, which ties its
/// members.
template <typename T>
struct Members;

template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <typename T>
concept HasMembers = requires(T& value) {
  Members<T>::of(value);
};

class MessageWriter {
 public:
  template <typename... Values>
  explicit MessageWriter(const Values&... values) {
    (put(values), ...);
  }

  std::string bytes;

 private:
  void put(Scalar auto value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  void put(std::string_view text) {
    put(uint64_t{text.size()});
    bytes += text;
  }
  template <typename T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <typename T>
  void put(const std::vector<T>& list) {
    put(uint64_t{list.size()});
    for (const T& item : list) put(item);
  }
  template <typename Key, typename T, typename Less>
  void put(const std::map<Key, T, Less>& map) {
    put(std::vector<std::tuple<Key, T>>(map.begin(), map.end()));
  }
  template <typename... Values>
  void put(const std::tuple<Values...>& tuple) {
    std::apply([&](const auto&... value) { (this->put(value), ...); }, tuple);
  }
  template <HasMembers T>
  void put(const T& value) {
    put(Members<T>::of(value));
  }
};

/// Reads what a MessageWriter wrote. A std::string_view that it gives points into the message.
class MessageReader {
 public:
  explicit MessageReader(std::string_view bytes) : rest_(bytes) {}

  template <typename T>
  T read() {
    T value{};
    get(value);
    return value;
  }

 private:
  /// Every item takes at least a byte, so this bounds the length of a list too.
  size_t within_message(uint64_t count) const {
    require<DeviceError>(count <= rest_.size(), "a message is cut short");
    return count;
  }
  std::string_view take(uint64_t count) {
    const std::string_view taken = rest_.substr(0, within_message(count));
    rest_.remove_prefix(count);
    return taken;
  }

  void get(Scalar auto& value) { std::memcpy(&value, take(sizeof(value)).data(), sizeof(value)); }
  void get(bool& value) { value = read<uint8_t>() != 0; }
  void get(std::string_view& text) { text = take(read<uint64_t>()); }
  void get(std::string& text) { text = read<std::string_view>(); }
  template <typename T>
  void get(std::optional<T>& value) {
    if (read<bool>()) get(value.emplace());
  }
  template <typename T>
  void get(std::vector<T>& list) {
    list.resize(within_message(read<uint64_t>()));
    for (T& item : list) get(item);
  }
  template <typename Key, typename T, typename Less>
  void get(std::map<Key, T, Less>& map) {
    for (auto& [key, value] : read<std::vector<std::tuple<Key, T>>>()) map.emplace(key, value);
  }
  template <typename... Values>
  void get(std::tuple<Values...>& tuple) {
    std::apply([&](auto&... value) { (this->get(value), ...); }, tuple);
  }
  template <HasMembers T>
  void get(T& value) {
    auto members = Members<T>::of(value);
    get(members);
  }

  std::string_view rest_;
};

}  // namespace edgewise::remote
