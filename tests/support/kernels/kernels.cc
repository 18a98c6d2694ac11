// Custom operators of the type "aot", for the tests.
#include <string_view>

#include "include/partita/custom.h"

#pragma GCC visibility push(default)
extern "C" PartitaCustomKernel Product, Places, FailsOnNegatives;
#pragma GCC visibility pop

// NOLINTBEGIN(readability-non-const-parameter): the interface fixes the types.
int Product(int nparam, void** params, int* ndims, int64_t** shapes, const char** dtypes,
            void* stream, void* extra) {
  if (nparam != 3 || ndims[2] != 2 || std::string_view(dtypes[2]) != "float32") return 1;
  if (stream != nullptr || extra != nullptr) return 2;
  const int64_t depth = shapes[0][1];
  const int64_t columns = shapes[1][1];
  if (shapes[0][0] * depth * columns == 0) return 3;
  for (int64_t i = 0; i < shapes[0][0] * columns; ++i) {
    float sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += static_cast<float*>(params[0])[i / columns * depth + k] *
             static_cast<float*>(params[1])[k * columns + i % columns];
    }
    static_cast<float*>(params[2])[i] = sum;
  }
  return 0;
}

// Each element becomes its place in the whole tensor, in row-major order.
int Places(int /*nparam*/, void** params, int* /*ndims*/, int64_t** shapes, const char** /*dtypes*/,
           void* /*stream*/, void* extra) {
  const auto* info = static_cast<const PartitaShardInfo*>(extra);
  if (info == nullptr || info->version != PARTITA_SHARD_INFO_VERSION) return 1;
  for (int64_t i = 0; i < shapes[1][0] * shapes[1][1]; ++i) {
    static_cast<int64_t*>(params[1])[i] =
        (info->offsets[1][0] + i / shapes[1][1]) * info->shapes[1][1] + info->offsets[1][1] +
        i % shapes[1][1];
  }
  return 0;
}

int FailsOnNegatives(int /*nparam*/, void** params, int* /*ndims*/, int64_t** shapes,
                     const char** /*dtypes*/, void* /*stream*/, void* /*extra*/) {
  for (int64_t i = 0; i < shapes[0][0]; ++i) {
    const float value = static_cast<float*>(params[0])[i];
    if (value < 0) return 7;
    static_cast<float*>(params[1])[i] = value;
  }
  return 0;
}
// NOLINTEND(readability-non-const-parameter)
