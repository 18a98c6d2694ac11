// Brings a model into the form that the importer expects. Exporters and converters write others
// too, which ONNX Runtime accepts.
#pragma once

#include <onnx/onnx_pb.h>

namespace partita {

// In the graph and the graphs inside it:
// - Nodes are sorted so that each follows those that it reads. A sorted graph keeps its order.
// - An attribute without a type gets that of its value, and a tool's own ("__name") is dropped.
// - Of initializers with one name the last counts. One that nothing reads, and whose type Partita
//   lacks, is dropped.
// - 4-bit integers are kept as bytes; see int4.h.
// Throws InputError for nodes that depend on each other.
void Regularise(onnx::GraphProto& graph);

}  // namespace partita
