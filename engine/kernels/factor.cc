// Factorisations of whole matrices by LAPACK, in float64 and complex128.
#include <algorithm>
#include <cmath>
#include <complex>
#include <mutex>
#include <numeric>
#include <vector>

#include "engine/kernels/kernel.h"
#include "engine/kernels/lapack.h"
#include "engine/kernels/one_thread.h"
#include "tensor/error.h"
#include "tensor/row_walk.h"
#include "tensor/tensor.h"

namespace partita {
namespace {

constexpr int kByColumns = LAPACK_COL_MAJOR;

template <typename T>
constexpr auto Either(auto of_reals, auto of_complex) {
  if constexpr (kIsComplex<T>) {
    return of_complex;
  } else {
    return of_reals;
  }
}

// A matrix as LAPACK has it: column after column.
template <typename T>
struct Columns {
  Columns(int64_t height, int64_t width)
      : rows(static_cast<int>(height)),
        columns(static_cast<int>(width)),
        leading(std::max(rows, 1)),
        elements(std::max<int64_t>(height * width, 1)) {}

  // With room for `width` columns.
  explicit Columns(const View& from, int64_t width = 0)
      : Columns(from.window.shape[0], std::max(from.window.shape[1], width)) {
    columns = static_cast<int>(from.window.shape[1]);
    Copy(from, Corner(from));
  }

  T* data() { return elements.data(); }
  T& operator()(int64_t row, int64_t column) { return elements[(column * leading) + row]; }
  void WriteTo(const View& to) { Copy(Corner(to), to); }

  View Corner(const View& like) {
    return {like.dtype, reinterpret_cast<std::byte*>(data()), {like.window.shape, {1, leading}}};
  }

  void CheckFinite() const {
    if (!std::ranges::all_of(elements, [](T x) {
          return std::isfinite(std::real(x)) && std::isfinite(std::imag(x));
        }))
      throw InputError("a matrix has NaN or an infinity");
  }

