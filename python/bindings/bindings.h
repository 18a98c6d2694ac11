// The module partita._core, and what its parts share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "tensor/tensor.h"

namespace partita {

namespace nb = nanobind;

// Any dense array. nanobind's own type cannot carry a bfloat16 one to or from NumPy.
class NumpyArray : public nb::object {
  static bool Check(nb::handle object) { return nb::hasattr(object, "dtype"); }
  NB_OBJECT_DEFAULT(NumpyArray, object, "numpy.typing.NDArray", Check)
};
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// Both share the elements.
Tensor FromNumpy(nb::handle given);
NumpyArray ToNumpy(const Tensor& tensor);

// Copies an array that Python code has returned. The package has seen to its dtype and shape.
void CopyInto(const View& into, nb::handle array);

// A callable that may be copied and dropped without the GIL.
std::shared_ptr<nb::callable> Share(nb::callable callable);

void BindRanks(nb::module_& module);
void BindTensors(nb::module_& module);
void BindCheckpoints(nb::module_& module);
void BindWeightFiles(nb::module_& module);
void BindPrograms(nb::module_& module);

}  // namespace partita
