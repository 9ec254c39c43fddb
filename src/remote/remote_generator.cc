#include "compiler/jit.h"
#include "formats/decoder/folder.h"
#include "remote/deployer.h"

namespace edgewise::remote {
namespace {

bool is_decoder_for(const std::filesystem::path& model, std::string_view isa) {
  if (is_decoder_folder(model)) return false;
  const Bytes file = map_model(model);
  if (!container::has_magic(file)) return false;
  const container::Reader reader(file);
  require<InputError>(reader.settings().decoder != nullptr,
                      "it is no language model; compile the model's whole folder to make one");
  return has_plan_for(reader, isa);
}

class RemoteGenerator final : public HostedGenerator {
 public:
  RemoteGenerator(Deployer& deployer, const std::filesystem::path& model, GeneratorOptions options)
      : remote_(deployer.link(), {model.string(), {}, options.on_notice}) {
    options.cpu = deployer.isa_for(options.cpu);
    const auto open = [&](const Name& file) {
      remote_.subject.file = file;
      status_ = remote_.call(kOpenGenerator, file, options);
    };
    if (in_context(model.string(), [&] { return is_decoder_for(model, options.cpu); })) {
      try {
        open(deployer.send_as_it_is(model));
        return;
      } catch (const UnsupportedError&) {  // NOLINT(bugprone-empty-catch): it is planned again.
      }
    }
    open(deployer.send_compiled_decoder(model, options.cpu));
  }

  Tokens encode(const std::string& text) override { return remote_.call(kEncode, text); }

  Tokens encode_chat(const std::string& messages) override {
    return remote_.call(kEncodeChat, messages);
  }

  void start(const Tokens& prompt, const Sampling& sampling) override {
    status_ = remote_.call(kStart, prompt, sampling);
  }

  std::optional<std::string> next() override {
    auto [status, piece] = remote_.call(kNext);
    status_ = status;
    return piece;
  }

  std::string profile_json(Phase phase) override {
    return with_model_name(remote_.call(kGeneratorProfile, phase), remote_.subject.model);
  }

  void time_phases(int64_t prefill, int64_t decode) override {
    status_ = remote_.call(kTimePhases, prefill, decode);
  }

 private:
  RemoteObject remote_;
};

}  // namespace

std::unique_ptr<HostedGenerator> open_remote_generator(Deployer& deployer,
                                                       const std::filesystem::path& model,
                                                       const GeneratorOptions& options) {
  return std::make_unique<RemoteGenerator>(deployer, model, options);
}

}  // namespace edgewise::remote
