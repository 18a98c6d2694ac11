#include "engine/kernels/sort.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>

#include "tensor/tensor.h"

namespace partita {
namespace {

template <typename T>
T FromKey(BitsOf<T> key) {
  using Bits = BitsOf<T>;
  constexpr Bits kSign = Bits{1} << ((8 * sizeof(Bits)) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(key ^ ((key & kSign) != 0 ? kSign : ~Bits{0}));
  } else {
    return static_cast<T>(key ^ (std::is_signed_v<T> ? kSign : 0));
  }
}

template <typename T>
void MakeEntries(const LineSorter& sorter, const T* x, uint64_t* __restrict entries) {
  const int64_t count = sorter.lines.count;
  const int64_t step = sorter.lines.in_step;
  const auto flip = static_cast<BitsOf<T>>(sorter.flip);
  if (!sorter.places) {
    for (int64_t i = 0; i < count; ++i) entries[i] = KeyOf(x[i * step]) ^ flip;
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t key = KeyOf(static_cast<T>(x[i * step] + 0)) ^ flip;  // -0 + 0 is 0.
    const auto place = static_cast<uint64_t>(sorter.first + i);
    if (sorter.words == 1) {
      entries[i] = (key << 32) | place;
    } else {
      entries[2 * i] = place;
      entries[(2 * i) + 1] = key;
    }
  }
}

template <typename Visit>
void VisitSorted(DType dtype, Visit visit) {
  VisitDType(dtype, [&]<typename T>(std::type_identity<T> type) {
    if constexpr (!kIsHalf<T>) visit(type);
  });
}

Kernel MakeSort(const KernelSpec& spec) {
  return [sorter = LineSorter(spec)](Pointers data, const KernelContext& /*context*/) {
    const Buffer memory = Allocate(sorter.bytes());
    auto* entries = reinterpret_cast<uint64_t*>(memory.get());
    sorter.lines.starts.ForEachElement([&](const RowWalk::Offsets& at) {
      sorter.Sort(data[0], at[0], entries);
      sorter.Write(entries, data[1], at[1]);
    });
  };
}

template <typename T>
Kernel MakeSearchOf(const KernelSpec& spec) {
  const Operand& sorted = spec.inputs[0];
  return [count = sorted.box.shape[0], step = sorted.strides[0],
          right = IntAttribute(spec.attributes, "right", 0) != 0,
          walk = RowWalk(spec.outputs[0].box.shape,
                         {spec.inputs[1].strides, spec.outputs[0].strides})](
             Pointers data, const KernelContext& /*context*/) {
    const T* x = reinterpret_cast<const T*>(data[0]);
    walk.ForEachElement([&](const RowWalk::Offsets& at) {
      const T wanted = reinterpret_cast<const T*>(data[1])[at[0]];
      int64_t before = 0;
      for (int64_t rest = count; rest > 0; rest /= 2) {
        const T middle = x[(before + (rest / 2)) * step];
        before += (right ? !Below(wanted, middle) : Below(middle, wanted)) ? rest - (rest / 2) : 0;
      }
      reinterpret_cast<int64_t*>(data[2])[at[1]] = before;
    });
  };
}

Kernel MakeSearch(const KernelSpec& spec) {
  return ForComputedDType(spec.inputs[0].whole.dtype,
                          [&]<typename T>(std::type_identity<T>) { return MakeSearchOf<T>(spec); });
}

Kernel MakePlaceOfExtreme(const KernelSpec& spec) {
  return [find = MakeExtremeFinder(spec)](Pointers data, const KernelContext& /*context*/) {
    find(data[0], reinterpret_cast<int64_t*>(data[1]), nullptr);
  };
}

}  // namespace

LineSorter::LineSorter(const KernelSpec& spec)
    : lines(spec),
      dtype(spec.inputs[0].whole.dtype),
      first(spec.inputs[0].box.offset[lines.axis]),
      places(IntAttribute(spec.attributes, "places", 0) != 0),
      flip(IntAttribute(spec.attributes, "descending", 0) != 0 ? UINT64_MAX : 0),
      words(places && (SizeOf(dtype) > 4 || spec.inputs[0].whole.shape[lines.axis] > UINT32_MAX)
                ? 2
                : 1) {}

void LineSorter::Sort(const std::byte* input, int64_t start, uint64_t* entries) const {
  if (lines.count == 0) return;
  VisitSorted(dtype, [&]<typename T>(std::type_identity<T>) {
    MakeEntries(*this, reinterpret_cast<const T*>(input) + start, entries);
  });
  thread_local const hwy::Sorter kSorter;
  if (words == 1) {
    kSorter(entries, lines.count, hwy::SortAscending());
  } else {
    kSorter(reinterpret_cast<hwy::uint128_t*>(entries), lines.count, hwy::SortAscending());
  }
}

void LineSorter::Write(const uint64_t* entries, std::byte* output, int64_t start) const {
  const int64_t count = lines.count;
  const int64_t step = lines.out_step;
  if (places) {
    const uint64_t mask = words == 1 ? UINT32_MAX : UINT64_MAX;
    for (int64_t i = 0; i < count; ++i)
      reinterpret_cast<uint64_t*>(output)[start + (i * step)] = entries[i * words] & mask;
    return;
  }
  VisitSorted(dtype, [&, bits = flip]<typename T>(std::type_identity<T>) {
    T* y = reinterpret_cast<T*>(output) + start;
    for (int64_t i = 0; i < count; ++i)
      y[i * step] = FromKey<T>(static_cast<BitsOf<T>>(entries[i] ^ bits));
  });
}

KernelTable SortKernels() {
  return {{"Sort", MakeSort}, {"SearchSorted", MakeSearch}, {"PlaceOfExtreme", MakePlaceOfExtreme}};
}

}  // namespace partita
