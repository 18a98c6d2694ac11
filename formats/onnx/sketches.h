// Between the importer's items and the plain lists of values that the graph's loops and branches
// take.
#pragma once

#include "formats/onnx/importer.h"
#include "graph/define/body.h"

namespace partita {

std::vector<ValueId> ValuesOf(const Items& items);

// Items like `form`, with the first of these values.
Items WithValues(Items form, const std::vector<ValueId>& values);

// Whether they are of the same kinds, lengths and types.
bool HaveSameForm(const Graph& graph, const Items& some, const Items& others);

// A tensor of one element, as a scalar.
ValueId AsScalar(Graph& graph, ValueId value, DType dtype, const std::string& name);

// Extract, for the node `name`. The planner puts that before the names inside, so they lose it
// here.
Extracted ExtractInside(Graph& graph, const std::string& name, const std::vector<Sketch>& sketches);

}  // namespace partita
