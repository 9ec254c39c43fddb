#pragma once

#include "chat/parser.h"

namespace edgewise::chat {

/// What a template prints. Its work is limited, so it always ends. Errors name the line.
std::string render(const Node& block, const Dict& variables);

}  // namespace edgewise::chat
