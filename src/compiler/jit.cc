#include "compiler/jit.h"

#include "backends/registry.h"
#include "base/checksum.h"
#include "compiler/model_file.h"
#include "compiler/planning.h"
#include "exec/feeds.h"

namespace edgewise {
namespace {

/// What packed weights are made of, and how; folded weights have a new address in each plan. Empty
/// for weights that are too small to be worth keeping track of.
std::string sharing_key(const WeightRecipe& recipe) {
  constexpr int64_t kLeastBytes = 4096;
  if (recipe.bytes() < kLeastBytes) return {};
  const Tensor& source = recipe.source;
  const auto size = static_cast<int64_t>(size_of(source.dtype()));
  const ContentKey content({source.storage() + source.layout().first_position() * size,
                            source.storage() + source.layout().end_position() * size});
  return fmt::format("{:x} {:x} {} {} {} {} {}", content.whole, content.head,
                     to_string(source.type()), to_string(source.layout()), to_string(recipe.shape),
                     to_string(recipe.layout), recipe.transform != nullptr);
}

class FileJit final : public Jit {
 public:
  FileJit(const std::filesystem::path& path, const Bytes& file, const SessionOptions& options)
      : file_(path, file,
              {.as_written = options.as_written, .extra_outputs = options.extra_outputs}),
        inputs_(file_.inputs(options.shapes)),
        on_notice_(options.on_notice),
        has_many_plans_(is_open(inputs_)) {
    if (has_many_plans_) file_.detach();
  }

  std::vector<TensorInfo> inputs() const override { return inputs_; }
  std::vector<TensorInfo> outputs() const override { return file_.outputs(); }

  Stage first_stage(const Shapes& shapes, const Platform& platform, PhaseTimer& timer) override {
    // A device that fails and a later stage both need a new plan, long after the file was opened.
    if (!platform.devices.empty()) file_.detach();
    ImportedStage first = file_.first_stage(shapes, &timer);
    if (first.remainder != nullptr) {
      has_many_plans_ = true;
      if (file_.detach()) first = file_.first_stage(shapes, &timer);
    }
    return compile_stage(first, platform, timer);
  }

  Stage next_stage(const Stage& stage, const Tensor& decision, const Platform& platform,
                   PhaseTimer& timer) override {
    return compile_stage(file_.next_stage(*stage.remainder, decision, &timer), platform, timer);
  }

 private:
  Stage compile_stage(const ImportedStage& stage, Platform platform, PhaseTimer& timer) {
    const container::Settings& settings = file_.settings();
    if (platform.memory_limit == 0) {
      platform.memory_limit = settings.memory_limit;
      platform.threads = 1;
    }
    std::vector<std::unique_ptr<Runtime>> owned;
    std::vector<const Runtime*> runtimes;
    for (const Device* device : platform.devices) {
      owned.push_back(make_runtime(device->info().runtime, device->info().family, device));
      runtimes.push_back(owned.back().get());
    }
    const PlanOptions options{.as_written = settings.as_written,
                              .prefer_size = settings.prefer_size,
                              .outputs_are_read = stage.remainder != nullptr};
    Plan plan = plan_within_limit(stage.graph, platform, [&](const Graph& graph) {
      return make_plan(graph, runtimes, *platform.cpu, platform.has_cpu, options);
    });
    plan.program.target.cpu = least_isa(stage.graph, *platform.isa).name;
    if (!std::exchange(has_planned_, true)) {
      tell_of_slow_parts(stage.graph, plan.program, settings.as_written, on_notice_);
    }
    timer.end_phase("plan");
    auto program =
        std::make_shared<const Program>(has_many_plans_ ? with_shared_weights(std::move(plan))
                                                        : with_packed_weights(std::move(plan)));
    require_mapped_files_unchanged();
    timer.end_phase("pack weights");
    return {std::move(program), stage.fingerprint, stage.reads,
            stage.remainder,    stage.decider,     stage.decider_type};
  }

  /// Packs only the weights that no living plan has, for other shapes or another turn of a loop.
  Program with_shared_weights(Plan plan) {
    std::erase_if(packed_, [](const auto& entry) { return entry.second.expired(); });
    std::vector<Bytes>& weights = plan.program.weights;
    Plan missing;
    std::vector<std::pair<size_t, std::string>> gaps;
    for (const WeightRecipe& recipe : plan.recipes) {
      std::string key = sharing_key(recipe);
      weights.push_back({packed_[key].lock(), static_cast<size_t>(recipe.bytes())});
      if (weights.back().data != nullptr) continue;
      missing.recipes.push_back(recipe);
      gaps.emplace_back(weights.size() - 1, std::move(key));
    }
    const std::vector<Bytes> packed = with_packed_weights(std::move(missing)).weights;
    for (size_t i = 0; const auto& [gap, key] : gaps) {
      weights[gap] = packed[i++];
      if (!key.empty()) packed_[key] = weights[gap].data;
    }
    return std::move(plan.program);
  }

  ModelFile file_;
  std::vector<TensorInfo> inputs_;
  NoticeHandler on_notice_;
  bool has_many_plans_;
  bool has_planned_ = false;
  std::map<std::string, std::weak_ptr<const std::byte>> packed_;  ///< By sharing_key().
};

}  // namespace

std::unique_ptr<Jit> open_jit(const std::filesystem::path& path, const Bytes& file,
                              const SessionOptions& options) {
  return std::make_unique<FileJit>(path, file, options);
}

}  // namespace edgewise
