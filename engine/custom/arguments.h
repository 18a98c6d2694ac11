// One rank's operands in the form in which C and Julia kernels take them.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "engine/kernels/kernel.h"
#include "include/partita/custom.h"

namespace partita {

class CArguments {
 public:
  CArguments(const KernelSpec& spec, bool shard_info);
  CArguments(const CArguments&) = delete;
  CArguments& operator=(const CArguments&) = delete;

  int Call(PartitaCustomKernel* function, Pointers data, void* stream = nullptr);

 private:
  std::vector<Operand> operands_;
  std::vector<std::string> dtype_names_;
  std::vector<void*> params_;
  std::vector<int> ndims_;
  std::vector<int64_t*> shapes_;
  std::vector<const char*> dtypes_;
  std::vector<const int64_t*> offsets_;
  std::vector<const int64_t*> whole_shapes_;
  PartitaShardInfo info_{};
  bool shard_info_;
};

}  // namespace partita
