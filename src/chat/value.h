// The values that a chat template computes with. They behave as Python's do.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"

namespace edgewise::chat {

class Value;
using List = std::vector<Value>;
/// In the order of insertion.
using Dict = std::vector<std::pair<Value, Value>>;

struct Arguments {
  List positional;
  Dict named;

  /// One value for each of `parameters`, which is undefined where none is given.
  List bind(const std::vector<std::string>& parameters) const;
};

struct Undefined {};
/// The only value that can change.
struct Namespace {
  std::shared_ptr<Dict> members;
};
using Function = std::function<Value(const Arguments&)>;

class Value {
 public:
  Value() = default;
  Value(std::nullptr_t) : data_(nullptr) {}
  Value(bool truth) : data_(truth) {}
  Value(int64_t number) : data_(number) {}
  Value(double number) : data_(number) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(std::string text);
  Value(List items);
  Value(Dict members);
  Value(Namespace space) : data_(std::move(space)) {}
  Value(Function function) : data_(std::move(function)) {}

  /// Null unless it is a `T`.
  template <typename T>
  const T* as() const {
    if constexpr (std::is_same_v<T, List> || std::is_same_v<T, Dict>) {
      const auto* shared = std::get_if<std::shared_ptr<const T>>(&data_);
      return shared != nullptr ? shared->get() : nullptr;
    } else {
      return std::get_if<T>(&data_);
    }
  }
  template <typename T>
  bool is() const {
    return as<T>() != nullptr;
  }

  /// These two throw if it is something else. A bool is an integer too.
  const std::string& string() const;
  int64_t integer() const;
  std::optional<double> number() const;
  bool is_true() const;
  /// What a loop goes over: items, keys or characters.
  List items() const;
  /// An item or a member, or else undefined.
  Value at(const Value& key) const;
  /// As Python's str().
  std::string text() const;
  const char* type_name() const;
  /// Roughly its bytes. They are limited, as is its depth, so a template cannot exhaust either.
  int64_t weight() const { return weight_; }

  bool operator==(const Value& other) const;
  bool operator<(const Value& other) const;

 private:
  void count(const Value& part);

  std::variant<Undefined, std::nullptr_t, bool, int64_t, double, std::string,
               std::shared_ptr<const List>, std::shared_ptr<const Dict>, Namespace, Function>
      data_;
  int64_t weight_ = 1;
  int depth_ = 0;
};

/// Throws if a value of that many bytes is not to be made.
void check_size(int64_t bytes);

const Value* find(const Dict& members, const Value& key);
void assign(Dict& members, const Value& key, Value value);
bool contains(const Value& whole, const Value& part);

/// How lists and dicts are written. The defaults are those of Python's json.dumps(), but for ASCII.
struct Notation {
  bool is_json = true;
  bool is_ascii = false;
  bool sorts_keys = false;
  std::optional<int64_t> indent;
  std::string comma = ", ";
  std::string colon = ": ";
};
std::string written(const Value& value, const Notation& notation);

}  // namespace edgewise::chat
