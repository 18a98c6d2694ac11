#include "formats/tensor_file.h"

#include <cmath>
#include <limits>

#include "formats/npy.h"
#include "formats/onnx/import.h"
#include "formats/safetensors.h"
#include "tensor/error.h"
#include "tensor/file.h"

namespace partita {
namespace {

// A long double holds every value of every dtype.
template <typename T>
bool Holds(long double value, bool may_round) {
  if constexpr (kIsFloat<T>) {
    const auto stored = static_cast<long double>(+static_cast<T>(value));
    return std::isnan(value) || stored == value || (may_round && std::isfinite(stored));
  } else {
    return value >= std::numeric_limits<T>::lowest() && value <= std::numeric_limits<T>::max() &&
           value == std::trunc(value);
  }
}

}  // namespace

TensorFile OpenTensorFile(const std::string& path, const std::string& name) {
  if (!HasExtension(path, ".safetensors") && !HasExtension(path, ".pb")) return OpenNpy(path);
  const auto [stored, source] =
      HasExtension(path, ".pb") ? ImportTensorFile(path) : OpenSafetensors(path, name);
  return {source.type(), FeedFrom(source), stored};
}

bool Rounds(DType from, DType to) { return from == DType::kFloat64 && to == DType::kFloat32; }

TensorFile Converted(TensorFile file, DType to, const std::string& what) {
  const DType from = file.type.dtype;
  if (from == to) return file;
  if (IsComplex(from) || IsComplex(to))
    throw InputError("{} takes {}, but the file has {}", what, Name(to), Name(from));
  const auto convert = [=](const Tensor& stored) {
    const std::vector<long double> values = stored.ToVector<long double>();
    VisitDType(to, [&]<typename T>(std::type_identity<T>) {
      for (const long double value : values) {
        if (Holds<T>(value, Rounds(from, to))) continue;
        throw InputError("{} takes {}, which cannot hold the file's {} value {}", what, Name(to),
                         Name(from), static_cast<double>(value));
      }
    });
    return Tensor::Of({to, stored.type().shape}, values);
  };
  return {{to, file.type.shape}, [=](const Box& box, const View& into) {
            ForEachSlab(box.shape, kSlabBytes / sizeof(long double), [&](const Box& slab) {
              Box global = slab;
              for (size_t d = 0; d < box.offset.size(); ++d) global.offset[d] += box.offset[d];
              const Tensor stored({from, slab.shape});
              file.feed(global, stored.view());
              Copy(convert(stored).view(), Crop(into, slab));
            });
          }};
}

}  // namespace partita
