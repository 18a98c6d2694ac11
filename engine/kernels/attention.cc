// Attention in which each query sees one stretch of the keys, known only at run time. Keys outside
// the stretches are never read, so a cache costs what is filled of it.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "engine/kernels/gemm.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/pointwise.h"
#include "tensor/layout.h"

namespace partita {
namespace {

enum Input : uint8_t { kQueries, kKeys, kValues, kStarts, kEnds };

// Some positions of one head of a cache, as a float32 matrix. They are copied only if they must be.
class CacheRows {
 public:
  CacheRows(const Operand& cache, std::byte* data, int64_t batch, int64_t head, const Span& rows) {
    const int64_t size = SizeOf(cache.whole.dtype);
    const Shape& strides = cache.strides;
    const int64_t width = cache.box.shape[3];
    data += ((batch * strides[0]) + (head * strides[1]) + (rows.start * strides[2])) * size;
    matrix_ = {data, strides[2]};
    if (cache.whole.dtype == DType::kFloat32 && strides[3] == 1 && strides[2] >= width) return;
    const Box box = WholeBox({rows.size(), width});
    copy_.emplace(NumElements(box.shape) * int64_t{sizeof(float)});
    MakeKernel(
        {"Cast", {}, {{cache.whole, box, {strides[2], strides[3]}}}, {{{}, box, {width, 1}}}})(
        std::array{data, copy_->data()}, {});
    matrix_ = {copy_->data(), width};
  }

  GemmOperand matrix(bool transposed) const { return {matrix_.data, matrix_.leading, transposed}; }

 private:
  std::optional<ScratchSpace> copy_;
  GemmOperand matrix_;
};

class FilledAttention {
 public:
  explicit FilledAttention(const KernelSpec& spec)
      : spec_(spec),
        scale_(static_cast<float>(FloatAttribute(spec.attributes, "scale"))),
        cap_(static_cast<float>(FloatAttribute(spec.attributes, "softcap", 0))),
        positions_(spec.inputs[kQueries].box.shape[2]),
        sharing_(spec.inputs[kQueries].box.shape[1] / spec.inputs[kKeys].box.shape[1]) {}

  // The queries of all heads that share a key are the rows of one matrix.
  void operator()(Pointers data, const KernelContext& /*context*/) const {
    const Shape& keys = spec_.inputs[kKeys].box.shape;
    const int64_t rows = sharing_ * positions_;
    const int64_t width = spec_.outputs[0].box.shape[3];
    auto* y = reinterpret_cast<float*>(data.back());
    for (int64_t head = 0; head < keys[0] * keys[1]; ++head) {
      for (int64_t first = 0; first < rows; first += kMostRows) {
        Attend(data, head / keys[1], head % keys[1], {first, std::min(first + kMostRows, rows)},
               y + (((head * rows) + first) * width));
      }
    }
  }

 private:
  static constexpr int64_t kMostRows = 96;

  Span Seen(Pointers data, int64_t batch, int64_t position) const {
    const auto read = [&](Input input) {
      const Shape& strides = spec_.inputs[input].strides;
      return std::clamp<int64_t>(reinterpret_cast<const int64_t*>(
                                     data[input])[(batch * strides[0]) + (position * strides[1])],
                                 0, spec_.inputs[kKeys].box.shape[2]);
    };
    return {std::min(read(kStarts), read(kEnds)), read(kEnds)};
  }

  void CopyQueries(Pointers data, int64_t batch, int64_t head, const Span& rows, float* to) const {
    const Operand& queries = spec_.inputs[kQueries];
    const Shape& strides = queries.strides;
    for (int64_t r = rows.start; r < rows.end; ++r) {
      const float* from = reinterpret_cast<const float*>(data[kQueries]) + (batch * strides[0]) +
                          (((head * sharing_) + (r / positions_)) * strides[1]) +
                          (r % positions_ * strides[2]);
      for (int64_t d = 0; d < queries.box.shape[3]; ++d) *to++ = from[d * strides[3]] * scale_;
    }
  }

  // Turns a query's scores into weights, which are 0 outside `seen`.
  void Weigh(float* scores, int64_t count, const Span& seen) const {
    std::fill(scores, scores + seen.start, 0.0F);
    std::fill(scores + seen.end, scores + count, 0.0F);
    for (int64_t j = seen.start; j < seen.end && cap_ > 0; ++j)
      scores[j] = cap_ * std::tanh(scores[j] / cap_);
    if (seen.size() > 0) SoftmaxOfRow(scores + seen.start, scores + seen.start, seen.size());
  }

  void Attend(Pointers data, int64_t batch, int64_t head, const Span& rows, float* y) const {
    const int64_t depth = spec_.inputs[kQueries].box.shape[3];
    const int64_t width = spec_.outputs[0].box.shape[3];
    std::array<Span, kMostRows> seen;
    Span any = {INT64_MAX, 0};
    for (int64_t r = 0; r < rows.size(); ++r) {
      seen[r] = Seen(data, batch, (rows.start + r) % positions_);
      if (seen[r].size() > 0)
        any = {std::min(any.start, seen[r].start), std::max(any.end, seen[r].end)};
    }
    if (any.end == 0) {
      std::fill_n(y, rows.size() * width, 0.0F);
      return;
    }
    const ScratchSpace queries(rows.size() * depth * int64_t{sizeof(float)});
    const ScratchSpace scores(rows.size() * any.size() * int64_t{sizeof(float)});
    CopyQueries(data, batch, head, rows, queries.floats());
    Gemm(DType::kFloat32, {rows.size(), depth, any.size()}, {queries.data(), depth},
         CacheRows(spec_.inputs[kKeys], data[kKeys], batch, head, any).matrix(true), scores.data());
    for (int64_t r = 0; r < rows.size(); ++r) {
      Weigh(scores.floats() + (r * any.size()), any.size(),
            seen[r].size() > 0 ? Span{seen[r].start - any.start, seen[r].end - any.start} : Span());
    }
    Gemm(DType::kFloat32, {rows.size(), any.size(), width}, {scores.data(), any.size()},
         CacheRows(spec_.inputs[kValues], data[kValues], batch, head, any).matrix(false),
         reinterpret_cast<std::byte*>(y));
  }

  KernelSpec spec_;
  float scale_;
  float cap_;
  int64_t positions_;
  int64_t sharing_;  // How many heads of the queries share one of the keys.
};

}  // namespace

KernelTable AttentionKernels() {
  return {
      {"FilledAttention", [](const KernelSpec& spec) -> Kernel { return FilledAttention(spec); }}};
}

}  // namespace partita
