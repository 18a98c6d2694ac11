#include "graph/define/term.h"

#include <algorithm>
#include <cctype>

#include "graph/define/signatures.h"
#include "graph/graph.h"
#include "tensor/error.h"

namespace partita {
namespace {

Term Beside(const TermOrNumber& given, const TermOrNumber& other) {
  const double* number = std::get_if<double>(&given);
  return number == nullptr ? std::get<Term>(given) : std::get<Term>(other).Like(*number);
}

}  // namespace

Term::Term(Graph& body, ValueId value) : body_(&body), value_(value), type_(body.type(value)) {}

int64_t Term::Axis(int64_t axis) const {
  return static_cast<int64_t>(NormalizeAxis(axis, shape().size()));
}

Shape Term::AxesFrom(int64_t first) const {
  Shape axes;
  for (int64_t axis = first; axis < dims(); ++axis) axes.push_back(axis);
  return axes;
}

Term Term::Named(const std::string& name) const {
  for (Node& node : body_->nodes) {
    if (node.outputs[0] == value_) node.name = name;
  }
  return *this;
}

Term Term::Like(double value) const { return Constant(*body_, dtype(), {}, value); }

Term Term::Neutral(Reduction reduction) const {
  const Tensor value({dtype(), {}});
  FillNeutral(reduction, dtype(), value.buffer().get(), 1);
  return {*body_, body_->AddConstant("constant", InMemory(value))};
}

Term Term::Positions(int64_t axis) const {
  return Iota(*body_, Size(axis)).Before(dims() - 1 - Axis(axis));
}

Term Term::Cast(DType to) const {
  return to == dtype() ? *this : Apply("Cast", {*this}, {{"to", static_cast<int64_t>(to)}});
}

Term Term::Widened() const { return IsHalf(dtype()) ? Cast(DType::kFloat32) : *this; }

Term Term::Reshape(const Shape& to) const {
  return to == shape() ? *this : Apply("Reshape", {*this}, {{"shape", to}, {"allowzero", 1}});
}

Term Term::Transpose(const Shape& perm) const {
  return perm == AxesFrom(0) ? *this : Apply("Transpose", {*this}, {{"perm", perm}});
}

Term Term::Transposed() const {
  Shape order = AxesFrom(0);
  if (dims() >= 2) std::iter_swap(order.end() - 2, order.end() - 1);
  return Transpose(order);
}

Term Term::SumTo(const Shape& to) const {
  const int64_t lead = dims() - std::ssize(to);
  Shape axes;
  for (int64_t d = 0; d < dims(); ++d) {
    if (d < lead || to[d - lead] != Size(d)) axes.push_back(d);
  }
  return Reduce("ReduceSum", axes, /*keep=*/false).Reshape(to);
}

Term Term::Expand(const Shape& to) const {
  return to == shape() ? *this : Apply("Expand", {*this}, {{"shape", to}});
}

Term Term::Unsqueeze(const Shape& axes) const {
  return axes.empty() ? *this : Apply("Unsqueeze", {*this}, {{"axes", axes}});
}

Term Term::Squeeze(int64_t axis) const { return Apply("Squeeze", {*this}, {{"axes", axis}}); }

Term Term::Slice(int64_t axis, int64_t start, int64_t end, int64_t step) const {
  if (start == 0 && end >= Size(axis) && step == 1) return *this;
  return Apply("Slice", {*this},
               {{"axes", axis}, {"starts", start}, {"ends", end}, {"steps", step}});
}

Term Term::Pad(int64_t axis, int64_t before, int64_t after, const Term& filler) const {
  const auto filled = [&](int64_t count) {
    Shape block = shape();
    block[Axis(axis)] = count;
    return filler.Expand(block);
  };
  return Concat({filled(before), *this, filled(after)}, axis);
}

Term Term::Before(int64_t inner) const {
  Shape axes;
  for (int64_t i = 0; i < inner; ++i) axes.push_back(dims() + i);
  return Unsqueeze(axes);
}

Term Term::Reduce(std::string_view op, const Shape& axes, bool keep) const {
  return axes.empty() ? *this : Apply(op, {*this}, {{"axes", axes}, {"keepdims", keep ? 1 : 0}});
}

Term Term::Map(std::string_view op) const { return Apply(op, {*this}); }

Terms ApplyAll(Graph& body, std::string_view op, const Terms& inputs,
               const Attributes& attributes) {
  std::string name(op);
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  std::vector<ValueId> values;
  for (const Term& input : inputs) values.push_back(input.value());
  Terms outputs;
  for (const ValueId output : body.AddNode(*FindOp(op), name, values, attributes)) {
    outputs.emplace_back(body, output);
  }
  return outputs;
}

Term Apply(std::string_view op, const Terms& inputs, const Attributes& attributes) {
  return ApplyAll(inputs.front().body(), op, inputs, attributes).front();
}

Term Constant(Graph& body, DType dtype, const Shape& shape, const Attribute& values) {
  const auto tensor = [&](const auto& numbers) {
    if (std::ssize(numbers) != NumElements(shape)) {
      throw InputError("it has {} values for the shape {}", numbers.size(), ToString(shape));
    }
    return InMemory(Tensor::Of({dtype, shape}, numbers));
  };
  const Attributes given = {{"value", values}};
  const bool whole =
      std::holds_alternative<int64_t>(values) || std::holds_alternative<Shape>(values);
  return {body, body.AddConstant("constant", whole ? tensor(IntsAttribute(given, "value"))
                                                   : tensor(FloatsAttribute(given, "value")))};
}

Term Iota(Graph& body, int64_t count) {
  return ApplyAll(body, "Range", {}, {{"start", 0}, {"limit", count}, {"delta", 1}}).front();
}

Term Concat(const Terms& parts, int64_t axis) {
  Terms filled = parts;
  std::erase_if(filled, [&](const Term& part) { return part.Size(axis) == 0; });
  if (filled.size() > 1) return Apply("Concat", filled, {{"axis", axis}});
  return filled.empty() ? parts.front() : filled.front();
}

Term Binary(std::string_view op, const TermOrNumber& a, const TermOrNumber& b) {
  return Apply(op, {Beside(a, b), Beside(b, a)});
}

Term Where(const Term& condition, const TermOrNumber& a, const TermOrNumber& b) {
  return Apply("Where", {condition, Beside(a, b), Beside(b, a)});
}

const Term& Call::operator[](size_t input) const {
  if (!Has(input)) throw InputError("its input {} is left out", input);
  return *inputs[input];
}

Terms Call::All() const {
  Terms all;
  for (size_t i = 0; i < inputs.size(); ++i) all.push_back((*this)[i]);
  return all;
}

Term Backward::SeedOrZeros(size_t output) const {
  const std::optional<Term>& seed = seeds[output];
  return seed ? *seed : outputs[output].Zeros();
}

DType DTypeAttribute(const Attributes& attributes, std::string_view name, DType fallback) {
  const int64_t number = IntAttribute(attributes, name, 0);
  const std::optional<DType> dtype = number == 0 ? fallback : DTypeFromNumber(number);
  if (!dtype)
    throw InputError("\"{}\" is ONNX's type number {}; Partita has {}", name, number, kDTypesText);
  return *dtype;
}

}  // namespace partita
