// The named settings of a node: ONNX's attributes, and its inputs that only configure it.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace partita {

class Graph;
using Body = std::shared_ptr<const Graph>;  // The graph inside a loop or a branch.

using Attribute =
    std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>, Body>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

// Each throws InputError if the attribute has another type, or is missing and has no fallback.
int64_t IntAttribute(const Attributes& attributes, std::string_view name,
                     std::optional<int64_t> fallback = std::nullopt);
double FloatAttribute(const Attributes& attributes, std::string_view name,
                      std::optional<double> fallback = std::nullopt);
std::string TextAttribute(const Attributes& attributes, std::string_view name,
                          const std::optional<std::string>& fallback = std::nullopt);
std::vector<int64_t> IntsAttribute(
    const Attributes& attributes, std::string_view name,
    const std::optional<std::vector<int64_t>>& fallback = std::nullopt);
std::vector<double> FloatsAttribute(
    const Attributes& attributes, std::string_view name,
    const std::optional<std::vector<double>>& fallback = std::nullopt);
const Graph& BodyAttribute(const Attributes& attributes, std::string_view name);

// The first choice is the default.
std::string ChoiceAttribute(const Attributes& attributes, std::string_view name,
                            std::initializer_list<std::string_view> choices);

std::string ToString(const Attributes& attributes);  // "axes=[0, 1], keepdims=1"

}  // namespace partita
