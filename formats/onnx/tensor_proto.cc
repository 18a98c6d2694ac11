#include "formats/onnx/tensor_proto.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "tensor/error.h"
#include "tensor/file.h"
#include "tensor/remote.h"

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
  // To ONNX Runtime, a length of 0 is one that is left out.
  if (entries.contains("length") && entries["length"] != "0")
    CheckBytes(type, ParseCount(entries["length"]));
  const int64_t offset = ParseCount(entries["offset"]);
  const std::string path = folder / location;
  // A model can be planned without its weights. Their absence is reported when they are to be read.
  const int64_t size = PathExists(path) ? InputFile(path).size() : INT64_MAX;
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
    case DType::kComplex64:
    case DType::kComplex128: {  // These are stored as pairs of floats.
      const TensorType parts = {PartOf(type.dtype), {2 * NumElements(type.shape)}};
      const Source pairs = type.dtype == DType::kComplex64
                               ? FromValues(parts, tensor.float_data())
                               : FromValues(parts, tensor.double_data());
      return InMemory({type, ReadWhole(pairs).buffer()});
    }
    default:
      return FromValues(type, tensor.int32_data());
  }
}

Source ImportSparseTensor(const onnx::SparseTensorProto& sparse,
                          const std::filesystem::path& folder) {
  constexpr int64_t kMostBytes = int64_t{1} << 31;
  const Tensor values = ReadWhole(ImportTensor(sparse.values(), folder));
  const TensorType type = {values.type().dtype, {sparse.dims().begin(), sparse.dims().end()}};
  CheckShape(type.shape);
  if (type.bytes() >= kMostBytes)
    throw InputError("it is sparse, and as {} it is past the limit of 2 GiB", ToString(type));
  const Tensor dense(type);
  std::memset(dense.buffer().get(), 0, type.bytes());
  const int64_t count = NumElements(values.type().shape);
  if (count == 0) return InMemory(dense);
  // Each value has one index into all the elements, or one for each dimension.
  const Tensor indices = ReadWhole(ImportTensor(sparse.indices(), folder));
  const Shape sizes =
      indices.type().shape.size() == 1 ? Shape{NumElements(type.shape)} : type.shape;
  const Shape all = indices.ToVector<int64_t>();
  if (std::ssize(all) != count * std::ssize(sizes))
    throw InputError("its indices {} do not fit its {} values", ToString(indices.type()), count);
  const int64_t bytes = SizeOf(type.dtype);
  auto index = all.begin();
  for (int64_t i = 0; i < count; ++i) {
    int64_t place = 0;
    for (const int64_t size : sizes) {
      if (*index < 0 || *index >= size)
        throw InputError("its index {} is outside {}", *index, ToString(type.shape));
      place = (place * size) + *index++;
    }
    std::memcpy(dense.buffer().get() + (place * bytes), values.buffer().get() + (i * bytes), bytes);
  }
  return InMemory(dense);
}

}  // namespace partita
