// A few queries are bound by memory, and multiply the cache's rows as they load them. Many queries
// share the work of widening: they take the keys a block at a time, and correct their sums whenever
// a larger score turns up. That is the online softmax of FlashAttention.
#include "engine/kernels/simd/attend.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/panel_gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/attend.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();
constexpr int64_t kFloatBytes = sizeof(float);
constexpr int kMostAtOnce = 3;  // Queries that share each load of a key,
constexpr int kBeside = 4;      // and the keys, or vectors of a value, that they take at once.

template <typename Visit>
void WithElements(const CachedRows& rows, int64_t first, Visit visit) {
  const std::byte* data = rows.data + (first * rows.leading * SizeOf(rows.dtype));
  if (rows.dtype == DType::kFloat16) {
    visit(reinterpret_cast<const Float16*>(data));
  } else if (rows.dtype == DType::kBFloat16) {
    visit(reinterpret_cast<const BFloat16*>(data));
  } else {
    visit(reinterpret_cast<const float*>(data));
  }
}

bool HasWholeVectors(const CachedRows& rows) { return rows.step == 1 && rows.width % kLanes == 0; }

// exp(x) for x up to 0, in half the operations of the general function. What is too small to count
// becomes 0, so that no product with it is denormal, which would be slow.
HWY_INLINE Vector WeightOf(Vector x) {
  constexpr float kRounder =
      0x1.8p23F + 127;  // Adding it leaves a power's biased exponent in the lowest bits.
  constexpr std::array kTaylor = {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F};
  const Vector rounded = hn::MulAdd(x, Splat(std::numbers::log2e_v<float>), Splat(kRounder));
  const Vector rest =
      hn::NegMulAdd(hn::Sub(rounded, Splat(kRounder)), Splat(std::numbers::ln2_v<float>), x);
  Vector sum = Splat(1.0F / 720);
  for (const float term : kTaylor) sum = hn::MulAdd(sum, rest, Splat(term));
  return hn::IfThenZeroElse(hn::Lt(x, Splat(-50)),
                            hn::Mul(sum, As<Vector>(As<Words>(rounded) << 23)));
}

void Cap(float* scores, int64_t count, float cap) {
  for (int64_t i = 0; i < count && cap > 0; ++i) scores[i] = cap * std::tanh(scores[i] / cap);
}

// Each query's scores lie `leading` apart. The last key stands in for those past the end.
template <int Rows, typename T>
HWY_NOINLINE void Score(const Query* queries, const CachedRows& keys, const T* from, int64_t count,
                        float* scores, int64_t leading) {
  constexpr int64_t kAheadRows = 16;
  for (int64_t j = 0; j < count; j += kBeside) {
    std::array<const T*, kBeside> rows{};
    for (int k = 0; k < kBeside; ++k) rows[k] = from + (std::min(j + k, count - 1) * keys.leading);
    Vector sums[Rows][kBeside] = {};
    for (int64_t d = 0; d < keys.width; d += kLanes) {
      __builtin_prefetch(rows[0] + (kAheadRows * keys.leading) + (kBeside * d));
#pragma GCC unroll 4
      for (int k = 0; k < kBeside; ++k) {
        const Vector key = Load(rows[k] + d);
#pragma GCC unroll 3
        for (int r = 0; r < Rows; ++r)
          sums[r][k] = hn::MulAdd(Load(queries[r].scaled + d), key, sums[r][k]);
      }
    }
#pragma GCC unroll 12
    for (int i = 0; i < Rows * kBeside; ++i) {
      scores[(i / kBeside * leading) + j + (i % kBeside)] =
          hn::GetLane(hn::SumOfLanes(Floats(), sums[i / kBeside][i % kBeside]));
    }
  }
}

