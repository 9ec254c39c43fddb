#include "remote/local.h"

#include <random>

#include "base/error.h"
#include "base/stopwatch.h"
#include "edgewise/interrupt.h"

namespace edgewise::remote {
namespace {

class LocalSession final : public HostedSession {
 public:
  LocalSession(Session session, double load_ms) : session_(std::move(session)) {
    inputs_.assign(session_.inputs().begin(), session_.inputs().end());
    image_settings_ = session_.image_settings();
    status_ = {.threads = session_.threads(), .load_ms = load_ms};
    note_outputs();
  }

  void set_inputs(Stream stream) override { stream_ = std::move(stream); }

  void prepare() override {
    const Stopwatch stopwatch;
    session_.prepare(inputs_of(0));
    status_.load_ms += stopwatch.milliseconds();
    note_outputs();
  }

  std::span<const TensorView> run() override {
    const Stopwatch stopwatch;
    const std::span<const TensorView> outputs = session_.run(inputs_of(0));
    status_.latency_ms = stopwatch.milliseconds();
    note_outputs();
    return outputs;
  }

  std::vector<double> time_runs(const Repeats& repeats) override {
    std::vector<double> times;
    for (double spent = 0; std::ssize(times) < repeats.most;) {
      stop_if_interrupted();
      const std::span<const TensorView> inputs = inputs_of(times.size());
      const Stopwatch stopwatch;
      session_.run(inputs);
      spent += times.emplace_back(stopwatch.milliseconds());
      const double enough =
          std::ssize(times) < repeats.least ? repeats.most_milliseconds : repeats.milliseconds;
      if (times.size() % stream_.size() == 0 &&
          spent >= std::min(enough, repeats.most_milliseconds))
        break;
    }
    note_outputs();
    return times;
  }

  std::string plan_json() override { return session_.plan_json(); }
  std::string profile_json() override { return session_.profile_json(); }

 private:
  std::span<const TensorView> inputs_of(size_t run) const {
    require<InputError>(!stream_.empty(), "the session has no inputs yet; call set_inputs()");
    return stream_[run % stream_.size()];
  }

  void note_outputs() {
    status_.outputs.assign(session_.outputs().begin(), session_.outputs().end());
  }

  Session session_;
  Stream stream_;
};

class LocalGenerator final : public HostedGenerator {
 public:
  LocalGenerator(Generator generator, double load_ms) : generator_(std::move(generator)) {
    status_ = {generator_.threads(), load_ms};
  }

  std::vector<int32_t> encode(const std::string& text) override { return generator_.encode(text); }

  std::vector<int32_t> encode_chat(const std::string& messages) override {
    return generator_.encode_chat(messages);
  }

  void start(const std::vector<int32_t>& prompt, const Sampling& sampling) override {
    const Stopwatch stopwatch;
    generator_.start(prompt, sampling);
    end_prefill(stopwatch);
  }

  std::optional<std::string> next() override {
    const Stopwatch stopwatch;
    std::optional<std::string> piece = generator_.next();
    add_decode(stopwatch);
    return piece;
  }

  std::string profile_json(Phase phase) override { return generator_.profile_json(phase); }

  void time_phases(int64_t prefill, int64_t decode) override {
    require<InputError>(prefill >= 0 && decode >= 0, "a number of tokens must not be negative");
    std::vector<int32_t> ids(prefill + decode);
    std::minstd_rand random;
    std::ranges::generate(ids, [&] { return random() % generator_.vocabulary_size(); });
    generator_.rewind(0);
    const Stopwatch prefilling;
    generator_.feed(std::span(ids).first(prefill));
    end_prefill(prefilling);
    const Stopwatch decoding;
    for (const int32_t& id : std::span(ids).last(decode)) generator_.feed({&id, 1});
    add_decode(decoding);
  }

 private:
  void end_prefill(const Stopwatch& stopwatch) {
    status_ = {status_.threads, status_.load_ms, std::ssize(generator_.tokens()),
               stopwatch.milliseconds()};
  }

  void add_decode(const Stopwatch& stopwatch) {
    status_.decode_ms += stopwatch.milliseconds();
    status_.decode_tokens = std::ssize(generator_.tokens()) - status_.prefill_tokens;
  }

  Generator generator_;
};

}  // namespace

std::unique_ptr<HostedSession> open_local_session(const std::filesystem::path& model,
                                                  const SessionOptions& options) {
  const Stopwatch stopwatch;
  Session session(model, options);
  return std::make_unique<LocalSession>(std::move(session), stopwatch.milliseconds());
}

std::unique_ptr<HostedGenerator> open_local_generator(const std::filesystem::path& model,
                                                      const GeneratorOptions& options) {
  const Stopwatch stopwatch;
  Generator generator(model, options);
  return std::make_unique<LocalGenerator>(std::move(generator), stopwatch.milliseconds());
}

}  // namespace edgewise::remote
