#include "backends/opencl/pipeline.h"

#include <cmath>
#include <cstring>

#include "base/interrupt.h"
#include "base/pages.h"

namespace edgewise::opencl {
namespace {

/// A GPU starts only on a flush, and should not idle while the rest is enqueued.
constexpr size_t kCommandsPerFlush = 24;

/// What is enqueued cannot be taken back, so work that may be interrupted waits after about this
/// much. That leaves room for a device that is several times as slow as the plan expects.
constexpr double kBatchNanoseconds = 50e6;
constexpr double kMostSlices = 4096;

void keep_for_good(std::unique_ptr<std::byte[]> memory) {
  static std::mutex mutex;
  static auto* kept = new std::vector<std::unique_ptr<std::byte[]>>;
  const std::scoped_lock lock(mutex);
  kept->push_back(std::move(memory));
}

}  // namespace

Group fit_group(Group wanted, const Group& grid, const Group& largest, int64_t most_items) {
  const int64_t items = std::min(wanted[0] * wanted[1], most_items);
  Group limit{};
  for (const size_t i : {0, 1}) {
    limit[i] = std::min(largest[i], static_cast<int64_t>(std::bit_ceil<uint64_t>(grid[i])));
  }
  const int64_t height = std::min(items / std::min({wanted[0], limit[0], items}), limit[1]);
  return {std::min(items / height, limit[0]), height};
}

Pipeline::Pipeline(const Gpu& gpu, Gpu::Shared& shared, const Program& program,
                   std::span<const Launches> launches, bool float16)
    : context_(gpu.context()),
      api_(context_.api()),
      program_(program),
      float16_(float16),
      profiles_(gpu.options().profile),
      queue_(context_.make_queue(profiles_)),
      memory_(context_, queue_, shared, program, launches, float16) {
  std::vector<size_t> fresh;
  int64_t staged = kAlignment;
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    for (const Launch& launch : launches[i]) {
      stop_if_interrupted();
      const double nanoseconds = step.nanoseconds / static_cast<double>(launches[i].size());
      const size_t first = commands_.size();
      if (add_launch(shared, i, launch, nanoseconds)) fresh.push_back(first);
    }
    if (step.runtime != kGpu || !launches[i].empty()) continue;
    const bool uploads = step.output().space == Space::kDevice;
    commands_.push_back({.step = i, .uploads = uploads, .staged_at = staged});
    staged += round_up(memory_.bytes_of(step, commands_.back().operand()), kAlignment);
  }
  staging_ = std::make_unique<std::byte[]>(staged);

  // New programs run once, on zeros, so that their binaries are complete when they are saved.
  for (const size_t i : fresh) execute({&commands_[i], 1});
  memory_.clear(memory_.overflow(), sizeof(cl_int));
  execute({});
  shared.programs.save();
}

bool Pipeline::add_launch(Gpu::Shared& shared, size_t step, const Launch& launch,
                          double nanoseconds) {
  const Step& its_step = program_.steps[step];
  bool images = shared.images_build && can_use_images(its_step, launch);
  try {
    if (images) shared.programs.get(source_for(its_step, launch, true));
  } catch (const DeviceFailure&) {
    images = shared.images_build = false;
  }
  const ProgramCache::Entry& built = shared.programs.get(source_for(its_step, launch, images));
  kernels_.push_back(create("make a kernel", api_.clCreateKernel, api_.clReleaseKernel,
                            built.program.get(), std::string(launch.function).c_str()));
  Command command{.step = step, .kernel = kernels_.back().get(), .nanoseconds = nanoseconds};
  cl_uint count = 0;
  const auto pass = [&](size_t size, const void* value) {
    check(api_.clSetKernelArg(command.kernel, count++, size, value), "take an argument");
  };
  const auto pass_memory = [&](cl_mem memory) {
    pass(sizeof(cl_mem), static_cast<const void*>(&memory));
  };
  for (const Binding& binding : launch.bindings)
    pass_memory(memory_for(its_step, launch, binding, images));
  pass_memory(memory_.overflow());
  pass(launch.arguments.size(), launch.arguments.data());
  size_grid(command, launch);
  add_in_slices(command);
  return built.fresh;
}

