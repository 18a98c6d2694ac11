// Each step computes what the operator's own kernel does, so fusion changes no element.
#include "engine/kernels/simd/float_chain.h"

#include <array>
#include <cmath>
#include <map>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/float_chain.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

constexpr int64_t kWidest = 8;
constexpr int64_t kAheadBytes = 2048;

template <typename T>
struct Arithmetic {
  using V = VectorOf<T>;

  HWY_INLINE static V Given(V /*x*/, V y) { return y; }
  HWY_INLINE static V Plus(V x, V y) { return hn::Add(x, y); }
  HWY_INLINE static V Minus(V x, V y) { return hn::Sub(x, y); }
  HWY_INLINE static V From(V x, V y) { return hn::Sub(y, x); }
  HWY_INLINE static V Times(V x, V y) { return hn::Mul(x, y); }
  HWY_INLINE static V Over(V x, V y) { return hn::Div(x, y); }
  HWY_INLINE static V Into(V x, V y) { return hn::Div(y, x); }
  HWY_INLINE static V Larger(V x, V y) {
    return hn::IfThenElse(hn::Or(hn::Gt(y, x), hn::IsNaN(y)), y, x);
  }
  HWY_INLINE static V Smaller(V x, V y) {
    return hn::IfThenElse(hn::Or(hn::Lt(y, x), hn::IsNaN(y)), y, x);
  }
  HWY_INLINE static V Rectified(V x) { return hn::IfThenZeroElse(hn::Lt(x, Splat<T>(0)), x); }
  HWY_INLINE static V Negated(V x) { return hn::Neg(x); }
  HWY_INLINE static V Size(V x) { return hn::Abs(x); }
  HWY_INLINE static V Root(V x) { return hn::Sqrt(x); }
  HWY_INLINE static V Nearest(V x) {
#if HWY_TARGET == HWY_SCALAR
    return Splat<T>(std::nearbyint(hn::GetLane(x)));  // Highway's own loses the sign of a zero.
#else
    return hn::CopySign(hn::Round(x), x);
#endif
  }
  HWY_INLINE static V Square(V x) { return hn::Mul(x, x); }
  HWY_INLINE static V Cube(V x) { return hn::Mul(hn::Mul(x, x), x); }
};

constexpr int64_t kDoubleLanes = kLanesOf<double>;
constexpr int64_t kSumParts = 4 * kDoubleLanes;

HWY_INLINE VectorOf<double> LoadWide(const double* values) { return Load(values); }
HWY_INLINE VectorOf<double> LoadWide(const float* values) {
  return hn::PromoteTo(Doubles(), hn::LoadU(hn::Rebind<float, Doubles>(), values));
}

template <typename T>
HWY_INLINE void AddWidened(const T* values, double* totals) {
  Store(hn::Add(Load(totals), LoadWide(values)), totals);
}

template <typename T>
struct Memory {  // NOLINT(*-member-init): steps write before they read.
  alignas(64) std::array<std::array<T, kWidest * kLanesOf<T>>, kMostSavedValues + 2> saved;
  alignas(64) std::array<double, kSumParts> along{};  // A sum along the row, in parts.
};

// `N` vectors of a row from element `at` on; or if `Tail`, the `count` elements that are left.
template <typename T, int64_t N, bool Tail>
class Block {
  using V = VectorOf<T>;
  using Do = Arithmetic<T>;

 public:
  HWY_INLINE Block(std::byte* const* rows, Memory<T>& memory, int64_t at, int64_t count)
      : rows_(rows), memory_(memory), at_(at), count_(Tail ? count : N * kLanesOf<T>) {}

