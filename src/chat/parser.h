#pragma once

#include "chat/value.h"

namespace edgewise::chat {

/// A statement or an expression. The comment on each kind tells its parts.
struct Node {
  enum Kind : uint8_t {
    kConstant,
    kVariable,
    kList,         ///< items
    kDict,         ///< key, value, key, value and so on
    kMember,       ///< the whole, of which it takes `name`
    kItem,         ///< the whole, key
    kSlice,        ///< the whole, start, stop, step
    kCall,         ///< function, arguments
    kFilter,       ///< arguments, of which the first is what it filters
    kTest,         ///< the same
    kNamed,        ///< an argument, for the parameter `name`
    kOperators,    ///< the first operand, and a kNamed for each operator with the one after it
    kComparisons,  ///< the same, as in a < b < c
    kNot,          ///< operand
    kIf,           ///< condition, then, else. It is a statement too.
    kBlock,        ///< statements. As an expression, it is what they print.
    kPrint,        ///< what
    kFor,          ///< target, items, condition, body, else
    kSet,          ///< target, value
    kMacro,        ///< a kNamed with the default of each parameter, body
    kBreak,
    kContinue,
  };

  Kind kind;
  int line;
  std::string name;
  std::vector<Node> parts;
  Value constant;
};

/// Gives a kBlock. Errors name the line.
Node parse(std::string_view source);

}  // namespace edgewise::chat
