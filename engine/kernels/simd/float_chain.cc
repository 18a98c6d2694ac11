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

HWY_INLINE Vector Given(Vector /*x*/, Vector y) { return y; }
HWY_INLINE Vector Plus(Vector x, Vector y) { return hn::Add(x, y); }
HWY_INLINE Vector Minus(Vector x, Vector y) { return hn::Sub(x, y); }
HWY_INLINE Vector From(Vector x, Vector y) { return hn::Sub(y, x); }
HWY_INLINE Vector Times(Vector x, Vector y) { return hn::Mul(x, y); }
HWY_INLINE Vector Over(Vector x, Vector y) { return hn::Div(x, y); }
HWY_INLINE Vector Into(Vector x, Vector y) { return hn::Div(y, x); }
HWY_INLINE Vector Larger(Vector x, Vector y) {
  return hn::IfThenElse(hn::Or(hn::Gt(y, x), hn::IsNaN(y)), y, x);
}
HWY_INLINE Vector Smaller(Vector x, Vector y) {
  return hn::IfThenElse(hn::Or(hn::Lt(y, x), hn::IsNaN(y)), y, x);
}
HWY_INLINE Vector Rectified(Vector x) { return hn::IfThenZeroElse(hn::Lt(x, Splat(0)), x); }
HWY_INLINE Vector Negated(Vector x) { return hn::Neg(x); }
HWY_INLINE Vector Size(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector Root(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector Nearest(Vector x) {
#if HWY_TARGET == HWY_SCALAR
  return Splat(std::nearbyint(hn::GetLane(x)));  // Highway's own loses the sign of a zero.
#else
  return hn::CopySign(hn::Round(x), x);
#endif
}
HWY_INLINE Vector Square(Vector x) { return hn::Mul(x, x); }
HWY_INLINE Vector Cube(Vector x) { return hn::Mul(hn::Mul(x, x), x); }

HWY_NOINLINE void Raise(float* values, int64_t count, float exponent) {
  for (int64_t i = 0; i < count; ++i) values[i] = std::pow(values[i], exponent);
}

using Doubles = hn::ScalableTag<double>;
constexpr auto kDoubleLanes = static_cast<int64_t>(hn::MaxLanes(Doubles()));

HWY_INLINE void AddWidened(const float* values, double* totals) {
  const auto wide = hn::PromoteTo(Doubles(), hn::LoadU(hn::Rebind<float, Doubles>(), values));
  hn::StoreU(hn::Add(hn::LoadU(Doubles(), totals), wide), Doubles(), totals);
}

struct Memory {  // NOLINT(*-member-init): steps write before they read.
  alignas(64) std::array<std::array<float, kWidest * kLanes>, kMostSavedValues + 2> saved;
  alignas(64) std::array<double, 2 * kDoubleLanes> along{};  // A sum along the row, in parts.
};

// `N` vectors of a row from element `at` on; or if `Tail`, the `count` elements that are left.
template <int64_t N, bool Tail>
class Block {
 public:
  HWY_INLINE Block(std::byte* const* rows, Memory& memory, int64_t at, int64_t count)
      : rows_(rows), memory_(memory), at_(at), count_(Tail ? count : N * kLanes) {}

  HWY_INLINE void Run(const ChainStep& step) {
    switch (step.op) {  // clang-format off
      case ChainOp::kLoad: Binary<Given>(step); break;
      case ChainOp::kAdd: Binary<Plus>(step); break;
      case ChainOp::kSub: Binary<Minus>(step); break;
      case ChainOp::kSubFrom: Binary<From>(step); break;
      case ChainOp::kMul: Binary<Times>(step); break;
      case ChainOp::kDiv: Binary<Over>(step); break;
      case ChainOp::kDivInto: Binary<Into>(step); break;
      case ChainOp::kMax: Binary<Larger>(step); break;
      case ChainOp::kMin: Binary<Smaller>(step); break;
      case ChainOp::kPow: Power(*reinterpret_cast<const float*>(rows_[step.index])); break;
      case ChainOp::kStore: Write(Address(step)); break;
      case ChainOp::kSum: Sum(step); break;
      case ChainOp::kRelu: Unary<Rectified>(); break;
      case ChainOp::kNeg: Unary<Negated>(); break;
      case ChainOp::kAbs: Unary<Size>(); break;
      case ChainOp::kSqrt: Unary<Root>(); break;
      case ChainOp::kRound: Unary<Nearest>(); break;
      case ChainOp::kCall: Call(step); break;
      case ChainOp::kCallWith: CallWith(step); break;
    }  // clang-format on
  }

 private:
  // Two places for values that leave the registers for one step.
  HWY_INLINE float* Spare(size_t which = 0) const {
    return memory_.saved[kMostSavedValues + which].data();
  }

  HWY_INLINE float* Address(const ChainStep& step) const {
    if (step.operand == ChainStep::kSaved) return memory_.saved[step.index].data();
    return reinterpret_cast<float*>(rows_[step.index]) + at_;
  }

  template <Vector (*Function)(Vector)>
  HWY_INLINE void Unary() {
#pragma GCC unroll 8
    for (int64_t v = 0; v < N; ++v) value_[v] = Function(value_[v]);
  }

  template <Vector (*Function)(Vector, Vector)>
  HWY_INLINE void Binary(Vector single) {
#pragma GCC unroll 8
    for (int64_t v = 0; v < N; ++v) value_[v] = Function(value_[v], single);
  }

  template <Vector (*Function)(Vector, Vector), bool Streams = false>
  HWY_INLINE void Binary(const float* from) {
#pragma GCC unroll 8
    for (int64_t v = 0; v < N; ++v) {
      if (Streams && v * kLanes % 16 == 0)
        __builtin_prefetch(from + (v * kLanes) + (kAheadBytes / sizeof(float)));
      value_[v] = Function(value_[v], Tail ? LoadTail(from, count_, 1) : Load(from + (v * kLanes)));
    }
  }

  template <Vector (*Function)(Vector, Vector)>
  HWY_INLINE void Binary(const ChainStep& step) {
    if (step.operand == ChainStep::kSingle) {
      Binary<Function>(Splat(*reinterpret_cast<const float*>(rows_[step.index])));
    } else {
      Binary<Function, N == kWidest>(Address(step));
    }
  }

  HWY_INLINE void Write(float* to) const {
    if (Tail) StoreTail(value_[0], to, count_);
#pragma GCC unroll 8
    for (int64_t v = 0; v < (Tail ? 0 : N); ++v) Store(value_[v], to + (v * kLanes));
  }

  // A function such as exp needs the registers for its constants, so it works in memory.
  HWY_INLINE void Call(const ChainStep& step) {
    Write(Spare());
    CallOnSpares(step);
  }
  HWY_INLINE void CallWith(const ChainStep& step) {
    Write(Spare(0));
    Binary<Given>(step);
    Write(Spare(1));
    CallOnSpares(step);
  }
  HWY_INLINE void CallOnSpares(const ChainStep& step) {
    auto* first = reinterpret_cast<std::byte*>(Spare(0));
    const std::array<const std::byte*, 2> inputs = {first, reinterpret_cast<std::byte*>(Spare(1))};
    step.function(inputs.data(), first, count_);
    Binary<Given>(Spare());
  }

  HWY_INLINE void Power(float exponent) {
    if (exponent == 2) {
      Unary<Square>();
    } else if (exponent == 3) {
      Unary<Cube>();
    } else {
      Write(Spare());
      Raise(Spare(), count_, exponent);
      Binary<Given>(Spare());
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
      for (int64_t i = 0; i < N * kLanes; i += kDoubleLanes)
        AddWidened(Spare() + i, totals + (i % (2 * kDoubleLanes)));
    } else {
      for (int64_t i = 0; i < N * kLanes; i += kDoubleLanes) AddWidened(Spare() + i, totals + i);
    }
  }

  std::byte* const* rows_;
  Memory& memory_;
  int64_t at_;
  int64_t count_;
  Vector value_[N] = {};
};

template <int64_t N, bool Tail>
HWY_NOINLINE int64_t RunBlocks(std::span<const ChainStep> steps, std::byte* const* rows,
                               Memory& memory, int64_t at, int64_t end) {
  for (; at + (Tail ? 1 : N * kLanes) <= end; at += N * kLanes) {
    Block<N, Tail> block(rows, memory, at, end - at);
    for (const ChainStep& step : steps) block.Run(step);
  }
  return at;
}

void RunChain(std::span<const ChainStep> steps, std::byte* const* rows, int64_t count) {
  Memory memory;
  int64_t at = 0;
  if (count >= kWidest * kLanes) at = RunBlocks<kWidest, false>(steps, rows, memory, at, count);
  if (count - at >= 4 * kLanes) at = RunBlocks<4, false>(steps, rows, memory, at, count);
  if (count - at >= kLanes) at = RunBlocks<1, false>(steps, rows, memory, at, count);
  if (count > at) RunBlocks<1, true>(steps, rows, memory, at, count);
  if (steps.back().op != ChainOp::kSum || steps.back().operand != ChainStep::kSingle) return;
  const auto parts = hn::Add(hn::Load(Doubles(), memory.along.data()),
                             hn::Load(Doubles(), memory.along.data() + kDoubleLanes));
  *reinterpret_cast<double*>(rows[steps.back().index]) +=
      hn::GetLane(hn::SumOfLanes(Doubles(), parts));
}

ChainFunction FindChain() { return RunChain; }

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(FindChain);

ChainFunction FindChainFunction() { return HWY_DYNAMIC_DISPATCH(FindChain)(); }

std::optional<ChainStep> FindChainStep(std::string_view op, size_t inputs, bool swapped) {
  using enum ChainOp;
  // What runs in registers: as it is written, and with its inputs swapped.
  static const std::map<std::string_view, std::pair<ChainOp, std::optional<ChainOp>>> kOps = {
      {"Add", {kAdd, kAdd}},      {"Sub", {kSub, kSubFrom}}, {"Mul", {kMul, kMul}},
      {"Div", {kDiv, kDivInto}},  {"Max", {kMax, {}}},       {"Min", {kMin, {}}},
      {"Pow", {kPow, {}}},        {"Relu", {kRelu, {}}},     {"Neg", {kNeg, {}}},
      {"Abs", {kAbs, {}}},        {"Sqrt", {kSqrt, {}}},     {"ReduceSum", {kSum, {}}},
      {"ReduceMean", {kSum, {}}}, {"Round", {kRound, {}}}};
  if (const auto found = kOps.find(op); found != kOps.end()) {
    const std::optional<ChainOp> chosen = swapped ? found->second.second : found->second.first;
    return chosen ? std::optional(ChainStep{*chosen}) : std::nullopt;
  }
  const Pointwise* function = FindPointwise(op);
  if (function == nullptr || !function->in_vectors || swapped) return std::nullopt;
  return ChainStep{.op = inputs == 1 ? kCall : kCallWith,
                   .function = function->rows.at(DType::kFloat32)};
}

}  // namespace partita
#endif
