#include "backends/registry.h"
#include "base/notice.h"
#include "compiler/model_file.h"
#include "exec/feeds.h"
#include "remote/deployer.h"

namespace edgewise::remote {
namespace {

/// Of the list `names`, those that the device has. Each other one costs a notice.
std::vector<std::string> runtimes_on(Link& link, const std::vector<std::string>& names,
                                     const NoticeHandler& on_notice) {
  RuntimeList list = in_context<InputError>("", [&] { return RuntimeList(names); });
  if (list.is_auto) return list.names();
  std::vector<std::string> absences;
  std::erase_if(list.drivers, [&](const Driver* driver) {
    const DeviceInfo& info = link.device(driver->name);
    if (info.available) return false;
    absences.push_back(fmt::format("runtime '{}' is not available on {}: {}", driver->name,
                                   link.name(), info.detail));
    return true;
  });
  std::string reasons;
  for (const std::string& absence : absences) reasons += "\n  " + absence;
  require<DeviceError>(list.has_cpu || !list.drivers.empty(),
                       "none of the listed runtimes is available; add 'cpu' to the list:{}",
                       reasons);
  for (const std::string& absence : absences) notify(on_notice, absence);
  return list.names();
}

/// Where a Session would compile in memory, this one compiles here and opens the result there.
class RemoteSession final : public HostedSession {
 public:
  RemoteSession(Deployer& deployer, const std::filesystem::path& model, SessionOptions options)
      : deployer_(deployer),
        model_(model),
        options_(std::move(options)),
        remote_(deployer.link(), {model.string(), {}, options_.on_notice}) {
    options_.cpu = deployer.isa_for(options_.cpu);
    in_context(model.string(), [&] { look_at_file(); });
    options_.runtimes = runtimes_on(deployer.link(), options_.runtimes, options_.on_notice);
    try {
      with_retries([] {});
    } catch (const InputError&) {
      if (!waits_for_sizes()) throw;
    } catch (const UnsupportedError&) {
      if (!waits_for_sizes()) throw;
    }
  }

  void set_inputs(Stream stream) override {
    stream_ = std::move(stream);
    has_sent_inputs_ = false;
  }

  void prepare() override {
    with_retries([&] { status_ = remote_.call(kPrepare); });
  }

  std::span<const TensorView> run() override {
    with_retries([&] { std::tie(status_, outputs_) = remote_.call(kRun); });
    output_memory_ = aligned_copy(std::exchange(outputs_.elements, {}));
    output_views_ = outputs_.views(output_memory_).at(0);
    return output_views_;
  }

  Times time_runs(const Repeats& repeats) override {
    Times times;
    with_retries([&] { std::tie(status_, times) = remote_.call(kTimeRuns, repeats); });
    return times;
  }

  std::string plan_json() override {
    require<InputError>(is_open_there_, "there is no plan yet; run the model first");
    return remote_.call(kSessionPlan);
  }

  std::string profile_json() override {
    require<InputError>(is_open_there_, "there is no profile yet; run the model first");
    return with_model_name(remote_.call(kSessionProfile), model_.string());
  }

 private:
  /// What the runner gets. It goes from each to the next when the runner finds no plan.
  enum class Container : uint8_t { kAsItIs, kCompiled, kForTheseSizes };

  void look_at_file() {
    const Bytes file = map_model(model_);
    if (!container::has_magic(file)) return;
    const container::Reader reader(file);
    const container::Settings& settings = reader.settings();
    container::refuse_decoder(settings);
    container::check_options(settings, options_.as_written, options_.extra_outputs);
    image_settings_ = settings.image;
    if (options_.runtimes.empty()) options_.runtimes = settings.runtimes;
    if (settings.prefer_size) prefer_ = Preference::kSize;
    if (has_plan_for(reader, options_.cpu) &&
        options_.precision.value_or(settings.precision) == settings.precision) {
      container_ = Container::kAsItIs;
    }
    is_container_ = true;
  }

  /// Whether the model may yet compile, once the inputs tell its open sizes.
  bool waits_for_sizes() {
    in_context(model_.string(), [&] {
      const ModelFile file(model_, {.extra_outputs = options_.extra_outputs});
      inputs_ = file.inputs(options_.shapes);
      status_.outputs = file.outputs();
    });
    container_ = Container::kForTheseSizes;
    return is_open(inputs_);
  }

