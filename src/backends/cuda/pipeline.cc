#include "backends/cuda/pipeline.h"

#include "base/checksum.h"
#include "base/interrupt.h"
#include "base/pages.h"

namespace edgewise::cuda {

Pipeline::Pipeline(const Gpu& gpu, const Program& program, bool float16)
    : gpu_(gpu),
      context_(gpu.context()),
      program_(program),
      storage_(float16),
      commands_(commands_of(program, storage_)),
      prepared_(commands_.size()),
      stream_(context_) {
  allocate();
  std::string description;
  for (const Command& command : commands_) {
    for (const Step& step : command.steps) {
      description += fmt::format("\n{} {}", step.op.name(), to_string(step.op.attributes()));
      for (size_t i = 0; i < step.operand_count(); ++i) {
        description += fmt::format(" {} {}", step.operand(i).location, storage_.bytes_of(step, i));
      }
    }
    for (const Launch& launch : command.launches) {
      stop_if_interrupted();
      prepared_[index_of(command)].calls.push_back(prepare(command, launch, description));
    }
  }
  for (const auto& [key, weights] : weights_) description += to_hex(weights->checksum);
  fingerprint_ = checksum(description);
  wipe();
  stream_.wait();
}

void Pipeline::allocate() {
  int64_t scratch = 0, staged = kAlignment;
  for (const Command& command : commands_) {
    stop_if_interrupted();
    for (const Step& step : command.steps) {
      for (size_t i = 0; i < step.operand_count(); ++i) {
        const Operand& operand = step.operand(i);
        if (operand.space == Space::kDevice) {
          int64_t& bytes = tensors_[operand.location].bytes;
          bytes = std::max(bytes, storage_.bytes_of(step, i));
        } else if (!command.launches.empty()) {
          const bool in_float16 = storage_.is_float16(step, i);
          weights_[{operand.location, in_float16}] =
              gpu_.weights(program_.weights[operand.location], step, i, in_float16, stream_);
        }
      }
    }
    for (const Launch& launch : command.launches) {
      for (const Binding& binding : launch.bindings) {
        if (binding.kind == Binding::Kind::kScratch) scratch = std::max(scratch, binding.number);
      }
    }
    if (!command.launches.empty()) continue;
    prepared_[index_of(command)].staged_at = staged;
    staged += round_up(storage_.bytes_of(command.steps[0], command.transferred()), kAlignment);
  }
  for (auto& [location, buffer] : tensors_) buffer.memory = context_.allocate(buffer.bytes);
  scratch_ = context_.allocate(scratch * int64_t{sizeof(float)});
  overflow_ = context_.allocate(sizeof(int));
  staging_ = context_.allocate_pinned(staged);
}

Pipeline::Call Pipeline::prepare(const Command& command, const Launch& launch,
                                 std::string& description) {
  const std::string source = source_of(command.steps, launch, storage_);
  const Step& last = command.steps.back();
  const int shared_bytes = launch.shared_bytes[storage_.is_float16(last, last.inputs.size())];
  description += fmt::format(" {} {} {} {} {} {}", checksum(source), checksum(launch.arguments),
                             checksum(launch.table), launch.blocks, launch.threads, shared_bytes);

  Call call{gpu_.function(source, launch, shared_bytes), shared_bytes};
  for (const Binding& binding : launch.bindings) {
    Address& address = call.addresses.emplace_back();
    switch (binding.kind) {
      case Binding::Kind::kNull:
        break;
      case Binding::Kind::kOperand:
        address = buffer_of(command.steps[binding.link], binding.number);
        break;
      case Binding::Kind::kScratch:
        address = address_of(scratch_);
        break;
      case Binding::Kind::kTable:
        address = address_of(tables_.emplace_back(context_.allocate(std::ssize(launch.table))));
        stream_.upload(address, launch.table);
        break;
    }
  }
  call.addresses.push_back(address_of(overflow_));
  return call;
}

Address Pipeline::buffer_of(const Step& step, size_t i) const {
  const Operand& operand = step.operand(i);
  return address_of(operand.space == Space::kDevice
                        ? tensors_.at(operand.location).memory
                        : weights_.at({operand.location, storage_.is_float16(step, i)})->memory);
}

std::span<std::byte> Pipeline::staged(const Command& transfer) const {
  return {static_cast<std::byte*>(staging_.get()) + prepared_[index_of(transfer)].staged_at,
          static_cast<size_t>(storage_.bytes_of(transfer.steps[0], transfer.transferred()))};
}

void Pipeline::wipe() const {
  for (const auto& [location, buffer] : tensors_)
    stream_.fill(address_of(buffer.memory), 0xff, buffer.bytes);
  stream_.fill(address_of(overflow_), 0, sizeof(int));
}

void Pipeline::enqueue(const Command& command) {
  if (command.uploads()) return stream_.upload(buffer_of(command.steps[0], 1), staged(command));
  if (command.downloads()) return stream_.download(staged(command), buffer_of(command.steps[0], 0));
  for (size_t i = 0; i < command.launches.size(); ++i) {
    const Launch& launch = command.launches[i];
    Call& call = prepared_[index_of(command)].calls[i];
    std::vector<void*> arguments;
    arguments.reserve(call.addresses.size() + 1);
    for (Address& address : call.addresses) arguments.push_back(&address);
    arguments.push_back(const_cast<std::byte*>(launch.arguments.data()));
    stream_.launch(call.function, launch.blocks, launch.threads, call.shared_bytes,
                   arguments.data());
  }
}

std::span<Command> Pipeline::commands_between(size_t first, size_t end) {
  return {std::ranges::lower_bound(commands_, first, {}, &Command::first),
          std::ranges::lower_bound(commands_, end, {}, &Command::first)};
}

void Pipeline::enqueue_graph(size_t first, size_t end, bool is_timed) {
  const Api& api = context_.api();
  while (is_timed && events_.size() <= commands_.size()) {
    events_.push_back(
        context_.create("make an event", api.cuEventCreate, api.cuEventDestroy_v2, 0));
  }
  Owned& graph = graphs_[{first, end, is_timed}];
  if (graph == nullptr) {
    graph = stream_.capture([&] {
      const std::span commands = commands_between(first, end);
      if (is_timed) stream_.record(events_[index_of(commands[0])]);
      for (const Command& command : commands) {
        enqueue(command);
        if (is_timed) stream_.record(events_[index_of(command) + 1]);
      }
      stream_.download({static_cast<std::byte*>(staging_.get()), sizeof(int)},
                       address_of(overflow_));
    });
  }
  stream_.launch(graph);
}

void Pipeline::run(size_t first, std::span<const HostBuffers> buffers,
                   std::span<double> milliseconds) {
  stop_if_interrupted();
  const Context::Current current(context_);
  const std::span commands = commands_between(first, first + buffers.size());
  for (const Command& command : commands) {
    if (!command.uploads()) continue;
    storage_.stage(command.steps[0], buffers[command.first - first][0], staged(command).data());
  }
  enqueue_graph(first, first + buffers.size(), !milliseconds.empty());
  stream_.wait();
  if (*static_cast<const int*>(staging_.get()) != 0) throw OutOfRange("a value became too large");

  for (const Command& command : commands) {
    if (!command.downloads()) continue;
    storage_.unstage(command.steps[0], staged(command).data(), buffers[command.first - first][1]);
  }
  if (!milliseconds.empty()) write_times(commands, first, milliseconds);
}

void Pipeline::write_times(std::span<const Command> commands, size_t first,
                           std::span<double> milliseconds) const {
  const Api& api = context_.api();
  for (const Command& command : commands) {
    const size_t i = index_of(command), count = command.steps.size();
    float elapsed = 0;
    api.check(api.cuEventElapsedTime(&elapsed, events_[i].get(), events_[i + 1].get()),
              "time a step");
    std::ranges::fill(milliseconds.subspan(command.first - first, count),
                      elapsed / static_cast<double>(count));
  }
}

}  // namespace edgewise::cuda
