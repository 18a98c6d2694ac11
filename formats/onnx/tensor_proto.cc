#include "formats/onnx/tensor_proto.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "tensor/error.h"
#include "tensor/file.h"

namespace partita {
namespace {

int64_t ParseCount(const std::string& text) {
  int64_t count = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 0) {
    throw InputError("its external data has \"{}\" for an offset or a length", text);
  }
  return count;
}

void CheckBytes(const TensorType& type, int64_t bytes) {
  if (bytes != type.bytes()) {
    throw InputError("it has {} bytes, but {} takes {}", bytes, ToString(type), type.bytes());
  }
}

Source External(const onnx::TensorProto& tensor, const TensorType& type,
                const std::filesystem::path& folder) {
  std::map<std::string, std::string> entries = {{"offset", "0"}};
  for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
  // The check is on the path as written: a download cache links each file to a store elsewhere.
  const auto location = std::filesystem::path(entries["location"]).lexically_normal();
  if (location.empty() || location.is_absolute() || *location.begin() == "..") {
    throw InputError("its external data \"{}\" is not inside the model's folder",
                     entries["location"]);
  }
  if (entries.contains("length")) CheckBytes(type, ParseCount(entries["length"]));
  const int64_t offset = ParseCount(entries["offset"]);
  const std::string path = folder / location;
  const int64_t size = InputFile(path).size();
  if (offset > size - type.bytes()) {
    throw InputError("{} is truncated: it has {} bytes, and {} are needed from byte {} on", path,
                     size, type.bytes(), offset);
  }
  return InFile(type, path, offset);
}

template <typename Values>
Source FromValues(const TensorType& type, const Values& values) {
  if (values.size() != NumElements(type.shape)) {
    throw InputError("it has {} values, but {} takes {}", values.size(), ToString(type),
                     NumElements(type.shape));
  }
  const Tensor tensor = Tensor::Of(type, values);
  if (!IsFloat(type.dtype) &&
      !std::ranges::equal(values, tensor.ToVector<typename Values::value_type>())) {
    throw InputError("it has a value that {} cannot hold", Name(type.dtype));
  }
  return InMemory(tensor);
}

}  // namespace

DType ImportDType(int onnx_type) {
  if (const std::optional<DType> dtype = DTypeFromNumber(onnx_type)) return *dtype;
  const std::string& name = onnx::TensorProto::DataType_Name(onnx_type);
  throw InputError("its type is {}; Partita has {}",
                   name.empty() ? fmt::format("number {}", onnx_type) : name, kDTypesText);
}

Source ImportTensor(const onnx::TensorProto& tensor, const std::filesystem::path& folder) {
  const TensorType type = {ImportDType(tensor.data_type()),
                           {tensor.dims().begin(), tensor.dims().end()}};
  CheckShape(type.shape);
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL) return External(tensor, type, folder);
  if (tensor.has_raw_data()) {
    CheckBytes(type, std::ssize(tensor.raw_data()));
    const Tensor values(type);
    std::memcpy(values.buffer().get(), tensor.raw_data().data(), type.bytes());
    return InMemory(values);
  }
  switch (type.dtype) {
    case DType::kFloat32:
      return FromValues(type, tensor.float_data());
    case DType::kFloat64:
      return FromValues(type, tensor.double_data());
    case DType::kInt64:
      return FromValues(type, tensor.int64_data());
    case DType::kUInt32:
    case DType::kUInt64:
      return FromValues(type, tensor.uint64_data());
    case DType::kFloat16:
    case DType::kBFloat16: {  // These are stored as their bits.
      Source bits = FromValues({DType::kUInt16, type.shape}, tensor.int32_data());
      bits.dtype = type.dtype;
      return bits;
    }
    default:
      return FromValues(type, tensor.int32_data());
  }
}

}  // namespace partita
