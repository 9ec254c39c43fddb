#include "remote/deployer.h"

#include "backends/cpu/backend.h"
#include "compiler/decoder_file.h"
#include "formats/timings/profile_json.h"
#include "remote/remote_machine.h"
#include "remote/scratch.h"

namespace edgewise::remote {

std::string Deployer::isa_for(const std::string& forced) const {
  const cpu::Isa& isa = cpu::find_isa(forced.empty() ? link_.processor().default_isa : forced);
  require<UnsupportedError>(RemoteMachine(link_).runs(isa),
                            "{} cannot run the instruction set '{}'; name another, or none",
                            link_.name(), isa.name);
  return std::string(isa.name);
}

Name Deployer::send_as_it_is(const std::filesystem::path& container) {
  return send_once(container, "as it is", [&] { return map_file(container); });
}

Name Deployer::send_compiled(const std::filesystem::path& model, const CompileOptions& options) {
  const MessageWriter recipe(options.shapes, options.more_shapes, options.cpus, options.runtimes,
                             options.as_written, options.extra_outputs, options.memory_limit,
                             options.precision);
  return send_once(model, recipe.bytes, [&] {
    return container_in_memory([&](const std::filesystem::path& output) {
      compile_for(RemoteMachine(link_), model, output, options);
    });
  });
}

Name Deployer::send_compiled_decoder(const std::filesystem::path& model, const std::string& isa) {
  return send_once(model, "decoder for " + isa, [&] {
    return container_in_memory([&](const std::filesystem::path& output) {
      compile_decoder(model, output, {.cpus = {isa}});
    });
  });
}

Name Deployer::send_once(const std::filesystem::path& model, std::string recipe,
                         const std::function<Bytes()>& make) {
  std::vector<std::filesystem::path> files = weight_files(model);
  files.push_back(absolute(model));
  for (const std::filesystem::path& file : files) {
    std::error_code ignored;
    const auto written = last_write_time(file, ignored).time_since_epoch();
    recipe += MessageWriter(file.string(), static_cast<int64_t>(written.count())).bytes;
  }
  Name& name = sent_[recipe];
  if (name.empty()) name = link_.send_file(make().text(), model.string());
  return name;
}

bool has_plan_for(const container::Reader& container, std::string_view isa) {
  const cpu::Isa& best = cpu::find_isa(isa);
  const int64_t kernel_set = cpu::CpuBackend(best).target().kernel_set;
  return std::ranges::any_of(container.plans(), [&](const container::StoredPlan& plan) {
    return plan.target.kernel_set == kernel_set &&
           std::ranges::count(best.lineage(), plan.target.cpu, &cpu::Isa::name) > 0;
  });
}

std::string with_model_name(std::string_view profile, const std::string& model) {
  Profile parsed = parse_profile(profile);
  parsed.model = model;
  return to_json(parsed);
}

}  // namespace edgewise::remote
