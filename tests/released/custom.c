/* Uses every declaration of the released header for custom kernels. It is only compiled, as C. */
#include <partita/custom.h>
#include <stddef.h>

_Static_assert(PARTITA_SHARD_INFO_VERSION >= 1, "versions only grow");
_Static_assert(offsetof(PartitaShardInfo, version) == 0 &&
                   offsetof(PartitaShardInfo, offsets) == 8 &&
                   offsetof(PartitaShardInfo, shapes) == 16,
               "kernels that are already compiled find the fields there");

PartitaCustomKernel Kernel;

int Kernel(int nparam, void** params, int* ndims, int64_t** shapes, const char** dtypes,
           void* stream, void* extra) {
  const struct PartitaShardInfo* info = extra;
  return info->offsets[0][0] + shapes[0][0] > info->shapes[0][0];
}
