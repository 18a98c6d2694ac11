#include "graph/attributes.h"

#include <type_traits>

#include "graph/error.h"

namespace partita {
namespace {

template <typename T>
T Get(const Attributes& attributes, std::string_view name, const std::optional<T>& fallback,
      std::string_view expected) {
  const auto found = attributes.find(name);
  if (found == attributes.end()) {
    if (!fallback) throw InputError("it needs \"{}\"", name);
    return *fallback;
  }
  if (const T* value = std::get_if<T>(&found->second)) return *value;
  // In ONNX text, `alpha = 2` is an integer.
  if constexpr (std::is_same_v<T, double>) {
    if (const auto* whole = std::get_if<int64_t>(&found->second)) return static_cast<T>(*whole);
  }
  throw InputError("\"{}\" must be {}", name, expected);
}

}  // namespace

int64_t IntAttribute(const Attributes& attributes, std::string_view name,
                     std::optional<int64_t> fallback) {
  return Get(attributes, name, fallback, "an integer");
}

double FloatAttribute(const Attributes& attributes, std::string_view name,
                      std::optional<double> fallback) {
  return Get(attributes, name, fallback, "a number");
}

std::string TextAttribute(const Attributes& attributes, std::string_view name,
                          const std::optional<std::string>& fallback) {
  return Get(attributes, name, fallback, "a string");
}

std::vector<int64_t> IntsAttribute(const Attributes& attributes, std::string_view name,
                                   const std::optional<std::vector<int64_t>>& fallback) {
  return Get(attributes, name, fallback, "a list of integers");
}

}  // namespace partita
