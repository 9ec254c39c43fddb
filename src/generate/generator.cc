#include "edgewise/generator.h"

#include "base/pages.h"
#include "chat/prompt.h"
#include "generate/sampler.h"
#include "generate/text_stream.h"
#include "graph/decoder.h"
#include "ops/cache.h"
#include "session/model.h"

namespace edgewise {

class Generator::Impl {
 public:
  Impl(const std::shared_ptr<Model::Impl>& model, const GeneratorOptions& options)
      : settings(model->decoder),
        tokenizer(
            in_context(model->name, [&] { return tokenizer::Tokenizer(settings->tokenizer); })),
        context(options.context > 0 ? options.context
                                    : std::min(kUsualContext, settings->context_limit)),
        prefill(Model(model)) {
    require<InputError>(options.context >= 0 && context <= settings->context_limit,
                        "{}: the context must be from 1 to {} tokens, not {}", model->name,
                        settings->context_limit, options.context);
    require<InvalidModelError>(
        model->inputs.size() == decoder::kInputs &&
            model->inputs[decoder::kCache].shape.size() == 2 && model->outputs.size() == 1 &&
            model->outputs[0].shape.size() == 2 && model->outputs[0].shape[1] > 0 &&
            model->outputs[0].shape[1] <= INT32_MAX && model->outputs[0].dtype == DType::kFloat32,
        "{}: its inputs and outputs are not those of a language model", model->name);
    vocabulary_size = model->outputs[0].shape[1];
    cache_info_ = model->inputs[decoder::kCache];
    cache_info_.shape[0] = ceil_div(context, kPageTokens);
    cache_ = allocate_pages(type_of(cache_info_).bytes());
    if (options.profile) decode.emplace(Model(model));
    // The plan is made or read now, while the files are as they were.
    const int32_t first = 0;
    prefill.prepare(inputs_for(0, {&first, 1}, 1));
  }

  /// Requires that `ids` fit after the first `past` tokens.
  std::span<const float> feed(int64_t past, std::span<const int32_t> ids, int64_t rows) {
    const int64_t count = std::ssize(ids), most = std::min(settings->run_limit, kMostInARun);
    const int64_t length = ceil_div(count, ceil_div(count, most)), first_row = count - rows;
    tokens.resize(past);
    logits_.resize(rows * vocabulary_size);
    for (int64_t first = 0; first < count; first += length) {
      const int64_t end = std::min(first + length, count), wanted = std::max(first, first_row);
      run(past + first, ids.subspan(first, end - first), std::max<int64_t>(end - wanted, 1),
          logits_.data() + (wanted - first_row) * vocabulary_size);
    }
    tokens.insert(tokens.end(), ids.begin(), ids.end());
    return logits_;
  }

  void check(int64_t past, std::span<const int32_t> ids) const {
    require<InputError>(!ids.empty(), "there are no tokens; give at least one");
    require<InputError>(
        past + std::ssize(ids) <= context,
        "the context is full: it holds {} tokens, and {} are needed; give fewer, or "
        "a larger --context (context= in Python; at most {})",
        context, past + ids.size(), settings->context_limit);
    for (const int32_t id : ids) {
      require<InputError>(id >= 0 && id < vocabulary_size, "{} is not one of the model's {} tokens",
                          id, vocabulary_size);
    }
  }

  std::optional<std::string> next() {
    while (text && text->left > 0) {
      if (text->chosen) {
        const std::array last = {*text->chosen};
        check(std::ssize(tokens), last);
        feed(std::ssize(tokens), last, 1);
      }
      text->chosen = text->sampler.choose(logits_);
      if (std::ranges::count(text->stop_tokens, *text->chosen) > 0) break;
      --text->left;
      if (std::string piece = text->stream.add(*text->chosen); !piece.empty()) return piece;
    }
    const std::string rest = text ? text->stream.rest() : "";
    text.reset();
    return rest.empty() ? std::nullopt : std::optional(rest);
  }

  /// One that is being generated.
  struct Text {
    Sampler sampler;
    TextStream stream;
    std::vector<int32_t> stop_tokens;
    int64_t left;
    /// It is fed only when another is asked for.
    std::optional<int32_t> chosen;
  };

  const std::shared_ptr<const DecoderSettings> settings;
  const tokenizer::Tokenizer tokenizer;
  const int64_t context;
  int64_t vocabulary_size = 0;
  Session prefill;
  /// Only while it profiles, so that the phases are timed apart.
  std::optional<Session> decode;
  const Session* latest = &prefill;
  std::vector<int32_t> tokens;
  std::optional<Text> text;

 private:
  static constexpr int64_t kUsualContext = 2048;
  /// More would be no faster, and take more memory.
  static constexpr int64_t kMostInARun = 128;

