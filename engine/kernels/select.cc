// Sorting rows, and choosing the boxes that overlap no better one (non-maximum suppression).
#include <algorithm>
#include <array>
#include <numeric>

#include "engine/kernels/lines.h"

namespace partita {
namespace {

template <typename T>
Kernel MakeSortRows(const KernelSpec& spec) {
  return [shape = spec.inputs[0].box.shape, strides = spec.inputs[0].strides](
             Pointers data, const KernelContext& /*context*/) {
    const T* x = reinterpret_cast<const T*>(data[0]);
    const std::span order(reinterpret_cast<int64_t*>(data[1]), shape[0]);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
      for (int64_t column = 0; column < shape[1]; ++column) {
        const T a = x[(i * strides[0]) + (column * strides[1])];
        const T b = x[(j * strides[0]) + (column * strides[1])];
        if (Below(a, b) || Below(b, a)) return Below(a, b);
      }
      return false;
    });
  };
}

struct Rectangle {
  std::array<float, 2> low;
  std::array<float, 2> high;

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

// From two opposite corners, or from a centre and its sizes.
Rectangle RectangleAt(const float* numbers, int64_t step, bool centred) {
  Rectangle box{};
  for (int d = 0; d < 2; ++d) {
    const float a = numbers[d * step];
    const float b = numbers[(d + 2) * step];
    box.low[d] = centred ? a - (b / 2) : std::min(a, b);
    box.high[d] = centred ? a + (b / 2) : std::max(a, b);
  }
  return box;
}

// Whether their intersection over their union exceeds `limit`.
bool Overlap(const Rectangle& a, const Rectangle& b, float limit) {
  float shared = 1;
  for (int d = 0; d < 2; ++d)
    shared *= std::max(std::min(a.high[d], b.high[d]) - std::max(a.low[d], b.low[d]), 0.0F);
  return shared > 0 && shared / (a.area() + b.area() - shared) > limit;
}

Kernel MakeSelectBoxes(const KernelSpec& spec) {
  const Attributes& attributes = spec.attributes;
  const auto least = static_cast<float>(
      FloatAttribute(attributes, "score_threshold", -std::numeric_limits<double>::infinity()));
  return [least, limit = static_cast<float>(FloatAttribute(attributes, "iou_threshold", 0)),
          centred = IntAttribute(attributes, "center_point_box", 0) != 0,
          boxes = spec.inputs[0].strides, scores = spec.inputs[1].window(),
          most = spec.outputs[0].box.shape[2]](Pointers data, const KernelContext& /*context*/) {
    std::vector<std::pair<float, int64_t>> ranked;
    std::vector<Rectangle> kept;
    for (int64_t line = 0; line < scores.shape[0] * scores.shape[1]; ++line) {
      const int64_t image = line / scores.shape[1];
      const float* score = reinterpret_cast<const float*>(data[1]) + (image * scores.strides[0]) +
                           (line % scores.shape[1] * scores.strides[1]);
      ranked.clear();
      for (int64_t i = 0; i < scores.shape[2]; ++i) {
        if (score[i * scores.strides[2]] > least)
          ranked.emplace_back(-score[i * scores.strides[2]], i);
      }
      std::ranges::sort(ranked);
      int64_t* chosen = reinterpret_cast<int64_t*>(data[2]) + (line * most);
      std::fill_n(chosen, most, -1);
      kept.clear();
      for (size_t r = 0; r < ranked.size() && std::ssize(kept) < most; ++r) {
        const float* numbers = reinterpret_cast<const float*>(data[0]) + (image * boxes[0]) +
                               (ranked[r].second * boxes[1]);
        const Rectangle box = RectangleAt(numbers, boxes[2], centred);
        if (std::ranges::any_of(
                kept, [&](const Rectangle& better) { return Overlap(box, better, limit); }))
          continue;
        chosen[kept.size()] = ranked[r].second;
        kept.push_back(box);
      }
    }
  };
}

Kernel MakeAnySortRows(const KernelSpec& spec) {
  return ForComputedDType(spec.inputs[0].whole.dtype,
                          [&]<typename T>(std::type_identity<T>) { return MakeSortRows<T>(spec); });
}

}  // namespace

KernelTable SelectKernels() {
  return {{"SortRows", MakeAnySortRows}, {"SelectBoxes", MakeSelectBoxes}};
}

}  // namespace partita
