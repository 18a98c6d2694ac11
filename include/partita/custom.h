/* What a custom operator of the type "aot" is called with. This header is C as well as C++. */
#pragma once

#include <stdint.h>

#define PARTITA_SHARD_INFO_VERSION 1

/* With shard_info, `extra` points to this. Later versions only add fields at the end. */
typedef struct PartitaShardInfo {
  int32_t version;
  /* For each argument, and each of its dimensions: */
  const int64_t* const* offsets; /* the index in the whole tensor at which the shard starts */
  const int64_t* const* shapes;  /* the size of the whole tensor */
} PartitaShardInfo;

/* The arguments are the inputs and then the outputs, each one rank's shard, dense and row-major.
 * A dtype is a name such as "float32". `stream` is null. Returns 0 for success. */
typedef int PartitaCustomKernel(int nparam, void** params, int* ndims, int64_t** shapes,
                                const char** dtypes, void* stream, void* extra);
