// The kernels of graph/ops/decoder.cc.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "engine/kernels/kernel.h"
#include "engine/kernels/packing.h"
#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/block_gemm.h"
#include "engine/kernels/simd/panel_gemm.h"
#include "engine/kernels/simd/pointwise.h"
#include "graph/define/packings.h"

namespace partita {
namespace {

// An input's rows along its last dimension, each as consecutive floats.
class FloatRows {
 public:
  FloatRows(const Operand& operand, const std::byte* data)
      : operand_(operand), data_(data), copy_(operand.box.shape.back() * int64_t{sizeof(float)}) {}

  // The result holds until the next call.
  const float* At(std::initializer_list<int64_t> position) const {
    const auto* row = reinterpret_cast<const float*>(data_);
    for (size_t d = 0; d < position.size(); ++d) row += position.begin()[d] * operand_.strides[d];
    if (operand_.strides.back() == 1) return row;
    CopyRow(reinterpret_cast<const std::byte*>(row), operand_.strides.back(), copy_.data(), 1,
            operand_.box.shape.back(), sizeof(float));
    return copy_.floats();
  }

 private:
  const Operand& operand_;
  const std::byte* data_;
  ScratchSpace copy_;
};

// Pair i is the elements 2i and 2i + 1 if they are interleaved, and else i and i + pairs.
template <bool Interleaved>
void RotateRow(const float* __restrict x, const float* __restrict cos, const float* __restrict sin,
               int64_t pairs, float* __restrict y) {
  for (int64_t i = 0; i < pairs; ++i) {
    const int64_t a = Interleaved ? 2 * i : i;
    const int64_t b = Interleaved ? (2 * i) + 1 : i + pairs;
    y[a] = (x[a] * cos[i]) - (x[b] * sin[i]);
    y[b] = (x[a] * sin[i]) + (x[b] * cos[i]);
  }
}

Kernel MakeRotate(const KernelSpec& spec) {
  const auto rotate =
      IntAttribute(spec.attributes, "interleaved", 0) != 0 ? RotateRow<true> : RotateRow<false>;
  return [spec, rotate](Pointers data, const KernelContext& /*context*/) {
    const Shape& shape = spec.inputs[0].box.shape;
    const int64_t pairs = spec.inputs[1].box.shape[2];
    const FloatRows x(spec.inputs[0], data[0]);
    const FloatRows cos(spec.inputs[1], data[1]);
    const FloatRows sin(spec.inputs[2], data[2]);
    auto* y = reinterpret_cast<float*>(data[3]);
    for (int64_t head = 0; head < shape[0] * shape[1]; ++head) {
      const int64_t batch = head / shape[1];
      for (int64_t t = 0; t < shape[2]; ++t, y += shape[3]) {
        const float* row = x.At({batch, head % shape[1], t});
        rotate(row, cos.At({batch, t}), sin.At({batch, t}), pairs, y);
        std::copy(row + (2 * pairs), row + shape[3], y + (2 * pairs));
      }
    }
  };
}

Kernel MakeStoreInCache(const KernelSpec& spec) {
  const DType dtype = spec.outputs[0].whole.dtype;
  return [spec, dtype, round = CastRow(DType::kFloat32, dtype)](Pointers data,
                                                                const KernelContext& context) {
    if (context.only_checks) return;
    const Operand& cache = spec.outputs[0];
    if (data[0] != data[3])
      Copy({dtype, data[0], spec.inputs[0].window()}, {dtype, data[3], cache.window()});
    const FloatRows rows(spec.inputs[1], data[1]);
    for (int64_t t = 0; t < spec.inputs[2].box.shape[0]; ++t) {
      const int64_t place =
          reinterpret_cast<const int64_t*>(data[2])[t * spec.inputs[2].strides[0]];
      const int64_t stripe = (place % cache.whole.shape[0]) - cache.box.offset[0];
      const int64_t cell = place / cache.whole.shape[0];
      if (place < 0 || cell >= cache.box.shape[2] || stripe < 0 || stripe >= cache.box.shape[0])
        continue;
      for (int64_t head = 0; head < cache.box.shape[1]; ++head) {
        const auto* row = reinterpret_cast<const std::byte*>(rows.At({0, head, t}));
        const int64_t at =
            (stripe * cache.strides[0]) + (head * cache.strides[1]) + (cell * cache.strides[2]);
        round(&row, data[3] + (at * SizeOf(dtype)), cache.box.shape[3]);
      }
    }
  };
}

// Each stripe's result counts by its share of the softmax's denominator.
Kernel MakeMergeAttention(const KernelSpec& spec) {
  return [input = spec.inputs[0]](Pointers data, const KernelContext& /*context*/) {
    const Shape& shape = input.box.shape;
    const int64_t size = shape[3] - 1;
    const FloatRows parts(input, data[0]);
    const ScratchSpace scratch(shape[0] * int64_t{sizeof(float)});
    float* shares = scratch.floats();
    auto* y = reinterpret_cast<float*>(data[1]);
    for (int64_t row = 0; row < shape[2] * shape[1]; ++row, y += size) {
      const auto part = [&](int64_t s) { return parts.At({s, row % shape[1], row / shape[1]}); };
      for (int64_t s = 0; s < shape[0]; ++s) shares[s] = part(s)[size];
      SoftmaxOfRow(shares, shares, shape[0]);
      std::fill_n(y, size, 0.0F);
      for (int64_t s = 0; s < shape[0]; ++s) {
        const float* values = part(s);
        const float share = shares[s];
        for (int64_t d = 0; d < size; ++d) y[d] += share * values[d];
      }
    }
  };
}

// The rows that choose one expert are copied together, and multiplied at once.
class ExpertMatMul {
 public:
  explicit ExpertMatMul(const KernelSpec& spec)
      : spec_(spec),
        format_(FindBlockFormat(TextAttribute(spec.attributes, "format", ""))),
        packing_(format_ != nullptr ? format_->name : kStackedPanels),
        expert_bytes_(PackedOperand(packing_, spec.inputs[1].whole, spec.inputs[1].box).strides[0] *
                      SizeOf(spec.inputs[1].whole.dtype)) {}

