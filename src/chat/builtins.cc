#include "chat/builtins.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <set>
#include <span>
#include <sstream>

#include "base/platform/system.h"
#include "chat/text.h"

namespace edgewise::chat {
namespace {

struct Builtin {
  std::string_view name;
  /// The names of those after the subject.
  std::string_view parameters;
  Value (*call)(const List& values);
};

Value call_one_of(std::span<const Builtin> table, std::string_view kind, const std::string& name,
                  const Arguments& arguments) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  require<UnsupportedError>(found != table.end(), "the {} '{}' is not supported", kind, name);
  return in_context(name, [&] {
    return found->call(arguments.bind(split(fmt::format("value {}", found->parameters), " ")));
  });
}

bool is_given(const Value& x) { return !x.is<Undefined>() && !x.is<std::nullptr_t>(); }
int64_t integer_or(const Value& x, int64_t fallback) {
  return is_given(x) ? x.integer() : fallback;
}
Value either(const Value& x, const Value& fallback) { return x.is<Undefined>() ? fallback : x; }

Value joined(const List& items, const std::string& separator = {}) {
  std::string text;
  for (const Value& item : items) {
    text.append(&item == items.data() ? "" : separator).append(item.text());
    check_size(std::ssize(text));
  }
  return text;
}

List list_of(const std::vector<std::string>& texts) { return {texts.begin(), texts.end()}; }

template <Ends Where>
Value strip(const List& v) {
  using Characters = std::optional<std::string_view>;
  return std::string(
      stripped(v[0].text(), Where, is_given(v[1]) ? Characters(v[1].string()) : std::nullopt));
}

template <bool Upper>
Value change_case(const List& v) {
  return in_case(v[0].text(), Upper);
}

Value capitalize(const List& v) {
  const Value text = v[0].text();
  return in_case(text.at(int64_t{0}).text(), true) +
         in_case(slice(text, int64_t{1}, {}, {}).text(), false);
}

Value replace(const List& v) {
  require<UnsupportedError>(v[1].is_true(), "replacing nothing is not supported");
  return joined(list_of(split(v[0].text(), v[1].text(), integer_or(v[3], -1))), v[2].text());
}

template <bool AtStart>
Value has_affix(const List& v) {
  return std::ranges::any_of(v[1].is<List>() ? v[1].items() : List{v[1]}, [&](const Value& each) {
    return AtStart ? v[0].string().starts_with(each.string())
                   : v[0].string().ends_with(each.string());
  });
}

Value pairs(const List& v) {
  require(v[0].is<Dict>() || v[0].is<Undefined>(), "it needs a dict, and has {}", v[0].type_name());
  List items = v[0].items();
  for (Value& key : items) key = List{key, v[0].at(key)};
  return items;
}

/// Jinja's filters compare strings whatever their case.
Value caseless(const Value& x) {
  return x.is<std::string>() ? Value(in_case(x.string(), false)) : x;
}

Value unique(const List& v) {
  std::set<Value> seen;
  List items = v[0].items();
  std::erase_if(items, [&](const Value& item) {
    return !seen.insert(v[1].is_true() ? item : caseless(item)).second;
  });
  return items;
}

/// It is 0 for what is no number.
double to_number(const Value& x) {
  if (x.number()) return *x.number();
  std::istringstream digits{std::string(stripped(x.text(), Ends::kBoth))};
  double number = 0;
  return digits >> number && digits.eof() ? number : 0;
}

Value whole_number(double x) {
  require(std::abs(x) < 0x1p53, "an integer is too large");
  return static_cast<int64_t>(x);
}

Value sorted_by(const Value& items, const Value& member) {
  List all = items.items();
  std::ranges::stable_sort(all, std::less<>(), [&](const Value& item) {
    return caseless(is_given(member) ? item.at(member) : item);
  });
  return all;
}

Value to_json(const List& v) {
  Notation notation{.is_ascii = v[1].is_true(), .sorts_keys = v[4].is_true()};
  if (is_given(v[2])) notation.indent = v[2].integer(), notation.comma = ",";
  if (is_given(v[3])) {
    notation.comma = v[3].at(int64_t{0}).string();
    notation.colon = v[3].at(int64_t{1}).string();
  }
  return written(v[0], notation);
}

Value indent(const List& v) {
  const Value margin = v[1].is<std::string>() ? v[1] : operate("*", " ", integer_or(v[1], 4));
  List lines = list_of(split(v[0].string(), "\n"));
  for (Value& line : lines) {
    if (&line == lines.data() ? v[2].is_true() : line.is_true()) line = operate("+", margin, line);
  }
  return joined(lines, "\n");
}

Value length(const List& v) {
  return int64_t{std::ssize(v[0].is<List>() ? *v[0].as<List>() : v[0].items())};
}

Value by_default(const List& v) {
  return v[0].is<Undefined>() || (v[2].is_true() && !v[0].is_true()) ? either(v[1], "") : v[0];
}

/// `path` may have dots.
Value member_of(Value item, const Value& path) {
  if (!path.is<std::string>()) return item.at(path);
  for (const std::string& name : split(path.string(), ".")) item = item.at(name);
  return item;
}

/// The filters that apply a test or another filter to each item.
Value for_each_item(const std::string& name, const Arguments& arguments) {
  const Value* attribute = name == "map" ? find(arguments.named, "attribute") : nullptr;
  const size_t skipped = name.ends_with("attr") ? 2 : 1;
  const std::span given = arguments.positional;
  require(given.size() >= skipped, "{} lacks an argument", name);
  List results;
  for (const Value& item : given[0].is_true() ? given[0].items() : List()) {
    if (attribute != nullptr) {
      const List v = arguments.bind({"value", "attribute", "default"});
      results.push_back(either(member_of(item, *attribute), v[2]));
      continue;
    }
    Arguments own{{given.begin() + static_cast<int64_t>(skipped), given.end()}, arguments.named};
    const Value subject = skipped == 2 ? member_of(item, given[1]) : item;
    const Value applied =
        own.positional.empty() ? Value() : std::exchange(own.positional[0], subject);
    if (name == "map") {
      results.push_back(filter(applied.string(), own));
    } else if (name.starts_with("select") ==
               (is_given(applied) ? test(applied.string(), own) : subject.is_true())) {
      results.push_back(item);
    }
  }
  return results;
}

constexpr std::array kFilters = std::to_array<Builtin>({
    {"capitalize", "", capitalize},
    {"count", "", length},
    {"d", "default_value boolean", by_default},
    {"default", "default_value boolean", by_default},
    {"dictsort", "", [](const List& v) { return sorted_by(pairs(v), int64_t{0}); }},
    {"first", "", [](const List& v) { return Value(v[0].items()).at(int64_t{0}); }},
    {"float", "", [](const List& v) -> Value { return to_number(v[0]); }},
    {"indent", "width first", indent},
    {"int", "", [](const List& v) { return whole_number(std::trunc(to_number(v[0]))); }},
    {"items", "", pairs},
    {"join", "d", [](const List& v) { return joined(v[0].items(), v[1].text()); }},
    {"last", "", [](const List& v) { return Value(v[0].items()).at(int64_t{-1}); }},
    {"length", "", length},
    {"list", "", [](const List& v) -> Value { return v[0].items(); }},
    {"lower", "", change_case<false>},
    {"replace", "old new count", replace},
    {"reverse", "", [](const List& v) { return slice(v[0], {}, {}, int64_t{-1}); }},
    {"safe", "", [](const List& v) -> Value { return v[0].text(); }},
    {"string", "", [](const List& v) -> Value { return v[0].text(); }},
    {"tojson", "ensure_ascii indent separators sort_keys", to_json},
    {"trim", "chars", strip<Ends::kBoth>},
    {"unique", "case_sensitive", unique},
    {"upper", "", change_case<true>},
});

template <typename... Types>
Value is_one_of(const List& v) {
  return (v[0].is<Types>() || ...);
}

constexpr std::array kTests = std::to_array<Builtin>({
    {"boolean", "", is_one_of<bool>},
    {"defined", "", [](const List& v) -> Value { return !v[0].is<Undefined>(); }},
    {"divisibleby", "num",
     [](const List& v) -> Value { return !operate("%", v[0], v[1]).is_true(); }},
    {"even", "", [](const List& v) -> Value { return v[0].integer() % 2 == 0; }},
    {"false", "", [](const List& v) -> Value { return v[0].is<bool>() && !v[0].is_true(); }},
    {"float", "", is_one_of<double>},
    {"integer", "", is_one_of<int64_t>},
    {"iterable", "", is_one_of<Undefined, std::string, List, Dict>},
    {"mapping", "", is_one_of<Dict>},
    {"none", "", is_one_of<std::nullptr_t>},
    {"number", "", is_one_of<bool, int64_t, double>},
    {"odd", "", [](const List& v) -> Value { return v[0].integer() % 2 != 0; }},
    {"sequence", "", is_one_of<Undefined, std::string, List, Dict>},
    {"string", "", is_one_of<std::string>},
    {"true", "", [](const List& v) -> Value { return v[0].is<bool>() && v[0].is_true(); }},
    {"undefined", "", is_one_of<Undefined>},
});

constexpr std::array kStringMethods = std::to_array<Builtin>({
    {"capitalize", "", capitalize},
    {"endswith", "suffix", has_affix<false>},
    {"join", "iterable", [](const List& v) { return joined(v[1].items(), v[0].string()); }},
    {"lower", "", change_case<false>},
    {"lstrip", "chars", strip<Ends::kLeft>},
    {"replace", "old new count", replace},
    {"rstrip", "chars", strip<Ends::kRight>},
    {"split", "sep maxsplit",
     [](const List& v) -> Value {
       return list_of(
           split(v[0].string(), is_given(v[1]) ? v[1].string() : "", integer_or(v[2], -1)));
     }},
    {"startswith", "prefix", has_affix<true>},
    {"strip", "chars", strip<Ends::kBoth>},
    {"upper", "", change_case<true>},
});

constexpr std::array kDictMethods = std::to_array<Builtin>({
    {"get", "key default",
     [](const List& v) { return either(v[0].at(v[1]), either(v[2], nullptr)); }},
    {"items", "", pairs},
    {"keys", "", [](const List& v) -> Value { return v[0].items(); }},
    {"values", "",
     [](const List& v) {
       return for_each_item("map", {{pairs(v)}, {{"attribute", int64_t{1}}}});
     }},
});

std::span<const Builtin> methods_of(const Value& value) {
  if (value.is<std::string>()) return kStringMethods;
  return value.is<Dict>() ? kDictMethods : std::span<const Builtin>();
}

Value arithmetic(std::string_view symbol, const Value& a, const Value& b) {
  require(a.number() && b.number(), "'{}' cannot take {} and {}", symbol, a.type_name(),
          b.type_name());
  const double x = *a.number(), y = *b.number();
  const bool divides = symbol.starts_with('/') || symbol == "%";
  require(!divides || y != 0, "it divides by zero");
  if (symbol == "/") return x / y;
  double result = symbol == "*" ? x * y : x + (symbol == "+" ? y : -y);
  if (symbol == "**") result = std::pow(x, y);
  if (divides) result = symbol == "%" ? x - y * std::floor(x / y) : std::floor(x / y);
  return a.is<double>() || b.is<double>() || result != std::trunc(result) ? result
                                                                          : whole_number(result);
}

Value range(const Arguments& arguments) {
  constexpr size_t kMost = 100'000;  // As in Jinja's sandbox.
  List v = arguments.bind({"start", "stop", "step"}), numbers;
  if (!is_given(v[1])) std::swap(v[0], v[1]);
  const Value step = integer_or(v[2], 1);
  for (Value i = integer_or(v[0], 0); step < int64_t{0} ? v[1] < i : i < v[1];
       i = operate("+", i, step)) {
    require(numbers.size() < kMost, "a range is too long");
    numbers.push_back(i);
  }
  return numbers;
}

Value time_now(const Arguments& arguments) {
  const std::tm parts = platform::local_time(std::time(nullptr));
  std::string text(256, '\0');
  text.resize(std::strftime(text.data(), text.size(),
                            arguments.bind({"format"})[0].string().c_str(), &parts));
  return text;
}

}  // namespace

