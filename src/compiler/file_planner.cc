// The end of the full library.
#include "backends/cpu/backend.h"
#include "base/mapping.h"
#include "compiler/model_file.h"
#include "compiler/planning.h"
#include "compiler/weight_cache.h"
#include "plan/direct.h"
#include "session/notice.h"

namespace edgewise {
namespace {

class FilePlanner final : public Planner {
 public:
  FilePlanner(const std::filesystem::path& path, const Bytes& file, const SessionOptions& options,
              bool plans_later)
      : file_(path, file,
              {.shapes = options.shapes,
               .as_written = options.as_written,
               .extra_outputs = options.extra_outputs}),
        on_notice_(options.on_notice) {
    if (plans_later) file_.detach();
  }

  std::vector<TensorInfo> inputs() const override { return file_.declared_inputs(); }
  std::vector<TensorInfo> outputs() const override { return file_.declared_outputs(); }
  bool is_dynamic() const override { return file_.is_dynamic(); }

  Stage first_stage(const Shapes& shapes, const Aim& aim, Phases& phases) override {
    ModelStage first = file_.first_stage(shapes, phases);
    if (first.stage.remainder != nullptr && file_.detach())
      first = file_.first_stage(shapes, phases);
    has_stages_ = has_stages_ || first.stage.remainder != nullptr;
    return plan(first, aim, phases);
  }

  Stage next_stage(const Stage& stage, const Tensor& decision, const Aim& aim,
                   Phases& phases) override {
    return plan(file_.next_stage(*stage.remainder, decision, phases), aim, phases);
  }

 private:
  Stage plan(const ModelStage& imported, const Aim& aim, Phases& phases) {
    const auto& [model, stage] = imported;
    const container::Settings settings = file_.settings();
    std::vector<std::unique_ptr<Runtime>> owned;
    std::vector<const Runtime*> runtimes;
    for (const Device* device : aim.lineup.devices) {
      owned.push_back(make_runtime(device->info().runtime, device->info().family, device));
      runtimes.push_back(owned.back().get());
    }
    const cpu::CpuBackend backend(aim.isa);
    const MemoryLimit limit = aim.limit.bytes > 0 ? aim.limit : MemoryLimit{settings.memory_limit};
    const std::optional<Graph> marked =
        stage.remainder == nullptr ? std::nullopt : with_direct_convolutions(model.graph, true);
    Plan plan =
        plan_within(limit, marked ? *marked : model.graph, aim.isa, [&](const Graph& graph) {
          return make_plan(graph, runtimes, backend, aim.lineup.has_cpu,
                           {settings.as_written, settings.prefer_size});
        });
    plan.program.target.cpu = model.least_isa(aim.isa).name;
    if (!std::exchange(has_planned_, true)) {
      if (!settings.as_written) tell_of_float_products(model.graph, on_notice_);
      tell_of_slow_steps(plan.program, on_notice_);
    }
    phases.book("plan");
    const bool is_one_of_many = has_stages_ || file_.is_dynamic();
    auto program = std::make_shared<const Program>(
        is_one_of_many ? weights_.pack(std::move(plan)) : with_packed_weights(std::move(plan)));
    require_mapped_files_unchanged();
    phases.book("pack weights");
    return {std::move(program), model.fingerprint, stage.reads,
            stage.remainder,    stage.decider,     stage.decider_type};
  }

  ModelFile file_;
  NoticeHandler on_notice_;
  WeightCache weights_;
  bool has_stages_ = false;
  bool has_planned_ = false;
};

}  // namespace

std::unique_ptr<Planner> open_planner(const std::filesystem::path& path, const Bytes& file,
                                      const SessionOptions& options, bool plans_later) {
  return std::make_unique<FilePlanner>(path, file, options, plans_later);
}

}  // namespace edgewise
