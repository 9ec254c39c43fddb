#include "tokenizer/steps.h"

#include <fmt/ranges.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "tokenizer/unicode.h"

namespace edgewise::tokenizer {
namespace {

using Json = nlohmann::ordered_json;

/// Calls `read` for `section`, or for each step of it if it is a Sequence of `list`.
void for_each_step(const Json& section, const char* list,
                   const std::function<void(const std::string& type, const Json& step)>& read) {
  if (section.is_null()) return;
  const std::string type = section.at("type");
  if (type != "Sequence") return read(type, section);
  for (const Json& step : section.at(list)) for_each_step(step, list, read);
}

[[noreturn]] void refuse_step(std::string_view kind, std::string_view type) {
  fail<UnsupportedError>("the {} '{}' is not supported", kind, type);
}

Pattern pattern_of(const Json& step) {
  const Json& pattern = step.at("pattern");
  return pattern.contains("String") ? Pattern::literal(pattern.at("String").get<std::string>())
                                    : Pattern::regex(pattern.at("Regex").get<std::string>());
}

Normalizer replacer(const Json& step) {
  return [pattern = pattern_of(step), content = step.at("content").get<std::string>()](
             const std::string& text) { return pattern.replace(text, content); };
}

/// Byte-level vocabularies write each byte as a printable character.
const std::array<std::string, 256>& byte_characters() {
  static const auto table = [] {
    std::array<std::string, 256> characters;
    for (char32_t byte = 0, spare = 256; byte < 256; ++byte) {
      const bool is_printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      characters[byte] = encoded(is_printable ? byte : spare++);
    }
    return characters;
  }();
  return table;
}

/// A token with any other character stands for itself.
std::string bytes_of_token(const std::string& token) {
  std::string bytes;
  for (std::string_view rest = token; !rest.empty();
       rest.remove_prefix(first_character(rest).size())) {
    const auto* found = std::ranges::find(byte_characters(), first_character(rest));
    if (found == byte_characters().end()) return token;
    bytes += static_cast<char>(found - byte_characters().begin());
  }
  return bytes;
}

PreTokenizer splitter(const Pattern& pattern, const std::string& behavior, bool inverts = false) {
  // Whether a span joins the word before it, by whether the one before it and it itself match.
  using Rule = bool (*)(bool before, bool own);
  static const std::map<std::string, Rule, std::less<>> rules = {
      {"Contiguous", [](bool before, bool own) { return before == own; }},
      {"Isolated", [](bool, bool) { return false; }},
      {"MergedWithNext", [](bool before, bool own) { return before && !own; }},
      {"MergedWithPrevious", [](bool before, bool own) { return !before && own; }},
      {"Removed", [](bool, bool) { return false; }}};
  if (!rules.contains(behavior)) refuse_step("behavior", behavior);
  return [=, joins = rules.at(behavior), removes = behavior == "Removed"](const Word& word) {
    Words words;
    bool before = false;
    for (const Span& span : pattern.spans(word.text)) {
      const bool own = span.matches != inverts;
      if (own && removes) continue;
      if (words.empty() || !joins(before, own))
        words.push_back({{}, word.starts_text && span.first == 0});
      words.back().text += word.text.substr(span.first, span.end - span.first);
      before = own;
    }
    return words;
  };
}

void add_byte_level(const Json& step, std::vector<PreTokenizer>& steps) {
  if (step.value("add_prefix_space", true)) {
    steps.emplace_back([](Word word) {
      if (!word.text.starts_with(' ')) word.text.insert(0, " ");
      return Words{word};
    });
  }
  if (step.value("use_regex", true)) {
    constexpr std::string_view kWords =
        R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
    steps.push_back(splitter(Pattern::regex(kWords), "Isolated"));
  }
  steps.emplace_back([](Word word) {
    for (const uint8_t byte : std::exchange(word.text, {})) word.text += byte_characters()[byte];
    return Words{word};
  });
}

std::string prepend_scheme(const Json& metaspace) {
  return metaspace.value("add_prefix_space", true) ? metaspace.value("prepend_scheme", "always")
                                                   : "never";
}

void add_metaspace(const Json& step, std::vector<PreTokenizer>& steps) {
  const std::string mark = step.at("replacement");
  steps.emplace_back(
      [mark, scheme = prepend_scheme(step), space = Pattern::literal(" ")](Word word) {
        word.text = space.replace(word.text, mark);
        const bool prepends = scheme == "always" || (scheme == "first" && word.starts_text);
        if (prepends && !word.text.starts_with(mark)) word.text.insert(0, mark);
        return Words{word};
      });
  if (step.value("split", true))
    steps.push_back(splitter(Pattern::literal(mark), "MergedWithNext"));
}

/// Turns each run of tokens such as "<0x0A>" into its text.
Texts with_fallback_bytes(const Texts& tokens) {
  Texts result;
  std::string bytes;
  const auto flush = [&] {
    if (valid_length(bytes) < bytes.size()) {
      result.insert(result.end(), bytes.size(), std::string(kReplacement));
    } else if (!bytes.empty()) {
      result.push_back(bytes);
    }
    bytes.clear();
  };
  for (const std::string& token : tokens) {
    uint8_t byte = 0;
    if (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
        std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5]) {
      bytes += static_cast<char>(byte);
      continue;
    }
    flush();
    result.push_back(token);
  }
  flush();
  return result;
}

Normalizer stripper(const Json& step) {
  return [content = step.at("content").get<std::string>(), start = step.at("start").get<size_t>(),
          stop = step.at("stop").get<size_t>()](const std::string& token) {
    std::string_view text = token;
    for (size_t i = 0; i < start && !content.empty() && text.starts_with(content); ++i)
      text.remove_prefix(content.size());
    for (size_t i = 0; i < stop && !content.empty() && text.ends_with(content); ++i)
      text.remove_suffix(content.size());
    return std::string(text);
  };
}

Decoder on_each_token(const Normalizer& change) {
  return [=](Texts tokens) {
    std::ranges::transform(tokens, tokens.begin(), change);
    return tokens;
  };
}

Decoder joiner(std::string_view separator) {
  return [=](const Texts& tokens) {
    return Texts{repaired(fmt::to_string(fmt::join(tokens, separator)))};
  };
}

}  // namespace

