#pragma once

#include "formats/container/container.h"
#include "remote/link.h"

namespace edgewise::remote {

/// The runner cannot compile, so this turns models into containers for it, and sends those. It does
/// each once, however many sessions ask.
class Deployer {
 public:
  explicit Deployer(Link& link) : link_(link) {}

  Link& link() { return link_; }

  /// `forced`, or else the device's own. Throws if the device cannot run it.
  std::string isa_for(const std::string& forced) const;

  /// These return the name of the container on the device.
  Name send_as_it_is(const std::filesystem::path& container);
  Name send_compiled(const std::filesystem::path& model, const CompileOptions& options);
  Name send_compiled_decoder(const std::filesystem::path& model, const std::string& isa);

 private:
  Name send_once(const std::filesystem::path& model, std::string recipe,
                 const std::function<Bytes()>& make);

  Link& link_;
  std::map<std::string, Name> sent_;
};

/// Whether it has a plan that a processor with the instruction set `isa` is likely to run.
bool has_plan_for(const container::Reader& container, std::string_view isa);

std::unique_ptr<HostedSession> open_remote_session(Deployer& deployer,
                                                   const std::filesystem::path& model,
                                                   const SessionOptions& options);
std::unique_ptr<HostedGenerator> open_remote_generator(Deployer& deployer,
                                                       const std::filesystem::path& model,
                                                       const GeneratorOptions& options);

/// The runner's profile, under the user's name for the model.
std::string with_model_name(std::string_view profile, const std::string& model);

}  // namespace edgewise::remote
