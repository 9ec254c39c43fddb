#pragma once

#include "formats/decoder/settings.h"
#include "tokenizer/tokenizer.h"

namespace edgewise::chat {

/// The ids of what a model's chat template makes of `messages`, as Hugging Face's transformers
/// would render it. But a special token that a message spells stays text. `messages` is a JSON
/// array, and `variables` is a JSON object or empty.
std::vector<int32_t> encode_prompt(const DecoderSettings& settings,
                                   const tokenizer::Tokenizer& tokenizer, std::string_view messages,
                                   std::string_view variables);

}  // namespace edgewise::chat
