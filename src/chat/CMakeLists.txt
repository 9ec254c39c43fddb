edgewise_library(chat USES edgewise_tokenizer PRIVATELY_USES deps::json deps::utf8proc)
