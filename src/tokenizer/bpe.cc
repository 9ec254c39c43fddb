#include "tokenizer/bpe.h"

#include <nlohmann/json.hpp>
#include <queue>

#include "base/error.h"
#include "tokenizer/unicode.h"

namespace edgewise::tokenizer {

Bpe::Bpe(const TokenizerData& data, const nlohmann::ordered_json& model)
    : fuses_unknown_(model.value("fuse_unk", false)),
      falls_back_on_bytes_(model.value("byte_fallback", false)),
      takes_whole_words_(model.value("ignore_merges", false)) {
  for (const char* name : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const nlohmann::ordered_json value = model.value(name, nlohmann::ordered_json());
    // NOLINTNEXTLINE(readability-container-size-empty): no JSON string is empty().
    const bool is_unset = value.is_null() || value == 0 || value == "";
    require<UnsupportedError>(is_unset, "the model's {} is not supported", name);
  }
  const nlohmann::ordered_json unknown = model.value("unk_token", nlohmann::ordered_json());
  for (int32_t id = 0; const std::string& token : data.vocabulary) {
    if (unknown.is_string() && unknown.get_ref<const std::string&>() == token) unknown_ = id;
    if (!token.empty() &&
        (takes_whole_words_ || token.starts_with("<0x") || first_character(token) == token))
      ids_[token] = id;
    ++id;
  }
  merges_.reserve(data.merges.size() / 3);
  for (size_t i = 0; i + 2 < data.merges.size(); i += 3) {
    merges_[key_of(data.merges[i], data.merges[i + 1])] = {static_cast<int32_t>(i / 3),
                                                           data.merges[i + 2]};
  }
}

std::optional<int32_t> Bpe::find(std::string_view token) const {
  const auto found = ids_.find(token);
  return found != ids_.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<int32_t> Bpe::characters_of(std::string_view word) const {
  std::vector<int32_t> ids;
  bool owes_unknown = false;
  const auto settle = [&] {
    if (std::exchange(owes_unknown, false)) ids.push_back(*unknown_);
  };
  while (!word.empty()) {
    const std::string_view character = first_character(word);
    word.remove_prefix(character.size());
    if (const std::optional<int32_t> id = find(character)) {
      settle();
      ids.push_back(*id);
      continue;
    }
    const size_t start = ids.size();
    for (size_t i = 0; falls_back_on_bytes_ && i < character.size(); ++i) {
      if (const auto id = find(fmt::format("<0x{:02X}>", static_cast<uint8_t>(character[i]))))
        ids.push_back(*id);
    }
    if (ids.size() == start + character.size()) continue;
    ids.resize(start);
    if (!fuses_unknown_) settle();
    owes_unknown = unknown_.has_value();
  }
  settle();
  return ids;
}

void Bpe::encode(std::string_view word, std::vector<int32_t>& ids) const {
  if (const std::optional<int32_t> whole = takes_whole_words_ ? find(word) : std::nullopt)
    return ids.push_back(*whole);

  // The parts are a linked list, and a merge keeps the left one.
  constexpr int32_t kGone = -1;
  struct Part {
    int32_t id;
    int64_t previous, next;
  };
  std::vector<Part> parts;
  for (const int32_t id : characters_of(word))
    parts.push_back({id, std::ssize(parts) - 1, std::ssize(parts) + 1});
  const auto merge_at = [&](int64_t i) -> const Merge* {
    if (i < 0 || parts[i].id == kGone || parts[i].next == std::ssize(parts)) return nullptr;
    const auto found = merges_.find(key_of(parts[i].id, parts[parts[i].next].id));
    return found != merges_.end() ? &found->second : nullptr;
  };
  using Entry = std::tuple<int32_t, int64_t, int32_t>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
  const auto offer = [&](int64_t i) {
    if (const Merge* merge = merge_at(i)) queue.emplace(merge->rank, i, merge->result);
  };
  for (int64_t i = 0; i < std::ssize(parts); ++i) offer(i);
  while (!queue.empty()) {
    const auto [rank, i, result] = queue.top();
    queue.pop();
    if (const Merge* merge = merge_at(i); merge == nullptr || merge->result != result) continue;
    Part& right = parts[parts[i].next];
    right.id = kGone;
    parts[i] = {result, parts[i].previous, right.next};
    if (right.next < std::ssize(parts)) parts[right.next].previous = i;
    offer(parts[i].previous);
    offer(i);
  }
  for (const Part& part : parts) {
    if (part.id != kGone) ids.push_back(part.id);
  }
}

}  // namespace edgewise::tokenizer
