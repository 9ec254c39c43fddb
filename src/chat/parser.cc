#include "chat/parser.h"

#include <algorithm>
#include <cmath>

#include "chat/lexer.h"

namespace edgewise::chat {
namespace {

using Words = std::initializer_list<std::string_view>;

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokenize(source)) {}

  Node parse() { return block({}); }

 private:
  /// What is parsed while it lives is one level deeper, or more. That bounds every recursion.
  class Nesting {
   public:
    explicit Nesting(Parser& parser) : parser_(parser), before_(parser.depth_) { deepen(); }
    Nesting(const Nesting&) = delete;
    ~Nesting() { parser_.depth_ = before_; }
    void deepen() const {
      require(++parser_.depth_ < 256, "line {}: it is nested too deeply", parser_.next().line);
    }

   private:
    Parser& parser_;
    int before_;
  };

  const Token& next(size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  bool sees(Words words, size_t ahead = 0) const {
    const Token& token = next(ahead);
    return (token.kind == Token::kSymbol || token.kind == Token::kName) &&
           std::ranges::count(words, token.text) > 0;
  }
  bool accept(std::string_view word) { return sees({word}) && ++at_ > 0; }
  void need(bool is_there, std::string_view what) const {
    require(is_there, "line {}: '{}' stands where {} should", next().line, next().text, what);
  }
  void expect(std::string_view word) { need(accept(word), fmt::format("'{}'", word)); }
  std::string name() {
    need(next().kind == Token::kName, "a name");
    return tokens_[at_++].text;
  }

  template <typename... Parts>
  Node make(Node::Kind kind, std::string name = {}, Parts... parts) const {
    Node node{kind, tokens_[std::max<size_t>(at_, 1) - 1].line, std::move(name)};
    (node.parts.push_back(std::move(parts)), ...);
    return node;
  }
  Node constant(Value value) const {
    return {Node::kConstant, next().line, {}, {}, std::move(value)};
  }

  /// Up to a tag that starts with one of `ends`. That word is the next token then.
  Node block(Words ends) {
    const Nesting nesting(*this);
    Node block = make(Node::kBlock);
    while (next().kind != Token::kEnd) {
      if (next().kind == Token::kText) {
        block.parts.push_back(make(Node::kPrint, {}, constant(tokens_[at_++].text)));
      } else if (accept("{{")) {
        block.parts.push_back(make(Node::kPrint, {}, tuple()));
        expect("}}");
      } else {
        expect("{%");
        if (sees(ends)) return block;
        block.parts.push_back(statement());
        expect("%}");
      }
    }
    if (ends.size() > 0) fail("line {}: '{}' is missing", block.line, *ends.begin());
    return block;
  }

  Node body(Words ends) { return expect("%}"), block(ends); }
  Node body_up_to(std::string_view end) {
    Node statements = body({end});
    return expect(end), statements;
  }

  Node statement() {
    const std::string word = name();
    if (word == "if") return branches();
    if (word == "for") return loop();
    if (word == "break") return make(Node::kBreak);
    if (word == "continue") return make(Node::kContinue);
    if (word == "generation") return body_up_to("endgeneration");  // It marks answers for training.
    if (word == "set") {
      Node set = make(Node::kSet, {}, target());
      set.parts.push_back(accept("=") ? tuple() : body_up_to("endset"));
      return set;
    }
    require<UnsupportedError>(word == "macro", "line {}: the tag '{}' is not supported here",
                              next().line, word);
    Node macro = make(Node::kMacro, name());
    expect("(");
    listed(")", [&] {
      macro.parts.push_back(make(Node::kNamed, name()));
      macro.parts.back().parts.push_back(accept("=") ? expression() : constant({}));
    });
    macro.parts.push_back(body_up_to("endmacro"));
    return macro;
  }

  Node branches() {
    const Nesting nesting(*this);
    Node node = make(Node::kIf, {}, tuple());
    node.parts.push_back(body({"endif", "elif", "else"}));
    node.parts.push_back(accept("elif") ? branches() : otherwise("endif"));
    return node;
  }

  Node otherwise(std::string_view end) {
    if (accept("else")) return body_up_to(end);
    return expect(end), make(Node::kBlock);
  }

  Node loop() {
    Node node = make(Node::kFor, {}, target());
    expect("in");
    node.parts.push_back(operation(0));
    node.parts.push_back(accept("if") ? expression() : constant(true));
    node.parts.push_back(body({"endfor", "else"}));
    node.parts.push_back(otherwise("endfor"));
    return node;
  }

  /// A variable, a member of one, or a list of variables.
  Node target() {
    const bool is_enclosed = accept("(");
    Node first = make(Node::kVariable, name());
    if (!is_enclosed && accept(".")) return make(Node::kMember, name(), std::move(first));
    Node list = make(Node::kList, {}, std::move(first));
    while (accept(",")) list.parts.push_back(make(Node::kVariable, name()));
    if (is_enclosed) expect(")");
    return list.parts.size() > 1 ? list : list.parts[0];
  }

  void listed(std::string_view end, const std::function<void()>& read) {
    while (!accept(end)) {
      read();
      if (!sees({end})) expect(",");
    }
  }

  Node tuple() {
    Node first = expression();
    if (!sees({","})) return first;
    Node list = make(Node::kList, {}, std::move(first));
    while (accept(",") && !sees({")", "}}", "%}"})) list.parts.push_back(expression());
    return list;
  }

  Node expression() {
    const Nesting nesting(*this);
    Node node = operation(0);
    while (accept("if")) {
      nesting.deepen();
      node = make(Node::kIf, {}, operation(0), std::move(node));
      node.parts.push_back(accept("else") ? expression() : constant({}));
    }
    return node;
  }

  /// Of the operators that bind at least as tightly as those of `level`.
  Node operation(size_t level) {
    constexpr size_t kComparisons = 2;
    const std::initializer_list<Words> levels = {
        {"or"},     {"and"}, {"==", "!=", "<", "<=", ">", ">=", "in", "not"},
        {"+", "-"}, {"~"},   {"*", "/", "//", "%"},
        {"**"}};
    if (level == levels.size()) return filtered(signed_term());
    const Nesting nesting(*this);
    if (level == kComparisons && accept("not")) return make(Node::kNot, {}, operation(level));
    Node node = make(Node::kOperators, {}, operation(level + 1));
    while (sees(levels.begin()[level])) {
      std::string symbol = tokens_[at_++].text;
      if (symbol == "not") expect("in"), symbol = "not in";
      node.parts.push_back(make(Node::kNamed, symbol, operation(level + 1)));
    }
    if (level == kComparisons) node.kind = Node::kComparisons;
    return node.parts.size() > 1 ? std::move(node) : std::move(node.parts[0]);
  }

  Node signed_term() {
    const Nesting nesting(*this);
    if (!accept("-")) return with_suffixes(atom());
    return make(Node::kOperators, {}, constant(int64_t{0}), make(Node::kNamed, "-", signed_term()));
  }

  Node filtered(Node node) {
    const Nesting nesting(*this);
    while (sees({"|", "is"})) {
      nesting.deepen();
      const bool is_test = tokens_[at_++].text == "is", is_negated = is_test && accept("not");
      node = make(is_test ? Node::kTest : Node::kFilter, name(), std::move(node));
      if (accept("(")) {
        arguments(node);
      } else if (is_test && (next().kind != Token::kSymbol || sees({"[", "{"})) &&
                 !sees({"and", "or", "else", "if", "is"})) {
        node.parts.push_back(with_suffixes(atom()));
      }
      if (is_negated) node = make(Node::kNot, {}, std::move(node));
    }
    return node;
  }

  void arguments(Node& node) {
    listed(")", [&] {
      require<UnsupportedError>(!sees({"*", "**"}), "line {}: unpacking arguments is not supported",
                                next().line);
      if (!sees({"="}, 1)) return node.parts.push_back(expression());
      node.parts.push_back(make(Node::kNamed, name()));
      expect("=");
      node.parts.back().parts.push_back(expression());
    });
  }

  Node with_suffixes(Node node) {
    const Nesting nesting(*this);
    for (; sees({".", "[", "("}); nesting.deepen()) {
      if (accept("(")) {
        arguments(node = make(Node::kCall, {}, std::move(node)));
      } else if (accept("[")) {
        node = subscripted(std::move(node));
      } else if (expect("."); next().kind == Token::kNumber) {
        node = make(Node::kItem, {}, std::move(node), atom());
      } else {
        node = make(Node::kMember, name(), std::move(node));
      }
    }
    return node;
  }

  Node subscripted(Node whole) {
    const auto bound = [&] { return sees({":", "]"}) ? constant(nullptr) : expression(); };
    Node node = make(Node::kItem, {}, std::move(whole), bound());
    if (accept(":")) {
      node.kind = Node::kSlice;
      node.parts.push_back(bound());
      node.parts.push_back(accept(":") ? bound() : constant(nullptr));
    }
    return expect("]"), node;
  }

  Node atom() {
    if (next().kind == Token::kString) {
      std::string text;
      while (next().kind == Token::kString) text += tokens_[at_++].text;
      return constant(text);
    }
    if (next().kind == Token::kNumber) return number();
    if (sees({"none", "None"})) return ++at_, constant(nullptr);
    if (sees({"true", "True"})) return ++at_, constant(true);
    if (sees({"false", "False"})) return ++at_, constant(false);
    if (accept("(")) {
      Node node = sees({")"}) ? make(Node::kList) : tuple();
      return expect(")"), node;
    }
    if (!sees({"[", "{"})) return make(Node::kVariable, name());
    const bool is_dict = tokens_[at_++].text == "{";
    Node node = make(is_dict ? Node::kDict : Node::kList);
    listed(is_dict ? "}" : "]", [&] {
      node.parts.push_back(expression());
      if (is_dict) expect(":"), node.parts.push_back(expression());
    });
    return node;
  }

  Node number() {
    std::string digits = next().text;
    need(digits.size() < 16, "a shorter number");
    const size_t point = digits.find('.');
    std::erase(digits, '.');
    const int64_t whole = std::stoll(digits);
    ++at_;
    if (point == std::string::npos) return constant(whole);
    return constant(static_cast<double>(whole) / std::pow(10, digits.size() - point));
  }

  std::vector<Token> tokens_;
  size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

Node parse(std::string_view source) { return Parser(source).parse(); }

}  // namespace edgewise::chat