Value operate(std::string_view symbol, const Value& a, const Value& b) {
  if (symbol == "==" || symbol == "!=") return (a == b) == (symbol == "==");
  if (symbol == "<" || symbol == ">=") return (a < b) == (symbol == "<");
  if (symbol == ">" || symbol == "<=") return (b < a) == (symbol == ">");
  if (symbol.ends_with("in")) return contains(b, a) == (symbol == "in");
  if (symbol == "~" || (symbol == "+" && a.is<std::string>() && b.is<std::string>()))
    return a.text() + b.text();
  if (symbol == "+" && a.is<List>() && b.is<List>()) {
    List items = a.items();
    std::ranges::copy(*b.as<List>(), std::back_inserter(items));
    return items;
  }
  if (symbol == "*" && a.is<std::string>()) {
    const int64_t count = std::clamp<int64_t>(b.integer(), 0, INT32_MAX);
    check_size(count * (a.weight() + int64_t{sizeof(Value)}));
    return joined(List(count, a));
  }
  return arithmetic(symbol, a, b);
}

Value slice(const Value& whole, const Value& start, const Value& stop, const Value& step) {
  require(whole.is<List>() || whole.is<std::string>(), "{} has no slices", whole.type_name());
  const List items = whole.items();
  const int64_t size = std::ssize(items);
  const int64_t stride = std::clamp<int64_t>(integer_or(step, 1), INT32_MIN, INT32_MAX);
  require(stride != 0, "a slice has a step of 0");
  const int64_t low = stride < 0 ? -1 : 0, high = size + low;
  const auto bound = [&](const Value& x, int64_t fallback) {
    return is_given(x) ? std::clamp(x.integer() + (x.integer() < 0 ? size : 0), low, high)
                       : fallback;
  };
  List part;
  const int64_t end = bound(stop, stride < 0 ? low : high);
  for (int64_t i = bound(start, stride < 0 ? high : low); stride < 0 ? i > end : i < end;
       i += stride)
    part.push_back(items[i]);
  return whole.is<List>() ? Value(part) : joined(part);
}

