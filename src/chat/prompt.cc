#include "chat/prompt.h"

#include <nlohmann/json.hpp>

#include "chat/render.h"
#include "chat/text.h"
#include "formats/data/json_depth.h"

namespace edgewise::chat {
namespace {

using Json = nlohmann::ordered_json;

/// It follows each character of a message that starts a special token, through whatever the
/// template does with the text. UTF-8 has no such byte.
constexpr std::string_view kPlainMark = "\xff";

std::string with_marks(std::string_view text, const tokenizer::Tokenizer& tokenizer) {
  std::string marked;
  while (!text.empty()) {
    const std::string_view character = tokenizer::first_character(text);
    marked.append(character).append(tokenizer.starts_special(text) ? kPlainMark : "");
    text.remove_prefix(character.size());
  }
  return marked;
}

Value value_of(const Json& json, const std::function<Value(const std::string&)>& of_text) {
  if (json.is_string()) return of_text(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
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

}  // namespace

std::vector<int32_t> encode_prompt(const DecoderSettings& settings,
                                   const tokenizer::Tokenizer& tokenizer, std::string_view messages,
                                   std::string_view variables) {
  require<UnsupportedError>(!settings.chat_template.empty(),
                            "the model has no chat template; give it a plain prompt");
  const Value chat = read("messages", messages,
                          [&](const std::string& text) { return with_marks(text, tokenizer); });
  require<InputError>(chat.is<List>() && std::ranges::all_of(chat.items(), &Value::is<Dict>),
                      "messages must be a list, each with a 'role' and a 'content'");
  const Value given = read("variables", variables.empty() ? "{}" : variables,
                           [](const std::string& text) { return text; });
  require<InputError>(given.is<Dict>(), "variables must be a JSON object");

  Dict all = {{"add_generation_prompt", true}, {"tools", nullptr}, {"documents", nullptr}};
  for (const auto& [name, token] : settings.template_tokens) assign(all, name, token);
  for (const auto& [name, value] : *given.as<Dict>()) assign(all, name, value);
  assign(all, "messages", chat);
  const std::vector<std::string> pieces = in_context<InvalidModelError>("the chat template", [&] {
    return split(render(parse(settings.chat_template), all), kPlainMark);
  });

  std::vector<tokenizer::TextPart> parts;
  for (const std::string& piece : pieces) {
    const bool is_marked = &piece != &pieces.back() && !piece.empty();
    const size_t end = piece.size() - (is_marked ? characters_of(piece).back().size() : 0);
    parts.push_back({std::string_view(piece).substr(0, end), false});
    parts.push_back({std::string_view(piece).substr(end), true});
  }
  return tokenizer.encode(parts);
}

}  // namespace edgewise::chat
