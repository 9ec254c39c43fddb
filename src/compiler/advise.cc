#include "edgewise/advise.h"

#include "backends/cpu/backend.h"
#include "backends/opencl/family.h"
#include "backends/registry.h"
#include "compiler/model_file.h"
#include "export/advice/advice.h"
#include "export/htp/htp.h"
#include "frontend/import.h"
#include "legalize/kernels.h"

namespace edgewise {
namespace {

using Kind = AdviseOptions::Target;

advice::Subject read_subject(const std::filesystem::path& path, const Shapes& shapes,
                             Advice& result) {
  const Bytes file = map_model(path);
  if (container::has_magic(file) || path.extension() == ".ewm") {
    result.notes.emplace_back(
        "A container has lost how the model was written; the .onnx model says more.");
    const ModelFile container(path, file);
    return advice::at_plausible_sizes(
        container.inputs(shapes), shapes, result,
        [&](const Shapes& all, Advice&) { return container.graph(all); });
  }
  const onnx::Model model = onnx::read_model(file, path.parent_path());
  std::vector<TensorInfo> inputs;
  for (const auto& input : onnx::inputs_with(model, shapes))
    inputs.push_back(onnx::describe(input));
  return advice::at_plausible_sizes(inputs, shapes, result, [&](const Shapes& all, Advice& trial) {
    return advice::import_known_part(model, all, trial);
  });
}

/// Settles the device, and returns what examines a model for it.
std::function<void(const advice::Subject&)> examiner(const AdviseOptions& options, Advice& result) {
  const std::string& device = options.device;
  if (options.target == Kind::kAne) {
    require<InputError>(device.empty(), "the target ane has no devices to choose from");
    result = {"ane", "Neural Engine"};
    return [&](const advice::Subject& subject) { advice::examine_for_ane(subject, result); };
  }
  if (options.target == Kind::kHtp) {
    result = {"htp", std::string(htp::find_soc(device).name)};
    return [&](const advice::Subject& subject) { advice::examine_for_htp(subject, result); };
  }
  if (options.target == Kind::kCpu) {
    const cpu::Isa& isa = cpu::find_isa(device);
    result = {"cpu", std::string(isa.name)};
    return [&](const advice::Subject& subject) {
      const Graph graph = legalize_for_kernels(subject.written);
      advice::examine_plan(graph, make_plan(graph, cpu::CpuBackend(isa)).program, isa.lanes,
                           result);
    };
  }
  const std::shared_ptr<const Runtime> gpu =
      make_runtime("gpu", device.empty() ? "adreno" : device, nullptr);
  result = {"gpu", gpu->target().family};
  return [&result, gpu](const advice::Subject& subject) {
    const Graph graph = legalize_for_kernels(subject.written);
    // A phone's GPU falls back to a phone's CPU.
    const cpu::CpuBackend fallback(cpu::find_isa("neon"));
    const Program program = make_plan(graph, std::array{gpu.get()}, fallback, true).program;
    advice::examine_plan(graph, program, opencl::find_family(result.device).lanes, result);
    advice::examine_fallbacks(graph, program, *gpu, result);
  };
}

}  // namespace

Advice advise(const std::filesystem::path& model, const AdviseOptions& options) {
  Advice result;
  const auto examine = examiner(options, result);
  in_context<InvalidModelError>(model.string(),
                                [&] { examine(read_subject(model, options.shapes, result)); });
  advice::rank(result);
  return result;
}

}  // namespace edgewise
