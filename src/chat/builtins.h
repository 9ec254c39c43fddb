// What a template can use without defining it. Each throws an UnsupportedError for a name that it
// does not know.
#pragma once

#include "chat/value.h"

namespace edgewise::chat {

/// Any operator but `and` and `or`.
Value operate(std::string_view symbol, const Value& a, const Value& b);
Value slice(const Value& whole, const Value& start, const Value& stop, const Value& step);

// For these, the subject is the first argument.
Value filter(const std::string& name, const Arguments& arguments);
bool test(const std::string& name, const Arguments& arguments);
Value call_method(const std::string& name, const Arguments& arguments);
/// Whether `value.name` is a method, which Jinja prefers to a member of that name.
bool has_method(const Value& value, const std::string& name);

/// Jinja's own functions, and those that Hugging Face's transformers adds.
Dict global_functions();

}  // namespace edgewise::chat
