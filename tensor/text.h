// Users' names in logs and messages.
#pragma once

#include <string>
#include <string_view>

namespace partita {

// Writes each control character as an escape, such as \n or \x1b. A name can then neither begin a
// line of its own nor give a terminal commands.
std::string Printable(std::string_view text);

}  // namespace partita
