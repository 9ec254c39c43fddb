// The steps of a tokenizer around its model, as a tokenizer.json describes them. Each function
// gives those of one section in order, and throws an UnsupportedError that names any other type.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace edgewise::tokenizer {

/// The model splits each word on its own.
struct Word {
  std::string text;
  bool starts_text = false;
};
using Words = std::vector<Word>;
using Texts = std::vector<std::string>;

using Normalizer = std::function<std::string(std::string)>;
using PreTokenizer = std::function<Words(Word)>;
using Decoder = std::function<Texts(Texts)>;

/// The tokens that a post-processor puts around a text.
struct Frame {
  std::vector<int32_t> before;
  std::vector<int32_t> after;
};

std::vector<Normalizer> read_normalizers(const nlohmann::ordered_json& section);
std::vector<PreTokenizer> read_pre_tokenizers(const nlohmann::ordered_json& section);
Frame read_frame(const nlohmann::ordered_json& section);
std::vector<Decoder> read_decoders(const nlohmann::ordered_json& section);

}  // namespace edgewise::tokenizer