  /// Those of the inputs, each set once.
  std::vector<Shapes> sizes_of_inputs() const {
    std::vector<Shapes> sets;
    for (const std::vector<TensorView>& inputs : stream_) {
      Shapes shapes;
      for (const TensorView& input : inputs)
        shapes[std::string(input.name)].assign(input.shape.begin(), input.shape.end());
      if (std::ranges::count(sets, shapes) == 0) sets.push_back(std::move(shapes));
    }
    return sets;
  }

  Name send_container() {
    if (container_ == Container::kAsItIs) return deployer_.send_as_it_is(model_);
    CompileOptions options{.shapes = options_.shapes,
                           .cpus = {options_.cpu},
                           .prefer = prefer_,
                           .on_notice = options_.on_notice,
                           .as_written = options_.as_written,
                           .runtimes = options_.runtimes,
                           .extra_outputs = options_.extra_outputs,
                           .memory_limit = options_.memory_limit,
                           .precision = options_.precision};
    if (container_ == Container::kForTheseSizes) {
      compiled_sizes_ = sizes_of_inputs();
      require<InputError>(!stream_.empty(), "the session has no inputs yet; call set_inputs()");
      options.shapes = compiled_sizes_[0];
      options.more_shapes.assign(compiled_sizes_.begin() + 1, compiled_sizes_.end());
    } else if (is_container_) {
      notify(options_.on_notice,
             "{} has no plan for {}, so one is being made; to start sooner, run `edgewise compile` "
             "on it with --device",
             model_.string(), deployer_.link().name());
    }
    return deployer_.send_compiled(model_, options);
  }

  void open_there() {
    remote_.subject.file = send_container();
    std::vector<TensorInfo> inputs;
    std::tie(status_, inputs) = remote_.call(kOpenSession, remote_.subject.file, options_);
    // They stay the model's, whatever sizes a later container is for.
    if (inputs_.empty()) inputs_ = std::move(inputs);
    is_open_there_ = true;
    has_sent_inputs_ = stream_.empty();
  }

  void send_inputs() {
    constexpr size_t kLargestUnstored = 16 << 10;
    PackedTensors packed(stream_);
    const Name file = packed.elements.size() > kLargestUnstored
                          ? deployer_.link().send_file(std::exchange(packed.elements, {}))
                          : Name();
    remote_.call(kSetInputs, packed, file);
  }

  /// Calls `attempt` once the runner has the model and the inputs, and again with each further
  /// container for as long as the runner finds no plan.
  template <typename Attempt>
  void with_retries(const Attempt& attempt) {
    if (container_ == Container::kForTheseSizes && compiled_sizes_ != sizes_of_inputs()) {
      if (is_open_there_ && options_.profile)
        notify(options_.on_notice, "these sizes need another plan, so the profile starts anew");
      is_open_there_ = false;
    }
    for (;; is_open_there_ = false) {
      try {
        if (!is_open_there_) open_there();
        if (!has_sent_inputs_) send_inputs();
        has_sent_inputs_ = true;
        return attempt();
      } catch (const UnsupportedError&) {
        if (container_ == Container::kAsItIs) {
          container_ = Container::kCompiled;
        } else if (container_ == Container::kCompiled && is_open(inputs_)) {
          container_ = Container::kForTheseSizes;
        } else {
          throw;
        }
      }
    }
  }

  Deployer& deployer_;
  std::filesystem::path model_;
  SessionOptions options_;
  Preference prefer_ = Preference::kSpeed;
  bool is_container_ = false;
  RemoteObject remote_;

  Container container_ = Container::kCompiled;
  std::vector<Shapes> compiled_sizes_;
  bool is_open_there_ = false;
  Stream stream_;
  bool has_sent_inputs_ = true;

  PackedTensors outputs_;
  Bytes output_memory_;
  std::vector<TensorView> output_views_;
};

}  // namespace

std::unique_ptr<HostedSession> open_remote_session(Deployer& deployer,
                                                   const std::filesystem::path& model,
                                                   const SessionOptions& options) {
  return std::make_unique<RemoteSession>(deployer, model, options);
}

}  // namespace edgewise::remote
