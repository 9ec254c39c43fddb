#include "tokenizer/tokenizer.h"

#include <nlohmann/json.hpp>

#include "base/interrupt.h"
#include "formats/data/json_depth.h"

namespace edgewise::tokenizer {

Tokenizer::Tokenizer(const TokenizerData& data) : data_(data) {
  in_context<InvalidModelError>("tokenizer.json", [&] {
    check_json_depth(data.json);
    for (const std::string& token : data.vocabulary)
      require(valid_length(token) == token.size(), "a token is not UTF-8");
    try {
      nlohmann::ordered_json file = nlohmann::ordered_json::parse(data.json);
      model_.emplace(data, file.at("model"));
      normalizers_ = read_normalizers(file["normalizer"]);
      pre_tokenizers_ = read_pre_tokenizers(file["pre_tokenizer"]);
      frame_ = read_frame(file["post_processor"]);
      decoders_ = read_decoders(file["decoder"]);
      for (const nlohmann::ordered_json& each : file["added_tokens"]) {
        AddedToken token{each.at("content"),     each.at("id"),     each.at("special"),
                         each.at("single_word"), each.at("lstrip"), each.at("rstrip")};
        const bool is_normalized = each.at("normalized");
        if (is_normalized) token.text = normalize(token.text);
        if (token.text.empty()) continue;
        added_.insert_or_assign(token.id, token);
        (is_normalized ? normalized_tokens_ : raw_tokens_)[static_cast<uint8_t>(token.text[0])]
            .push_back(token);
      }
    } catch (const nlohmann::ordered_json::exception& error) {
      fail("it is not as Hugging Face's libraries write it: {}", error.what());
    }
  });
  for (AddedTokens* tokens : {&raw_tokens_, &normalized_tokens_}) {
    for (std::vector<AddedToken>& list : *tokens) {
      std::ranges::stable_sort(list, std::greater<>(),
                               [](const AddedToken& each) { return each.text.size(); });
    }
  }
}

std::vector<int32_t> Tokenizer::encode(std::span<const TextPart> parts) const {
  std::string text, is_plain;
  for (const TextPart& part : parts) {
    const size_t valid = valid_length(part.text);
    require<InputError>(valid == part.text.size(), "the text is not UTF-8 at byte {}",
                        text.size() + valid);
    text += part.text;
    is_plain.append(part.text.size(), part.is_plain ? 1 : 0);
  }
  std::vector<int32_t> ids;
  split(raw_tokens_, text, is_plain, ids, [&](size_t start, size_t stop) {
    const std::string normal = normalize(text.substr(start, stop - start));
    // Normalizing moves bytes, so it is all plain if any of it was.
    const std::string all(normal.size(), is_plain.find(1, start) < stop ? 1 : 0);
    split(normalized_tokens_, normal, all, ids, [&](size_t first, size_t end) {
      encode_words({normal.substr(first, end - first), start == 0 && first == 0}, ids);
    });
  });
  return ids;
}

void Tokenizer::split(const AddedTokens& tokens, std::string_view text, std::string_view is_plain,
                      std::vector<int32_t>& ids,
                      const std::function<void(size_t, size_t)>& between) const {
  const auto character_before = [&](size_t at) {
    return at == 0 ? "" : last_character(text.substr(0, at));
  };
  const auto character_at = [&](size_t at) {
    return at == text.size() ? "" : first_character(text.substr(at));
  };
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const std::vector<AddedToken>& list = tokens[static_cast<uint8_t>(text[at])];
    const auto token = std::ranges::find_if(list, [&](const AddedToken& each) {
      return text.substr(at).starts_with(each.text) &&
             (!each.is_special ||
              is_plain.substr(at, each.text.size()).find(1) == std::string::npos);
    });
    if (token == list.end()) {
      ++at;
      continue;
    }
    size_t first = at, end = at += token->text.size();
    if (token->is_single_word &&
        (word_.starts(character_before(first)) || word_.starts(character_at(end))))
      continue;
    while (token->strips_left && first > done && space_.starts(character_before(first)))
      first -= character_before(first).size();
    while (token->strips_right && space_.starts(character_at(end))) end += character_at(end).size();
    if (done < first) between(done, first);
    ids.push_back(token->id);
    done = end;
  }
  if (done < text.size()) between(done, text.size());
}

std::string Tokenizer::normalize(std::string text) const {
  for (const Normalizer& step : normalizers_) text = step(std::move(text));
  return text;
}

void Tokenizer::encode_words(Word text, std::vector<int32_t>& ids) const {
  Words words = {std::move(text)};
  for (const PreTokenizer& step : pre_tokenizers_) {
    for (Word& word : std::exchange(words, {})) {
      if (!word.text.empty()) std::ranges::move(step(std::move(word)), std::back_inserter(words));
    }
  }
  for (int64_t turn = 0; const Word& word : words) {
    stop_if_interrupted(turn++);
    model_->encode(word.text, ids);
  }
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  Texts tokens;
  for (const int32_t id : ids) {
    if (const auto added = added_.find(id); added != added_.end()) {
      if (!added->second.is_special) tokens.push_back(added->second.text);
    } else if (id >= 0 && id < std::ssize(data_.vocabulary) && !data_.vocabulary[id].empty()) {
      tokens.push_back(data_.vocabulary[id]);
    }
  }
  for (const Decoder& step : decoders_) tokens = step(std::move(tokens));
  return tokens[0];
}

bool Tokenizer::is_special(int32_t id) const {
  const auto found = added_.find(id);
  return found != added_.end() && found->second.is_special;
}

bool Tokenizer::may_start_special(std::string_view character) const {
  const auto starts_so = [&](const AddedToken& token) {
    return token.is_special && token.text.starts_with(character);
  };
  const auto first = static_cast<uint8_t>(character[0]);
  return std::ranges::any_of(raw_tokens_[first], starts_so) ||
         std::ranges::any_of(normalized_tokens_[first], starts_so);
}

}  // namespace edgewise::tokenizer
