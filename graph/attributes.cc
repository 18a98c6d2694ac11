#include "graph/attributes.h"

#include <fmt/ranges.h>

#include <fmt/format.h>

#include <algorithm>
#include <type_traits>

#include "tensor/error.h"

namespace partita {
namespace {

// A setting that was a tensor is a list, and in ONNX text `alpha = 2` is an integer. So one number
// is as good as a list of one, and integers as good as floats.
template <typename Number>
std::optional<std::vector<Number>> NumbersIn(const Attribute& attribute) {
  return std::visit(
      []<typename T>(const T& value) -> std::optional<std::vector<Number>> {
        if constexpr (std::is_same_v<T, int64_t> || std::is_same_v<T, Number>) {
          return std::vector{static_cast<Number>(value)};
        } else if constexpr (std::is_same_v<T, std::vector<int64_t>> ||
                             std::is_same_v<T, std::vector<Number>>) {
          return std::vector<Number>(value.begin(), value.end());
        }
        return std::nullopt;
      },
      attribute);
}

template <typename T>
T Get(const Attributes& attributes, std::string_view name, const std::optional<T>& fallback,
      std::string_view expected) {
  const auto found = attributes.find(name);
  if (found == attributes.end()) {
    if (!fallback) throw InputError("it needs \"{}\"", name);
    return *fallback;
  }
  if constexpr (std::is_same_v<T, std::string>) {
    if (const T* text = std::get_if<T>(&found->second)) return *text;
  } else if constexpr (std::is_arithmetic_v<T>) {
    const auto numbers = NumbersIn<T>(found->second);
    if (numbers && numbers->size() == 1) return numbers->front();
  } else if (const auto numbers = NumbersIn<typename T::value_type>(found->second)) {
    return *numbers;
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

std::vector<double> FloatsAttribute(const Attributes& attributes, std::string_view name,
                                    const std::optional<std::vector<double>>& fallback) {
  return Get(attributes, name, fallback, "a list of numbers");
}

const Graph& BodyAttribute(const Attributes& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  const Body* body = found == attributes.end() ? nullptr : std::get_if<Body>(&found->second);
  if (body == nullptr) throw InputError("it needs the graph \"{}\"", name);
  return **body;
}

std::string ChoiceAttribute(const Attributes& attributes, std::string_view name,
                            std::initializer_list<std::string_view> choices) {
  std::string choice = TextAttribute(attributes, name, "");
  if (choice.empty()) choice = *choices.begin();
  if (std::ranges::count(choices, choice) > 0) return choice;
  throw InputError(R"("{}" is "{}", but must be one of {})", name, choice,
                   fmt::join(choices, ", "));
}

std::string ToString(const Attributes& attributes) {
  std::vector<std::string> items;
  const auto text = []<typename T>(const T& value) -> std::string {
    if constexpr (std::is_same_v<T, Body>) {
      return "a graph";
    } else {
      return fmt::format("{}", value);
    }
  };
  for (const auto& [name, value] : attributes)
    items.push_back(name + "=" + std::visit(text, value));
  return fmt::format("{}", fmt::join(items, ", "));
}

}  // namespace partita
