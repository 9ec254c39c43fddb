#pragma once

#include <array>
#include <map>
#include <span>

#include "tokenizer/bpe.h"
#include "tokenizer/steps.h"
#include "tokenizer/unicode.h"

namespace edgewise::tokenizer {

struct TextPart {
  std::string_view text;
  /// Whether it is no part of any special token, even where it spells one.
  bool is_plain = false;
};

/// Turns text into ids and back, as Hugging Face's library `tokenizers` does with the same file. It
/// never truncates or pads.
class Tokenizer {
 public:
  /// `data` must outlive it. Throws an UnsupportedError that names what it does not implement.
  explicit Tokenizer(const TokenizerData& data);

  /// Without the tokens of frame(). Throws an InputError unless each part is UTF-8.
  std::vector<int32_t> encode(std::span<const TextPart> parts) const;
  const Frame& frame() const { return frame_; }
  /// Leaves out special tokens, and ids that have no token.
  std::string decode(std::span<const int32_t> ids) const;
  bool is_special(int32_t id) const;
  bool may_start_special(std::string_view character) const;

 private:
  /// A token that is found in the text before the model sees that.
  struct AddedToken {
    std::string text;
    int32_t id;
    bool is_special, is_single_word, strips_left, strips_right;
  };
  /// By their first byte, and then the longest first.
  using AddedTokens = std::array<std::vector<AddedToken>, 256>;

  /// Where `text` holds special tokens that are to stay text, `is_plain` has the value 1.
  void split(const AddedTokens& tokens, std::string_view text, std::string_view is_plain,
             std::vector<int32_t>& ids,
             const std::function<void(size_t first, size_t end)>& between) const;
  std::string normalize(std::string text) const;
  void encode_words(Word text, std::vector<int32_t>& ids) const;

  const TokenizerData& data_;
  std::optional<Bpe> model_;
  std::vector<Normalizer> normalizers_;
  std::vector<PreTokenizer> pre_tokenizers_;
  Frame frame_;
  std::vector<Decoder> decoders_;
  AddedTokens raw_tokens_, normalized_tokens_;
  std::map<int32_t, AddedToken> added_;
  Pattern space_ = Pattern::regex(R"(\s)"), word_ = Pattern::regex(R"(\w)");
};

}  // namespace edgewise::tokenizer
