// The files of a language model's weights, of which only the headers are read here.
#include <algorithm>

#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "python/bindings/bindings.h"

namespace partita {
namespace {

// A file's text need not be UTF-8.
nb::object Decoded(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

nb::object MetadataOf(const GgufModel& model, const std::string& key) {
  const auto found = model.metadata.find(key);
  if (found == model.metadata.end()) return nb::none();
  if (const auto* text = std::get_if<std::string>(&found->second)) return Decoded(*text);
  const auto* texts = std::get_if<std::vector<std::string>>(&found->second);
  if (texts == nullptr) return nb::cast(found->second);
  nb::list list;
  for (const std::string& text : *texts) list.append(Decoded(text));
  return list;
}

nb::dict TensorsOf(const GgufModel& model) {
  nb::dict tensors;
  for (const auto& [name, tensor] : model.tensors)
    tensors[Decoded(name)] = nb::make_tuple<nb::rv_policy::copy>(tensor.source, tensor.format);
  return tensors;
}

// The rows from `first` on, and at most `count` of them.
NumpyArray ReadRows(const Source& source, int64_t first, int64_t count) {
  Box box = WholeBox(source.window.shape);
  box.offset.at(0) = std::clamp<int64_t>(first, 0, box.shape.at(0));
  box.shape[0] = std::clamp<int64_t>(count, 0, box.shape[0] - box.offset[0]);
  const Tensor rows({source.dtype, box.shape});
  ReadBox(source, box, rows.view());
  return ToNumpy(rows);
}

}  // namespace

void BindWeightFiles(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<Source>(module, "Stored")
      .def_prop_ro("type", &Source::type)
      .def_ro("path", &Source::path)
      .def("rows", ReadRows, "first"_a, "count"_a);
  nb::class_<GgufModel>(module, "Gguf")
      .def(
          "__init__",
          [](GgufModel* self, const std::string& path) { new (self) GgufModel(ReadGguf(path)); },
          "path"_a, WithoutGil())
      .def("get", MetadataOf, "key"_a)
      .def("tensors", TensorsOf);
  module.def(
      "list_safetensors",
      [](const std::string& path) {
        return ListSafetensors(path, [](const std::string& /*name*/) { return true; });
      },
      "path"_a, WithoutGil());
}

}  // namespace partita
