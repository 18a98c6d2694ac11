// The errors that a user can mend. The command exits with status 2 on these, and 1 on any other.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace partita {

// A model, file, option or value that Partita cannot accept.
class InputError : public std::runtime_error {
 public:
  template <typename... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// A strategy that cannot be planned.
class StrategyError : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace partita
