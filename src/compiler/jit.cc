#include "compiler/jit.h"

#include "backends/registry.h"
#include "base/checksum.h"
#include "compiler/junctions.h"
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
  FileJit(const std::filesystem::path& path, const Bytes& file, const SessionOptions& options,
          std::span<const std::string> extra_inputs)
      : file_(path, file,
              {.as_written = options.as_written,
               .extra_outputs = options.extra_outputs,
               .extra_inputs = {extra_inputs.begin(), extra_inputs.end()}}),
        inputs_(file_.inputs(options.shapes)),
        on_notice_(options.on_notice),
        has_many_plans_(is_open(inputs_)) {
    if (has_many_plans_) file_.detach();
  }

  std::vector<TensorInfo> inputs() const override { return inputs_; }
  std::vector<TensorInfo> outputs() const override { return file_.outputs(); }
  std::vector<std::string> optional_inputs() const override {
    std::vector<std::string> names;
    for (const onnx::Declaration& input : file_.onnx_model()->optional_inputs)
      names.push_back(input.name);
    return names;
  }

  Stage compile(const StageRequest& request, const Platform& platform, PhaseTimer& timer) override {
    // A device that fails needs a new plan, long after the file was opened.
    if (!platform.devices.empty()) file_.detach();
    const auto runs_open_sizes = [](const Device* each) {
      return driver_of(*each).runs_open_sizes;
    };
    const bool may_be_open = request.refusal.empty() &&
                             std::ranges::all_of(platform.devices, runs_open_sizes) &&
                             (request.before != nullptr || is_open(inputs_));
    std::vector<Arguments> typical;
    if (may_be_open) {
      typical = {roomy(request)};
      add_new(typical, {to_ints(request.arguments)});
    }
    for (const Arguments& arguments : typical) {
      if (std::optional<Stage> stage = try_open(request, arguments, platform, timer)) return *stage;
    }
    return compile_stage(request, import(request, request.arguments, true, timer), platform, timer);
  }

 private:
  /// The arguments, with a larger size in place of each that is too small to plan for. A batch
  /// of 1 is likely to stay that.
  Arguments roomy(const StageRequest& request) const {
    constexpr int64_t kSmall = 16, kRoomy = 32;
    const auto raised = [](int64_t size) { return size >= 0 && size < kSmall ? kRoomy : size; };
    if (request.before != nullptr) {
      return request.before->remainder->baggage.with_decision(to_ints(request.arguments), raised);
    }
    Arguments arguments;
    for (size_t i = 0; auto& [name, dtype, shape] : with_arguments(inputs_, request.arguments)) {
      const std::vector<SizeRange> ranges = file_.ranges(inputs_[i++], shape.size());
      for (size_t axis = 0; axis < shape.size() && shape.size() == ranges.size(); ++axis) {
        const bool is_batch = axis == 0 && shape.size() > 1;
        shape[axis] = std::clamp(is_batch ? std::max<int64_t>(shape[axis], 1) : raised(shape[axis]),
                                 ranges[axis].least, ranges[axis].most);
      }
      append_shape(arguments, shape);
    }
    return arguments;
  }

  /// Empty unless a stage with these typical arguments takes those of the request. If the model
  /// does not suit them, it is for the fixed stage to tell the user why.
  std::optional<Stage> try_open(const StageRequest& request, const Arguments& typical,
                                const Platform& platform, PhaseTimer& timer) {
    try {
      const ImportedStage imported = import(request, typical, false, timer);
      const auto admits = [&] {
        return StageMatcher().admits(imported.links, imported.graph.symbols.get(),
                                     request.arguments);
      };
      if (!admits()) return std::nullopt;
      Stage stage = compile_stage(request, imported, platform, timer);
      if (admits()) return stage;
    } catch (const SystemError&) {
      throw;
    } catch (const Error&) {
      return std::nullopt;
    }
    return std::nullopt;
  }

  ImportedStage import(const StageRequest& request, std::span<const int64_t> arguments,
                       bool is_exact, PhaseTimer& timer) {
    if (request.before != nullptr) {
      return file_.next_stage(*request.before->remainder, arguments, is_exact, &timer);
    }
    const std::vector<TensorInfo> given = with_arguments(inputs_, arguments);
    Ranges open;
    for (size_t i = 0; i < given.size() && !is_exact; ++i) {
      open[given[i].name] = file_.ranges(inputs_[i], given[i].shape.size());
    }
    ImportedStage first = file_.first_stage(shapes_of(given), open, &timer);
    if (first.remainder == nullptr) return first;
    has_many_plans_ = true;
    return file_.detach() ? file_.first_stage(shapes_of(given), open, &timer) : std::move(first);
  }

  Stage compile_stage(const StageRequest& request, const ImportedStage& stage, Platform platform,
                      PhaseTimer& timer) {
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
    plan.program.target.cpu = least_isa(stage.graph, *platform.isa, platform.precision).name;
    if (!std::exchange(has_planned_, true)) {
      tell_of_slow_parts(stage.graph, plan.program, settings.as_written, on_notice_);
    }
    timer.end_phase("plan");
    auto program =
        std::make_shared<const Program>(has_many_plans_ ? with_shared_weights(std::move(plan))
                                                        : with_packed_weights(std::move(plan)));
    require_mapped_files_unchanged();
    timer.end_phase("pack weights");
    if (stage.graph.symbols != nullptr) stage.graph.symbols->seal();
    Stage result{std::move(program), stage.fingerprint, stage.links,
                 request.before != nullptr ? request.before->remainder : nullptr, stage.remainder};
    result.links.junction = request.junction();
    if (result.links.exit) result.links.exit->junction = junctions_.number(result.remainder);
    return result;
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
  /// Its numbers are above those of any container.
  Junctions junctions_{uint64_t{1} << 32};
  std::vector<TensorInfo> inputs_;
  NoticeHandler on_notice_;
  bool has_many_plans_;
  bool has_planned_ = false;
  std::map<std::string, std::weak_ptr<const std::byte>> packed_;  ///< By sharing_key().
};

}  // namespace

std::unique_ptr<Jit> open_jit(const std::filesystem::path& path, const Bytes& file,
                              const SessionOptions& options,
                              std::span<const std::string> extra_inputs) {
  return std::make_unique<FileJit>(path, file, options, extra_inputs);
}

}  // namespace edgewise
