#include "remote/channel.h"

#include <array>

#include "base/checksum.h"
#include "remote/message.h"

namespace edgewise::remote {
namespace {

/// The kind, the size of the payload and its checksum. The checksum of these three follows.
using FrameHeader = std::tuple<Frame::Kind, uint64_t, uint64_t>;
constexpr size_t kHeaderBytes = 3 * sizeof(uint64_t);

/// A multiple of 3, so that base64 pads only the last.
constexpr size_t kChunkBytes = 3 << 16;

constexpr std::string_view kDigits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

size_t base64_size(size_t bytes) { return (bytes + 2) / 3 * 4; }

/// Any other letter counts as a zero, and is left to the checksum.
std::string from_base64(std::string_view text, size_t count) {
  static constexpr auto kValues = [] {
    std::array<uint8_t, 256> values{};
    for (uint8_t value = 0; const unsigned char digit : kDigits) values[digit] = value++;
    return values;
  }();
  std::string bytes(text.size() / 4 * 3, '\0');
  for (size_t group = 0; group < text.size() / 4; ++group) {
    uint32_t bits = 0;
    for (size_t i = 0; i < 4; ++i)
      bits = bits << 6 | kValues[static_cast<unsigned char>(text[4 * group + i])];
    for (size_t i = 0; i < 3; ++i) bytes[3 * group + i] = static_cast<char>(bits >> (16 - 8 * i));
  }
  bytes.resize(count);
  return bytes;
}

void require_intact(std::string_view bytes, uint64_t sum) {
  require<DeviceError>(checksum(bytes) == sum,
                       "the link has garbled a message; see that nothing on the device, such as a "
                       "job that a login script starts, prints to it");
}

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text(base64_size(bytes.size()), '=');
  for (size_t group = 0; group < text.size() / 4; ++group) {
    const std::string_view three = bytes.substr(3 * group, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < three.size(); ++i)
      bits |= static_cast<unsigned char>(three[i]) << (16 - 8 * i);
    for (size_t i = 0; i <= three.size(); ++i)
      text[4 * group + i] = kDigits[bits >> (18 - 6 * i) & 63];
  }
  return text;
}

void Channel::send(Frame::Kind kind, std::string_view payload, const Progress& progress) {
  const std::string header =
      MessageWriter(FrameHeader(kind, payload.size(), checksum(payload))).bytes;
  const std::scoped_lock lock(sending_);
  put(header + MessageWriter(checksum(header)).bytes, {});
  put(payload, progress);
}

Frame Channel::receive(const Progress& progress) {
  const std::string start = get(kHeaderBytes + sizeof(uint64_t), {});
  MessageReader reader(start);
  const auto [kind, size, sum] = reader.read<FrameHeader>();
  require_intact(std::string_view(start).substr(0, kHeaderBytes), reader.read<uint64_t>());
  Frame frame{kind, get(size, progress)};
  require_intact(frame.payload, sum);
  return frame;
}

void Channel::put(std::string_view bytes, const Progress& progress) {
  for (size_t done = 0; done < bytes.size();) {
    const std::string_view chunk = bytes.substr(done, kChunkBytes);
    is_text_ ? write(to_base64(chunk)) : write(chunk);
    done += chunk.size();
    if (progress) progress(static_cast<double>(done) / static_cast<double>(bytes.size()));
  }
}

std::string Channel::get(size_t count, const Progress& progress) {
  std::string bytes;
  while (bytes.size() < count) {
    const size_t size = std::min(count - bytes.size(), kChunkBytes);
    bytes += is_text_ ? from_base64(read(base64_size(size)), size) : read(size);
    if (progress) progress(static_cast<double>(bytes.size()) / static_cast<double>(count));
  }
  return bytes;
}

}  // namespace edgewise::remote
