// Linear systems. One large matrix is halved until the kernels' blocks are left. Nearly all its
// work is then in matrix products, which the planner cuts like any others. A batch is cut as a
// batch.
#include "graph/ops/families.h"
#include "graph/ops/matrices.h"
#include "tensor/error.h"

namespace partita {
namespace {

constexpr int64_t kWidestBlock = 128;

bool IsHalved(const Shape& shape) { return shape.size() == 2 && shape[1] > kWidestBlock; }

bool IsOneBlock(const Types& inputs, const Attributes& attributes) {
  return !IsHalved(inputs[0].shape) && InDoublePrecision(inputs, attributes);
}

int64_t HalfOf(const Term& a) { return RoundUp(a.Size(1) / 2, kWidestBlock / 4); }
Term UpTo(const Term& x, int64_t axis, int64_t end) { return x.Slice(axis, 0, end); }
Term From(const Term& x, int64_t axis, int64_t start) { return x.Slice(axis, start, x.Size(axis)); }

Term RowsIn(const Term& order, const Term& x) {
  if (order.dims() == 1) return Apply("Gather", {x, order});
  return Apply("GatherElements", {x, order.Before(1).Expand(x.shape())}, {{"axis", -2}});
}

Term DiagonalOf(const Term& a) {
  Shape column = a.shape();
  column.back() = 1;
  return Apply("GatherElements", {a, a.Positions(-2).Expand(column)}, {{"axis", -1}}).Squeeze(-1);
}

// The result has the rows of input 1, whose columns can be cut.
Signature InferSystem(const Types& inputs, Attributes& /*attributes*/) {
  const int64_t side = SideOf(inputs);
  Signature signature = OfMatrices(inputs, {});
  if (inputs[1].shape.rbegin()[1] != side)
    throw InputError("{} does not fit {}", ToString(inputs[1].shape), ToString(inputs[0].shape));
  signature.rule.factors.back().kind = Factor::Kind::kParallel;
  signature.outputs = {inputs[1]};
  signature.rule.outputs = {signature.rule.inputs[1]};
  return signature;
}

Term Substituted(const Term& triangle, const Term& b, bool lower, bool unit = false,
                 bool checks = false) {
  return Apply("SolveTriangular", {triangle, b},
               {{"lower", lower ? 1 : 0}, {"unit", unit ? 1 : 0}, {"checks", checks ? 1 : 0}});
}

// It reads one triangle and, unless that is "unit", the diagonal. With "checks", a 0 there fails.
Terms ExpandSolveTriangular(const Call& call) {
  const Term& a = call[0];
  if (!IsHalved(a.shape())) return BetweenCasts("SolveTriangular", call);
  const bool lower = call.Flag("lower");
  const int64_t half = HalfOf(a);
  const auto early = lower ? UpTo : From;
  const auto late = lower ? From : UpTo;
  const auto solved = [&](auto part, const Term& b) {
    return Apply("SolveTriangular", {part(part(a, 0, half), 1, half), b}, call.attributes);
  };
  const Term first = solved(early, early(call[1], 0, half));
  const Term second =
      solved(late, late(call[1], 0, half) - Times(early(late(a, 0, half), 1, half), first));
  return {Concat(lower ? Terms{first, second} : Terms{second, first}, 0)};
}

Gradients SolveTriangularGradient(const Backward& call) {
  const Term& a = call[0];
  const bool lower = call.Flag("lower");
  const Term db = Substituted(a.Transposed(), call.dy(), !lower, call.Flag("unit"));
  const Term read = Binary(call.Flag("unit") ? "Less" : "LessOrEqual", a.Positions(lower ? -1 : -2),
                           a.Positions(lower ? -2 : -1));
  return {Where(read, Times(db, call.y().Transposed()).Map("Neg"), 0.0), db};
}

// With partial pivoting. It gives L below the diagonal and U in the rest, the order of the rows
// that they multiply to, and that order's sign.
Signature InferLu(const Types& inputs, Attributes& /*attributes*/) {
  const auto [rows, columns] = SidesOf(inputs);
  if (rows < columns)
    throw InputError("it takes no wide matrix, as {} is", ToString(inputs[0].shape));
  const DType dtype = inputs[0].dtype;
  return OfMatrices(inputs, {{dtype, {rows, columns}}, I64({rows}), {dtype, {}}});
}

Terms LuOf(const Term& a) { return ApplyAll(a.body(), "LU", {a}, {}); }

Terms ExpandLu(const Call& call) {
  const Term& a = call[0];
  if (!IsHalved(a.shape())) return BetweenCasts("LU", call);
  const int64_t half = HalfOf(a);
  const Terms left = LuOf(UpTo(a, 1, half));
  const auto of_right = [&](const Term& order) { return RowsIn(order, From(a, 1, half)); };
  const Term corner = UpTo(left[0], 0, half);
  const Term below = From(left[0], 0, half);
  const Term upper =
      Substituted(corner, of_right(UpTo(left[1], 0, half)), /*lower=*/true, /*unit=*/true);
  const Term later = From(left[1], 0, half);
  const Terms rest = LuOf(of_right(later) - Times(below, upper));
  return {Concat({Concat({corner, RowsIn(rest[1], below)}, 0), Concat({upper, rest[0]}, 0)}, 1),
          Concat({UpTo(left[1], 0, half), RowsIn(rest[1], later)}, 0), left[2] * rest[2]};
}

// With F = L^-1 dA U^-1 for the square at the top, dL is L times F's part below the diagonal, and
// dU is the rest of F times U. The rows under the square are A's times U^-1.
Gradients LuGradient(const Backward& call) {
  const int64_t side = call[0].Size(-1);
  const Term square = UpTo(call.y(), -2, side);
  const Term seed = call.SeedOrZeros(0);
  const Term on_top = UpTo(seed, -2, side);
  const Term under = From(seed, -2, side);
  const Term below = Less(square.Positions(-1), square.Positions(-2));
  const Term of_lower = Where(below, on_top, 0.0);
  const Term df = Where(below, of_lower + Times(Where(below, square, 0.0).Transposed(), of_lower),
                        Times(on_top - of_lower, Where(below, 0.0, square).Transposed()) -
                            Times(From(call.y(), -2, side).Transposed(), under));
  const Term top = Substituted(square.Transposed(), df, /*lower=*/false, /*unit=*/true);
  const Term ordered = Substituted(square, Concat({top, under}, -2).Transposed(), /*lower=*/false);
  const Term& order = call.outputs[1];
  const Term places = Apply(
      "ScatterElements", {order, order, order.Positions(-1).Expand(order.shape())}, {{"axis", -1}});
  return {RowsIn(places, ordered.Transposed())};
}

Terms ExpandSolve(const Call& call) {
  const Terms lu = LuOf(call[0]);
  const Term forwards = Substituted(lu[0], RowsIn(lu[1], call[1]), /*lower=*/true, /*unit=*/true);
  return {Substituted(lu[0], forwards, /*lower=*/false, /*unit=*/false, call.Flag("checks"))};
}

Gradients SolveGradient(const Backward& call) {
  const Term db = Binary("Solve", call[0].Transposed(), call.dy());
  return {Times(db, call.y().Transposed()).Map("Neg"), db};
}

Term TransposedInverse(const Term& a) {
  const Term identity = Equal(a.Positions(-2), a.Positions(-1)).Cast(a.dtype());
  return Binary("Solve", a.Transposed(), identity.Expand(a.shape()));
}

Signature InferDet(const Types& inputs, Attributes& /*attributes*/) {
  SideOf(inputs);
  return OfMatrices(inputs, {{inputs[0].dtype, {}}});
}

Terms ExpandDet(const Call& call) {
  const Terms lu = LuOf(call[0]);
  return {DiagonalOf(lu[0]).Reduce("ReduceProd", {-1}, /*keep=*/false) * lu[2]};
}

Gradients DetGradient(const Backward& call) {
  return {TransposedInverse(call[0]) * (call.dy() * call.y()).Before(2)};
}

// The determinant's sign, and the logarithm of its size.
Signature InferLogDet(const Types& inputs, Attributes& /*attributes*/) {
  SideOf(inputs);
  return OfMatrices(inputs, {{inputs[0].dtype, {}}, {PartOf(inputs[0].dtype), {}}});
}

Terms ExpandLogDet(const Call& call) {
  const Terms lu = LuOf(call[0]);
  const Term diagonal = DiagonalOf(lu[0]);
  const Term sizes = diagonal.Map("Abs");
  const Term signs = diagonal / Nonzero(sizes).Cast(diagonal.dtype());
  return {signs.Reduce("ReduceProd", {-1}, /*keep=*/false) * lu[2],
          sizes.Map("Log").Reduce("ReduceSum", {-1}, /*keep=*/false)};
}

// The logarithm of the determinant is that of its size, plus i times the angle of its sign.
Gradients LogDetGradient(const Backward& call) {
  Term seed = call.SeedOrZeros(1);
  if (IsComplex(call[0].dtype()))
    seed = Binary("Complex", seed, (call.SeedOrZeros(0) * call.y()).Imag());
  return {TransposedInverse(call[0]) * seed.Before(2)};
}

// It reads the lower triangle. A matrix that is not positive definite gives NaN, or fails "checks".
Signature InferCholesky(const Types& inputs, Attributes& /*attributes*/) {
  const int64_t side = SideOf(inputs);
  return OfMatrices(inputs, {{inputs[0].dtype, {side, side}}});
}

Terms ExpandCholesky(const Call& call) {
  const Term& a = call[0];
  if (!IsHalved(a.shape())) return BetweenCasts("Cholesky", call);
  const int64_t half = HalfOf(a);
  const Term first = Apply("Cholesky", {UpTo(UpTo(a, 0, half), 1, half)}, call.attributes);
  const Term beside = Substituted(first, Adjoint(UpTo(From(a, 0, half), 1, half)), /*lower=*/true);
  const Term below = Adjoint(beside);
  const Term second =
      Apply("Cholesky", {From(From(a, 0, half), 1, half) - Times(below, beside)}, call.attributes);
  return {Concat({Concat({first, below}, 0), second.Pad(0, half, 0, second.Like(0))}, 1)};
}

// For a matrix that stays Hermitian, so the gradient is Hermitian too.
Gradients CholeskyGradient(const Backward& call) {
  const Term upper = call.y().Transposed();
  const Term product = Times(upper, call.dy());
  const Term rows = upper.Positions(-2);
  const Term columns = upper.Positions(-1);
  const Term halved =
      Where(Less(rows, columns), 0.0, Where(Equal(rows, columns), product * 0.5, product));
  const Term one_sided = Substituted(upper, Adjoint(Substituted(upper, halved, false)), false);
  return {(one_sided + Adjoint(one_sided)) * 0.5};
}

OpDef Halving(OpDef op, decltype(OpDef::gradient) gradient) {
  op.has_kernel = IsOneBlock;
  return WithGradient(std::move(op), gradient);
}

OpDef ByLu(OpDef op, decltype(OpDef::gradient) gradient) {
  op.has_kernel = NoKernel;
  return WithGradient(std::move(op), gradient);
}

OpDef OfSystem(OpDef op) {
  op.example.inputs.push_back({DType::kFloat64, {5, 3, 4}});
  return WithInputs(std::move(op), 2, 2);
}

}  // namespace

std::vector<OpDef> SolveOps() {
  OpDef det = ByLu(Factorisation<1>("Det", InferDet, ExpandDet), DetGradient);
  det.domain = "";
  return {det,
          ByLu(Factorisation<1>("SignedLogDet", InferLogDet, ExpandLogDet), LogDetGradient),
          OfSystem(
              ByLu(Factorisation<1>("Solve", InferSystem, ExpandSolve, {"checks"}), SolveGradient)),
          OfSystem(Halving(Factorisation<1>("SolveTriangular", InferSystem, ExpandSolveTriangular,
                                            {"lower", "unit", "checks"}),
                           SolveTriangularGradient)),
          Halving(Factorisation<1>("LU", InferLu, ExpandLu), LuGradient),
          Halving(Factorisation<1>("Cholesky", InferCholesky, ExpandCholesky, {"checks"}),
                  CholeskyGradient)};
}

}  // namespace partita
