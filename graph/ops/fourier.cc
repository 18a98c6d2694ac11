// The Fourier transform along "axis", times "scale". Real numbers give the first half of their
// spectrum, and with "real_length" such a half gives so many real numbers.
//
// The kernel needs its axis whole, so the planner transposes between the axes of a transform in
// several dimensions. Lengths that do not suit the kernel are written as transforms that do.
#include <bit>
#include <cmath>
#include <numbers>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

constexpr int64_t kLongestLine = 1 << 14;  // A few such lines fit the second-level cache.
constexpr int64_t kLargestRadix = 61;      // The kernel's time grows with each prime factor.

int64_t LengthOf(const Shape& shape, const Attributes& attributes) {
  const int64_t real = IntAttribute(attributes, "real_length", 0);
  return real > 0 ? real : shape[IntAttribute(attributes, "axis")];
}

Signature InferFourier(const Types& inputs, Attributes& attributes) {
  const DType dtype = CommonDType(inputs, IsInexact);
  const Shape& shape = inputs[0].shape;
  const auto axis =
      static_cast<int64_t>(NormalizeAxis(IntAttribute(attributes, "axis", -1), shape.size()));
  attributes["axis"] = axis;
  const int64_t length = LengthOf(shape, attributes);
  const bool to_real = IntAttribute(attributes, "real_length", 0) > 0;
  const bool inverse = IntAttribute(attributes, "inverse", 0) != 0;
  if (length < 1 || length > INT32_MAX || (IsReal(dtype) && inverse) ||
      (to_real && (!inverse || shape[axis] != (length / 2) + 1)))
    throw InputError("it cannot transform {} with the length {}", ToString(inputs[0]), length);
  Signature signature = AlongAxes(inputs[0], {axis}, Factor::Kind::kWhole);
  signature.outputs[0].dtype = to_real ? PartOf(dtype) : ComplexOf(dtype);
  signature.outputs[0].shape[axis] = IsReal(dtype) ? (length / 2) + 1 : length;
  if (to_real || IsReal(dtype)) signature.rule.outputs[0][axis].reset();
  return signature;
}

bool HasSmallPrimes(int64_t length) {
  for (int64_t prime = 2; prime <= kLargestRadix; ++prime) {
    while (length % prime == 0) length /= prime;
  }
  return length == 1;
}

bool SuitsKernel(const Types& inputs, const Attributes& attributes) {
  const int64_t length = LengthOf(inputs[0].shape, attributes);
  return length > 1 && length <= kLongestLine && HasSmallPrimes(length);
}

Term Transformed(const Term& x, int64_t axis, bool inverse, double scale = 1) {
  return Apply("Fourier", {x}, {{"axis", axis}, {"inverse", inverse ? 1 : 0}, {"scale", scale}});
}

// exp(i step k), for whole numbers k.
Term Rotations(const Term& k, double step, DType dtype) {
  const Term angle = k.Cast(DType::kFloat64) * step;
  return Binary("Complex", angle.Map("Cos"), angle.Map("Sin")).Cast(dtype);
}

// Cooley and Tukey: the line is a matrix, whose columns and then rows are transformed. Either can
// be cut while the other is.
Term InTwoSteps(const Term& x, int64_t axis, bool inverse, double scale) {
  const int64_t length = x.Size(axis);
  auto rows = static_cast<int64_t>(std::sqrt(length));
  while (length % rows != 0) --rows;
  Shape shape = x.shape();
  shape[axis] = length / rows;
  shape.insert(shape.begin() + axis, rows);
  const Term columns = Transformed(x.Reshape(shape), axis, inverse, scale);
  const double step = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  const Term twiddles =
      Rotations(columns.Positions(axis) * columns.Positions(axis + 1), step, x.dtype());
  Shape order = columns.AxesFrom(0);
  std::swap(order[axis], order[axis + 1]);
  return Transformed((columns * twiddles).Transpose(order), axis, inverse).Reshape(x.shape());
}

// Bluestein: any length is a convolution with a chirp, which transforms of a power of 2 compute.
Term AsConvolution(const Term& x, int64_t axis, bool inverse, double scale) {
  const int64_t length = x.Size(axis);
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>((2 * length) - 1)));
  const auto chirp = [&](const Term& k, double sign) {
    const auto count = static_cast<double>(length);
    return Rotations(Binary("Mod", k * k, 2 * count),
                     (inverse ? sign : -sign) * std::numbers::pi / count, x.dtype());
  };
  const Term own = chirp(x.Positions(axis), 1);
  const Term signal = (x * own).Pad(axis, 0, padded - length, x.Like(0));
  const Term places = signal.Positions(axis);
  const Term filter = chirp(Min(places, static_cast<double>(padded) - places), -1);
  const Term product = Transformed(signal, axis, false) * Transformed(filter, 0, false);
  return Transformed(product, axis, true, scale / static_cast<double>(padded))
             .Slice(axis, 0, length) *
         own;
}

Terms ExpandFourier(const Call& call) {
  const int64_t axis = call.Int("axis");
  const int64_t length = LengthOf(call[0].shape(), call.attributes);
  const bool to_real = call.Int("real_length", 0) > 0;
  const double scale = call.Float("scale", 1);
  Term x = call[0].Cast(ComplexOf(call[0].dtype()));
  if (to_real) x = Concat({x, x.Slice(axis, length - x.Size(axis), 0, -1).Conj()}, axis);
  const auto transform = HasSmallPrimes(length) ? InTwoSteps : AsConvolution;
  const Term y = length == 1 ? x * scale : transform(x, axis, call.Flag("inverse"), scale);
  if (IsReal(call[0].dtype())) return {y.Slice(axis, 0, (length / 2) + 1)};
  return {to_real ? y.Real() : y};
}

// The transform's matrix is symmetric. In half a spectrum, all but the ends stand for two numbers.
Gradients FourierGradient(const Backward& call) {
  const int64_t axis = call.Int("axis");
  const int64_t length = LengthOf(call[0].shape(), call.attributes);
  const Term dy = call.dy().Cast(ComplexOf(call.dy().dtype()));
  const Term dx = Transformed(dy.Pad(axis, 0, length - dy.Size(axis), dy.Like(0)), axis,
                              call.Flag("inverse"), call.Float("scale", 1));
  if (IsReal(call[0].dtype())) return {dx.Real()};
  if (IsComplex(call.y().dtype())) return {dx};
  const Term half = dx.Slice(axis, 0, call[0].Size(axis));
  const Term ends =
      Equal(Binary("Mod", half.Positions(axis) * 2.0, static_cast<double>(length)), 0.0);
  return {Where(ends, half, half + half)};
}

void FourierWork(const Types& inputs, const Types& /*outputs*/, const Attributes& attributes,
                 Work& work) {
  work.vector_ops *= std::log2(LengthOf(inputs[0].shape, attributes) + 1);
}

}  // namespace

std::vector<OpDef> FourierOps() {
  return {{.name = "Fourier",
           .domain = "partita",
           .attributes = {"axis", "inverse", "real_length", "scale"},
           .infer = InferFourier,
           .expand = ExpandFourier,
           .has_kernel = SuitsKernel,
           .gradient = FourierGradient,
           .work = FourierWork,
           .ops_per_element = 3,
           .example = {{{DType::kComplex64, {5, 6}}}}}};
}

}  // namespace partita
