#include "chat/render.h"

#include <span>

#include "base/interrupt.h"
#include "chat/builtins.h"

namespace edgewise::chat {
namespace {

/// A macro's call and each turn of a loop have one.
struct Scope {
  Dict variables;
  std::shared_ptr<Scope> outer;
};

class Renderer {
 public:
  explicit Renderer(const Dict& variables) {
    enter(std::make_shared<Scope>(Scope{global_functions(), nullptr}));
    scope_->variables = variables;
  }

  int line() const { return line_; }

  Value evaluate(const Node& node) {
    spend(1);
    ++depth_;
    Value value = compute(node);
    --depth_;
    spend(value.is<std::string>() || node.kind > Node::kItem ? value.weight() / 16 : 0);
    return value;
  }

 private:
  enum class Flow : uint8_t { kOnward, kBreak, kContinue };

  void spend(int64_t steps) {
    constexpr int64_t kMostSteps = 1 << 25, kDeepest = 256;
    stop_if_interrupted(steps_);
    require((steps_ += steps) < kMostSteps, "it takes too long");
    require(depth_ < kDeepest, "its macros are nested too deeply");
  }

  /// Gives the scope to go back to.
  std::shared_ptr<Scope> enter(std::shared_ptr<Scope> outer) {
    return std::exchange(scope_, std::make_shared<Scope>(Scope{{}, std::move(outer)}));
  }

  Value look_up(const Value& name) const {
    for (const Scope* scope = scope_.get(); scope != nullptr; scope = scope->outer.get()) {
      if (const Value* value = find(scope->variables, name)) return *value;
    }
    return {};
  }

  Arguments arguments_of(std::span<const Node> nodes) {
    Arguments arguments;
    for (const Node& node : nodes) {
      if (node.kind == Node::kNamed) {
        assign(arguments.named, node.name, evaluate(node.parts[0]));
      } else {
        arguments.positional.push_back(evaluate(node));
      }
    }
    return arguments;
  }

  Value compute(const Node& node) {
    const std::vector<Node>& parts = node.parts;
    line_ = node.line;
    if (node.kind == Node::kConstant) return node.constant;
    if (node.kind == Node::kVariable) return look_up(node.name);
    if (node.kind == Node::kCall) return call(parts[0], arguments_of(std::span(parts).subspan(1)));
    if (node.kind == Node::kIf) return evaluate(parts[evaluate(parts[0]).is_true() ? 1 : 2]);
    if (node.kind == Node::kOperators || node.kind == Node::kComparisons) return fold(node);
    if (node.kind != Node::kBlock) return apply(node, arguments_of(parts));
    std::string before = std::exchange(printed_, {});
    require(execute(node) == Flow::kOnward, "'break' or 'continue' is outside a loop");
    return std::exchange(printed_, std::move(before));
  }

  Value fold(const Node& node) {
    Value result = evaluate(node.parts[0]), left = result;
    for (const Node& step : std::span(node.parts).subspan(1)) {
      const bool is_logic = step.name == "and" || step.name == "or";
      if (is_logic && result.is_true() == (step.name == "or")) break;
      Value right = evaluate(step.parts[0]);
      spend((left.weight() + right.weight()) / 16);
      result = is_logic ? right : operate(step.name, left, right);
      if (node.kind == Node::kComparisons && !result.is_true()) break;
      left = node.kind == Node::kComparisons ? std::move(right) : result;
    }
    return result;
  }

  /// For an expression that needs all of its parts.
  Value apply(const Node& node, const Arguments& arguments) {
    const List& v = arguments.positional;
    line_ = node.line;
    switch (node.kind) {
      case Node::kDict: {
        Dict members;
        for (size_t i = 0; i < v.size(); i += 2) assign(members, v[i], v[i + 1]);
        return members;
      }
      case Node::kMember:
        if (has_method(v[0], node.name)) return bound(v[0], node.name);
        return v[0].at(node.name);
      case Node::kItem:
        return v[0].at(v[1]);
      case Node::kSlice:
        return slice(v[0], v[1], v[2], v[3]);
      case Node::kFilter:
        spend(v[0].is<List>() && node.name == "length" ? 0 : v[0].weight() / 16);
        return filter(node.name, arguments);
      case Node::kTest:
        return test(node.name, arguments);
      case Node::kNot:
        return !v[0].is_true();
      default:
        return v;
    }
  }

  static Function bound(const Value& subject, const std::string& name) {
    return [=](Arguments arguments) {
      arguments.positional.insert(arguments.positional.begin(), subject);
      return call_method(name, arguments);
    };
  }

