// Reads ONNX files into a ModelProto that holds no weights.
#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <set>
#include <string>

namespace partita {

struct ParsedModel {
  onnx::ModelProto model;
  std::filesystem::path folder;
};

// The locations of its external data.
std::set<std::string> ExternalFilesOf(const onnx::GraphProto& graph);

// Reads any form that `onnx.save` writes, as the extension says: ONNX's text syntax (.onnxtxt),
// Protobuf's (.textproto), JSON (.json), or else binary.
onnx::ModelProto ReadModelFile(const std::string& path);

// Reads a binary model. Each large tensor inside it is stepped over, and comes back as external
// data whose location is the model's own file.
onnx::ModelProto ReadBinaryModel(const std::string& path);
onnx::TensorProto ReadBinaryTensor(const std::string& path);

// Parses ONNX's text syntax, as `onnx.printer` writes it. `path` is for messages. The parser of
// libonnx 1.12 knows neither node names nor quoted names, so it cannot read what users have.
onnx::ModelProto ParseTextModel(const std::string& text, const std::string& path);

}  // namespace partita
