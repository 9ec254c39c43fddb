#include "server.h"

#include "backends/cpu/backend.h"
#include "backends/registry.h"
#include "edgewise/system.h"
#include "exec/local_measurer.h"
#include "formats/container/container.h"
#include "remote/local.h"

namespace edgewise::remote {
namespace {

/// Within the store, so that the drivers' compiled programs count towards its limit.
constexpr std::string_view kProgramFolder = "programs";

Processor describe_processor() {
  Processor processor{cpu::processor_name(), available_cpus()};
  for (const cpu::Isa& isa : cpu::all_isas()) {
    if (isa.micro != nullptr) processor.isas.emplace_back(isa.name);
  }
  processor.default_isa = cpu::find_isa("").name;
  return processor;
}

struct ServedSession {
  PackedTensors inputs;
  Bytes elements;
  std::unique_ptr<HostedSession> session;
};

class ServedMeasurer {
 public:
  ServedMeasurer(const cpu::Isa& isa, CpuPrecision precision,
                 const std::vector<std::string>& runtimes)
      : backend_(isa, precision),
        measurer_(isa.micro != nullptr ? &backend_ : nullptr, open_devices(runtimes)) {}

  Measurer* operator->() { return &measurer_; }

  void add_weights(const Name& name, std::string_view bytes) {
    weights_[name] = aligned_copy(bytes);
  }

  std::vector<Program> unpack(const PackedPrograms& packed) const {
    const container::Reader reader(aligned_copy(packed.container));
    std::vector<Program> programs;
    for (size_t i = 0; i < reader.plans().size(); ++i) {
      Program& program = programs.emplace_back(reader.program(i));
      for (const Name& name : packed.weights.at(i)) program.weights.push_back(weights_.at(name));
    }
    return programs;
  }

 private:
  std::vector<const Device*> open_devices(const std::vector<std::string>& runtimes) {
    std::vector<const Device*> opened;
    for (const std::string& runtime : runtimes) {
      devices_.push_back(
          open_device(find_driver(runtime), {.cache_folder = kProgramFolder, .profile = true}));
      opened.push_back(devices_.back().get());
    }
    return opened;
  }

  cpu::CpuBackend backend_;
  std::vector<std::unique_ptr<Device>> devices_;
  LocalMeasurer measurer_;
  std::map<Name, Bytes> weights_;
};

class Server {
 public:
  Server(Channel& channel, Store& store) : channel_(channel), store_(store) {
    add_basics();
    add_sessions();
    add_generators();
    add_measurers();
  }

  void answer(const Frame& frame) {
    if (frame.kind == Frame::kPiece) return store_.add(frame.payload);
    Frame reply{Frame::kReply};
    try {
      MessageReader request(frame.payload);
      reply.payload = handlers_.at(request.read<uint8_t>())(request);
    } catch (const std::exception&) {
      reply = {Frame::kError, encode_current_error()};
    }
    channel_.send(reply.kind, reply.payload);
  }

 private:
  /// `handler` returns nothing if the call's result is Nothing.
  template <typename Result, typename... Parameters, typename Handler>
  void on(Call<Result(Parameters...)> call, Handler handler) {
    handlers_[call.number] = [handler](MessageReader& request) -> std::string {
      auto arguments = request.read<std::tuple<Parameters...>>();
      if constexpr (std::is_same_v<Result, Nothing>) {
        std::apply(handler, std::move(arguments));
        return {};
      } else {
        return MessageWriter(Result(std::apply(handler, std::move(arguments)))).bytes;
      }
    };
  }

  NoticeHandler notice_handler() {
    return [this](std::string_view text) { channel_.send(Frame::kNotice, text); };
  }

  void add_basics() {
    on(kHello, [this](int64_t limit) {
      store_.set_limit(limit);
      return describe_processor();
    });
    on(kDevices, devices);
    on(kPeakMemory, peak_memory_bytes);
    on(kClose, [this](const std::vector<Handle>& handles) {
      for (const Handle id : handles) {
        sessions_.erase(id);
        generators_.erase(id);
        measurers_.erase(id);
      }
    });
    on(kOfferFile, [this](const Name& name, int64_t size) { return store_.offer(name, size); });
    on(kEndFile, [this] { store_.finish(); });
  }

  HostedSession& session(Handle id) { return *sessions_.at(id).session; }