  void operator()(Pointers data, const KernelContext& /*context*/) const {
    const Shape& x = spec_.inputs[0].box.shape;
    const Shape& y = spec_.outputs[0].box.shape;
    auto* results = reinterpret_cast<float*>(data[3]);
    std::fill_n(results, NumElements(y), 0.0F);
    if (spec_.inputs[1].box.empty()) return;
    const PackedInput experts(packing_, spec_.inputs[1], data[1]);
    const FloatRows rows(spec_.inputs[0], data[0]);
    const std::vector<Choice> choices = ChoicesByExpert(data[2]);
    for (auto first = choices.begin(); first != choices.end();) {
      const auto end = std::lower_bound(first, choices.end(), Choice{first->first + 1, 0});
      const GemmSize size = {end - first, x[2], y[2]};
      const ScratchSpace a(size.m * size.k * int64_t{sizeof(float)});
      const ScratchSpace c(size.m * size.n * int64_t{sizeof(float)});
      for (int64_t i = 0; i < size.m; ++i) {
        const int64_t row = first[i].second;
        std::copy_n(rows.At({row / y[1], row % x[1]}), size.k, a.floats() + (i * size.k));
      }
      Multiply(size, a.floats(), experts.data() + (first->first * expert_bytes_), c.floats());
      for (int64_t i = 0; i < size.m; ++i)
        std::copy_n(c.floats() + (i * size.n), size.n, results + (first[i].second * size.n));
      first = end;
    }
  }

 private:
  using Choice = std::pair<int64_t, int64_t>;  // One of this rank's experts, and a row of results.

  std::vector<Choice> ChoicesByExpert(const std::byte* data) const {
    const Operand& chosen = spec_.inputs[2];
    const Box& held = spec_.inputs[1].box;
    const int64_t each = chosen.box.shape[1];
    std::vector<Choice> choices;
    for (int64_t row = 0; row < chosen.box.shape[0] * each; ++row) {
      const int64_t at = (row / each * chosen.strides[0]) + (row % each * chosen.strides[1]);
      const int64_t expert = reinterpret_cast<const int64_t*>(data)[at] - held.offset[0];
      if (expert >= 0 && expert < held.shape[0]) choices.emplace_back(expert, row);
    }
    std::ranges::sort(choices);
    return choices;
  }

  void Multiply(const GemmSize& size, const float* a, const std::byte* expert, float* c) const {
    if (format_ != nullptr) {
      BlockGemm(size, a, size.k, {format_, format_->weights, expert}, c, /*rounds=*/true);
    } else {
      PackedGemm(size, a, size.k, spec_.inputs[1].whole.dtype, expert, c);
    }
  }

  KernelSpec spec_;
  const BlockFormat* format_;  // Null for floats.
  std::string_view packing_;
  int64_t expert_bytes_;
};

}  // namespace

KernelTable DecoderKernels() {
  return {{"Rotate", MakeRotate},
          {"StoreInCache", MakeStoreInCache},
          {"MergeAttention", MakeMergeAttention},
          {"ExpertMatMul", [](const KernelSpec& spec) -> Kernel { return ExpertMatMul(spec); }}};
}

}  // namespace partita
