#include "tensor/text.h"

#include <fmt/core.h>

#include <cctype>

namespace partita {

std::string Printable(std::string_view text) {
  std::string printable;
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (code >= 0x80 || std::iscntrl(code) == 0) {
      printable += c;
    } else {
      printable += c == '\n' ? "\\n" : fmt::format("\\x{:02x}", code);
    }
  }
  return printable;
}

}  // namespace partita