  void add_sessions() {
    on(kOpenSession, [this](Handle id, const Name& file, SessionOptions options) {
      options.on_notice = notice_handler();
      options.cache_dir = kProgramFolder;
      sessions_.erase(id);
      sessions_[id] = {.session = open_local_session(file, options)};
      const std::span<const TensorInfo> inputs = session(id).inputs();
      return std::tuple(session(id).status(), std::vector(inputs.begin(), inputs.end()));
    });
    on(kSetInputs, [this](Handle id, PackedTensors inputs, const Name& file) {
      ServedSession& served = sessions_.at(id);
      served.session->set_inputs({});
      served.inputs = std::move(inputs);
      served.elements = file.empty() ? aligned_copy(served.inputs.elements) : store_.take(file);
      served.session->set_inputs(served.inputs.views(served.elements));
    });
    on(kPrepare, [this](Handle id) {
      session(id).prepare();
      return session(id).status();
    });
    on(kRun, [this](Handle id) {
      const std::span<const TensorView> outputs = session(id).run();
      const HostedSession::Stream one(1, {outputs.begin(), outputs.end()});
      return std::tuple(session(id).status(), PackedTensors(one));
    });
    on(kTimeRuns, [this](Handle id, const Repeats& repeats) {
      const Times times = session(id).time_runs(repeats);
      return std::tuple(session(id).status(), times);
    });
    on(kSessionPlan, [this](Handle id) { return session(id).plan_json(); });
    on(kSessionProfile, [this](Handle id) { return session(id).profile_json(); });
  }

  HostedGenerator& generator(Handle id) { return *generators_.at(id); }

  void add_generators() {
    on(kOpenGenerator, [this](Handle id, const Name& file, GeneratorOptions options) {
      options.on_notice = notice_handler();
      generators_[id] = open_local_generator(file, options);
      return generator(id).status();
    });
    on(kEncode, [this](Handle id, const std::string& text) { return generator(id).encode(text); });
    on(kEncodeChat, [this](Handle id, const std::string& messages) {
      return generator(id).encode_chat(messages);
    });
    on(kStart, [this](Handle id, const Tokens& prompt, const Sampling& sampling) {
      generator(id).start(prompt, sampling);
      return generator(id).status();
    });
    on(kNext, [this](Handle id) {
      const std::optional<std::string> piece = generator(id).next();
      return std::tuple(generator(id).status(), piece);
    });
    on(kTimePhases, [this](Handle id, int64_t prefill, int64_t decode) {
      generator(id).time_phases(prefill, decode);
      return generator(id).status();
    });
    on(kGeneratorProfile,
       [this](Handle id, Phase phase) { return generator(id).profile_json(phase); });
  }

  void add_measurers() {
    on(kOpenMeasurer, [this](Handle id, const std::string& isa, CpuPrecision precision,
                             const std::vector<std::string>& runtimes) {
      measurers_.try_emplace(id, cpu::find_isa(isa), precision, runtimes);
    });
    on(kAddWeights, [this](Handle id, const std::map<Name, std::string_view>& weights) {
      for (const auto& [name, bytes] : weights) measurers_.at(id).add_weights(name, bytes);
    });
    on(kTimeSteps, [this](Handle id, const PackedPrograms& packed, int64_t weights, double ms) {
      const Program program = measurers_.at(id).unpack(packed).at(0);
      return measurers_.at(id)->time_steps(program.steps, program.target, weights, ms);
    });
    on(kTimeRatio, [this](Handle id, const PackedPrograms& packed, int threads, double ms) {
      const std::vector<Program> programs = measurers_.at(id).unpack(packed);
      return measurers_.at(id)->time_ratio(programs.at(0), programs.at(1), threads, ms);
    });
    on(kProfile, [this](Handle id, const PackedPrograms& packed, int threads, double ms) {
      return measurers_.at(id)->profile(measurers_.at(id).unpack(packed), threads, ms);
    });
  }

  Channel& channel_;
  Store& store_;
  std::map<uint8_t, std::function<std::string(MessageReader&)>> handlers_;
  std::map<Handle, ServedSession> sessions_;
  std::map<Handle, std::unique_ptr<HostedGenerator>> generators_;
  std::map<Handle, ServedMeasurer> measurers_;
};

}  // namespace

void serve(Channel& channel, Store& store) {
  Server server(channel, store);
  for (;;) server.answer(channel.receive());
}

}  // namespace edgewise::remote
