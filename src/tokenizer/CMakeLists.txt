edgewise_library(tokenizer USES edgewise_base PRIVATELY_USES deps::json deps::pcre2 deps::utf8proc)
