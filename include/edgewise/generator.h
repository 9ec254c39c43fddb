// Language models: decoders that predict the next token of a text.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "edgewise/compile.h"
#include "edgewise/file.h"

#pragma GCC visibility push(default)
namespace edgewise {

struct GeneratorOptions {
  /// These and `on_notice` are as in SessionOptions.
  int threads = 0;
  std::string cpu;
  std::string perf_profile;
  NoticeHandler on_notice;
  /// The most tokens that the sequence may have. 0 is 2048, or the model's limit if that is less.
  int64_t context = 0;
  /// Times every step, for profile_json().
  bool profile = false;
  /// As in SessionOptions.
  bool inspect_only = false;
};

/// How each next token is chosen, and when a text ends.
struct Sampling {
  int64_t max_tokens = 64;
  /// 0 takes the likeliest token. Otherwise one is drawn, and a larger value is more daring.
  double temperature = 0;
  /// Unless it is 0, draws only among that many of the likeliest.
  int64_t top_k = 0;
  /// Of those, draws only among the fewest that together have this share of the probability.
  double top_p = 1;
  uint64_t seed = 0;
  /// They end the text, as the model's own do, and are no part of it.
  std::vector<int32_t> stop_tokens;
};

/// A run on several tokens is prefill, and a run on one is decode.
enum class Phase : uint8_t { kPrefill, kDecode };

/// Whether `path` is the folder of a language model, or a container that was made from one.
bool is_language_model(const std::filesystem::path& path);

/// A language model with its tokenizer, and one sequence of tokens whose keys and values it keeps.
/// Use it from one thread at a time. Failures throw Error, and add nothing to the sequence.
class Generator {
 public:
  /// Opens an .ewm container, or compiles in memory a folder as Optimum or onnxruntime-genai
  /// exports it, or one .onnx model of such a folder.
  explicit Generator(const std::filesystem::path& model, const GeneratorOptions& options = {});
  /// Opens a container from memory, as Model does.
  explicit Generator(Bytes container, const GeneratorOptions& options = {});
  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  ~Generator();

  /// With the tokens that the tokenizer puts around a text, such as one for its start.
  std::vector<int32_t> encode(std::string_view text) const;
  /// What the model's chat template makes of `messages`, up to where the answer starts. They are
  /// JSON, such as [{"role": "user", "content": "Hi"}]. A special token that a message spells stays
  /// text. `variables` is empty, or a JSON object with more for the template, such as "tools".
  std::vector<int32_t> encode_chat(std::string_view messages,
                                   std::string_view variables = {}) const;
  /// Leaves out special tokens.
  std::string decode(std::span<const int32_t> ids) const;

  /// Appends `ids` to the sequence, and gives the logits that follow each of the last `rows` of
  /// them. They stay valid until the next call that changes the sequence.
  std::span<const float> feed(std::span<const int32_t> ids, int64_t rows = 1);
  /// Keeps only the first `count` tokens.
  void rewind(int64_t count);
  std::span<const int32_t> tokens() const;

  /// Makes `prompt` the sequence, and starts a text that goes on from it. The tokens that it starts
  /// with in common with the old sequence are not computed again.
  void start(std::span<const int32_t> prompt, const Sampling& sampling = {});
  /// The next piece of that text, in whole characters. Empty at its end, and after feed() or
  /// rewind().
  std::optional<std::string> next();

  int64_t context() const;
  int64_t vocabulary_size() const;
  int threads() const;
  std::span<const int32_t> stop_tokens() const;

  /// As those of a Session. The plan is that of the latest run.
  std::string plan_json() const;
  std::string profile_json(Phase phase) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace edgewise
#pragma GCC visibility pop
