#include "session/stage_runner.h"

#include "base/checksum.h"
#include "exec/feeds.h"

namespace edgewise {

namespace {

std::optional<Specialization> specialize(const Stage& stage, const SizeValues& values,
                                         const Model::Impl& model) {
  if (!stage.is_open()) return std::nullopt;
  return in_context<InvalidModelError>("", [&] {
    Specialization result(*stage.program, values, *model.backend, model.options.profile);
    model.check_memory(*result.program());
    return result;
  });
}

}  // namespace

BoundStage::BoundStage(std::shared_ptr<const Stage> stage, const SizeValues& values,
                       SessionState& session)
    : stage_(std::move(stage)),
      session_(session),
      specialization_(specialize(*stage_, values, session.model)),
      executor_(in_context<InvalidModelError>(session.model.name, [&] {
        return Executor(specialization_ ? specialization_->program() : stage_->program,
                        *session.model.backend, session.pool, session.model.devices, session.arena);
      })) {
  if (!session.model.options.profile) return;
  summary_ = summary();
  recorder_ = find_recorder(session.recorders, summary_);
  if (recorder_ != nullptr) index_ = recorder_->index_of(summary_);
  step_ms_.resize(summary_.steps.size());
  session.call.emplace();
}

bool BoundStage::resize(const SizeValues& values) {
  try {
    if (!specialization_->resize(values)) return false;
    session_.model.check_memory(program());
    executor_.rebind(specialization_->changed_steps(), specialization_->has_moved(),
                     *session_.model.backend);
    return true;
  } catch (const Error&) {
    return false;  // A new one mends the fault, or else names it.
  }
}

PlanSummary BoundStage::summary() const {
  std::string sizes;
  for (const TensorInfo& input : program().inputs) sizes += to_string(input.shape);
  return summarize_plan(executor_, *session_.model.backend,
                        stage_->fingerprint ^ (stage_->is_open() ? checksum(sizes) : 0));
}

void BoundStage::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                     uint64_t seed) {
  session_.model.require_runnable();
  require<InputError>(outputs.size() == program().outputs.size(),
                      "the model has {} outputs, but {} buffers are given",
                      program().outputs.size(), outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) check_buffer(program().outputs[i], outputs[i]);
  if (recorder_ == nullptr) return executor_.run(inputs, outputs, {}, seed);
  executor_.run(inputs, outputs, step_ms_, seed);
  recorder_->record(index_, {summary_, step_ms_, session_.call->milliseconds(), inputs, outputs});
  session_.call.emplace();
}

StageRunner::StageRunner(std::shared_ptr<const Stage> stage)
    : stage_(std::move(stage)),
      formulas_(stage_->is_open() ? formulas_in(*stage_->program) : Sizes()) {}

bool StageRunner::admits(std::span<const int64_t> arguments) {
  return matcher_.admits(stage_->links, stage_->program->symbols.get(), arguments);
}

const std::shared_ptr<BoundStage>& StageRunner::bind(SessionState& session) {
  sizes_.clear();
  for (const Size formula : formulas_) sizes_.push_back(values()(formula));
  const auto known = std::ranges::find(bindings_, sizes_, &Binding::sizes);
  if (known != bindings_.end()) {
    bindings_.splice(bindings_.begin(), bindings_, known);
    return known->bound;
  }
  constexpr size_t kMostOnDevices = 8;
  const bool is_first = bindings_.empty();
  if (bindings_.size() == (stage_->program->target.runtimes.empty() ? 1 : kMostOnDevices)) {
    Binding& last = bindings_.back();
    if (bindings_.size() == 1 && last.bound->resize(values())) {
      last.sizes = sizes_;
      return last.bound;
    }
    bindings_.pop_back();
  }
  session.timer.restart();
  bindings_.push_front({sizes_, std::make_shared<BoundStage>(stage_, values(), session)});
  if (is_first) session.timer.end_phase("bind kernels, allocate");
  return bindings_.front().bound;
}

}  // namespace edgewise