// Turns the scores into weights, and returns the logarithm of their denominator. The row has room
// up to a whole vector.
float Weigh(float* scores, int64_t count) {
  std::fill(scores + count, scores + RoundUp(count, kLanes), -INFINITY);
  Vector most = Splat(kLowest);
  for (int64_t j = 0; j < count; j += kLanes) most = hn::Max(most, Load(scores + j));
  most = hn::MaxOfLanes(Floats(), most);
  Vector sum = Splat(0);
  for (int64_t j = 0; j < count; j += kLanes) {
    const Vector weights = WeightOf(hn::Sub(Load(scores + j), most));
    Store(weights, scores + j);
    sum = hn::Add(sum, weights);
  }
  sum = hn::SumOfLanes(Floats(), sum);
  const Vector inverse = hn::Div(Splat(1), sum);
  for (int64_t j = 0; j < count; j += kLanes) Store(hn::Mul(Load(scores + j), inverse), scores + j);
  return hn::GetLane(most) + std::log(hn::GetLane(sum));
}

// Adds `count` weighted rows to `Vectors` vectors of each result, from its element `first` on.
template <int Rows, int Vectors, typename T>
HWY_INLINE void AddValues(const Query* queries, const T* from, int64_t step, int64_t count,
                          const float* weights, int64_t leading, int64_t first) {
  Vector sums[Rows][Vectors];  // NOLINT(*-member-init)
#pragma GCC unroll 12
  for (int i = 0; i < Rows * Vectors; ++i)
    sums[i / Vectors][i % Vectors] =
        Load(queries[i / Vectors].result + first + (i % Vectors * kLanes));
  from += first;
  for (int64_t j = 0; j < count; ++j, from += step) {
    __builtin_prefetch(from + (count * step));
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const Vector value = Load(from + (v * kLanes));
#pragma GCC unroll 3
      for (int r = 0; r < Rows; ++r)
        sums[r][v] = hn::MulAdd(Splat(weights[(r * leading) + j]), value, sums[r][v]);
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < Rows * Vectors; ++i)
    Store(sums[i / Vectors][i % Vectors],
          queries[i / Vectors].result + first + (i % Vectors * kLanes));
}

// The rows are taken in pieces that stay in the first-level cache for all their columns.
template <int Rows, typename T>
HWY_NOINLINE void Mix(const Query* queries, const CachedRows& values, const T* from, int64_t count,
                      const float* weights, int64_t leading) {
  constexpr int64_t kPiece = 32;
  for (int r = 0; r < Rows; ++r) std::fill_n(queries[r].result, values.width, 0.0F);
  for (int64_t j = 0; j < count; j += kPiece, from += kPiece * values.leading) {
    const int64_t rows = std::min(kPiece, count - j);
    int64_t d = 0;
    for (; d + (kBeside * kLanes) <= values.width; d += kBeside * kLanes)
      AddValues<Rows, kBeside>(queries, from, values.leading, rows, weights + j, leading, d);
    for (; d < values.width; d += kLanes)
      AddValues<Rows, 1>(queries, from, values.leading, rows, weights + j, leading, d);
  }
}

// The queries all see the same keys.
template <int Rows>
void AttendFew(const CachedHead& head, Query* queries) {
  const Span seen = queries[0].seen;
  const int64_t leading = RoundUp(seen.size(), std::max<int64_t>(kLanes, kBeside));
  const ScratchSpace scores(Rows * leading * kFloatBytes);
  WithElements(head.keys, seen.start, [&](const auto* keys) {
    Score<Rows>(queries, head.keys, keys, seen.size(), scores.floats(), leading);
  });
  for (int r = 0; r < Rows; ++r) {
    Cap(scores.floats() + (r * leading), seen.size(), head.softcap);
    queries[r].log_sum = Weigh(scores.floats() + (r * leading), seen.size());
  }
  WithElements(head.values, seen.start, [&](const auto* values) {
    Mix<Rows>(queries, head.values, values, seen.size(), scores.floats(), leading);
  });
}

template <typename T>
void WidenRows(const CachedRows& rows, const T* from, int64_t count, float* to) {
  const int64_t vectors = rows.step == 1 ? rows.width / kLanes * kLanes : 0;
  for (int64_t j = 0; j < count; ++j, from += rows.leading, to += rows.width) {
    for (int64_t d = 0; d < vectors; d += kLanes) Store(Load(from + d), to + d);
    for (int64_t d = vectors; d < rows.width; ++d) to[d] = from[d * rows.step];
  }
}

