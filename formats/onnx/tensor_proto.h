// Turns ONNX's TensorProto into a Source, without reading external data.
#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>

#include "tensor/source.h"

namespace partita {

// Throws InputError for a type that Partita does not have.
DType ImportDType(int onnx_type);

// External data must be under `folder`, and be long enough.
Source ImportTensor(const onnx::TensorProto& tensor, const std::filesystem::path& folder);
// The same as a dense tensor, in memory.
Source ImportSparseTensor(const onnx::SparseTensorProto& sparse,
                          const std::filesystem::path& folder);

}  // namespace partita