std::vector<Normalizer> read_normalizers(const Json& section) {
  std::vector<Normalizer> steps;
  for_each_step(section, "normalizers", [&](const std::string& type, const Json& step) {
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      steps.emplace_back([type](const std::string& text) { return normalized(text, type); });
    } else if (type == "Prepend") {
      steps.emplace_back([start = step.at("prepend").get<std::string>()](const std::string& text) {
        return text.empty() ? text : start + text;
      });
    } else if (type == "Replace") {
      steps.push_back(replacer(step));
    } else {
      refuse_step("normalizer", type);
    }
  });
  return steps;
}

std::vector<PreTokenizer> read_pre_tokenizers(const Json& section) {
  std::vector<PreTokenizer> steps;
  for_each_step(section, "pretokenizers", [&](const std::string& type, const Json& step) {
    if (type == "ByteLevel") return add_byte_level(step, steps);
    if (type == "Metaspace") return add_metaspace(step, steps);
    if (type == "Split") {
      steps.push_back(splitter(pattern_of(step), step.at("behavior"), step.value("invert", false)));
    } else if (type == "Digits") {
      steps.push_back(splitter(Pattern::regex(R"(\p{N})"),
                               step.at("individual_digits") ? "Isolated" : "Contiguous"));
    } else {
      refuse_step("pre-tokenizer", type);
    }
  });
  return steps;
}

Frame read_frame(const Json& section) {
  Frame frame;
  for_each_step(section, "processors", [&](const std::string& type, const Json& step) {
    if (type == "ByteLevel") return;  // It changes only offsets.
    if (type != "TemplateProcessing") refuse_step("post-processor", type);
    std::vector<int32_t> before;
    std::vector<int32_t>* side = &before;
    for (const Json& piece : step.at("single")) {
      if (piece.contains("Sequence")) {
        side = &frame.after;
        continue;
      }
      const std::string name = piece.at("SpecialToken").at("id");
      for (const int32_t id : step.at("special_tokens").at(name).at("ids")) side->push_back(id);
    }
    frame.before.insert(frame.before.begin(), before.begin(), before.end());
  });
  return frame;
}

std::vector<Decoder> read_decoders(const Json& section) {
  std::vector<Decoder> steps;
  for_each_step(section, "decoders", [&](const std::string& type, const Json& step) {
    if (type == "ByteLevel") {
      steps.insert(steps.end(), {on_each_token(bytes_of_token), joiner("")});
    } else if (type == "ByteFallback") {
      steps.emplace_back(with_fallback_bytes);
    } else if (type == "Fuse") {
      steps.push_back(joiner(""));
    } else if (type == "Replace" || type == "Strip") {
      steps.push_back(on_each_token(type == "Replace" ? replacer(step) : stripper(step)));
    } else if (type == "Metaspace") {
      steps.emplace_back([mark = Pattern::literal(step.at("replacement").get<std::string>()),
                          was_prepended = prepend_scheme(step) != "never"](Texts tokens) {
        for (std::string& token : tokens)
          token = mark.replace(token, was_prepended && &token == tokens.data() ? "" : " ");
        return tokens;
      });
    } else {
      refuse_step("decoder", type);
    }
  });
  steps.push_back(joiner(section.is_null() ? " " : ""));
  return steps;
}

}  // namespace edgewise::tokenizer
