// The language in which operators are written as compositions of others.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/attributes.h"
#include "tensor/reduction.h"
#include "tensor/shape.h"

namespace partita {

using ValueId = size_t;

// A value of the graph that is being written. Methods that change nothing add no node, and axes may
// count from the back.
class Term {
 public:
  Term(Graph& body, ValueId value);

  Graph& body() const { return *body_; }
  ValueId value() const { return value_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t dims() const { return std::ssize(type_.shape); }
  int64_t Axis(int64_t axis) const;  // Counted from the front.
  int64_t Size(int64_t axis) const { return type_.shape[Axis(axis)]; }
  Shape AxesFrom(int64_t first) const;

  // Names the part that computes this term. By default, a part is named after its operator.
  Term Named(const std::string& name) const;

  // Scalars of this term's dtype.
  Term Like(double value) const;
  Term Neutral(Reduction reduction) const;
  Term Zeros() const { return Like(0).Expand(shape()); }
  // 0, 1, 2... along an axis, in int64, shaped to broadcast against this term.
  Term Positions(int64_t axis) const;

  Term Cast(DType to) const;
  Term Widened() const;  // float32 for a 16-bit float.

  // Real numbers have these too.
  Term Real() const { return IsComplex(dtype()) ? Map("Real") : *this; }
  Term Imag() const { return IsComplex(dtype()) ? Map("Imag") : Zeros(); }
  Term Conj() const { return IsComplex(dtype()) ? Map("Conj") : *this; }

  Term Reshape(const Shape& to) const;
  Term Transpose(const Shape& perm) const;
  Term Transposed() const;  // In its last two dimensions.
  Term Expand(const Shape& to) const;
  Term SumTo(const Shape& to) const;  // The reverse of a broadcast from that shape.
  Term Unsqueeze(const Shape& axes) const;
  Term Squeeze(int64_t axis) const;
  Term Slice(int64_t axis, int64_t start, int64_t end, int64_t step = 1) const;
  Term Pad(int64_t axis, int64_t before, int64_t after, const Term& filler) const;
  // Appends `inner` dimensions of size 1.
  Term Before(int64_t inner) const;
  // With an empty list of axes, it returns the term as it is.
  Term Reduce(std::string_view op, const Shape& axes, bool keep = true) const;
  Term Map(std::string_view op) const;

 private:
  Graph* body_;
  ValueId value_;
  TensorType type_;
};

using Terms = std::vector<Term>;

Terms ApplyAll(Graph& body, std::string_view op, const Terms& inputs, const Attributes& attributes);
Term Apply(std::string_view op, const Terms& inputs, const Attributes& attributes = {});
Term Constant(Graph& body, DType dtype, const Shape& shape, const Attribute& values);
Term Iota(Graph& body, int64_t count);
Term Concat(const Terms& parts, int64_t axis);

// A number takes the dtype of the term beside it.
using TermOrNumber = std::variant<Term, double>;
Term Binary(std::string_view op, const TermOrNumber& a, const TermOrNumber& b);
Term Where(const Term& condition, const TermOrNumber& a, const TermOrNumber& b);

inline Term operator+(const TermOrNumber& a, const TermOrNumber& b) { return Binary("Add", a, b); }
inline Term operator-(const TermOrNumber& a, const TermOrNumber& b) { return Binary("Sub", a, b); }
inline Term operator*(const TermOrNumber& a, const TermOrNumber& b) { return Binary("Mul", a, b); }
inline Term operator/(const TermOrNumber& a, const TermOrNumber& b) { return Binary("Div", a, b); }
inline Term Less(const TermOrNumber& a, const TermOrNumber& b) { return Binary("Less", a, b); }
inline Term Equal(const TermOrNumber& a, const TermOrNumber& b) { return Binary("Equal", a, b); }
inline Term Max(const TermOrNumber& a, const TermOrNumber& b) { return Binary("Max", a, b); }
inline Term Min(const TermOrNumber& a, const TermOrNumber& b) { return Binary("Min", a, b); }

// What an expansion is given.
struct Call {
  Graph& body;
  std::vector<std::optional<Term>> inputs;  // An optional input that is left out keeps its place.
  const Attributes& attributes;

  bool Has(size_t input) const { return input < inputs.size() && inputs[input]; }
  const Term& operator[](size_t input) const;
  std::optional<Term> Maybe(size_t input) const {
    return Has(input) ? inputs[input] : std::nullopt;
  }
  Terms All() const;

  int64_t Int(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const {
    return IntAttribute(attributes, name, fallback);
  }
  bool Flag(std::string_view name, bool fallback = false) const {
    return Int(name, fallback ? 1 : 0) != 0;
  }
  double Float(std::string_view name, std::optional<double> fallback = std::nullopt) const {
    return FloatAttribute(attributes, name, fallback);
  }
  Shape Ints(std::string_view name, const std::optional<Shape>& fallback = std::nullopt) const {
    return IntsAttribute(attributes, name, fallback);
  }
  // The first choice is the default.
  std::string Choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
    return ChoiceAttribute(attributes, name, choices);
  }
};

// What a gradient is given: the call, its outputs, and the loss's gradient by each of those that
// the loss depends on.
struct Backward : Call {
  Terms outputs;
  std::vector<std::optional<Term>> seeds;
  std::vector<bool> wanted;  // For each input. Gradients by the others are dropped.

  const Term& y() const { return outputs[0]; }
  const Term& dy() const { return seeds[0].value(); }
  Term SeedOrZeros(size_t output) const;
};

// The loss's gradient by each input. An entry that is empty or missing means zero. One that is
// larger than its input is summed over the dimensions along which that input was broadcast. As in
// JAX, the gradient by x + iy is d/dx - i d/dy, so analytic functions keep their real formulas.
using Gradients = std::vector<std::optional<Term>>;

// The dtype whose ONNX number an attribute has. Without it, or with 0, the fallback.
DType DTypeAttribute(const Attributes& attributes, std::string_view name, DType fallback);

}  // namespace partita
