// The module itself: errors, and the functions that belong to no class.
#include <google/protobuf/stubs/logging.h>

#include "collectives/communicator.h"
#include "engine/custom/julia.h"
#include "formats/numbers.h"
#include "formats/onnx/import.h"
#include "formats/output_file.h"
#include "formats/tensor_file.h"
#include "launch/runtime/global_tensor.h"
#include "launch/runtime/local_ranks.h"
#include "python/bindings/bindings.h"
#include "tensor/error.h"
#include "tensor/file.h"
#include "tensor/remote.h"

namespace partita {
namespace {

void Translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Interrupted&) {
    // A signal handler has already raised its exception, unless that was inside a custom operator.
    if (PyErr_Occurred() == nullptr) PyErr_SetNone(PyExc_KeyboardInterrupt);
  } catch (const InputError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  }
}

void BindModule(nb::module_& module) {
  using nb::literals::operator""_a;
  google::protobuf::SetLogHandler(nullptr);  // Its complaints come back as Partita's errors.
  nb::set_leak_warnings(false);              // Caches of plans last until the process ends.
  nb::register_exception_translator(Translate);
  // NOLINTNEXTLINE(bugprone-throw-keyword-missing,bugprone-unused-raii): this registers it.
  nb::exception<StrategyError>(module, "StrategyError", PyExc_RuntimeError);

  module.attr("VERSION") = PARTITA_VERSION;
  module.attr("MAX_DIMS") = kMaxDims;
  module.attr("MAX_THREAD_RANKS") = kMaxThreadRanks;
  module.def("operators", [] {
    std::vector<std::string_view> names;
    for (const OpDef& op : AllOps()) names.push_back(op.name);
    return names;
  });
  module.def("dtype_numbers", [] {
    std::map<std::string_view, int> numbers;
    for (const DType dtype : kAllDTypes) numbers[Name(dtype)] = static_cast<int>(dtype);
    return numbers;
  });
  module.def("parse_bytes", ParseBytes, "setting"_a, "text"_a);
  module.def("format_bytes", FormatBytes, "bytes"_a);
  module.def("check_writable", [](const std::string& path) { CheckWritable(path); }, "path"_a);
  module.def("set_julia_program", SetJuliaProgram, "program"_a);
  module.def(
      "file_stamp", [](const std::string& path) { return InputFile(path).stamp(); }, "path"_a);
  module.def(
      "stored_name",
      [](const std::string& path, const std::string& name) {
        return OpenTensorFile(path, name).name;
      },
      "path"_a, "name"_a);
  module.def("path_exists", PathExists, "path"_a, WithoutGil());
  module.def("is_folder", IsFolder, "path"_a, WithoutGil());
  module.def(
      "read_file",
      [](const std::string& path) {
        const InputFile file(path);
        const std::string bytes = file.Read(0, file.size());
        return nb::bytes(bytes.data(), bytes.size());
      },
      "path"_a);
  module.def("check_unchanged", CheckUnchanged, "path"_a, "stamp"_a);
  module.def(
      "model_outline",
      [](const std::string& path) {
        const ModelOutline names = OutlineOf(path);
        std::vector<Source> sources;
        std::vector<std::pair<std::string, bool>> weights;
        for (const ModelWeight& weight : names.weights) {
          sources.push_back(weight.source);
          weights.emplace_back(weight.name, weight.trained);
        }
        return std::tuple(names.required, names.optional, names.outputs, weights,
                          GlobalTensor::FromSources(sources), names.data_files,
                          std::vector(names.sequences.begin(), names.sequences.end()));
      },
      "path"_a, WithoutGil());
  BindRanks(module);
  BindTensors(module);
  BindCheckpoints(module);
  BindWeightFiles(module);
  BindPrograms(module);
}

}  // namespace
}  // namespace partita

NB_MODULE(_core, module) { partita::BindModule(module); }