  /// They are valid until the next call.
  std::array<TensorView, decoder::kInputs> inputs_for(int64_t past, std::span<const int32_t> ids,
                                                      int64_t rows) {
    wide_ids_.assign(ids.begin(), ids.end());
    count_ = {std::ssize(ids)};
    sizes_ = {past, rows, 0};
    return {TensorView{"tokens", DType::kInt64, count_, wide_ids_.data()},
            {"sizes", DType::kUint8, sizes_, nullptr},
            {"cache", cache_info_.dtype, cache_info_.shape, cache_.get()}};
  }

  void run(int64_t past, std::span<const int32_t> ids, int64_t rows, float* logits) {
    Session& session = decode && ids.size() == 1 ? *decode : prefill;
    latest = &session;
    session.run_into(inputs_for(past, ids, rows), std::array<void*, 1>{logits});
  }

  std::array<int64_t, 1> count_{};
  std::array<int64_t, 3> sizes_{};
  TensorInfo cache_info_;
  std::shared_ptr<std::byte> cache_;
  std::vector<int64_t> wide_ids_;
  std::vector<float> logits_;
};

namespace {

std::shared_ptr<Model::Impl> open_decoder(ModelSource source, const GeneratorOptions& options) {
  const SessionOptions session{.runtimes = {"cpu"},
                               .threads = options.threads,
                               .cpu = options.cpu,
                               .on_notice = options.on_notice,
                               .profile = options.profile,
                               .perf_profile = options.perf_profile,
                               .inspect_only = options.inspect_only};
  return open_model(std::move(source), session, ModelKind::kDecoder);
}

}  // namespace

Generator::Generator(const std::filesystem::path& model, const GeneratorOptions& options)
    : impl_(std::make_unique<Impl>(open_decoder({model}, options), options)) {}

Generator::Generator(Bytes container, const GeneratorOptions& options)
    : impl_(std::make_unique<Impl>(open_decoder({.bytes = std::move(container)}, options),
                                   options)) {}

Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

std::vector<int32_t> Generator::encode(std::string_view text) const {
  const auto& [before, after] = impl_->tokenizer.frame();
  std::vector<int32_t> ids = impl_->tokenizer.encode(std::array{tokenizer::TextPart{text}});
  ids.insert(ids.begin(), before.begin(), before.end());
  ids.insert(ids.end(), after.begin(), after.end());
  return ids;
}

std::vector<int32_t> Generator::encode_chat(std::string_view messages,
                                            std::string_view variables) const {
  return chat::encode_prompt(*impl_->settings, impl_->tokenizer, messages, variables);
}

std::string Generator::decode(std::span<const int32_t> ids) const {
  return impl_->tokenizer.decode(ids);
}

std::span<const float> Generator::feed(std::span<const int32_t> ids, int64_t rows) {
  const int64_t past = std::ssize(impl_->tokens);
  impl_->check(past, ids);
  require<InputError>(rows >= 1 && rows <= std::ssize(ids),
                      "there are logits for 1 to {} tokens, not {}", ids.size(), rows);
  impl_->text.reset();
  return impl_->feed(past, std::vector(ids.begin(), ids.end()), rows);  // They may be tokens().
}

void Generator::rewind(int64_t count) {
  require<InputError>(count >= 0 && count <= std::ssize(impl_->tokens),
                      "cannot keep {} tokens of a sequence of {}", count, impl_->tokens.size());
  impl_->text.reset();
  impl_->tokens.resize(count);
}

void Generator::start(std::span<const int32_t> prompt, const Sampling& sampling) {
  impl_->check(0, prompt);
  Impl::Text text{
      Sampler(sampling), {impl_->tokenizer, prompt}, sampling.stop_tokens, sampling.max_tokens};
  std::ranges::copy(stop_tokens(), std::back_inserter(text.stop_tokens));
  const auto first_new = std::ranges::mismatch(prompt.first(prompt.size() - 1), impl_->tokens).in1;
  impl_->text.reset();
  impl_->feed(first_new - prompt.begin(), std::vector(first_new, prompt.end()), 1);
  impl_->text.emplace(std::move(text));
}

std::optional<std::string> Generator::next() { return impl_->next(); }

std::span<const int32_t> Generator::tokens() const { return impl_->tokens; }
int64_t Generator::context() const { return impl_->context; }
int64_t Generator::vocabulary_size() const { return impl_->vocabulary_size; }
int Generator::threads() const { return impl_->prefill.threads(); }
std::span<const int32_t> Generator::stop_tokens() const { return impl_->settings->stop_tokens; }
std::string Generator::plan_json() const { return impl_->latest->plan_json(); }

std::string Generator::profile_json(Phase phase) const {
  return (phase == Phase::kDecode && impl_->decode ? *impl_->decode : impl_->prefill)
      .profile_json();
}

}  // namespace edgewise
