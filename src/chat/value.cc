#include "chat/value.h"

#include <algorithm>
#include <array>

#include "chat/text.h"

namespace edgewise::chat {
namespace {

void write(std::string& out, const Value& value, const Notation& notation, int64_t depth) {
  const auto* list = value.as<List>();
  const auto* dict = value.as<Dict>();
  if (const auto* text = value.as<std::string>()) {
    out += notation.is_json ? json_string(*text, notation.is_ascii) : python_string(*text);
    return;
  }
  if (list == nullptr && dict == nullptr) {
    if (notation.is_json && value.is<std::nullptr_t>()) {
      out += "null";
    } else {
      require(!notation.is_json || value.number(), "{} has no JSON", value.type_name());
      out += notation.is_json ? in_case(value.text(), false) : value.text();
    }
    return;
  }
  List items = value.items();
  if (dict != nullptr && notation.sorts_keys) std::ranges::stable_sort(items, std::less<>());
  const auto break_line = [&](int64_t level) {
    if (!notation.indent) return;
    check_size(*notation.indent);
    out.append("\n").append(level * *notation.indent, ' ');
    check_size(std::ssize(out));
  };
  out += list != nullptr ? '[' : '{';
  for (const Value& item : items) {
    if (&item != items.data()) out += notation.comma;
    break_line(depth + 1);
    const bool is_bare_key = dict != nullptr && notation.is_json && !item.is<std::string>();
    write(out, is_bare_key ? Value(written(item, {})) : item, notation, depth + 1);
    if (dict != nullptr) write(out += notation.colon, value.at(item), notation, depth + 1);
    check_size(std::ssize(out));
  }
  if (!items.empty()) break_line(depth);
  out += list != nullptr ? ']' : '}';
}

}  // namespace

List Arguments::bind(const std::vector<std::string>& parameters) const {
  require<UnsupportedError>(positional.size() <= parameters.size(),
                            "more than {} arguments are not supported", parameters.size());
  List values = positional;
  values.resize(parameters.size());
  for (const auto& [name, value] : named) {
    const auto found = std::ranges::find(parameters, name.string());
    require<UnsupportedError>(found != parameters.end(), "the argument '{}' is not supported",
                              name.string());
    values[found - parameters.begin()] = value;
  }
  return values;
}

void check_size(int64_t bytes) { require(bytes >= 0 && bytes < 1 << 25, "a value is too large"); }

Value::Value(std::string text) : weight_(1 + std::ssize(text)) {
  check_size(weight_);
  data_ = std::move(text);
}

Value::Value(List items) {
  for (const Value& item : items) count(item);
  data_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Dict members) {
  for (const auto& [key, value] : members) count(key), count(value);
  data_ = std::make_shared<const Dict>(std::move(members));
}

void Value::count(const Value& part) {
  constexpr int kDeepest = 64;
  require<UnsupportedError>(!part.is<Namespace>(), "a namespace within a value is not supported");
  check_size(weight_ += part.weight_ + int64_t{sizeof(void*)});
  depth_ = std::max(depth_, part.depth_ + 1);
  require(depth_ <= kDeepest, "a value is nested too deeply");
}

const char* Value::type_name() const {
  constexpr std::array kNames = {
      "an undefined value", "none",   "a bool", "an integer",  "a float",
      "a string",           "a list", "a dict", "a namespace", "a function"};
  return kNames[data_.index()];
}

const std::string& Value::string() const {
  require(is<std::string>(), "it needs a string, and has {}", type_name());
  return *as<std::string>();
}

int64_t Value::integer() const {
  require(is<int64_t>() || is<bool>(), "it needs an integer, and has {}", type_name());
  return is<bool>() ? static_cast<int64_t>(*as<bool>()) : *as<int64_t>();
}

std::optional<double> Value::number() const {
  if (is<int64_t>() || is<bool>()) return static_cast<double>(integer());
  return is<double>() ? std::optional(*as<double>()) : std::nullopt;
}

bool Value::is_true() const {
  if (is<std::string>() || is<List>() || is<Dict>()) return weight_ > 1;
  return number() ? *number() != 0 : is<Namespace>() || is<Function>();
}

List Value::items() const {
  if (is<List>()) return *as<List>();
  List items;
  if (is<Dict>()) {
    for (const auto& [key, value] : *as<Dict>()) items.push_back(key);
  } else if (is<std::string>()) {
    check_size(weight_ * int64_t{sizeof(void*)});
    for (const std::string_view character : characters_of(string()))
      items.emplace_back(std::string(character));
  } else {
    require(is<Undefined>(), "{} has no items", type_name());
  }
  return items;
}

Value Value::at(const Value& key) const {
  require(!is<Undefined>(), "it asks an undefined value for '{}'", key.text());
  if (is<Dict>() || is<Namespace>()) {
    const Value* found = find(is<Dict>() ? *as<Dict>() : *as<Namespace>()->members, key);
    return found != nullptr ? *found : Value();
  }
  if (!key.is<int64_t>()) return {};
  if (is<std::string>()) return Value(items()).at(key);
  const int64_t size = is<List>() ? std::ssize(*as<List>()) : 0, i = key.integer();
  return i >= -size && i < size ? (*as<List>())[i < 0 ? i + size : i] : Value();
}

std::string Value::text() const {
  if (is<std::string>()) return string();
  if (is<Undefined>()) return {};
  if (is<std::nullptr_t>()) return "None";
  if (is<bool>()) return is_true() ? "True" : "False";
  if (is<int64_t>()) return std::to_string(integer());
  if (is<double>()) {
    const std::string digits = fmt::format("{}", *as<double>());
    return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
  }
  require<UnsupportedError>(is<List>() || is<Dict>(), "printing {} is not supported", type_name());
  return written(*this, {.is_json = false});
}

bool Value::operator==(const Value& other) const {
  if (number() || other.number()) return number() == other.number();
  if (data_.index() != other.data_.index()) return false;
  if (is<std::string>()) return string() == other.string();
  if (is<List>()) return *as<List>() == *other.as<List>();
  if (!is<Dict>()) return is<Undefined>() || is<std::nullptr_t>();
  return as<Dict>()->size() == other.as<Dict>()->size() &&
         std::ranges::all_of(*as<Dict>(),
                             [&](const auto& each) { return other.at(each.first) == each.second; });
}

bool Value::operator<(const Value& other) const {
  return number() && other.number() ? number() < other.number() : string() < other.string();
}

const Value* find(const Dict& members, const Value& key) {
  const auto found = std::ranges::find(members, key, &Dict::value_type::first);
  return found != members.end() ? &found->second : nullptr;
}

void assign(Dict& members, const Value& key, Value value) {
  const auto found = std::ranges::find(members, key, &Dict::value_type::first);
  (found != members.end() ? *found : members.emplace_back(key, Value())).second = std::move(value);
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is<std::string>()) return whole.string().find(part.string()) != std::string::npos;
  return std::ranges::count(whole.items(), part) > 0;
}

std::string written(const Value& value, const Notation& notation) {
  std::string out;
  write(out, value, notation, 0);
  return out;
}

}  // namespace edgewise::chat
