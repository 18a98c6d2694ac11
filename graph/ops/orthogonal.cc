// Factorisations with orthonormal columns. A tall QR is cut by rows. In the others, each matrix is
// factorised whole. Without "vectors" the orthonormal factors have no columns, and with "full" they
// are square.
#include "graph/ops/families.h"
#include "graph/ops/matrices.h"

namespace partita {
namespace {

int64_t VectorsOf(const Attributes& attributes, int64_t length, int64_t rank) {
  if (IntAttribute(attributes, "vectors", 1) == 0) return 0;
  return IntAttribute(attributes, "full", 0) != 0 ? length : rank;
}

// With "positive", no element of R's diagonal is negative, which makes the factors unique.
Signature InferQr(const Types& inputs, Attributes& attributes) {
  const auto [rows, columns] = SidesOf(inputs);
  const int64_t rank = std::min(rows, columns);
  const int64_t vectors = VectorsOf(attributes, rows, rank);
  const DType dtype = inputs[0].dtype;
  return OfMatrices(inputs,
                    {{dtype, {rows, vectors}}, {dtype, {std::max(vectors, rank), columns}}});
}

// Factorises `blocks` blocks of rows, and then their stacked triangles in fewer blocks: first one
// for each of the `pieces` of the cut, and then a quarter as many each time. Only triangles move.
Terms QrOfBlocks(const Term& a, int64_t blocks, int64_t pieces, int64_t vectors) {
  const auto factorised = [&](const Term& x) {
    return ApplyAll(a.body(), "BlockQR", {x}, {{"vectors", vectors}, {"positive", 1}});
  };
  if (blocks == 1) return factorised(a);
  const int64_t columns = a.Size(1);
  const int64_t rows = DivideUp(a.Size(0), blocks);
  const Terms own = factorised(
      a.Pad(0, 0, (blocks * rows) - a.Size(0), a.Like(0)).Reshape({blocks, rows, columns}));
  const int64_t fewer = blocks > pieces ? pieces : blocks % 4 == 0 ? blocks / 4 : 1;
  const Terms joint =
      QrOfBlocks(own[1].Reshape({blocks * columns, columns}), fewer, pieces, vectors);
  if (vectors == 0) return {a.Slice(1, 0, 0), joint[1]};
  const Term q = Times(own[0], joint[0].Reshape({blocks, columns, columns}));
  return {q.Reshape({blocks * rows, columns}).Slice(0, 0, a.Size(0)), joint[1]};
}

Terms ExpandQr(const Call& call) {
  constexpr int64_t kCachedElements = 1 << 15;
  const Term& a = call[0];
  const int64_t rows = a.Size(-2);
  const int64_t columns = a.Size(-1);
  const int64_t vectors = call.Int("vectors", 1);
  if (a.dims() > 2 || call.Flag("full") || rows < 4 * columns || rows * columns < kCachedElements)
    return ApplyAll(call.body, "BlockQR", {a},
                    {{"vectors", vectors}, {"full", call.Int("full", 0)}});
  const int64_t pieces = std::min(call.Int("pieces", 1), rows / (2 * columns));
  const int64_t cached = std::max(kCachedElements / columns, 16 * columns);
  return QrOfBlocks(a, pieces * std::max<int64_t>(rows / pieces / cached, 1), pieces, vectors);
}

// U, the singular values from the largest on, and the adjoint of V.
Signature InferSvd(const Types& inputs, Attributes& attributes) {
  const auto [rows, columns] = SidesOf(inputs);
  const int64_t rank = std::min(rows, columns);
  const DType dtype = inputs[0].dtype;
  return OfMatrices(inputs, {{dtype, {rows, VectorsOf(attributes, rows, rank)}},
                             {PartOf(dtype), {rank}},
                             {dtype, {VectorsOf(attributes, columns, rank), columns}}});
}

// The eigenvectors of a Hermitian matrix, and its eigenvalues from the least on. It reads the lower
// triangle.
Signature InferEigh(const Types& inputs, Attributes& attributes) {
  const int64_t side = SideOf(inputs);
  const DType dtype = inputs[0].dtype;
  return OfMatrices(inputs,
                    {{dtype, {side, VectorsOf(attributes, side, side)}}, {PartOf(dtype), {side}}});
}

}  // namespace

std::vector<OpDef> OrthogonalOps() {
  OpDef qr = Factorisation<1>("QR", InferQr, ExpandQr, {"vectors", "full"});
  qr.has_kernel = NoKernel;
  qr.cuts_in_parts = true;
  return {
      qr,
      Factorisation<1>("BlockQR", InferQr,
                       [](const Call& call) { return BetweenCasts("BlockQR", call); },
                       {"vectors", "full", "positive"}),
      Factorisation<8>("SVD", InferSvd, [](const Call& call) { return BetweenCasts("SVD", call); },
                       {"vectors", "full"}),
      Factorisation<3>("Eigh", InferEigh,
                       [](const Call& call) { return BetweenCasts("Eigh", call); }, {"vectors"})};
}

}  // namespace partita
