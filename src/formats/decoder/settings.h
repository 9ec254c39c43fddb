// What a language model has beside its graph.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace edgewise {

/// A tokenizer.json, with its two long lists in a form that is quick to load.
struct TokenizerData {
  /// By id. An id that is not in use has no text.
  std::vector<std::string> vocabulary;
  /// For each merge, from the first to be made: the ids of its two parts, and of its result.
  std::vector<int32_t> merges;
  /// The rest of the file.
  std::string json;
};

struct DecoderSettings {
  TokenizerData tokenizer;
  std::vector<int32_t> stop_tokens;
  /// In Jinja. Empty if there is none.
  std::string chat_template;
  /// The texts that a template may name, such as "bos_token".
  std::map<std::string, std::string> template_tokens;
  /// The most tokens that a sequence may have, and that one run may take.
  int64_t context_limit = 0;
  int64_t run_limit = 0;
};

}  // namespace edgewise
