// Walks Protobuf's wire format down to each TensorProto, and copies everything but its elements.
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <climits>
#include <filesystem>
#include <optional>

#include "formats/onnx/model_file.h"
#include "tensor/error.h"
#include "tensor/file.h"

namespace partita {
namespace {

namespace io = google::protobuf::io;
using Wire = google::protobuf::internal::WireFormatLite;

// Smaller tensors travel inside the plan, which spares every rank a read for each.
constexpr int kMaxInlineBytes = 256;

enum class Message : uint8_t { kModel, kFunction, kGraph, kNode, kAttribute, kTensor };

// The fields on the way from a model to its initializers and to the values of its Constant nodes.
std::optional<Message> ChildOf(Message parent, int field) {
  if (parent == Message::kModel && field == onnx::ModelProto::kFunctionsFieldNumber)
    return Message::kFunction;
  if ((parent == Message::kModel && field == onnx::ModelProto::kGraphFieldNumber) ||
      (parent == Message::kAttribute && field == onnx::AttributeProto::kGFieldNumber)) {
    return Message::kGraph;
  }
  if ((parent == Message::kGraph && field == onnx::GraphProto::kNodeFieldNumber) ||
      (parent == Message::kFunction && field == onnx::FunctionProto::kNodeFieldNumber)) {
    return Message::kNode;
  }
  if (parent == Message::kNode && field == onnx::NodeProto::kAttributeFieldNumber) {
    return Message::kAttribute;
  }
  if ((parent == Message::kGraph && field == onnx::GraphProto::kInitializerFieldNumber) ||
      (parent == Message::kAttribute && field == onnx::AttributeProto::kTFieldNumber)) {
    return Message::kTensor;
  }
  return std::nullopt;
}

// Packed floats and doubles are little-endian on the wire, just as raw_data is.
bool HoldsElements(Message message, int field) {
  return message == Message::kTensor && (field == onnx::TensorProto::kRawDataFieldNumber ||
                                         field == onnx::TensorProto::kFloatDataFieldNumber ||
                                         field == onnx::TensorProto::kDoubleDataFieldNumber);
}

class FileBytes final : public io::CopyingInputStream {
 public:
  explicit FileBytes(const InputFile& file) : file_(file) {}

  int Read(void* buffer, int size) override {
    const int count = Skip(size);
    file_.Read(position_ - count, buffer, count);
    return count;
  }

  int Skip(int count) override {
    count = static_cast<int>(std::min<int64_t>(count, file_.size() - position_));
    position_ += count;
    return count;
  }

 private:
  const InputFile& file_;
  int64_t position_ = 0;
};

class WeightStripper {
 public:
  // `expected` says what the file should be.
  WeightStripper(const std::string& path, std::string_view expected)
      : path_(path),
        expected_(expected),
        file_(path),
        source_(file_),
        stream_(&source_),
        in_(&stream_) {}

  void Read(Message kind, google::protobuf::Message& into) {
    if (file_.size() >= INT_MAX) {
      throw InputError("{} is past Protobuf's limit of 2 GiB; save it with external data", path_);
    }
    Require(into.ParseFromString(Strip(kind, static_cast<int>(file_.size()))));
  }

  void Require(bool sound) const {
    if (!sound) throw InputError("{} is truncated, damaged or not {}", path_, expected_);
  }

 private:
  // Copies the message in the next `length` bytes.
  std::string Strip(Message message, int length) {
    if (!in_.IncrementRecursionDepth()) throw InputError("{} nests graphs too deeply", path_);
    std::string stripped;
    std::string reference;
    const int limit = in_.PushLimit(length);
    {
      io::StringOutputStream sink(&stripped);
      io::CodedOutputStream out(&sink);
      while (in_.BytesUntilLimit() > 0) CopyField(message, out, reference);
    }
    in_.PopLimit(limit);
    in_.DecrementRecursionDepth();
    // Last, so that it overrides a data_location that the tensor spells out.
    return stripped + reference;
  }

  void CopyField(Message message, io::CodedOutputStream& out, std::string& reference) {
    const uint32_t tag = in_.ReadTag();
    Require(tag != 0);
    if (Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
      Require(Wire::SkipField(&in_, tag, &out));
      return;
    }
    const int field = Wire::GetTagFieldNumber(tag);
    int length = 0;
    Require(in_.ReadVarintSizeAsInt(&length) && length <= in_.BytesUntilLimit());
    std::string contents;
    if (HoldsElements(message, field) && length > kMaxInlineBytes) {
      reference = Reference(in_.CurrentPosition(), length);
      Require(in_.Skip(length));
      return;
    }
    if (const std::optional<Message> child = ChildOf(message, field)) {
      contents = Strip(*child, length);
    } else {
      Require(in_.ReadString(&contents, length));
    }
    Wire::WriteBytes(field, contents, &out);
  }

  std::string Reference(int offset, int length) const {
    onnx::TensorProto tensor;
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    const auto add = [&](const std::string& key, const std::string& value) {
      onnx::StringStringEntryProto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    add("location", std::filesystem::path(path_).filename());
    add("offset", std::to_string(offset));
    add("length", std::to_string(length));
    return tensor.SerializeAsString();
  }

  std::string path_;
  std::string_view expected_;
  InputFile file_;
  FileBytes source_;
  io::CopyingInputStreamAdaptor stream_;
  io::CodedInputStream in_;
};

}  // namespace

onnx::ModelProto ReadBinaryModel(const std::string& path) {
  WeightStripper stripper(path, "a binary ONNX model (text is named .onnxtxt)");
  onnx::ModelProto model;
  stripper.Read(Message::kModel, model);
  stripper.Require(model.has_graph());
  return model;
}

onnx::TensorProto ReadBinaryTensor(const std::string& path) {
  WeightStripper stripper(path, "an ONNX TensorProto");
  onnx::TensorProto tensor;
  stripper.Read(Message::kTensor, tensor);
  stripper.Require(tensor.has_data_type());
  return tensor;
}

}  // namespace partita
