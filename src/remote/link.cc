#include "remote/link.h"

#include <charconv>

#include "base/notice.h"
#include "base/stopwatch.h"
#include "remote/bootstrap.h"

namespace edgewise::remote {
namespace {

constexpr double kNoticeableMs = 1000;

int64_t device_cache_bytes() {
  const std::string text = environment("EDGEWISE_DEVICE_CACHE_MB");
  uint32_t megabytes = 2000;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), megabytes);
  require<InputError>(text.empty() || (error == std::errc() && end == text.data() + text.size()),
                      "EDGEWISE_DEVICE_CACHE_MB must be a whole number of megabytes, not '{}'",
                      text);
  return int64_t{megabytes} * 1'000'000;
}

}  // namespace

std::string Subject::reworded(std::string text) const {
  for (size_t at = 0; !file.empty() && (at = text.find(file, at)) != text.npos; at += model.size())
    text.replace(at, file.size(), model);
  return text;
}

Link::Link(const Address& address, HostOptions options)
    : Channel(/*is_text=*/address.is_adb()),
      options_(std::move(options)),
      cache_bytes_(device_cache_bytes()),
      shell_(address, options_.on_notice),
      model_(shell_.ask(address.is_adb()
                            ? "say $(getprop ro.product.model; getprop ro.board.platform)"
                            : "say $(uname -n)")),
      runner_(start_runner(shell_, options_)) {
  processor_ = call({}, kHello, cache_bytes_);
}

const std::vector<DeviceInfo>& Link::devices() {
  if (!devices_.empty()) return devices_;
  devices_ = call({}, kDevices);
  for (DeviceInfo& each : devices_) {
    if (each.runtime == kCpu) {
      each.detail += "; " + runner_;
    } else if (!each.available && runner_.ends_with("-static")) {
      each.detail =
          "the device has the static runner, which cannot load a driver; the one that can needs "
          "Linux with glibc 2.28 or later";
    }
  }
  return devices_;
}

const DeviceInfo& Link::device(std::string_view runtime) {
  const auto found = std::ranges::find(devices(), runtime, &DeviceInfo::runtime);
  require<DeviceError>(found != devices_.end(), "{}: its runner has no runtime '{}'", name(),
                       runtime);
  return *found;
}

template <typename Body>
auto Link::closing_on_failure(const Body& body) {
  try {
    return body();
  } catch (...) {
    shell_.close();
    throw;
  }
}

Name Link::send_file(std::string_view contents, std::string_view label) {
  Name file = ContentName(contents).text();
  if (call({}, kOfferFile, file, std::ssize(contents))) return file;
  const Progress progress = label.empty() ? progress_of("sending data", kNoticeableMs)
                                          : progress_of(fmt::format("sending {}", label), 0);
  closing_on_failure([&] {
    for (size_t done = 0; done < contents.size();) {
      const std::string_view piece = contents.substr(done, kPieceBytes);
      send(Frame::kPiece, piece);
      done += piece.size();
      progress(static_cast<double>(done) / static_cast<double>(contents.size()));
    }
  });
  call({}, kEndFile);
  return file;
}

std::string Link::request(const Subject& subject, std::string_view message) {
  Frame reply = closing_on_failure([&] {
    send(Frame::kRequest, message, progress_of("sending data", kNoticeableMs));
    for (;;) {
      Frame frame = receive(progress_of("receiving results", kNoticeableMs));
      if (frame.kind == Frame::kReply || frame.kind == Frame::kError) return frame;
      if (frame.kind == Frame::kNotice) notify(subject.on_notice, subject.reworded(frame.payload));
    }
  });
  if (reply.kind == Frame::kReply) return std::move(reply.payload);
  throw_encoded_error(reply.payload, [&](std::string text) {
    return fmt::format("{}: {}", name(), subject.reworded(std::move(text)));
  });
}

/// It is silent until `delay_ms` after its first call.
Progress Link::progress_of(std::string stage, double delay_ms) const {
  return [this, stage = std::move(stage), delay_ms,
          stopwatch = std::optional<Stopwatch>()](double share) mutable {
    if (!stopwatch) stopwatch.emplace();
    if (options_.on_progress && stopwatch->milliseconds() >= delay_ms)
      options_.on_progress(stage, share);
  };
}

}  // namespace edgewise::remote
