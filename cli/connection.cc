#include "connection.h"

#include <fmt/core.h>

#include "edgewise/report.h"

namespace edgewise::cli {

Connection::Connection(const std::string& address) : address_(address) {
  if (!address.empty()) interruption_ = std::make_unique<Interruption>();
  const auto show = [this](std::string_view stage, double share) {
    progress_.update(without_controls(stage), share);
    if (share == 1) ProgressBar::clear();
  };
  host_ = open_host(address, {.on_notice = notice, .on_progress = show});
}

Connection::Interruption::~Interruption() {
  if (!HeldSignals::is_one_waiting() || std::uncaught_exceptions() == 0) return;
  std::fputs("edgewise: interrupted; the link is closed, which ends the device's runner\n", stderr);
}

Json Connection::with_traffic(Json json) const {
  if (!address_.empty()) json.update({{"device", address_}, {"bytes_sent", host_->bytes_sent()}});
  return json;
}

std::string Connection::traffic_line(std::string_view label) const {
  if (address_.empty()) return "";
  return fmt::format("{}{} ({:.3f} MB sent)\n", label, without_controls(address_),
                     host_->bytes_sent() / 1e6);
}

}  // namespace edgewise::cli
