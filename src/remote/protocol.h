// All that Edgewise asks of the runner on a device. It makes one call at a time.
#pragma once

#include "edgewise/host.h"
#include "program/program.h"
#include "remote/message.h"

namespace edgewise::remote {

/// Changes whenever anything in this file or in channel.h does.
inline constexpr int kProtocol = 1;

/// The runner's folder has this name, and then the user's number. It deletes files nowhere else.
inline constexpr std::string_view kFolderPrefix = "edgewise-device-";

/// Files are named, sent and read in pieces of this size.
inline constexpr size_t kPieceBytes = 1 << 18;

/// The name of a file on the device, which follows from its contents: a checksum and the size.
class ContentName {
 public:
  ContentName() = default;
  explicit ContentName(std::string_view contents);

  /// All pieces but the last have kPieceBytes.
  void add(std::string_view piece);
  std::string text() const;

 private:
  std::string checksums_;
  size_t size_ = 0;
};

/// What a runner prints when it is asked to check itself, given the name of its own file.
std::string runner_identity(std::string_view content_name);

struct Processor {
  std::string name;
  int cpus = 0;
  /// Those that it runs, and the one that it takes by default.
  std::vector<std::string> isas;
  std::string default_isa;
};

/// The tensors of one or more inferences. Their elements are laid end to end, each tensor on a
/// multiple of kAlignment.
struct PackedTensors {
  PackedTensors() = default;
  explicit PackedTensors(const HostedSession::Stream& stream);

  /// They point into this and into `memory`, which is a copy of the elements that is aligned.
  HostedSession::Stream views(const Bytes& memory) const;

  std::vector<std::vector<TensorInfo>> infos;
  std::string elements;
};

/// A copy on a multiple of kAlignment.
Bytes aligned_copy(std::string_view bytes);

/// Programs to time: a container that has them without weights, and the names of each one's.
struct PackedPrograms {
  std::string container;
  std::vector<std::vector<std::string>> weights;
};

#define EDGEWISE_MEMBERS(Type, ...)                           \
  template <>                                                 \
  struct Members<Type> {                                      \
    static auto of(auto& v) { return std::tie(__VA_ARGS__); } \
  }
EDGEWISE_MEMBERS(Processor, v.name, v.cpus, v.isas, v.default_isa);
EDGEWISE_MEMBERS(PackedTensors, v.infos, v.elements);
EDGEWISE_MEMBERS(PackedPrograms, v.container, v.weights);
EDGEWISE_MEMBERS(DeviceInfo, v.runtime, v.name, v.family, v.detail, v.available, v.emulated);
EDGEWISE_MEMBERS(TensorInfo, v.name, v.dtype, v.shape);
// The other options go into the container.
EDGEWISE_MEMBERS(SessionOptions, v.runtimes, v.threads, v.cpu, v.shapes, v.profile, v.perf_profile,
                 v.gpu_precision, v.memory_limit, v.seed, v.precision);
EDGEWISE_MEMBERS(Repeats, v.most, v.milliseconds, v.least, v.most_milliseconds);
EDGEWISE_MEMBERS(HostedSession::Status, v.outputs, v.threads, v.load_ms, v.latency_ms);
EDGEWISE_MEMBERS(GeneratorOptions, v.threads, v.cpu, v.perf_profile, v.context, v.profile);
EDGEWISE_MEMBERS(Sampling, v.max_tokens, v.temperature, v.top_k, v.top_p, v.seed, v.stop_tokens);
EDGEWISE_MEMBERS(HostedGenerator::Status, v.threads, v.load_ms, v.prefill_tokens, v.prefill_ms,
                 v.decode_tokens, v.decode_ms);
#undef EDGEWISE_MEMBERS

/// A request is the call's number and its arguments, and the reply is its result.
template <typename Signature>
struct Call {
  uint8_t number;
};

/// Edgewise numbers the sessions, generators and measurers that it opens.
using Handle = uint32_t;
using Nothing = std::tuple<>;
using Name = std::string;
using Tokens = std::vector<int32_t>;
using Times = std::vector<double>;
using SessionStatus = HostedSession::Status;
using GeneratorStatus = HostedGenerator::Status;

/// The first call. It sets the most bytes that the device's folder may hold.
inline constexpr Call<Processor(int64_t)> kHello{0};
inline constexpr Call<std::vector<DeviceInfo>()> kDevices{1};
inline constexpr Call<int64_t()> kPeakMemory{2};
inline constexpr Call<Nothing(std::vector<Handle>)> kClose{3};

/// True if the file is there and whole. Otherwise its pieces are to follow, and then kEndFile.
inline constexpr Call<bool(Name, int64_t size)> kOfferFile{10};
inline constexpr Call<Nothing()> kEndFile{11};

/// It gives the model's inputs too.
inline constexpr Call<std::tuple<SessionStatus, std::vector<TensorInfo>>(Handle, Name,
                                                                         SessionOptions)>
    kOpenSession{20};
/// With a name, the elements are in that file.
inline constexpr Call<Nothing(Handle, PackedTensors, Name)> kSetInputs{21};
inline constexpr Call<SessionStatus(Handle)> kPrepare{22};
inline constexpr Call<std::tuple<SessionStatus, PackedTensors>(Handle)> kRun{23};
inline constexpr Call<std::tuple<SessionStatus, Times>(Handle, Repeats)> kTimeRuns{24};
inline constexpr Call<std::string(Handle)> kSessionPlan{25};
inline constexpr Call<std::string(Handle)> kSessionProfile{26};

inline constexpr Call<GeneratorStatus(Handle, Name, GeneratorOptions)> kOpenGenerator{30};
inline constexpr Call<Tokens(Handle, std::string)> kEncode{31};
inline constexpr Call<Tokens(Handle, std::string)> kEncodeChat{32};
inline constexpr Call<GeneratorStatus(Handle, Tokens, Sampling)> kStart{33};
inline constexpr Call<std::tuple<GeneratorStatus, std::optional<std::string>>(Handle)> kNext{34};
inline constexpr Call<GeneratorStatus(Handle, int64_t prefill, int64_t decode)> kTimePhases{35};
inline constexpr Call<std::string(Handle, Phase)> kGeneratorProfile{36};

inline constexpr Call<Nothing(Handle, std::string isa, CpuPrecision,
                              std::vector<std::string> runtimes)>
    kOpenMeasurer{40};
/// The measurer keeps them in memory, for all programs that it is given.
inline constexpr Call<Nothing(Handle, std::map<Name, std::string_view>)> kAddWeights{41};
// These are as in Measurer.
inline constexpr Call<Times(Handle, PackedPrograms, int64_t weight_bytes, double)> kTimeSteps{42};
inline constexpr Call<std::optional<double>(Handle, PackedPrograms, int threads, double)>
    kTimeRatio{43};
inline constexpr Call<std::vector<Times>(Handle, PackedPrograms, int threads, double)> kProfile{44};

/// The exception that is being handled, as the payload of a Frame::kError.
std::string encode_current_error();
/// Throws it again, with the same kind and with `reword` applied to its message.
[[noreturn]] void throw_encoded_error(std::string_view payload,
                                      const std::function<std::string(std::string)>& reword);

}  // namespace edgewise::remote
