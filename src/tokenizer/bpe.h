#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <unordered_map>

#include "formats/decoder/settings.h"

namespace edgewise::tokenizer {

/// Byte-pair encoding: a word starts as its characters, and neighbours merge in the order of a
/// list.
class Bpe {
 public:
  /// `data` must outlive it. `model` is that section of its JSON.
  Bpe(const TokenizerData& data, const nlohmann::ordered_json& model);

  void encode(std::string_view word, std::vector<int32_t>& ids) const;

 private:
  struct Merge {
    int32_t rank;
    int32_t result;
  };

  static uint64_t key_of(int32_t left, int32_t right) {
    return uint64_t{static_cast<uint32_t>(left)} << 32 | static_cast<uint32_t>(right);
  }
  std::optional<int32_t> find(std::string_view token) const;
  std::vector<int32_t> characters_of(std::string_view word) const;

  /// Unless `takes_whole_words_`, it lacks most tokens that only merges give.
  std::unordered_map<std::string_view, int32_t> ids_;
  std::unordered_map<uint64_t, Merge> merges_;
  std::optional<int32_t> unknown_;
  bool fuses_unknown_, falls_back_on_bytes_, takes_whole_words_;
};

}  // namespace edgewise::tokenizer
