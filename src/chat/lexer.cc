#include "chat/lexer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "chat/text.h"
#include "tokenizer/unicode.h"

namespace edgewise::chat {
namespace {

constexpr std::string_view kDigits = "0123456789", kSpaces = " \t\n\v\f";
constexpr std::string_view kLetters =
    "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
constexpr size_t kNowhere = std::string_view::npos;

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> read() && {
    while (!rest_.empty()) {
      read_text();
      if (!rest_.empty()) read_tag();
    }
    add(Token::kEnd, "");
    return std::move(tokens_);
  }

 private:
  void add(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) starts_line_ = taken.ends_with('\n');
    return taken;
  }

  bool accept(std::string_view text) {
    return rest_.starts_with(text) && !take(text.size()).empty();
  }

  void check(bool condition, std::string_view problem) const {
    require(condition, "line {}: {}", line_, problem);
  }

  void read_text() {
    size_t end = rest_.find('{');
    while (end != kNowhere && rest_.substr(end + 1, 1).find_first_of("{%#") != 0)
      end = rest_.find('{', end + 1);
    const bool starts_line = starts_line_;
    std::string_view text = take(end);
    if (strips_next_) text = stripped(text, Ends::kLeft);
    const std::string_view sign = rest_.substr(std::min<size_t>(rest_.size(), 2), 1);
    if (sign == "-") {
      text = stripped(text, Ends::kRight);
    } else if (sign != "+" && !rest_.empty() && !rest_.starts_with("{{")) {
      const size_t line = text.rfind('\n') + 1;
      if ((line > 0 || starts_line) && stripped(text.substr(line), Ends::kLeft).empty())
        text = text.substr(0, line);
    }
    if (!text.empty()) add(Token::kText, text);
  }

  void read_tag() {
    const std::string_view start = take(2);
    const std::string end = start == "{{" ? "}}" : std::string{start[1], '}'};
    if (!accept("-")) accept("+");
    if (start == "{#") {
      const size_t at = rest_.find(end);
      check(at != kNowhere, "a comment does not end");
      take(at > 0 && (rest_[at - 1] == '-' || rest_[at - 1] == '+') ? at - 1 : at);
    } else {
      add(Token::kSymbol, start);
      read_code(end);
      add(Token::kSymbol, end);
    }
    strips_next_ = accept("-");
    const bool keeps_line = accept("+") || end == "}}";
    take(2);
    if (!keeps_line) accept("\n");
  }

  void read_code(const std::string& end) {
    for (int open = 0;;) {
      take(rest_.find_first_not_of(kSpaces));
      check(!rest_.empty(), "a tag does not end");
      if (open <= 0 && (rest_.starts_with(end) || rest_.starts_with('-' + end) ||
                        rest_.starts_with('+' + end))) {
        return;
      }
      const char first = rest_[0];
      if (first == '"' || first == '\'') {
        add(Token::kString, read_string());
      } else if (kDigits.find(first) != kNowhere) {
        size_t size = std::min(rest_.find_first_not_of(kDigits), rest_.size());
        if (rest_.substr(size).starts_with('.') && rest_.find_first_of(kDigits, size) == size + 1)
          size = rest_.find_first_not_of(kDigits, size + 1);
        add(Token::kNumber, take(size));
      } else if (kLetters.find(first) != kNowhere) {
        add(Token::kName, take(rest_.find_first_not_of(kLetters)));
      } else {
        constexpr std::array<std::string_view, 6> kPairs = {"==", "!=", "<=", ">=", "//", "**"};
        open += static_cast<int>(first == '{') - static_cast<int>(first == '}');
        add(Token::kSymbol, take(std::ranges::count(kPairs, rest_.substr(0, 2)) > 0
                                     ? 2
                                     : tokenizer::first_character(rest_).size()));
      }
    }
  }

  std::string read_string() {
    const std::string_view quote = take(1);
    std::string text;
    while (!accept(quote)) {
      check(rest_.size() > 1, "a string does not end");
      text += accept("\\") ? read_escape() : std::string(take(1));
    }
    return text;
  }

  std::string read_escape() {
    constexpr std::string_view kEscapes = "\\'\"abfnrtv", kMeanings = "\\'\"\a\b\f\n\r\t\v";
    if (accept("\n")) return {};
    if (const size_t at = kEscapes.find(rest_[0]); at != kNowhere)
      return take(1), std::string(1, kMeanings[at]);
    const size_t width = std::string_view("xuU").find(rest_[0]);
    check(kDigits.substr(0, 8).find(rest_[0]) == kNowhere, "octal escapes are not supported");
    if (width == kNowhere) return "\\";
    const std::string_view digits = take(1 + (2 << width)).substr(1);
    uint32_t code = 0;
    check(std::from_chars(digits.begin(), digits.end(), code, 16).ptr == digits.end() &&
              code <= 0x10ffff && code >> 11 != 0x1b,
          "an escape is no character");
    return tokenizer::encoded(code);
  }

  std::string_view rest_;
  std::vector<Token> tokens_;
  int line_ = 1;
  bool starts_line_ = true, strips_next_ = false;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  require(tokenizer::valid_length(source) == source.size(), "it is not UTF-8");
  std::string text = fmt::to_string(fmt::join(split(source, "\r\n"), "\n"));
  std::ranges::replace(text, '\r', '\n');
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).read();
}

}  // namespace edgewise::chat
