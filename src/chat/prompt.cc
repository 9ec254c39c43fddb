#include "chat/prompt.h"

#include <nlohmann/json.hpp>

#include "chat/render.h"
#include "chat/text.h"
#include "formats/data/json_depth.h"

namespace edgewise::chat {
namespace {

using Json = nlohmann::ordered_json;

/// It follows each character of a message that could start a special token, through whatever the
/// template does with the text. UTF-8 has no such byte.
constexpr std::string_view kPlainMark = "\xff";

std::string with_marks(std::string_view text, const tokenizer::Tokenizer& tokenizer) {
  std::string marked;
  while (!text.empty()) {
    const std::string_view character = tokenizer::first_character(text);
    marked.append(character).append(tokenizer.may_start_special(character) ? kPlainMark : "");
    text.remove_prefix(character.size());
  }
  return marked;
}

Value value_of(const Json& json, const std::function<Value(const std::string&)>& of_text) {
  if (json.is_string()) return of_text(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  require(!json.is_number_unsigned() || json.get<uint64_t>() <= INT64_MAX, "{} is too large",
          json.dump());
  if (json.is_number())
    return json.is_number_float() ? Value(json.get<double>()) : json.get<int64_t>();
  if (json.is_null()) return nullptr;
  List items;
  Dict members;
  for (const auto& [key, item] : json.items()) {
    if (json.is_array()) items.push_back(value_of(item, of_text));
    if (json.is_object()) members.emplace_back(of_text(key), value_of(item, of_text));
  }
  return json.is_array() ? Value(std::move(items)) : std::move(members);
}

Value read(std::string_view name, std::string_view json,
           const std::function<Value(const std::string&)>& of_text) {
  return in_context<InputError>(name, [&] {
    check_json_depth(json);
    try {
      return value_of(Json::parse(json), of_text);
    } catch (const Json::exception& error) {
      fail("{}", error.what());
    }
  });
}

std::vector<int32_t> encode_marked(const std::string& text, const tokenizer::Tokenizer& tokenizer) {
  const std::vector<std::string> pieces = split(text, kPlainMark);
  std::vector<tokenizer::TextPart> parts;
  for (const std::string& piece : pieces) {
    const bool is_marked = &piece != &pieces.back() && !piece.empty();
    const size_t end = piece.size() - (is_marked ? characters_of(piece).back().size() : 0);
    parts.push_back({std::string_view(piece).substr(0, end), false});
    parts.push_back({std::string_view(piece).substr(end), true});
  }
  return tokenizer.encode(parts);
}

}  // namespace

std::vector<int32_t> encode_prompt(const DecoderSettings& settings,
                                   const tokenizer::Tokenizer& tokenizer, std::string_view messages,
                                   std::string_view variables) {
  require<UnsupportedError>(!settings.chat_template.empty(),
                            "the model has no chat template; give it a plain prompt");
  const auto as_it_is = [](const std::string& text) { return text; };
  const auto marked = [&](const std::string& text) { return with_marks(text, tokenizer); };
  const Value chat = read("messages", messages, as_it_is);
  require<InputError>(chat.is<List>() && std::ranges::all_of(chat.items(), &Value::is<Dict>),
                      "messages must be a list, each with a 'role' and a 'content'");
  const Value given = read("variables", variables.empty() ? "{}" : variables, as_it_is);
  require<InputError>(given.is<Dict>(), "variables must be a JSON object");

  Dict all = {{"add_generation_prompt", true}, {"tools", nullptr}, {"documents", nullptr}};
  for (const auto& [name, token] : settings.template_tokens) assign(all, name, token);
  for (const auto& [name, value] : *given.as<Dict>()) assign(all, name, value);
  return in_context<InvalidModelError>("the chat template", [&] {
    const Node block = parse(settings.chat_template);
    const auto encode = [&](Value own) {
      assign(all, "messages", std::move(own));
      return encode_marked(render(block, all), tokenizer);
    };
    // The marks hide tags such as </think> from a template that looks for them. So they stay out,
    // unless that gives other special tokens.
    const std::vector<int32_t> exact = encode(chat),
                               safe = encode(read("messages", messages, marked));
    const auto specials = [&](std::vector<int32_t> ids) {
      std::erase_if(ids, [&](int32_t id) { return !tokenizer.is_special(id); });
      return ids;
    };
    return specials(exact) == specials(safe) ? exact : safe;
  });
}

}  // namespace edgewise::chat
