#include "edgewise/session.h"

#include <list>

#include "api/arguments.h"
#include "api/model_file.h"
#include "api/notice.h"
#include "api/plan_json.h"
#include "backends/cpu/backend.h"
#include "exec/executor.h"
#include "plan/planner.h"

namespace edgewise {
namespace {

/// How many plans a model with open dimensions keeps.
constexpr size_t kMaxPlans = 8;

const cpu::Isa& runnable_isa(std::string_view name) {
  const cpu::Isa& isa = cpu::find_isa(name);
  require(isa.micro != nullptr,
          "this processor cannot run the instruction set '{}'; name another, or none", isa.name);
  return isa;
}

/// A program for one set of input shapes, and the outputs that Session::run() gives for it.
class Prepared {
 public:
  Prepared(Program program, const Backend& backend, ThreadPool& pool)
      : executor(std::move(program), backend, pool) {}

  const Program& program() const { return executor.program(); }

  std::span<void* const> own_buffers() {
    if (memory_ == nullptr) allocate_outputs();
    return buffers_;
  }
  std::span<const TensorView> own_outputs() const { return views_; }

  Executor executor;

 private:
  void allocate_outputs() {
    const auto padded = [](const TensorInfo& info) {
      return round_up(type_of(info).bytes(), kAlignment);
    };
    int64_t bytes = 0;
    for (const TensorInfo& info : program().outputs) bytes += padded(info);
    memory_ = allocate_pages(bytes);
    std::byte* next = memory_.get();
    for (const TensorInfo& info : program().outputs) {
      buffers_.push_back(next);
      views_.push_back({info.name, info.dtype, info.shape, next});
      next += padded(info);
    }
  }

  std::shared_ptr<std::byte> memory_;
  std::vector<void*> buffers_;
  std::vector<TensorView> views_;
};

}  // namespace

class Session::Impl {
 public:
  Impl(const std::filesystem::path& path, const SessionOptions& options)
      : name_(path.string()), backend_(runnable_isa(options.cpu)), pool_(thread_count(options)) {
    check_runtimes(options);
    in_context(name_, [&] {
      ModelFile file(path, options.shapes);
      settings_ = file.settings();
      if (file.is_dynamic()) {
        inputs_ = file.declared_inputs();
        declared_outputs_ = file.declared_outputs();
        dynamic_.emplace(std::move(file));
      } else {
        inputs_ =
            plans_.emplace_front(load(file, options.on_notice), backend_, pool_).program().inputs;
      }
    });
    matched_.resize(inputs_.size());
    input_buffers_.resize(inputs_.size());
  }

  std::span<const TensorInfo> inputs() const { return inputs_; }
  std::span<const TensorInfo> outputs() const {
    return plans_.empty() ? declared_outputs_ : plans_.front().program().outputs;
  }
  const ImageSettings& image_settings() const { return settings_.image; }
  int threads() const { return pool_.threads(); }

  Prepared& prepare(std::span<const TensorView> inputs) {
    match_inputs(inputs_, inputs, matched_);
    const auto plan = std::ranges::find_if(
        plans_, [&](const Prepared& each) { return have_shapes(each.program().inputs, matched_); });
    if (plan != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, plan);
    } else if (dynamic_) {
      in_context(name_, [&] { plan_for_matched_shapes(); });
    } else {
      check_shapes(inputs_, matched_);
    }
    return plans_.front();
  }

  /// Runs on the inputs that were prepared last.
  void run(std::span<void* const> outputs) {
    const Program& program = plans_.front().program();
    require(outputs.size() == program.outputs.size(),
            "the model has {} outputs, but {} buffers are given", program.outputs.size(),
            outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) check_buffer(program.outputs[i], outputs[i]);
    for (size_t i = 0; i < matched_.size(); ++i) {
      input_buffers_[i] = matched_[i]->data;
      check_buffer(program.inputs[i], input_buffers_[i]);
    }
    plans_.front().executor.run(input_buffers_, outputs);
  }

  std::string plan_json() const {
    require(
        !plans_.empty(),
        "{}: the model has dynamic input dimensions, so it has no plan yet; fix them with --shape "
        "(shapes= in Python), or run it first",
        name_);
    const Executor& executor = plans_.front().executor;
    return dump(plan_to_json(executor.program(), executor.scratch_bytes()));
  }

 private:
  Program plan(const Graph& graph) const {
    return with_packed_weights(
        make_plan(graph, backend_, {{.transforms = !settings_.prefer_size}}));
  }

  /// The container's own plan if it has one for this backend, or else a new one.
  Program load(const ModelFile& file, const NoticeHandler& on_notice) const {
    if (const container::Reader* container = file.container()) {
      const std::vector<Target> targets = container->targets();
      const auto target = std::ranges::find(targets, backend_.target());
      if (target != targets.end()) {
        Program program = container->program(target - targets.begin());
        file.check_shapes(program.inputs);
        return program;
      }
      const std::string cpu = backend_.target().cpu;
      const bool is_stale = std::ranges::count(targets, cpu, &Target::cpu) > 0;
      notify(on_notice,
             fmt::format("{} has no plan for {}{}, so one is being made; to load at once, run "
                         "`edgewise compile` on it with `--cpu {}`",
                         name_, cpu, is_stale ? " from this release" : "", cpu));
    }
    return plan(file.graph());
  }

  void plan_for_matched_shapes() {
    Shapes shapes;
    for (const TensorView* input : matched_) shapes.emplace(input->name, to_ints(input->shape));
    plans_.emplace_front(plan(dynamic_->graph(shapes)), backend_, pool_);
    if (plans_.size() > kMaxPlans) plans_.pop_back();
  }

  std::string name_;
  cpu::CpuBackend backend_;
  ThreadPool pool_;
  container::Settings settings_;
  std::optional<ModelFile> dynamic_;  ///< Kept only while there are shapes left to plan for.
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> declared_outputs_;
  std::list<Prepared> plans_;  ///< The latest used first.
  std::vector<const TensorView*> matched_;
  std::vector<const void*> input_buffers_;
};

Session::Session(const std::filesystem::path& model, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(model, options)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const TensorInfo> Session::inputs() const { return impl_->inputs(); }
std::span<const TensorInfo> Session::outputs() const { return impl_->outputs(); }
const ImageSettings& Session::image_settings() const { return impl_->image_settings(); }
int Session::threads() const { return impl_->threads(); }
std::string Session::plan_json() const { return impl_->plan_json(); }

std::span<const TensorInfo> Session::prepare(std::span<const TensorView> inputs) {
  return impl_->prepare(inputs).program().outputs;
}

std::span<const TensorView> Session::run(std::span<const TensorView> inputs) {
  Prepared& prepared = impl_->prepare(inputs);
  impl_->run(prepared.own_buffers());
  return prepared.own_outputs();
}

void Session::run_into(std::span<const TensorView> inputs, std::span<void* const> outputs) {
  impl_->prepare(inputs);
  impl_->run(outputs);
}

}  // namespace edgewise
