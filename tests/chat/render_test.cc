#include "chat/render.h"

#include <gtest/gtest.h>

#include "support/dice.h"

namespace edgewise::testing {
namespace {

constexpr std::string_view kTemplate =
    R"({%- macro f(x, y='\u00e9') %}{{ x ~ y | upper }}{% endmacro %}
{% set n = namespace(k=[1, 2.5]) %}{# a comment -#}
{% for m in messages[::-1] if m.role is defined %}{% set n.k = n.k + [loop.index0 % 2] %}
{{ f(m['role']).split('É')[0] | trim | indent(2) }}{% if not m.x in 'ab' %}{% break %}{% endif %}
{% else %}-{% endfor %}{{ {'a': n.k[1:] | map('int') | list} | tojson(indent=none) * 2 }})";

TEST(ChatTemplates, GiveATextOrAnErrorWhateverIsChangedInThem) {
  const chat::Dict variables = {{"messages", chat::List{chat::Dict{{"role", "user"}, {"x", "a"}}}}};
  ASSERT_EQ(chat::render(chat::parse(kTemplate), variables), R"(user{"a": [2, 0]}{"a": [2, 0]})");
  Dice dice(1);
  int texts = 0, errors = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string source(kTemplate);
    const size_t from = dice.index(source.size()), to = dice.index(source.size());
    source.replace(to, dice.index(6), kTemplate.substr(from, dice.index(6)));
    if (dice.one_in(8)) source.resize(dice.index(source.size()));
    try {
      chat::render(chat::parse(source), variables);
      ++texts;
    } catch (const Error&) {
      ++errors;
    }
  }
  EXPECT_GT(texts, 200);
  EXPECT_GT(errors, 200);
}

}  // namespace
}  // namespace edgewise::testing
