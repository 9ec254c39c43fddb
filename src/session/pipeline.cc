#include "session/pipeline.h"

#include "base/checksum.h"
#include "exec/feeds.h"

namespace edgewise {

void Pipeline::start(std::span<const TensorInfo> inputs) {
  ++calls_;
  arguments_.clear();
  for (const TensorInfo& input : inputs) append_shape(arguments_, input.shape);
  enter(nullptr);
}

void Pipeline::run_to_last(std::span<const TensorView* const> inputs, bool keeps_results) {
  constexpr uint64_t kMostTurns = 1'000'000;
  ++calls_;
  turns_ = 0;
  arguments_.clear();
  for (const TensorView* input : inputs) append_shape(arguments_, input->shape);
  const StageRunner* runner = &enter(nullptr);

  slots_.clear();
  for (const TensorView* input : inputs) {
    const int64_t bytes = element_count(input->shape) * static_cast<int64_t>(size_of(input->dtype));
    slots_.push_back({input->data, bytes});
  }
  for (Block& block : blocks_) {
    const auto is_in_it = [&](const Slot& slot) { return block.memory.contains(slot.data); };
    block.holds_input = std::ranges::any_of(slots_, is_in_it);
    block.holds_result = block.holds_result && keeps_results;
    block.is_taken = false;
  }
  while (runner->stage().links.exit) {
    require<UnsupportedError>(turns_ < kMostTurns,
                              "{}: a loop has not ended after {} turns; run its body as a model of "
                              "its own",
                              session_.model.name, kMostTurns);
    const std::shared_ptr<BoundStage> bound = path_.back();
    run_into_blocks(*bound);
    hand_on(*runner, bound->program());
    runner = &enter(&bound->stage());
  }
}

void Pipeline::finish(std::span<void* const> outputs) {
  run(*path_.back(), outputs);
  ++runs_;
}

std::span<const TensorView> Pipeline::finish() {
  run_into_blocks(*path_.back());
  ++runs_;
  std::swap(results_[0], results_[1]);
  Results& results = results_[0];
  const std::vector<TensorInfo>& infos = results.infos = path_.back()->program().outputs;
  // The next run then has no need to allocate either.
  if (runs_ == 1) results_[1] = results;
  results_[1].views.reserve(infos.size());
  results.views.clear();
  for (size_t i = 0; const Slot& slot : std::span(slots_).last(infos.size())) {
    const TensorInfo& info = infos[i++];
    slot.block->holds_result = true;
    results.views.push_back({info.name, info.dtype, info.shape, slot.data});
  }
  return results.views;
}

void Pipeline::forget_stages() { runners_.clear(); }

StageRunner& Pipeline::enter(const Stage* before) {
  StageRequest request{before, arguments_};
  StageRunner* runner = &find_runner(request);
  std::shared_ptr<BoundStage> bound;
  try {
    bound = runner->bind(session_);
  } catch (const UnsupportedError& error) {
    if (!runner->stage().is_open()) throw;
    std::erase_if(path_, [&](const auto& each) { return &each->stage() == &runner->stage(); });
    request.refusal = error.what();
    runner = &find_runner(request);
    bound = runner->bind(session_);
  }
  constexpr size_t kLongestPath = 1024;
  if (before == nullptr) path_.clear();
  if (std::exchange(runner->latest_run, calls_) == calls_) {
    std::erase_if(path_, [&](const auto& each) { return &each->stage() == &runner->stage(); });
  }
  if (path_.size() == kLongestPath) path_.pop_back();
  path_.push_back(std::move(bound));
  return *runner;
}

StageRunner& Pipeline::find_runner(const StageRequest& request) {
  const bool must_be_fixed =
      !request.refusal.empty() ||
      (request.before == nullptr && session_.model.stores_fixed_stage(request.arguments));
  const auto known = std::ranges::find_if(runners_, [&](StageRunner& each) {
    return each.stage().links.junction == request.junction() &&
           !(must_be_fixed && each.stage().is_open()) && each.admits(request.arguments);
  });
  if (known != runners_.end()) {
    runners_.splice(runners_.begin(), runners_, known);
    return runners_.front();
  }
  session_.timer.restart();
  std::shared_ptr<const Stage> stage = session_.model.find_stage(request, session_.timer);
  std::erase_if(runners_, [&](const StageRunner& each) { return &each.stage() == stage.get(); });
  drop_unused_runners(request.junction());
  StageRunner& runner = runners_.emplace_front(std::move(stage));
  runner.admits(request.arguments);
  return runner;
}

/// Makes room for one more at `junction`. Beyond that, the stages of the last two calls all stay.
void Pipeline::drop_unused_runners(uint64_t junction) {
  constexpr int kMostAtOneJunction = 8, kMostSpare = 32;
  int at_junction = 0, spare = 0;
  runners_.remove_if([&](const StageRunner& each) {
    return (each.stage().links.junction == junction && ++at_junction >= kMostAtOneJunction) ||
           (each.latest_run + 1 < calls_ && ++spare > kMostSpare);
  });
}

/// It is always the first that is free, so that a tensor has the same block in every run, and runs
/// of many sizes touch no more memory than the largest does.
Pipeline::Block& Pipeline::take_block() {
  const auto free = std::ranges::find_if(blocks_, [](const Block& block) {
    return !block.is_taken && !block.holds_input && !block.holds_result;
  });
  Block& block = free != blocks_.end() ? *free : blocks_.emplace_back();
  block.is_taken = true;
  return block;
}

void Pipeline::run(BoundStage& stage, std::span<void* const> outputs) {
  const std::vector<TensorInfo>& infos = stage.program().inputs;
  const auto fills = [](const Slot& slot, const TensorInfo& info) {
    return slot.bytes == type_of(info).bytes();
  };
  require<InvalidModelError>(std::ranges::equal(slots_, infos, fills),
                             "{}: a stage does not fit its inputs", session_.model.name);
  inputs_.clear();
  for (const Slot& slot : slots_) {
    check_buffer(infos[inputs_.size()], slot.data);
    inputs_.push_back(slot.data);
  }
  const std::array draw = {session_.model.options.seed, runs_, turns_++};
  stage.run(inputs_, outputs, checksum(std::as_bytes(std::span(draw))));
}

void Pipeline::run_into_blocks(BoundStage& stage) {
  outputs_.clear();
  next_slots_.clear();
  for (const TensorInfo& info : stage.program().outputs) {
    Block& block = take_block();
    const int64_t bytes = type_of(info).bytes();
    outputs_.push_back(block.memory.reserve(bytes));
    next_slots_.push_back({outputs_.back(), bytes, &block});
  }
  run(stage, outputs_);
  slots_.insert(slots_.end(), next_slots_.begin(), next_slots_.end());
}

void Pipeline::hand_on(const StageRunner& runner, const Program& program) {
  const StageExit& exit = *runner.stage().links.exit;
  const auto slot = [&](size_t number) -> const Slot& {
    require<InvalidModelError>(number < slots_.size(),
                               "{}: a stage hands on a tensor that it lacks", session_.model.name);
    return slots_[number];
  };
  arguments_.clear();
  for (const Size size : exit.arguments) arguments_.push_back(runner.values()(size));
  if (exit.decider) {
    void* data = const_cast<void*>(slot(*exit.decider).data);
    const size_t number = *exit.decider, inputs = program.inputs.size();
    const TensorInfo& info =
        number < inputs ? program.inputs[number] : program.outputs[number - inputs];
    append_decision(arguments_, {type_of(info), data});
  }
  next_slots_.clear();
  for (const auto& [tensor, last] : exit.carried) {
    const auto uses_it = [&, whole = tensor](const StageExit::Carried& other) {
      return other.tensor == whole || other.appended == whole;
    };
    const bool is_shared =
        last && (last == tensor || std::ranges::count_if(exit.carried, uses_it) > 1);
    next_slots_.push_back(last ? appended(slot(tensor), slot(*last), is_shared) : slot(tensor));
  }
  std::swap(slots_, next_slots_);
  for (Block& block : blocks_) block.is_taken = false;
  for (const Slot& each : slots_) {
    if (each.block != nullptr) each.block->is_taken = true;
  }
}

Pipeline::Slot Pipeline::appended(const Slot& whole, const Slot& last, bool is_shared) {
  // Growing may move a block, so that must hold no tensor that is still needed as it was.
  is_shared = is_shared || whole.block == nullptr ||
              std::ranges::count(slots_, whole.block, &Slot::block) > 1;
  Block& block = is_shared ? take_block() : *whole.block;
  std::byte* data = block.memory.reserve(whole.bytes + last.bytes, is_shared ? 0 : whole.bytes);
  if (is_shared) std::copy_n(static_cast<const std::byte*>(whole.data), whole.bytes, data);
  std::copy_n(static_cast<const std::byte*>(last.data), last.bytes, data + whole.bytes);
  return {data, whole.bytes + last.bytes, &block};
}

}  // namespace edgewise
