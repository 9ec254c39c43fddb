// Reads protobuf messages. protozero trusts its caller about wire types; this checks them.
#pragma once

#include <concepts>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <vector>

namespace edgewise::onnx {

/// The bytes of a message, within those of the file.
using Message = std::string_view;

namespace wire {

using Reader = protozero::pbf_reader;
using Type = protozero::pbf_wire_type;

inline Reader& expect(Reader& reader, Type type) {
  if (reader.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
  return reader;
}
inline Message bytes(Reader& reader) {
  const protozero::data_view view = expect(reader, Type::length_delimited).get_view();
  return {view.data(), view.size()};
}

inline void read(Reader& r, int64_t& to) { to = expect(r, Type::varint).get_int64(); }
inline void read(Reader& r, float& to) { to = expect(r, Type::fixed32).get_float(); }
inline void read(Reader& r, double& to) { to = expect(r, Type::fixed64).get_double(); }
inline void read(Reader& r, std::string& to) { to = bytes(r); }
inline void read(Reader& r, Message& to) { to = bytes(r); }
void read(Reader& r, const std::invocable<Message> auto& function) { function(bytes(r)); }
template <typename T>
void read(Reader& r, std::optional<T>& to) {
  read(r, to.emplace());
}
/// Repeated numbers come one at a time, or packed.
template <typename T>
void read(Reader& r, std::vector<T>& to) {
  const auto append = [&](const auto& range) { to.insert(to.end(), range.begin(), range.end()); };
  if (r.wire_type() == Type::length_delimited) {
    if constexpr (std::same_as<T, int64_t>) return append(r.get_packed_int64());
    if constexpr (std::same_as<T, float>) return append(r.get_packed_float());
    if constexpr (std::same_as<T, double>) return append(r.get_packed_double());
  }
  read(r, to.emplace_back());
}

}  // namespace wire

/// Says where the values of field `number` go: into a number or a text, an optional or a vector of
/// those, or a function that takes a nested Message.
auto field(uint32_t number, auto&& target) {
  return [number, &target](wire::Reader& reader) {
    if (reader.tag() != number) return false;
    wire::read(reader, target);
    return true;
  };
}

/// Reads those `fields` of `message`, and skips the others. Throws protozero's exceptions.
void read_message(Message message, const auto&... fields) {
  for (wire::Reader reader(message.data(), message.size()); reader.next();) {
    if (!(fields(reader) || ...)) reader.skip();
  }
}

}  // namespace edgewise::onnx
