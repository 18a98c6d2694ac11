#include "graph/ops/custom_rule.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <map>
#include <optional>
#include <sstream>
#include <string_view>

#include "tensor/error.h"

namespace partita {
namespace {

using Words = std::vector<std::string>;

Words Split(std::string_view text, std::string_view separator) {
  Words parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  parts.emplace_back(text);
  return parts;
}

// Separated by spaces or commas.
Words WordsOf(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

std::vector<Words> OperandsOf(const std::string& text) {
  std::vector<Words> operands;
  for (const std::string& operand : Split(text, ",")) operands.push_back(WordsOf(operand));
  return operands;
}

class RuleReader {
 public:
  RuleReader(const Types& inputs, const std::string& text) : inputs_(inputs), text_(text) {}

  Signature Read(const std::string& outputs) && {
    if (WordsOf(text_).empty()) return Uncut(outputs);
    const Words clauses = Split(text_, ";");
    const Words sides = Split(clauses[0], "->");
    if (sides.size() != 2 || text_.find_first_of("()[].") != std::string::npos) {
      Fail(R"(must have the form "m k, k n -> m n")");
    }
    rule_.inputs = Bind("input", OperandsOf(sides[0]), inputs_);
    const size_t in_inputs = rule_.factors.size();
    const std::vector<Words> results = OperandsOf(sides[1]);
    const Types types = outputs.empty() ? Implied(results) : Declared(outputs);
    rule_.outputs = Bind("output", results, types);
    for (size_t c = 1; c < clauses.size(); ++c) ReadClause(WordsOf(clauses[c]));
    for (const auto& [name, factor] : named_) {
      rule_.factors[factor].kind = factor < in_inputs ? KindOf(name, factor) : Factor::Kind::kWhole;
    }
    return {types, rule_};
  }

 private:
  template <typename... Args>
  [[noreturn]] void Fail(fmt::format_string<Args...> format, Args&&... args) const {
    throw InputError("the sharding rule \"{}\" {}", text_,
                     fmt::format(format, std::forward<Args>(args)...));
  }

  Signature Uncut(const std::string& outputs) {
    if (outputs.empty()) throw InputError(R"(it needs "outputs" or a "sharding_rule")");
    const auto bind = [&](const Types& types) {
      std::vector<Words> operands;
      for (const TensorType& type : types) operands.emplace_back(type.shape.size(), "_");
      return Bind("", operands, types);
    };
    const Types types = Declared(outputs);
    rule_.inputs = bind(inputs_);
    rule_.outputs = bind(types);
    return {types, rule_};
  }

  std::vector<FactorMap> Bind(const char* side, const std::vector<Words>& operands,
                              const Types& types) {
    if (operands.size() != types.size()) {
      Fail("has {} {}s, but the operator has {}", operands.size(), side, types.size());
    }
    std::vector<FactorMap> maps(types.size());
    for (size_t i = 0; i < types.size(); ++i) {
      const Shape& shape = types[i].shape;
      if (operands[i].size() != shape.size()) {
        Fail("names {} dimensions of {} {}, which is {}; name each, with spaces between",
             operands[i].size(), side, i, ToString(types[i]));
      }
      for (size_t d = 0; d < shape.size(); ++d) {
        const std::string& name = operands[i][d];
        if (name != "_") named_.try_emplace(name, rule_.factors.size());
        const size_t factor = name == "_" ? rule_.factors.size() : named_[name];
        if (factor == rule_.factors.size()) rule_.AddFactor(shape[d], Factor::Kind::kWhole);
        if (rule_.factors[factor].size != shape[d]) {
          Fail("makes {} both {} and, in {} {}, {}", name, rule_.factors[factor].size, side, i,
               shape[d]);
        }
        maps[i].emplace_back(factor);
      }
    }
    return maps;
  }

  Shape ShapeOf(const Words& sizes) const {
    Shape shape;
    for (const std::string& size : sizes) {
      const char* end = size.data() + size.size();
      const std::from_chars_result number = std::from_chars(size.data(), end, shape.emplace_back());
      if (number.ec == std::errc() && number.ptr == end) continue;
      if (!named_.contains(size)) {
        throw InputError(
            R"(no input gives "{}" a size; write it as a number in "outputs", as in "float32[m,3]")",
            size);
      }
      shape.back() = rule_.factors[named_.at(size)].size;
    }
    CheckShape(shape);
    return shape;
  }

  Types Implied(const std::vector<Words>& results) const {
    Types types;
    for (const Words& sizes : results) types.push_back({inputs_[0].dtype, ShapeOf(sizes)});
    return types;
  }

  Types Declared(const std::string& outputs) const {
    const auto malformed = [&] {
      return InputError(R"(outputs "{}" must have the form "float32[m,n], int64[3]")", outputs);
    };
    const Words entries = Split(outputs, "]");
    if (entries.size() == 1 || !WordsOf(entries.back()).empty()) throw malformed();
    Types types;
    for (size_t i = 0; i + 1 < entries.size(); ++i) {
      const Words parts = Split(entries[i], "[");
      const Words name = WordsOf(parts[0]);
      if (parts.size() != 2 || name.size() != 1) throw malformed();
      types.push_back({DTypeNamed(name[0]), ShapeOf(WordsOf(parts[1]))});
    }
    return types;
  }

  void ReadClause(const Words& words) {
    if (words.empty()) return;
    if (words.size() == 1 || (words[0] != "whole" && !ReductionNamed(words[0]))) {
      Fail(R"(has a clause that is not "whole", "sum", "max", "min" or "product" and a factor)");
    }
    for (size_t i = 1; i < words.size(); ++i) {
      if (!named_.contains(words[i])) Fail("has no factor {}", words[i]);
      if (!clauses_.emplace(words[i], words[0]).second) Fail("has two clauses for {}", words[i]);
    }
  }

  static std::optional<Reduction> ReductionNamed(const std::string& name) {
    for (const Reduction r :
         {Reduction::kSum, Reduction::kMax, Reduction::kMin, Reduction::kProduct}) {
      if (Name(r) == name) return r;
    }
    return std::nullopt;
  }

  Factor::Kind KindOf(const std::string& name, size_t factor) {
    const std::string clause = clauses_[name];
    if (clause == "whole") return Factor::Kind::kWhole;
    const auto uses = [&](const FactorMap& map) { return std::ranges::count(map, factor); };
    if (std::ranges::any_of(rule_.inputs, [&](const auto& map) { return uses(map) > 1; }) ||
        std::ranges::any_of(rule_.outputs, [&](const auto& map) { return uses(map) > 1; })) {
      Fail(R"(has {0} twice in one operand, where it cannot be cut; add "; whole {0}")", name);
    }
    if (std::ranges::all_of(rule_.outputs, uses)) {
      if (!clause.empty()) Fail("reduces {}, but every output has it", name);
      return Factor::Kind::kParallel;
    }
    if (clause.empty() && std::ranges::any_of(rule_.outputs, uses)) {
      Fail(R"(has {0} in only some outputs; add "; sum {0}" if the others sum over it, or else )"
           R"("; whole {0}")",
           name);
    }
    const Reduction reduction = ReductionNamed(clause).value_or(Reduction::kSum);
    if (std::exchange(reduces_, true) && reduction != rule_.reduction) {
      Fail("has both a {} and a {}; leave the factors of one of them whole", Name(rule_.reduction),
           Name(reduction));
    }
    rule_.reduction = reduction;
    return Factor::Kind::kReduced;
  }

  const Types& inputs_;
  const std::string& text_;
  ShardingRule rule_;
  std::map<std::string, size_t> named_;
  std::map<std::string, std::string> clauses_;
  bool reduces_ = false;
};

}  // namespace

Signature CustomSignature(const Types& inputs, const std::string& rule,
                          const std::string& outputs) {
  return RuleReader(inputs, rule).Read(outputs);
}

}  // namespace partita