  HWY_INLINE void Run(const ChainStep& step) {
    switch (step.op) {  // clang-format off
      case ChainOp::kLoad: Binary<Do::Given>(step); break;
      case ChainOp::kAdd: Binary<Do::Plus>(step); break;
      case ChainOp::kSub: Binary<Do::Minus>(step); break;
      case ChainOp::kSubFrom: Binary<Do::From>(step); break;
      case ChainOp::kMul: Binary<Do::Times>(step); break;
      case ChainOp::kDiv: Binary<Do::Over>(step); break;
      case ChainOp::kDivInto: Binary<Do::Into>(step); break;
      case ChainOp::kMax: Binary<Do::Larger>(step); break;
      case ChainOp::kMin: Binary<Do::Smaller>(step); break;
      case ChainOp::kPow: Power(step); break;
      case ChainOp::kStore: Write(Address(step)); break;
      case ChainOp::kSum: Sum(step); break;
      case ChainOp::kRelu: Unary<Do::Rectified>(); break;
      case ChainOp::kNeg: Unary<Do::Negated>(); break;
      case ChainOp::kAbs: Unary<Do::Size>(); break;
      case ChainOp::kSqrt: Unary<Do::Root>(); break;
      case ChainOp::kRound: Unary<Do::Nearest>(); break;
      case ChainOp::kCall: Call(step); break;
      case ChainOp::kCallWith: CallWith(step); break;
    }  // clang-format on
  }

 private:
  // Two places for values that leave the registers for one step.
  HWY_INLINE T* Spare(size_t which = 0) const {
    return memory_.saved[kMostSavedValues + which].data();
  }

  HWY_INLINE T* Address(const ChainStep& step) const {
    if (step.operand == ChainStep::kSaved) return memory_.saved[step.index].data();
    return reinterpret_cast<T*>(rows_[step.index]) + at_;
  }

  template <V (*Function)(V)>
  HWY_INLINE void Unary() {
#pragma GCC unroll 8
    for (int64_t v = 0; v < N; ++v) value_[v] = Function(value_[v]);
  }

  template <V (*Function)(V, V)>
  HWY_INLINE void Binary(V single) {
#pragma GCC unroll 8
    for (int64_t v = 0; v < N; ++v) value_[v] = Function(value_[v], single);
  }

  template <V (*Function)(V, V), bool Streams = false>
  HWY_INLINE void Binary(const T* from) {
#pragma GCC unroll 8
    for (int64_t v = 0; v < N; ++v) {
      if (Streams && v * sizeof(V) % 64 == 0)
        __builtin_prefetch(from + (v * kLanesOf<T>)+(kAheadBytes / sizeof(T)));
      value_[v] =
          Function(value_[v], Tail ? LoadTail(from, count_, 1) : Load(from + (v * kLanesOf<T>)));
    }
  }

  template <V (*Function)(V, V)>
  HWY_INLINE void Binary(const ChainStep& step) {
    if (step.operand == ChainStep::kSingle) {
      Binary<Function>(Splat<T>(*reinterpret_cast<const T*>(rows_[step.index])));
    } else {
      Binary<Function, N == kWidest>(Address(step));
    }
  }

  HWY_INLINE void Write(T* to) const {
    if (Tail) StoreTail(value_[0], to, count_);
#pragma GCC unroll 8
    for (int64_t v = 0; v < (Tail ? 0 : N); ++v) Store(value_[v], to + (v * kLanesOf<T>));
  }

  // A function such as exp needs the registers for its constants, so it works in memory.
  HWY_INLINE void Call(const ChainStep& step) {
    Write(Spare());
    CallOnSpares(step);
  }
  HWY_INLINE void CallWith(const ChainStep& step) {
    Write(Spare(0));
    Binary<Do::Given>(step);
    Write(Spare(1));
    CallOnSpares(step);
  }
  HWY_INLINE void CallOnSpares(const ChainStep& step) {
    auto* first = reinterpret_cast<std::byte*>(Spare(0));
    const std::array<const std::byte*, 2> inputs = {first, reinterpret_cast<std::byte*>(Spare(1))};
    step.function(inputs.data(), first, count_);
    Binary<Do::Given>(Spare());
  }

  HWY_INLINE void Power(const ChainStep& step) {
    const bool single = step.operand == ChainStep::kSingle;
    const T exponent = single ? *reinterpret_cast<const T*>(rows_[step.index]) : 0;
    if (exponent == 2) {
      Unary<Do::Square>();
    } else if (exponent == 3) {
      Unary<Do::Cube>();
    } else {
      CallWith(step);
    }
  }