// Some rows of the cache as floats, in the scratch memory `to` unless they are floats already.
GemmOperand FloatsOf(const CachedRows& rows, const Span& span, const ScratchSpace& to) {
  if (rows.dtype == DType::kFloat32 && rows.step == 1)
    return {rows.data + (span.start * rows.leading * kFloatBytes), rows.leading};
  WithElements(rows, span.start,
               [&](const auto* from) { WidenRows(rows, from, span.size(), to.floats()); });
  return {to.data(), rows.width};
}

// As many queries as a panel is wide, each in one column. So are their scores and their results,
// and the softmax then never sums across a vector.
class QueryPanel {
 public:
  static int64_t FloatsFor(const CachedHead& head) {
    return FloatsInPanel() * (head.keys.width + head.values.width + 2);
  }

  QueryPanel(const CachedHead& head, std::span<Query> queries, float* memory)
      : head_(head),
        queries_(queries),
        wide_(FloatsInPanel()),
        columns_(memory),
        results_(columns_ + (head.keys.width * wide_)),
        sums_(results_ + (head.values.width * wide_)),
        mosts_(sums_ + wide_),
        by_any_(queries[0].seen),
        by_all_(by_any_) {
    std::fill(columns_, mosts_, 0.0F);
    std::fill_n(mosts_, wide_, kLowest);
    for (int64_t i = 0; i < std::ssize(queries); ++i) {
      for (int64_t d = 0; d < head.keys.width; ++d)
        columns_[(d * wide_) + i] = queries[i].scaled[d];
      const Span& seen = queries[i].seen;
      by_any_ = {std::min(by_any_.start, seen.start), std::max(by_any_.end, seen.end)};
      by_all_ = {std::max(by_all_.start, seen.start), std::min(by_all_.end, seen.end)};
    }
  }

  const Span& seen() const { return by_any_; }

  // `keys` has a row for each key of the block, and `values` a column.
  void Add(const Span& block, const GemmOperand& keys, const GemmOperand& values) {
    const Span part = {std::max(block.start, by_any_.start), std::min(block.end, by_any_.end)};
    if (part.end <= part.start) return;
    const int64_t skipped = part.start - block.start;
    const ScratchSpace scores(part.size() * wide_ * kFloatBytes);
    const ScratchSpace mixed(head_.values.width * wide_ * kFloatBytes);
    PanelGemm({part.size(), head_.keys.width, wide_},
              reinterpret_cast<const float*>(keys.data) + (skipped * keys.leading), keys.leading,
              {columns_}, scores.floats());
    Cap(scores.floats(), part.size() * wide_, head_.softcap);
    Hide(part, scores.floats());
    std::array<float, kWidestPanel> fading{};
    for (int64_t i = 0; i < wide_; i += kLanes)
      Store(Weigh(scores.floats() + i, part.size(), i), &fading[i]);
    PanelGemm({head_.values.width, part.size(), wide_},
              reinterpret_cast<const float*>(values.data) + skipped, values.leading,
              {scores.floats()}, mixed.floats());
    for (int64_t row = 0; row < head_.values.width * wide_; row += wide_) {
      for (int64_t i = 0; i < wide_; i += kLanes) {
        float* result = results_ + row + i;
        Store(hn::MulAdd(Load(result), Load(&fading[i]), Load(mixed.floats() + row + i)), result);
      }
    }
  }

  void Finish() const {
    for (int64_t i = 0; i < std::ssize(queries_); ++i) {
      const float inverse = 1 / sums_[i];
      for (int64_t d = 0; d < head_.values.width; ++d)
        queries_[i].result[d] = results_[(d * wide_) + i] * inverse;
      queries_[i].log_sum = mosts_[i] + std::log(sums_[i]);
    }
  }

 private:
  void Hide(const Span& part, float* scores) const {
    for (int64_t j = part.start; j < part.end; ++j, scores += wide_) {
      if (by_all_.start <= j && j < by_all_.end) continue;
      for (int64_t i = 0; i < std::ssize(queries_); ++i) {
        if (j < queries_[i].seen.start || j >= queries_[i].seen.end) scores[i] = -INFINITY;
      }
    }
  }

