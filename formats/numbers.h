// Numbers as users type them in settings.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>

#include "tensor/error.h"

namespace partita {

template <typename T>
T ParseNumber(const std::string& text, T low, T high) {
  T value{};
  const char* end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, value);
  if (result.ec == std::errc() && result.ptr == end && value >= low && value <= high) return value;
  throw InputError("\"{}\" is not a number from {} to {}", text, low, high);
}

// "2GiB", "1.5 GB", "512M" (as MiB) or a number of bytes. `setting` is for the message.
int64_t ParseBytes(const std::string& setting, const std::string& text);

}  // namespace partita