  HWY_INLINE void Sum(const ChainStep& step) const {
    Write(Spare());
    const bool along = step.operand == ChainStep::kSingle;
    double* totals =
        along ? memory_.along.data() : reinterpret_cast<double*>(rows_[step.index]) + at_;
    if (Tail) {
      for (int64_t i = 0; i < count_; ++i) totals[along ? 0 : i] += Spare()[i];
    } else if (along) {
      for (int64_t i = 0; i < N * kLanesOf<T>; i += kDoubleLanes)
        AddWidened(Spare() + i, totals + (i % kSumParts));
    } else {
      for (int64_t i = 0; i < N * kLanesOf<T>; i += kDoubleLanes)
        AddWidened(Spare() + i, totals + i);
    }
  }

  std::byte* const* rows_;
  Memory<T>& memory_;
  int64_t at_;
  int64_t count_;
  V value_[N] = {};
};

template <typename T, int64_t N, bool Tail>
HWY_NOINLINE int64_t RunBlocks(std::span<const ChainStep> steps, std::byte* const* rows,
                               Memory<T>& memory, int64_t at, int64_t end) {
  for (; at + (Tail ? 1 : N * kLanesOf<T>) <= end; at += N * kLanesOf<T>) {
    Block<T, N, Tail> block(rows, memory, at, end - at);
    for (const ChainStep& step : steps) block.Run(step);
  }
  return at;
}

template <typename T>
void RunChain(std::span<const ChainStep> steps, std::byte* const* rows, int64_t count) {
  Memory<T> memory;
  int64_t at = 0;
  if (count >= kWidest * kLanesOf<T>)
    at = RunBlocks<T, kWidest, false>(steps, rows, memory, at, count);
  if (count - at >= 4 * kLanesOf<T>) at = RunBlocks<T, 4, false>(steps, rows, memory, at, count);
  if (count - at >= kLanesOf<T>) at = RunBlocks<T, 1, false>(steps, rows, memory, at, count);
  if (count > at) RunBlocks<T, 1, true>(steps, rows, memory, at, count);
  if (steps.back().op != ChainOp::kSum || steps.back().operand != ChainStep::kSingle) return;
  auto parts = Load(memory.along.data());
  for (int64_t i = kDoubleLanes; i < kSumParts; i += kDoubleLanes)
    parts = hn::Add(parts, Load(memory.along.data() + i));
  *reinterpret_cast<double*>(rows[steps.back().index]) +=
      hn::GetLane(hn::SumOfLanes(Doubles(), parts));
}

ChainFunction FindChain(DType dtype) {
  return dtype == DType::kFloat32 ? RunChain<float> : RunChain<double>;
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(FindChain);

ChainFunction FindChainFunction(DType dtype) { return HWY_DYNAMIC_DISPATCH(FindChain)(dtype); }

std::optional<ChainStep> FindChainStep(std::string_view op, DType dtype, size_t inputs,
                                       bool swapped) {
  using enum ChainOp;
  if (dtype != DType::kFloat32 && dtype != DType::kFloat64) return std::nullopt;
  // What runs in registers: as it is written, and with its inputs swapped.
  static const std::map<std::string_view, std::pair<ChainOp, std::optional<ChainOp>>> kOps = {
      {"Add", {kAdd, kAdd}},     {"Sub", {kSub, kSubFrom}}, {"Mul", {kMul, kMul}},
      {"Div", {kDiv, kDivInto}}, {"Max", {kMax, {}}},       {"Min", {kMin, {}}},
      {"Relu", {kRelu, {}}},     {"Neg", {kNeg, {}}},       {"Abs", {kAbs, {}}},
      {"Sqrt", {kSqrt, {}}},     {"ReduceSum", {kSum, {}}}, {"ReduceMean", {kSum, {}}},
      {"Round", {kRound, {}}}};
  if (const auto found = kOps.find(op); found != kOps.end()) {
    const std::optional<ChainOp> chosen = swapped ? found->second.second : found->second.first;
    return chosen ? std::optional(ChainStep{*chosen}) : std::nullopt;
  }
  const Pointwise* function = FindPointwise(op);
  if (function == nullptr || !function->in_vectors || swapped) return std::nullopt;
  const ChainOp with_operand = op == "Pow" ? kPow : kCallWith;
  return ChainStep{.op = inputs == 1 ? kCall : with_operand, .function = function->rows.at(dtype)};
}

}  // namespace partita
#endif
