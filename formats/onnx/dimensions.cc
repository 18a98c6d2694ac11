#include "formats/onnx/dimensions.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "tensor/shape.h"

namespace partita {
namespace {

using SizeOfName = std::function<std::optional<int64_t>(const std::string& name)>;

// Recursive descent. A NaN stands for a value that is not known, or for a fault.
class Formula {
 public:
  Formula(std::string_view text, const SizeOfName& size_of) : rest_(text), size_of_(size_of) {}

  double Evaluate() {
    const double value = Sum();
    return Take("") && rest_.empty() ? std::floor(value) : kUnknown;
  }

 private:
  static constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

  bool Take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  double Sum() {
    for (double value = Product();;) {
      const bool adds = Take("+");
      if (!adds && !Take("-")) return value;
      value += adds ? Product() : -Product();
    }
  }

  double Product() {
    for (double value = Operand();;) {
      if (Take("*")) {
        value *= Operand();
      } else if (Take("//")) {
        value = std::floor(value / Operand());
      } else if (Take("/")) {
        value /= Operand();
      } else {
        return value;
      }
    }
  }

  double Operand() {
    if (Take("floor(")) return std::floor(Bracketed());
    if (Take("(")) return Bracketed();
    const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, in_word));
    rest_.remove_prefix(word.size());
    if (word.empty()) return kUnknown;
    if (word.find_first_not_of("0123456789") == std::string::npos)
      return std::strtod(word.c_str(), nullptr);
    const std::optional<int64_t> size = size_of_(word);
    return size ? static_cast<double>(*size) : kUnknown;
  }

  double Bracketed() {
    const double value = Sum();
    return Take(")") ? value : kUnknown;
  }

  std::string_view rest_;
  const SizeOfName& size_of_;
};

}  // namespace

std::optional<int64_t> EvaluateDimension(std::string_view formula, const SizeOfName& size_of) {
  constexpr size_t kLongest = 1000;  // This bounds the depth of brackets too.
  if (formula.size() > kLongest) return std::nullopt;
  const double value = Formula(formula, size_of).Evaluate();
  if (value >= 0 && value <= kMaxElements) return static_cast<int64_t>(value);
  return std::nullopt;
}

}  // namespace partita
