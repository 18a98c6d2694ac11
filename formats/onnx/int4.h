// ONNX's 4-bit integers, for which Partita has no dtype.
#pragma once

#include <onnx/onnx_pb.h>

namespace partita {

// Each such initializer that is only dequantised becomes the bytes that hold it, and a node that
// unpacks those. Products and gathers that can read the bytes themselves are rewritten to do so.
void KeepInt4AsBytes(onnx::GraphProto& graph);

}  // namespace partita