Value filter(const std::string& name, const Arguments& arguments) {
  constexpr std::array kOnEachItem = {"map", "reject", "rejectattr", "select", "selectattr"};
  if (std::ranges::count(kOnEachItem, name) > 0) return for_each_item(name, arguments);
  if (name == "sort")
    return sorted_by(arguments.positional[0], arguments.bind({"value", "attribute"})[1]);
  return call_one_of(kFilters, "filter", name, arguments);
}

bool test(const std::string& name, const Arguments& arguments) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kComparisons = {
      {{"eq", "=="},
       {"equalto", "=="},
       {"ne", "!="},
       {"lt", "<"},
       {"le", "<="},
       {"gt", ">"},
       {"ge", ">="},
       {"in", "in"}}};
  for (const auto& [word, symbol] : kComparisons) {
    if (name != word && name != symbol) continue;
    const List v = arguments.bind({"value", "other"});
    return operate(symbol, v[0], v[1]).is_true();
  }
  return call_one_of(kTests, "test", name, arguments).is_true();
}

Value call_method(const std::string& name, const Arguments& arguments) {
  const Value& subject = arguments.positional[0];
  require(is_given(subject), "it calls '{}' on {}", name, subject.type_name());
  return call_one_of(methods_of(subject), "method", name, arguments);
}

bool has_method(const Value& value, const std::string& name) {
  return std::ranges::count(methods_of(value), name, &Builtin::name) > 0;
}

Dict global_functions() {
  const auto members = [](const Arguments& arguments) {
    Arguments{arguments.positional, {}}.bind({});
    return Value(arguments.named);
  };
  const Function space = [=](const Arguments& arguments) {
    return Namespace{std::make_shared<Dict>(*members(arguments).as<Dict>())};
  };
  const Function refuse = [](const Arguments& arguments) -> Value {
    fail("it refuses the messages: {}", arguments.bind({"message"})[0].text());
  };
  return {{"dict", Function(members)},
          {"namespace", space},
          {"raise_exception", refuse},
          {"range", Function(range)},
          {"strftime_now", Function(time_now)}};
}

}  // namespace edgewise::chat
