#pragma once

#include "remote/channel.h"
#include "remote/protocol.h"
#include "remote/shell.h"

namespace edgewise::remote {

/// What a call is about. The runner knows a model only by the name of its file there.
struct Subject {
  /// `text` with the user's name for the model in place of the runner's.
  std::string reworded(std::string text) const;

  std::string model;
  Name file;
  NoticeHandler on_notice;
};

/// The connection to a runner. The runner's errors are thrown here with their kinds. Any other
/// failure within a call, and an interruption, close the link and so end the runner.
class Link final : private Channel {
 public:
  Link(const Address& address, HostOptions options);

  const std::string& name() const { return shell_.address().text; }
  /// Tells it from other devices that may answer at the same address, as all phones do at adb://.
  const std::string& model() const { return model_; }
  const Processor& processor() const { return processor_; }
  int64_t bytes_sent() const { return shell_.bytes_sent(); }
  /// The first call opens the device's drivers.
  const std::vector<DeviceInfo>& devices();
  /// The one that `runtime` would use, or the reason why there is none.
  const DeviceInfo& device(std::string_view runtime);

  template <typename Result, typename... Parameters>
  Result call(const Subject& subject, Call<Result(Parameters...)> call,
              const std::type_identity_t<Parameters>&... arguments) {
    if (!closed_.empty()) this->call({}, kClose, std::exchange(closed_, {}));
    const std::string reply = request(subject, MessageWriter(call.number, arguments...).bytes);
    return MessageReader(reply).read<Result>();
  }

  /// Sends it unless the device has it. Progress shows at once if there is a `label`, and otherwise
  /// only if it takes long.
  Name send_file(std::string_view contents, std::string_view label = {});

  Handle new_handle() { return ++handles_; }
  /// It takes effect with the next call, so it cannot fail.
  void close(Handle handle) { closed_.push_back(handle); }

 private:
  void write(std::string_view bytes) override { shell_.write(bytes); }
  std::string read(size_t count) override { return shell_.read(count); }

  std::string request(const Subject& subject, std::string_view message);
  Progress progress_of(std::string stage, double delay_ms) const;
  template <typename Body>
  auto closing_on_failure(const Body& body);

  HostOptions options_;
  int64_t cache_bytes_;
  Shell shell_;
  std::string model_;
  std::string runner_;
  Processor processor_;
  std::vector<DeviceInfo> devices_;
  Handle handles_ = 0;
  std::vector<Handle> closed_;
};

/// Something that the runner holds for as long as this lives.
class RemoteObject {
 public:
  RemoteObject(Link& link, Subject about)
      : subject(std::move(about)), link_(link), handle_(link.new_handle()) {}
  RemoteObject(const RemoteObject&) = delete;
  RemoteObject& operator=(const RemoteObject&) = delete;
  ~RemoteObject() { link_.close(handle_); }

  template <typename Result, typename... Parameters>
  Result call(Call<Result(Handle, Parameters...)> call,
              const std::type_identity_t<Parameters>&... arguments) {
    return link_.call(subject, call, handle_, arguments...);
  }

  Subject subject;

 private:
  Link& link_;
  Handle handle_;
};

}  // namespace edgewise::remote
