// A file is the header's length in 8 bytes, a JSON object with an entry for each tensor, and the
// elements.
#include "formats/safetensors.h"

#include <fmt/format.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <strings.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>
#include <utility>

#include "proto/json.h"
#include "tensor/error.h"
#include "tensor/file.h"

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

std::string Chosen(const Struct& header, const std::string& name) {
  constexpr size_t kShown = 8;
  if (header.fields().contains(name)) return name;
  if (header.fields_size() == 1) return header.fields().begin()->first;
  std::set<std::string> names;
  for (const auto& entry : header.fields()) names.insert(entry.first);
  const auto shown = std::next(names.begin(), static_cast<int64_t>(std::min(kShown, names.size())));
  throw InputError("none of its {} tensors ({}{}) is named \"{}\"", names.size(),
                   fmt::join(names.begin(), shown, ", "), shown == names.end() ? "" : ", ...",
                   name);
}

constexpr int64_t kPreamble = sizeof(int64_t);
constexpr const char* kMetadata = "__metadata__";

class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::string& path) : path_(path), file_(path) {}

  // Calls `use` with the header. Its errors name the file.
  template <typename Use>
  auto WithHeader(Use use) {
    try {
      return use(ReadHeader());
    } catch (const InputError& error) {
      throw InputError("{}: {}", path_, error.what());
    }
  }

  Source SourceOf(const Json& entry) const {
    const TensorType type = {ParseDType(Member(entry, "dtype").string_value()),
                             Counts(entry, "shape")};
    CheckShape(type.shape);
    const Shape range = Counts(entry, "data_offsets");
    if (range.size() != 2 || range[1] - range[0] != type.bytes()) {
      throw InputError("its data_offsets {} do not span the {} bytes of {}", ToString(range),
                       type.bytes(), ToString(type));
    }
    const int64_t start = kPreamble + length_;
    if (start + range[1] > file_.size())
      throw InputError("it is truncated: it has {} of {} bytes", file_.size(), start + range[1]);
    return InFile(type, path_, start + range[0]);
  }

 private:
  Struct ReadHeader() {
    if (file_.size() >= kPreamble) file_.Read(0, &length_, kPreamble);
    if (length_ < 0 || length_ > file_.size() - kPreamble)
      throw InputError("it is truncated, or not a safetensors file");
    if (length_ > kMaxJsonBytes)
      throw InputError("its header is past the limit of {}", FormatBytes(kMaxJsonBytes));
    Struct header;
    if (!google::protobuf::util::JsonStringToMessage(file_.Read(kPreamble, length_), &header)
             .ok()) {
      throw InputError("its header is not a JSON object");
    }
    header.mutable_fields()->erase(kMetadata);
    return header;
  }

  std::string path_;
  InputFile file_;
  int64_t length_ = -1;
};

}  // namespace

std::pair<std::string, Source> OpenSafetensors(const std::string& path, const std::string& name) {
  SafetensorsFile file(path);
  return file.WithHeader([&](const Struct& header) {
    const std::string chosen = Chosen(header, name);
    return std::pair(chosen, file.SourceOf(header.fields().at(chosen)));
  });
}

std::map<std::string, Source> ListSafetensors(const std::string& path, const NameFilter& wanted) {
  SafetensorsFile file(path);
  return file.WithHeader([&](const Struct& header) {
    std::map<std::string, Source> sources;
    for (const auto& entry : header.fields()) {
      if (wanted(entry.first)) sources[entry.first] = file.SourceOf(entry.second);
    }
    return sources;
  });
}

// The widest dtypes go first and the header is padded, so that every tensor is aligned.
SafetensorsHeader HeaderFor(const std::map<std::string, TensorType>& tensors) {
  if (tensors.contains(kMetadata)) throw InputError("a saved tensor cannot be named {}", kMetadata);
  SafetensorsHeader header;
  for (const auto& [name, type] : tensors) header.order.push_back(name);
  std::ranges::stable_sort(header.order, std::greater(),
                           [&](const std::string& name) { return SizeOf(tensors.at(name).dtype); });
  std::vector<std::string> entries;
  int64_t end = 0;
  for (const std::string& name : header.order) {
    const TensorType& type = tensors.at(name);
    std::string code(ShortName(type.dtype));
    std::ranges::transform(code, code.begin(), [](unsigned char c) { return std::toupper(c); });
    Json key;
    key.set_string_value(name);
    const int64_t start = std::exchange(end, end + type.bytes());
    entries.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                                  ToCompactJson(key), code, ToString(type.shape), start, end));
  }
  std::string json = fmt::format("{{{}}}", fmt::join(entries, ","));
  json.resize(RoundUp(json.size(), kPreamble), ' ');
  const int64_t length = std::ssize(json);
  if (length > kMaxJsonBytes)
    throw InputError("the tensors' names are past the limit of {}", FormatBytes(kMaxJsonBytes));
  header.bytes = std::string(reinterpret_cast<const char*>(&length), kPreamble) + json;
  return header;
}

}  // namespace partita
