// A file is the header's length in 8 bytes, a JSON object with an entry for each tensor, and the
// elements.
#include "engine/files/safetensors.h"

#include <fmt/format.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <strings.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/error.h"
#include "graph/tensor/file.h"

namespace partita {
namespace {

using google::protobuf::Struct;
using Json = google::protobuf::Value;

constexpr int64_t kMaxJsonBytes = 16 << 20;

const Json& Member(const Json& object, const std::string& key) {
  const auto found = object.struct_value().fields().find(key);
  if (found == object.struct_value().fields().end()) throw InputError("its header has no {}", key);
  return found->second;
}

Shape Counts(const Json& object, const std::string& key) {
  const Json& list = Member(object, key);
  Shape counts;
  for (const Json& item : list.list_value().values()) {
    const double number = item.number_value();
    if (!item.has_number_value() || number < 0 || number > 0x1p53 || number != std::trunc(number))
      break;
    counts.push_back(static_cast<int64_t>(number));
  }
  if (list.has_list_value() && std::ssize(counts) == list.list_value().values_size()) return counts;
  throw InputError("its {} is not a list of whole numbers", key);
}

DType ParseDType(const std::string& code) {
  for (const DType dtype : kAllDTypes) {
    if (strcasecmp(code.c_str(), std::string(ShortName(dtype)).c_str()) == 0) return dtype;
  }
  throw InputError("its dtype is {}; Partita has {}", code, kDTypesText);
}

const Json& Chosen(const Struct& header, const std::string& name) {
  constexpr size_t kShown = 8;
  if (header.fields().contains(name)) return header.fields().at(name);
  if (header.fields_size() == 1) return header.fields().begin()->second;
  std::set<std::string> names;
  for (const auto& entry : header.fields()) names.insert(entry.first);
  const auto shown = std::next(names.begin(), static_cast<int64_t>(std::min(kShown, names.size())));
  throw InputError("none of its {} tensors ({}{}) is named \"{}\"", names.size(),
                   fmt::join(names.begin(), shown, ", "), shown == names.end() ? "" : ", ...",
                   name);
}

Source Parse(const InputFile& file, const std::string& path, const std::string& name) {
  int64_t length = -1;
  constexpr int64_t kPreamble = sizeof(length);
  if (file.size() >= kPreamble) file.Read(0, &length, kPreamble);
  if (length < 0 || length > file.size() - kPreamble)
    throw InputError("it is truncated, or not a safetensors file");
  if (length > kMaxJsonBytes)
    throw InputError("its header is past the limit of {}", FormatBytes(kMaxJsonBytes));
  Struct header;
  if (!google::protobuf::util::JsonStringToMessage(file.Read(kPreamble, length), &header).ok()) {
    throw InputError("its header is not a JSON object");
  }
  header.mutable_fields()->erase("__metadata__");
  const Json& entry = Chosen(header, name);
  const TensorType type = {ParseDType(Member(entry, "dtype").string_value()),
                           Counts(entry, "shape")};
  CheckShape(type.shape);
  const Shape range = Counts(entry, "data_offsets");
  if (range.size() != 2 || range[1] - range[0] != type.bytes()) {
    throw InputError("its data_offsets {} do not span the {} bytes of {}", ToString(range),
                     type.bytes(), ToString(type));
  }
  const int64_t start = kPreamble + length;
  if (start + range[1] > file.size())
    throw InputError("it is truncated: it has {} of {} bytes", file.size(), start + range[1]);
  return InFile(type, path, start + range[0]);
}

}  // namespace

Source OpenSafetensors(const std::string& path, const std::string& name) {
  const InputFile file(path);
  try {
    return Parse(file, path, name);
  } catch (const InputError& error) {
    throw InputError("{}: {}", path, error.what());
  }
}

}  // namespace partita
