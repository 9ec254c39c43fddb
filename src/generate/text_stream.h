#pragma once

#include "tokenizer/tokenizer.h"

namespace edgewise {

/// Turns tokens into text as they come. A token's text may depend on the one before it, and a
/// character may take several tokens.
class TextStream {
 public:
  /// `tokenizer` must outlive it.
  TextStream(const tokenizer::Tokenizer& tokenizer, std::span<const int32_t> prompt);

  /// The text that is new. It is empty while a character is unfinished.
  std::string add(int32_t id);
  /// What add() has held back.
  std::string rest() const;

 private:
  const tokenizer::Tokenizer& tokenizer_;
  /// The tokens of the latest piece, and then those that are held back.
  std::vector<int32_t> ids_;
  size_t shown_;
  std::string shown_text_;
};

}  // namespace edgewise
