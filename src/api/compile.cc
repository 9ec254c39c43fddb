#include "edgewise/compile.h"

#include "api/model_file.h"
#include "backends/cpu/backend.h"
#include "plan/planner.h"

namespace edgewise {

void compile(const std::filesystem::path& model, const std::filesystem::path& output,
             const CompileOptions& options) {
  std::vector<const cpu::Isa*> isas;
  for (const std::string& name : options.cpus) add_new(isas, {&cpu::find_isa(name)});
  if (isas.empty()) isas = {&cpu::find_isa("")};
  std::error_code ignored;
  const bool replaces_model = std::filesystem::equivalent(model, output, ignored);

  container::Settings settings;
  std::vector<Plan> plans;
  const Graph graph = in_context(model.string(), [&] {
    const ModelFile file(model, options.shapes);
    require(!replaces_model || file.container() != nullptr,
            "the output is the model itself; name another file");
    settings = file.settings();
    settings.prefer_size = options.prefer == Preference::kSize;
    if (options.image != ImageSettings{}) settings.image = options.image;
    Graph canonical = file.graph();
    for (const cpu::Isa* isa : isas) {
      plans.push_back(
          make_plan(canonical, cpu::CpuBackend(*isa), {{.transforms = !settings.prefer_size}}));
    }
    return canonical;
  });
  container::write(output, graph, plans, settings);
}

}  // namespace edgewise
