// Dimensions that exporters name by a formula, such as "past_length + length".
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace partita {

// The value of a formula of names, whole numbers, + - * / //, brackets and floor(). Division rounds
// down. Nothing if the text is no such formula, or if `size_of` lacks one of its names; it is asked
// for all of them even so.
std::optional<int64_t> EvaluateDimension(
    std::string_view formula,
    const std::function<std::optional<int64_t>(const std::string& name)>& size_of);

}  // namespace partita
