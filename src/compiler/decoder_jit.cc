#include "compiler/decoder_file.h"
#include "compiler/planning.h"

namespace edgewise {
namespace {

/// A language model has one plan for all sizes.
class DecoderJit final : public Jit {
 public:
  DecoderJit(const std::filesystem::path& path, const Bytes& file)
      : decoder_(std::in_place, path, file) {}

  std::vector<TensorInfo> inputs() const override {
    return describe(decoder_->graph, decoder_->graph.inputs);
  }
  std::vector<TensorInfo> outputs() const override {
    return describe(decoder_->graph, decoder_->graph.outputs);
  }
  std::shared_ptr<const DecoderSettings> decoder() const override {
    return decoder_->settings.decoder;
  }

  Stage compile(const StageRequest& request, const Platform& platform, PhaseTimer& timer) override {
    require<UnsupportedError>(decoder_ && request.refusal.empty(),
                              "its plan does not take this number of tokens{}{}",
                              request.refusal.empty() ? "" : ": ", request.refusal);
    Plan plan = decoder_->plan(*platform.cpu);
    plan.program.target.cpu = least_isa(decoder_->graph, *platform.isa).name;
    timer.end_phase("plan");
    Stage stage{nullptr, decoder_->settings.fingerprint, plan.links};
    require<UnsupportedError>(
        StageMatcher().admits(stage.links, plan.program.symbols.get(), request.arguments),
        "its plan does not take this number of tokens");
    stage.program = std::make_shared<const Program>(with_packed_weights(std::move(plan)));
    require_mapped_files_unchanged();
    timer.end_phase("pack weights");
    stage.program->symbols->seal();
    decoder_.reset();  // With it go the files.
    return stage;
  }

 private:
  std::optional<FinishedDecoder> decoder_;
};

}  // namespace

std::unique_ptr<Jit> open_decoder_jit(const std::filesystem::path& path, const Bytes& file) {
  return std::make_unique<DecoderJit>(path, file);
}

}  // namespace edgewise
