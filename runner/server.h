#pragma once

#include "remote/channel.h"
#include "store.h"

namespace edgewise::remote {

/// Answers the calls of remote/protocol.h, until `channel` throws or ends the process.
[[noreturn]] void serve(Channel& channel, Store& store);

}  // namespace edgewise::remote
