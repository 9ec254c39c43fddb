#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>

namespace edgewise::remote {

struct Frame {
  enum Kind : uint64_t {
    // To the runner.
    kRequest,
    kPiece,  ///< Of the file that was offered last. It gets no reply.
    // From the runner.
    kReply,
    kError,
    kNotice,
    kHeartbeat,  ///< It tells a long run from a dead link.
  };

  Kind kind;
  std::string payload;
};

/// Receives the share of a transfer that is done.
using Progress = std::function<void(double)>;

/// Frames over a stream of bytes. Each has checksums, so that a stray byte is an error and never a
/// wrong result.
class Channel {
 public:
  /// With `is_text`, only the letters of base64 are sent: adb on Windows translates line ends, and
  /// takes Ctrl-Z for the end of its input.
  explicit Channel(bool is_text) : is_text_(is_text) {}
  virtual ~Channel() = default;

  /// Several threads may send at once.
  void send(Frame::Kind kind, std::string_view payload, const Progress& progress = {});
  /// Throws a DeviceError if the frame is damaged.
  Frame receive(const Progress& progress = {});

 protected:
  virtual void write(std::string_view bytes) = 0;
  virtual std::string read(size_t count) = 0;

 private:
  void put(std::string_view bytes, const Progress& progress);
  std::string get(size_t count, const Progress& progress);

  bool is_text_;
  std::mutex sending_;
};

std::string to_base64(std::string_view bytes);

}  // namespace edgewise::remote
