#include "formats/onnx/text_scanner.h"

#include <charconv>
#include <utility>

#include "tensor/error.h"

namespace partita {

TextScanner::TextScanner(const std::string& text, std::string path)
    : path_(std::move(path)),
      stream_(text.data(), static_cast<int>(text.size())),
      tokens_(&stream_, this) {
  tokens_.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  tokens_.set_allow_multiline_strings(true);
  Next();
}

void TextScanner::AddError(int line, int column, const std::string& message) {
  if (error_.empty()) error_ = fmt::format("{}:{}:{}: {}", path_, line + 1, column + 1, message);
}

void TextScanner::Next() {
  tokens_.Next();
  if (!error_.empty()) throw InputError("{}", error_);
}

void TextScanner::Fail(std::string_view expected) {
  const Tokenizer::Token& token = tokens_.current();
  throw InputError("{}:{}:{}: expected {} but {}", path_, token.line + 1, token.column + 1,
                   expected, AtEnd() ? "the file ends" : fmt::format("found '{:.40}'", token.text));
}

bool TextScanner::Accept(std::string_view token) {
  if (!At(token)) return false;
  Next();
  return true;
}

void TextScanner::Expect(std::string_view token) {
  if (!Accept(token)) Fail(fmt::format("'{}'", token));
}

std::string TextScanner::Name() {
  if (!AtName()) Fail("a name");
  std::string name = Peek();
  if (AtString()) Tokenizer::ParseString(Peek(), &name);
  Next();
  return name;
}

std::string TextScanner::Number() {
  std::string number = Accept("-") ? "-" : "";
  if (!AtInteger() && !Is(Tokenizer::TYPE_FLOAT) && !At("inf") && !At("nan")) Fail("a number");
  number += Peek();
  Next();
  return number;
}

template <typename T>
T TextScanner::Convert(const std::string& number) {
  T value{};
  const char* end = number.data() + number.size();
  const std::from_chars_result result = std::from_chars(number.data(), end, value);
  if (result.ec != std::errc() || result.ptr != end) {
    throw InputError("{}:{}: {} is not a value of the type that is needed there", path_,
                     tokens_.previous().line + 1, number);
  }
  return value;
}

template int64_t TextScanner::Convert(const std::string&);
template uint64_t TextScanner::Convert(const std::string&);
template int32_t TextScanner::Convert(const std::string&);
template double TextScanner::Convert(const std::string&);

void TextScanner::List(std::string_view open, std::string_view close,
                       const std::function<void()>& item) {
  Expect(open);
  while (!Accept(close)) {
    item();
    if (!Accept(",") && !At(close)) Fail(fmt::format("',' or '{}'", close));
  }
}

void TextScanner::SkipBrackets(std::string_view open, std::string_view close) {
  Expect(open);
  for (int depth = 1; depth > 0; Next()) {
    if (AtEnd()) Fail(fmt::format("'{}'", close));
    if (At(open)) ++depth;
    if (At(close)) --depth;
  }
}

}  // namespace partita