  Value call(const Node& callee, const Arguments& arguments) {
    if (callee.kind == Node::kMember)
      return bound(evaluate(callee.parts[0]), callee.name)(arguments);
    const Value function = evaluate(callee);
    require<UnsupportedError>(function.is<Function>(), "the function '{}' is not supported",
                              callee.name);
    return (*function.as<Function>())(arguments);
  }

  Flow execute(const Node& node) {
    const std::vector<Node>& parts = node.parts;
    spend(1);
    switch (node.kind) {
      case Node::kBlock: {
        Flow flow = Flow::kOnward;
        ++depth_;
        for (size_t i = 0; i < parts.size() && flow == Flow::kOnward; ++i) flow = execute(parts[i]);
        --depth_;
        return flow;
      }
      case Node::kIf:
        return execute(parts[evaluate(parts[0]).is_true() ? 1 : 2]);
      case Node::kFor:
        return loop(parts);
      case Node::kBreak:
        return Flow::kBreak;
      case Node::kContinue:
        return Flow::kContinue;
      case Node::kSet:
        set(parts[0], evaluate(parts[1]));
        break;
      case Node::kMacro:
        assign(scope_->variables, node.name, macro(node));
        break;
      default:
        printed_ += evaluate(parts[0]).text();
        check_size(std::ssize(printed_));
    }
    return Flow::kOnward;
  }

  void set(const Node& target, const Value& value) {
    if (target.kind == Node::kVariable) return assign(scope_->variables, target.name, value);
    if (target.kind == Node::kMember) {
      const Value whole = evaluate(target.parts[0]);
      require(whole.is<Namespace>(), "it sets a member of {}", whole.type_name());
      // A list refuses what could make a cycle.
      return assign(*whole.as<Namespace>()->members, target.name,
                    Value(List{value}).at(int64_t{0}));
    }
    const List items = value.items();
    require(items.size() == target.parts.size(), "it gives {} values {} names", items.size(),
            target.parts.size());
    for (size_t i = 0; i < items.size(); ++i) set(target.parts[i], items[i]);
  }

  Flow loop(const std::vector<Node>& parts) {
    const Node &target = parts[0], &condition = parts[2], &body = parts[3], &otherwise = parts[4];
    const List all = evaluate(parts[1]).items();
    const std::shared_ptr<Scope> outer = enter(scope_);
    List items;
    for (const Value& item : all) {
      set(target, item);
      if (evaluate(condition).is_true()) items.push_back(item);
    }
    const int64_t count = std::ssize(items);
    for (int64_t i = 0; i < count; ++i) {
      enter(outer);
      spend(10);
      scope_->variables = {{"loop", Dict{{"index", i + 1},
                                         {"index0", i},
                                         {"revindex", count - i},
                                         {"revindex0", count - i - 1},
                                         {"first", i == 0},
                                         {"last", i + 1 == count},
                                         {"length", count},
                                         {"previtem", i > 0 ? items[i - 1] : Value()},
                                         {"nextitem", i + 1 < count ? items[i + 1] : Value()}}}};
      set(target, items[i]);
      if (execute(body) == Flow::kBreak) break;
    }
    enter(outer);
    const Flow flow = items.empty() ? execute(otherwise) : Flow::kOnward;
    scope_ = outer;
    return flow;
  }

  Function macro(const Node& node) {
    return [this, &node, home = std::weak_ptr(scope_)](const Arguments& arguments) {
      const std::span parameters = std::span(node.parts).first(node.parts.size() - 1);
      std::vector<std::string> names;
      for (const Node& parameter : parameters) names.push_back(parameter.name);
      const List values = arguments.bind(names);
      require<UnsupportedError>(!home.expired(), "calling '{}' outside its loop is not supported",
                                node.name);
      const std::shared_ptr<Scope> caller = enter(home.lock());
      for (size_t i = 0; i < names.size(); ++i) {
        const bool is_given =
            i < arguments.positional.size() || find(arguments.named, names[i]) != nullptr;
        assign(scope_->variables, names[i],
               is_given ? values[i] : evaluate(parameters[i].parts[0]));
      }
      Value text = evaluate(node.parts.back());
      scope_ = caller;
      return text;
    };
  }

  std::shared_ptr<Scope> scope_;
  std::string printed_;
  int64_t steps_ = 0;
  int depth_ = 0, line_ = 1;
};

}  // namespace

std::string render(const Node& block, const Dict& variables) {
  Renderer renderer(variables);
  try {
    return renderer.evaluate(block).string();
  } catch (const Error&) {
    rethrow_in<InputError>(fmt::format("line {}", renderer.line()));
  }
}

}  // namespace edgewise::chat
