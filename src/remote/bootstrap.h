// Getting a runner onto a device with nothing but its shell.
#pragma once

#include "edgewise/host.h"
#include "remote/shell.h"

namespace edgewise::remote {

/// Finds out what the device is, sends a runner for it unless a whole one is there, and starts
/// that in the shell. Returns the name of its file here, such as "edgewise-runner-aarch64-static".
std::string start_runner(Shell& shell, const HostOptions& options);

/// The value of an environment variable, or else nothing.
std::string environment(const char* name);

}  // namespace edgewise::remote
