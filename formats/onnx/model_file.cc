#include "formats/onnx/model_file.h"

#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <initializer_list>

#include "tensor/error.h"
#include "tensor/file.h"

namespace partita {
namespace {

bool HasAnyExtension(const std::string& path, std::initializer_list<const char*> extensions) {
  return std::ranges::any_of(extensions, [&](const char* one) { return HasExtension(path, one); });
}

// Fields that are newer than libonnx are skipped. Outside functions, none changes a model's
// results.
onnx::ModelProto ReadProtobufText(const std::string& path, bool json) {
  const std::string text = ReadText(path);
  onnx::ModelProto model;
  const auto parse = [&](bool skips) {
    model.Clear();
    if (json) {
      google::protobuf::util::JsonParseOptions options;
      options.ignore_unknown_fields = skips;
      return google::protobuf::util::JsonStringToMessage(text, &model, options).ok();
    }
    google::protobuf::TextFormat::Parser parser;
    parser.AllowUnknownField(skips);
    parser.SetRecursionLimit(100);
    return parser.ParseFromString(text, &model);
  };
  if (!parse(true) || !model.has_graph())
    throw InputError("{} is not an ONNX model as {}", path, json ? "JSON" : "Protobuf's text");
  if (!model.functions().empty() && !parse(false))
    throw InputError("{} has functions that Partita reads only in binary; save it as .onnx", path);
  return model;
}

}  // namespace

std::set<std::string> ExternalFilesOf(const onnx::GraphProto& graph) {
  std::set<std::string> locations;
  const auto note = [&](const onnx::TensorProto& tensor) {
    for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
      if (entry.key() == "location") locations.insert(entry.value());
    }
  };
  std::ranges::for_each(graph.initializer(), note);
  for (const onnx::NodeProto& node : graph.node()) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      note(attribute.t());
      locations.merge(ExternalFilesOf(attribute.g()));
    }
  }
  return locations;
}

onnx::ModelProto ReadModelFile(const std::string& path) {
  if (HasAnyExtension(path, {".onnxtxt", ".onnxtext"})) return ParseTextModel(ReadText(path), path);
  // A binary model is read under any other name. It begins with the field ir_version.
  const InputFile file(path);
  if (file.size() > 0 && file.Read(0, 1) != "\x08") {
    if (HasAnyExtension(path, {".json", ".onnxjson"})) return ReadProtobufText(path, true);
    if (HasAnyExtension(path, {".textproto", ".txtpb", ".prototxt", ".pbtxt"}))
      return ReadProtobufText(path, false);
  }
  onnx::ModelProto model = ReadBinaryModel(path);
  // Before IR version 3 there was only opset 1. Since then, exporters write the opset last.
  constexpr int kFirstWithOpsets = 3;
  if (!model.opset_import().empty()) return model;
  if (model.ir_version() < 1 || model.ir_version() >= kFirstWithOpsets)
    throw InputError("{} is truncated or damaged: it names no opset", path);
  model.add_opset_import()->set_version(1);
  return model;
}

}  // namespace partita
