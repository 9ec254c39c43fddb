#include "generate/text_stream.h"

namespace edgewise {

TextStream::TextStream(const tokenizer::Tokenizer& tokenizer, std::span<const int32_t> prompt)
    : tokenizer_(tokenizer),
      ids_(prompt.begin(), prompt.end()),
      shown_(prompt.size()),
      shown_text_(tokenizer.decode(prompt)) {}

std::string TextStream::add(int32_t id) {
  ids_.push_back(id);
  std::string piece = rest();
  if (piece.empty() || piece.ends_with(tokenizer::kReplacement)) return {};
  ids_.erase(ids_.begin(), ids_.begin() + static_cast<int64_t>(shown_));
  shown_ = ids_.size();
  shown_text_ = tokenizer_.decode(ids_);
  return piece;
}

std::string TextStream::rest() const {
  const std::string text = tokenizer_.decode(ids_);
  return text.starts_with(shown_text_) ? text.substr(shown_text_.size())
                                       : tokenizer_.decode(std::span(ids_).subspan(shown_));
}

}  // namespace edgewise
