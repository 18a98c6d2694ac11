// The casts that narrow models use most, which compilers do not vectorise. Each gives what the
// general one in arithmetic.cc gives.
#include <algorithm>
#include <array>
#include <limits>

#include "engine/kernels/simd/pointwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/casts.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
RowFunction FindVectorCast(DType /*from*/, DType /*to*/) { return nullptr; }
#else
HWY_INLINE void StoreAs(Vector x, float* to) { Store(x, to); }

HWY_INLINE void StoreAs(Vector x, Float16* to) {
  const hn::Rebind<hwy::float16_t, Floats> halves;
  hn::StoreU(hn::DemoteTo(halves, x), halves, reinterpret_cast<hwy::float16_t*>(to));
}

template <typename Byte>
HWY_INLINE void StoreAs(Vector x, Byte* to) {
  using Limits = std::numeric_limits<Byte>;
  const hn::Rebind<Byte, Floats> bytes;
  x = hn::Min(hn::Max(hn::IfThenZeroElse(hn::IsNaN(x), x), Splat(Limits::min())),
              Splat(Limits::max()));
  hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(hn::RebindToSigned<Floats>(), x)), bytes, to);
}

template <typename From, typename To>
void CastInVectors(const std::byte* const* inputs, std::byte* output, int64_t count) {
  const auto* x = reinterpret_cast<const From*>(inputs[0]);
  auto* y = reinterpret_cast<To*>(output);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) StoreAs(Load(x + i), y + i);
  if (i == count) return;
  std::array<From, kLanes> rest{};
  std::array<To, kLanes> results{};
  std::copy_n(x + i, count - i, rest.data());
  StoreAs(Load(rest.data()), results.data());
  std::copy_n(results.data(), count - i, y + i);
}

RowFunction FindVectorCast(DType from, DType to) {
  if (from == DType::kFloat16 && to == DType::kFloat32) return CastInVectors<Float16, float>;
  if (from != DType::kFloat32) return nullptr;
  if (to == DType::kFloat16) return CastInVectors<float, Float16>;
  if (to == DType::kUInt8) return CastInVectors<float, uint8_t>;
  return to == DType::kInt8 ? CastInVectors<float, int8_t> : nullptr;
}
#endif

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(FindVectorCast);

RowFunction VectorCastRow(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(FindVectorCast)(from, to);
}

}  // namespace partita
#endif
