// The tokens of ONNX's text syntax: names, numbers, strings and punctuation.
#pragma once

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace partita {

// Every failure is an InputError with the path, line and column.
class TextScanner : private google::protobuf::io::ErrorCollector {
 public:
  TextScanner(const std::string& text, std::string path);

  bool At(std::string_view token) { return tokens_.current().text == token; }
  bool AtEnd() { return Is(Tokenizer::TYPE_END); }
  bool AtString() { return Is(Tokenizer::TYPE_STRING); }
  bool AtName() { return Is(Tokenizer::TYPE_IDENTIFIER) || AtString(); }
  bool AtInteger() { return Is(Tokenizer::TYPE_INTEGER); }
  const std::string& Peek() { return tokens_.current().text; }

  bool Accept(std::string_view token);
  void Expect(std::string_view token);
  std::string Name();  // An identifier or a string.
  // A number, with its sign, as it is written.
  std::string Number();
  int64_t Integer() { return Convert<int64_t>(Number()); }
  template <typename T>
  T Convert(const std::string& number);

  // Calls `item` for each comma-separated item between `open` and `close`.
  void List(std::string_view open, std::string_view close, const std::function<void()>& item);
  // Steps over a bracketed stretch, whatever it holds.
  void SkipBrackets(std::string_view open, std::string_view close);

  [[noreturn]] void Fail(std::string_view expected);

 private:
  using Tokenizer = google::protobuf::io::Tokenizer;

  bool Is(Tokenizer::TokenType type) { return tokens_.current().type == type; }
  void AddError(int line, int column, const std::string& message) override;
  void Next();

  std::string path_;
  std::string error_;
  google::protobuf::io::ArrayInputStream stream_;
  Tokenizer tokens_;
};

}  // namespace partita