void Pipeline::add_in_slices(const Command& whole) {
  // Kernels may ask for the size of axis 0, so that stays whole.
  const auto groups_along = [&](size_t i) { return whole.global[i] / whole.local[i]; };
  const size_t axis = groups_along(2) >= groups_along(1) ? 2 : 1, groups = groups_along(axis);
  const double wanted = std::fmin(std::fmax(whole.nanoseconds / kBatchNanoseconds, 1), kMostSlices);
  const size_t slices = std::max<size_t>(std::min(static_cast<size_t>(wanted), groups), 1);
  const auto start_of = [&](size_t i) { return i * groups / slices * whole.local[axis]; };
  for (size_t i = 0; i < slices; ++i) {
    Command slice{whole.step,   whole.kernel, {},
                  whole.global, whole.local,  whole.nanoseconds / static_cast<double>(slices)};
    slice.offset[axis] = start_of(i);
    slice.global[axis] = start_of(i + 1) - start_of(i);
    commands_.push_back(std::move(slice));
  }
}

bool Pipeline::can_use_images(const Step& step, const Launch& launch) {
  bool any = false;
  for (const Binding& binding : launch.bindings) {
    if (binding.kind != Binding::Kind::kImage) continue;
    // What a kernel writes to a buffer may or may not show in an image of it.
    if (&memory_.buffer_of(step, binding.number) == &memory_.buffer_of(step, step.inputs.size()) ||
        memory_.image_of(step, binding.number) == nullptr) {
      return false;
    }
    any = true;
  }
  return any;
}

std::string Pipeline::source_for(const Step& step, const Launch& launch, bool images) const {
  const Hardware& hardware = context_.hardware();
  const bool wide = step.keeps_float32(step.inputs.size()), float16 = float16_ && !wide;
  std::string source =
      fmt::format("#define HALF_STORAGE {:d}\n#define HALF_MATH {:d}\n#define IMAGES {:d}\n",
                  float16, float16 && hardware.exact_float16, images);
  for (size_t i = 0; i < launch.bindings.size() && float16_; ++i) {
    const Binding& binding = launch.bindings[i];
    if (binding.kind == Binding::Kind::kOperand && step.keeps_float32(binding.number) != wide) {
      source += fmt::format("#define CONVERTS_{}\n", i);
    }
  }
  // PoCL compiles for each work-group, and a saved binary holds only those that had run by then.
  if (hardware.is_cpu()) source += fmt::format("// In groups of {}\n", to_string(launch.group));
  source += launch.defines;
  for (const char* name : {"descriptors", "arguments", "common", "activations", "teams"})
    source += source_of(name);
  return source.append(launch.source).append(launch.custom_source) + '\n';
}

cl_mem Pipeline::memory_for(const Step& step, const Launch& launch, const Binding& binding,
                            bool images) {
  using enum Binding::Kind;
  if (binding.kind == kZeros) return memory_.zeros();
  if (binding.kind == kScratch) return memory_.scratch();
  if (binding.kind == kTable) return memory_.add_table(launch.table);
  return binding.kind == kImage && images ? memory_.image_of(step, binding.number)
                                          : memory_.buffer_of(step, binding.number).memory.get();
}

void Pipeline::size_grid(Command& command, const Launch& launch) const {
  const Hardware& hardware = context_.hardware();
  const auto most_items = query<size_t>(api_.clGetKernelWorkGroupInfo, command.kernel, hardware.id,
                                        CL_KERNEL_WORK_GROUP_SIZE);
  // On a CPU, idle work-items cost nothing and another shape of group costs a build.
  Group grid = hardware.is_cpu() ? launch.group : Group{launch.grid[0], launch.grid[1]};
  if (launch.teams) grid[1] = 1;
  const Group group = fit_group(launch.group, grid, hardware.largest_group,
                                std::max<int64_t>(static_cast<int64_t>(most_items), 1));
  for (const size_t i : {0, 1, 2}) {
    const int64_t side = i < group.size() ? group[i] : 1;
    command.local[i] = side;
    command.global[i] = launch.teams && i == 0 ? side : round_up(launch.grid[i], side);
  }
}