  // For one vector of columns. Returns the factor by which the earlier blocks now count less.
  Vector Weigh(float* scores, int64_t count, int64_t column) {
    const int64_t wide = wide_;
    const Vector before = Load(mosts_ + column);
    Vector most = before;
    for (int64_t j = 0; j < count; ++j) most = hn::Max(most, Load(scores + (j * wide)));
    const Vector fading = WeightOf(hn::Sub(before, most));
    Vector sum = hn::Mul(Load(sums_ + column), fading);
    for (int64_t j = 0; j < count; ++j, scores += wide) {
      const Vector weights = WeightOf(hn::Sub(Load(scores), most));
      Store(weights, scores);
      sum = hn::Add(sum, weights);
    }
    Store(most, mosts_ + column);
    Store(sum, sums_ + column);
    return fading;
  }

  const CachedHead& head_;
  std::span<Query> queries_;
  int64_t wide_;
  float* columns_;
  float* results_;  // Not yet divided by
  float* sums_;     // the sums of the weights, which are relative to
  float* mosts_;    // the largest scores so far.
  Span by_any_;
  Span by_all_;
};

void AttendMany(const CachedHead& head, std::span<Query> queries) {
  constexpr int64_t kBlock = 96;
  const int64_t wide = FloatsInPanel();
  const int64_t each = QueryPanel::FloatsFor(head);
  const ScratchSpace memory(DivideUp(std::ssize(queries), wide) * each * kFloatBytes);
  std::vector<QueryPanel> panels;
  Span seen = queries[0].seen;
  for (int64_t i = 0; i < std::ssize(queries); i += wide) {
    const Span& own =
        panels
            .emplace_back(head, queries.subspan(i, std::min(wide, std::ssize(queries) - i)),
                          memory.floats() + (i / wide * each))
            .seen();
    seen = {std::min(seen.start, own.start), std::max(seen.end, own.end)};
  }
  const ScratchSpace keys(kBlock * head.keys.width * kFloatBytes);
  const ScratchSpace rows(kBlock * head.values.width * kFloatBytes);
  const ScratchSpace columns(kBlock * head.values.width * kFloatBytes);
  for (int64_t first = seen.start; first < seen.end; first += kBlock) {
    const Span block = {first, std::min(first + kBlock, seen.end)};
    const GemmOperand of_keys = FloatsOf(head.keys, block, keys);
    GemmOperand of_values = FloatsOf(head.values, block, rows);
    of_values.transposed = true;
    PanelsOf(of_values).pack({0, head.values.width, 0, block.size(), kBlock, columns.floats()});
    for (QueryPanel& panel : panels) panel.Add(block, of_keys, {columns.data(), kBlock});
  }
  for (const QueryPanel& panel : panels) panel.Finish();
}

void AttendAll(const CachedHead& head, std::span<Query> queries) {
  constexpr std::array<void (*)(const CachedHead&, Query*), kMostAtOnce> kByCount = {
      AttendFew<1>, AttendFew<2>, AttendFew<3>};
  if (std::ssize(queries) >= std::max<int64_t>(FloatsInPanel(), 16) ||
      !HasWholeVectors(head.keys) || !HasWholeVectors(head.values)) {
    AttendMany(head, queries);
    return;
  }
  while (!queries.empty()) {
    const Span seen = queries[0].seen;
    const int64_t alike =
        std::ranges::find_if(queries,
                             [&](const Query& query) {
                               return query.seen.start != seen.start || query.seen.end != seen.end;
                             }) -
        queries.begin();
    const int64_t count = DivideUp(alike, DivideUp(alike, kMostAtOnce));
    kByCount[count - 1](head, queries.data());
    queries = queries.subspan(count);
  }
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(AttendAll);

void Attend(const CachedHead& head, std::span<Query> queries) {
  HWY_DYNAMIC_DISPATCH(AttendAll)(head, queries);
}

}  // namespace partita
#endif
