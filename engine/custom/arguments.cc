#include "engine/custom/arguments.h"

namespace partita {

CArguments::CArguments(const KernelSpec& spec, bool shard_info)
    : operands_(spec.inputs), shard_info_(shard_info) {
  operands_.insert(operands_.end(), spec.outputs.begin(), spec.outputs.end());
  dtype_names_.reserve(operands_.size());
  for (Operand& operand : operands_) {
    ndims_.push_back(static_cast<int>(operand.box.shape.size()));
    shapes_.push_back(operand.box.shape.data());
    dtypes_.push_back(dtype_names_.emplace_back(Name(operand.whole.dtype)).c_str());
    offsets_.push_back(operand.box.offset.data());
    whole_shapes_.push_back(operand.whole.shape.data());
  }
  info_ = {PARTITA_SHARD_INFO_VERSION, offsets_.data(), whole_shapes_.data()};
}

int CArguments::Call(PartitaCustomKernel* function, Pointers data, void* stream) {
  params_.assign(data.begin(), data.end());
  return function(static_cast<int>(params_.size()), params_.data(), ndims_.data(), shapes_.data(),
                  dtypes_.data(), stream, shard_info_ ? &info_ : nullptr);
}

}  // namespace partita
