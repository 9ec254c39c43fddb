#pragma once

#include "console.h"
#include "edgewise/host.h"
#include "edgewise/interrupt.h"

namespace edgewise::cli {

/// The device that --device names, or else this machine. While a device is connected, Ctrl-C and
/// other requests to stop end the work with Interrupted, and the process once the link is closed.
class Connection {
 public:
  explicit Connection(const std::string& address);

  Host& operator*() const { return *host_; }
  Host* operator->() const { return host_.get(); }

  /// For a device, these tell which it is and what it was sent. Otherwise they add nothing.
  Json with_traffic(Json json) const;
  std::string traffic_line(std::string_view label) const;

 private:
  struct Interruption {
    ~Interruption();

    HeldSignals signals;
    Interruptible interruptible{HeldSignals::is_one_waiting};
  };

  std::string address_;
  std::unique_ptr<Interruption> interruption_;
  ProgressBar progress_;
  std::unique_ptr<Host> host_;
};

}  // namespace edgewise::cli