void Pipeline::run(size_t first, std::span<const HostBuffers> buffers,
                   std::span<double> milliseconds) {
  if (staging_ == nullptr) fail_on_device("the device was lost in an earlier run");
  if (!milliseconds.empty() && !profiles_) {
    queue_ = context_.make_queue(true);
    profiles_ = true;
  }
  const std::span commands(
      std::ranges::lower_bound(commands_, first, {}, &Command::step),
      std::ranges::lower_bound(commands_, first + buffers.size(), {}, &Command::step));
  for (const Command& command : commands) {
    if (!command.uploads) continue;
    memory_.stage(program_.steps[command.step], buffers[command.step - first][0],
                  &staging_[command.staged_at]);
  }
  execute(commands);
  cl_int overflowed = 0;
  std::memcpy(&overflowed, staging_.get(), sizeof overflowed);
  if (overflowed != 0) throw OutOfRange("a value became too large");

  std::ranges::fill(milliseconds, 0);
  for (const Command& command : commands) {
    const size_t i = command.step - first;
    if (command.is_transfer() && !command.uploads) {
      memory_.unstage(program_.steps[command.step], &staging_[command.staged_at], buffers[i][1]);
    }
    if (!milliseconds.empty()) milliseconds[i] += milliseconds_of(command);
  }
}

void Pipeline::execute(std::span<Command> commands) {
  const auto finish = [&] {
    const cl_int waited = api_.clFinish(queue_.get());
    if (waited != CL_SUCCESS) keep_for_good(std::move(staging_));
    return waited;
  };
  stop_if_interrupted();
  Handle<cl_event> flag_event;
  cl_int status = CL_SUCCESS;
  double enqueued = 0;
  for (size_t i = 0; i < commands.size() && status == CL_SUCCESS; ++i) {
    if (enqueued >= kBatchNanoseconds && Interruptible::current() != nullptr) {
      check(finish(), "finish its work");
      stop_if_interrupted();
      enqueued = 0;
    }
    enqueued += commands[i].nanoseconds;
    status = enqueue(commands[i]);
    if (status == CL_SUCCESS && (i + 1) % kCommandsPerFlush == 0)
      status = api_.clFlush(queue_.get());
  }
  if (status == CL_SUCCESS && float16_) {
    cl_event event = nullptr;
    status = api_.clEnqueueReadBuffer(queue_.get(), memory_.overflow(), CL_FALSE, 0, sizeof(cl_int),
                                      staging_.get(), 0, nullptr, &event);
    flag_event = {event, {api_.clReleaseEvent}};
  }
  const cl_int waited = finish();
  check(status, "start a step");
  check(waited, "finish its work");

  // A command that fails on the device says so only in its event.
  const auto check_event = [&](const Handle<cl_event>& event) {
    check(query<cl_int>(api_.clGetEventInfo, event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS),
          "run a step");
  };
  for (const Command& command : commands) check_event(command.event);
  if (flag_event != nullptr) check_event(flag_event);
}

cl_int Pipeline::enqueue(Command& command) {
  cl_event event = nullptr;
  cl_int status = CL_SUCCESS;
  if (!command.is_transfer()) {
    status = api_.clEnqueueNDRangeKernel(queue_.get(), command.kernel, 3, command.offset.data(),
                                         command.global.data(), command.local.data(), 0, nullptr,
                                         &event);
  } else {
    const Step& step = program_.steps[command.step];
    const auto transfer = [&](auto function) {
      return function(queue_.get(), memory_.buffer_of(step, command.operand()).memory.get(),
                      CL_FALSE, 0, memory_.bytes_of(step, command.operand()),
                      &staging_[command.staged_at], 0, nullptr, &event);
    };
    status =
        command.uploads ? transfer(api_.clEnqueueWriteBuffer) : transfer(api_.clEnqueueReadBuffer);
  }
  command.event = {event, {api_.clReleaseEvent}};
  return status;
}

double Pipeline::milliseconds_of(const Command& command) const {
  const auto clock = [&](cl_profiling_info moment) {
    return query<cl_ulong>(api_.clGetEventProfilingInfo, command.event.get(), moment);
  };
  const cl_ulong start = clock(CL_PROFILING_COMMAND_START), end = clock(CL_PROFILING_COMMAND_END);
  return end > start ? static_cast<double>(end - start) / 1e6 : 0;
}

}  // namespace edgewise::opencl