  int rows;
  int columns;
  int leading;
  std::vector<T> elements;
};

template <typename T>
T* ElementsOf(const View& view) {
  return reinterpret_cast<T*>(view.data());
}

void Check(int status) {
  if (status == LAPACK_WORK_MEMORY_ERROR) throw std::bad_alloc();
  if (status != 0)
    throw InputError("the factorisation did not converge (LAPACK's status is {})", status);
}

// One matrix of each operand, the inputs first. The outputs are dense.
using Matrices = std::span<const View>;

template <typename T>
void Lu(Matrices of, const Attributes& /*attributes*/) {
  Columns<T> a(of[0]);
  std::vector<int> pivots(a.columns);
  Either<T>(PARTITA_LAPACK(LAPACKE_dgetrf_work), PARTITA_LAPACK(LAPACKE_zgetrf_work))(
      kByColumns, a.rows, a.columns, a.data(), a.leading, pivots.data());
  a.WriteTo(of[1]);
  auto* order = ElementsOf<int64_t>(of[2]);
  std::iota(order, order + a.rows, 0);
  T sign = 1;
  for (int row = 0; row < a.columns; ++row) {
    std::swap(order[row], order[pivots[row] - 1]);
    if (pivots[row] - 1 != row) sign = -sign;
  }
  *ElementsOf<T>(of[3]) = sign;
}

template <typename T>
void SolveTriangular(Matrices of, const Attributes& attributes) {
  const Tensor triangle = DenseCopy(of[0]);
  const T* a = triangle.elements<T>().data();
  const auto rows = static_cast<int>(of[2].window.shape[0]);
  const auto columns = static_cast<int>(of[2].window.shape[1]);
  for (int64_t i = 0; i < rows && IntAttribute(attributes, "checks", 0) != 0; ++i) {
    if (a[i * (rows + 1)] == T{0}) throw InputError("a matrix is singular");
  }
  Copy(of[1], of[2]);
  const T one = 1;
  Either<T>(PARTITA_LAPACK(cblas_dtrsm), PARTITA_LAPACK(cblas_ztrsm))(
      CblasRowMajor, CblasLeft, IntAttribute(attributes, "lower", 0) != 0 ? CblasLower : CblasUpper,
      CblasNoTrans, IntAttribute(attributes, "unit", 0) != 0 ? CblasUnit : CblasNonUnit, rows,
      columns, Either<T>(1.0, &one), a, rows, ElementsOf<T>(of[2]), columns);
}

// A lower triangle in rows is an upper one in columns.
template <typename T>
void Cholesky(Matrices of, const Attributes& attributes) {
  Copy(of[0], of[1]);
  T* a = ElementsOf<T>(of[1]);
  const int64_t side = of[1].window.shape[0];
  const auto n = static_cast<int>(side);
  if (Either<T>(PARTITA_LAPACK(LAPACKE_dpotrf_work), PARTITA_LAPACK(LAPACKE_zpotrf_work))(
          kByColumns, 'U', n, a, n) != 0) {
    if (IntAttribute(attributes, "checks", 0) != 0)
      throw InputError("a matrix is not positive definite");
    std::fill_n(a, side * side, NAN);
  }
  for (int64_t row = 0; row < side; ++row)
    std::fill(a + (row * side) + row + 1, a + ((row + 1) * side), 0);
}

template <typename T>
void Qr(Matrices of, const Attributes& attributes) {
  const auto vectors = static_cast<int>(of[1].window.shape[1]);
  Columns<T> a(of[0], vectors);
  const int rank = std::min(a.rows, a.columns);
  std::vector<T> reflectors(rank + 1);
  Check(Either<T>(PARTITA_LAPACK(LAPACKE_dgeqrf), PARTITA_LAPACK(LAPACKE_zgeqrf))(
      kByColumns, a.rows, a.columns, a.data(), a.leading, reflectors.data()));
  std::vector<double> signs(rank, 1);
  T* r = ElementsOf<T>(of[2]);
  for (int64_t i = 0; i < of[2].window.shape[0]; ++i) {
    if (i < rank && std::real(a(i, i)) < 0 && IntAttribute(attributes, "positive", 0) != 0)
      signs[i] = -1;
    for (int64_t j = 0; j < a.columns; ++j) *r++ = j < i ? 0 : a(i, j) * signs[i];
  }
  if (vectors == 0) return;
  Check(Either<T>(PARTITA_LAPACK(LAPACKE_dorgqr), PARTITA_LAPACK(LAPACKE_zungqr))(
      kByColumns, a.rows, vectors, rank, a.data(), a.leading, reflectors.data()));
  for (int64_t j = 0; j < rank; ++j) {
    for (int64_t i = 0; i < a.rows && signs[j] < 0; ++i) a(i, j) = -a(i, j);
  }
  a.WriteTo(of[1]);
}

template <typename T>
void Svd(Matrices of, const Attributes& attributes) {
  Columns<T> a(of[0]);
  a.CheckFinite();
  Columns<T> u(a.rows, of[1].window.shape[1]);
  Columns<T> v(of[3].window.shape[0], a.columns);
  for (int i = 0; i < u.columns; ++i) u(i, i) = 1;  // Of an empty matrix, LAPACK writes nothing.
  for (int i = 0; i < v.rows; ++i) v(i, i) = 1;
  const char shape = IntAttribute(attributes, "full", 0) != 0 ? 'A' : 'S';
  Check(Either<T>(PARTITA_LAPACK(LAPACKE_dgesdd), PARTITA_LAPACK(LAPACKE_zgesdd))(
      kByColumns, IntAttribute(attributes, "vectors", 1) != 0 ? shape : 'N', a.rows, a.columns,
      a.data(), a.leading, ElementsOf<double>(of[2]), u.data(), u.leading, v.data(), v.leading));
  u.WriteTo(of[1]);
  v.WriteTo(of[3]);
}

template <typename T>
void Eigh(Matrices of, const Attributes& attributes) {
  Columns<T> a(of[0]);
  a.CheckFinite();
  Check(Either<T>(PARTITA_LAPACK(LAPACKE_dsyevd), PARTITA_LAPACK(LAPACKE_zheevd))(
      kByColumns, IntAttribute(attributes, "vectors", 1) != 0 ? 'V' : 'N', 'L', a.rows, a.data(),
      a.leading, ElementsOf<double>(of[2])));
  a.WriteTo(of[1]);
}

using Factorise = void (*)(Matrices of, const Attributes& attributes);

template <Factorise OfReals, Factorise OfComplex>
Kernel MakeForEachMatrix(const KernelSpec& spec) {
  const Operand& first = spec.inputs[0];
  const int64_t dims = std::ssize(first.strides) - 2;
  std::vector<Shape> strides;
  std::vector<View> matrices;
  for (const auto* operands : {&spec.inputs, &spec.outputs}) {
    for (const Operand& operand : *operands) {
      strides.emplace_back(operand.strides.begin(), operand.strides.begin() + dims);
      matrices.push_back({operand.whole.dtype,
                          nullptr,
                          {{operand.box.shape.begin() + dims, operand.box.shape.end()},
                           {operand.strides.begin() + dims, operand.strides.end()}}});
    }
  }
  return [matrices, attributes = spec.attributes,
          factorise = IsReal(first.whole.dtype) ? OfReals : OfComplex,
          batch = RowWalk({first.box.shape.begin(), first.box.shape.begin() + dims}, strides)](
             Pointers data, const KernelContext& /*context*/) {
    const OneThread alone;
    const std::unique_lock<std::mutex> turn = LapackTurn();
    std::vector<View> views = matrices;
    batch.ForEachElement([&](const RowWalk::Offsets& at) {
      for (size_t i = 0; i < views.size(); ++i)
        views[i].base = data[i] + (at[i] * SizeOf(views[i].dtype));
      factorise(views, attributes);
    });
  };
}

}  // namespace

KernelTable FactorKernels() {
  using Z = std::complex<double>;
  return {{"LU", MakeForEachMatrix<Lu<double>, Lu<Z>>},
          {"SolveTriangular", MakeForEachMatrix<SolveTriangular<double>, SolveTriangular<Z>>},
          {"Cholesky", MakeForEachMatrix<Cholesky<double>, Cholesky<Z>>},
          {"BlockQR", MakeForEachMatrix<Qr<double>, Qr<Z>>},
          {"SVD", MakeForEachMatrix<Svd<double>, Svd<Z>>},
          {"Eigh", MakeForEachMatrix<Eigh<double>, Eigh<Z>>}};
}

}  // namespace partita
