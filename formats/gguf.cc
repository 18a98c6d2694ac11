// A file is four bytes of magic, the version, two counts, the metadata, an entry for each tensor,
// padding, and the tensors' elements. No count is believed until the file has the bytes for it.
#include "formats/gguf.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "graph/define/block_formats.h"
#include "tensor/error.h"
#include "tensor/file.h"
#include "tensor/text.h"

namespace partita {
namespace {

constexpr int64_t kMaxGgufHeaderBytes = int64_t{64} << 20;
constexpr int64_t kMaxGgufEntries = 100'000;  // Of metadata, and of tensors, in one file.
constexpr int64_t kMaxGgufItems = 4'000'000;  // Of all arrays together.

// By their numbers in the format. Numbers that have fallen out of use have no name.
constexpr auto kGgufTypes = std::to_array<std::string_view>(
    {"F32",     "F16",   "Q4_0",   "Q4_1",  "",      "",       "Q5_0", "Q5_1",    "Q8_0",
     "Q8_1",    "Q2_K",  "Q3_K",   "Q4_K",  "Q5_K",  "Q6_K",   "Q8_K", "IQ2_XXS", "IQ2_XS",
     "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",   "I16",     "I32",
     "I64",     "F64",   "IQ1_M",  "BF16",  "",      "",       "",     "TQ1_0",   "TQ2_0",
     "",        "",      "",       "MXFP4", "NVFP4"});

enum GgufKind : uint8_t {
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kF32,
  kTruth,
  kText,
  kArray,
  kU64,
  kI64,
  kF64,
};

std::string Shown(std::string_view name) { return Printable(name.substr(0, 100)); }

// Reads a header from its start, in large pieces.
class HeaderCursor {
 public:
  explicit HeaderCursor(const InputFile& file) : file_(file) {}

  int64_t position() const { return position_; }

  template <typename T>
  T Number() {
    T number{};
    Take(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }

  // A count of things that each take at least so many bytes.
  int64_t Count(std::string_view things, int64_t bytes_of_each, int64_t limit) {
    const auto count = Number<uint64_t>();
    if (std::cmp_greater(count, (file_.size() - position_) / bytes_of_each)) {
      throw InputError("it is truncated or damaged: it claims {} {}, with {} bytes left", count,
                       things, file_.size() - position_);
    }
    if (std::cmp_greater(count, limit))
      throw InputError("its {} {} are past the limit", count, things);
    return static_cast<int64_t>(count);
  }

  std::string Text() { return std::string(Take(Count("bytes of text", 1, kMaxGgufHeaderBytes))); }

  // The result holds until the next call.
  std::string_view Take(int64_t bytes) {
    constexpr int64_t kPiece = int64_t{1} << 18;
    if (position_ + bytes > file_.size())
      throw InputError("it is truncated: it ends within its header, after {} bytes", file_.size());
    if (position_ + bytes > kMaxGgufHeaderBytes)
      throw InputError("its header is past the limit of {}", FormatBytes(kMaxGgufHeaderBytes));
    if (position_ + bytes > start_ + std::ssize(piece_)) {
      start_ = position_;
      piece_ = file_.Read(start_, std::min(std::max(bytes, kPiece), file_.size() - start_));
    }
    return std::string_view(piece_).substr(std::exchange(position_, position_ + bytes) - start_,
                                           bytes);
  }

 private:
  const InputFile& file_;
  int64_t position_ = 0;
  std::string piece_;
  int64_t start_ = 0;  // Of the piece.
};

// A matrix's rows are cut into blocks.
GgufTensor TensorOf(Shape shape, uint32_t number) {
  CheckShape(shape);
  const std::string_view name = number < kGgufTypes.size() ? kGgufTypes[number] : "";
  if (name == "F32") return {InFile({DType::kFloat32, shape}, "", 0)};
  if (name == "F16") return {InFile({DType::kFloat16, shape}, "", 0)};
  if (name == "BF16") return {InFile({DType::kBFloat16, shape}, "", 0)};
  const BlockFormat* format = FindBlockFormat(name);
  if (format == nullptr) {
    std::string known = "F32, F16, BF16";
    for (const BlockFormat& each : kBlockFormats)
      known += each.has_scales() ? fmt::format(", {}", each.name) : "";
    throw InputError("its type is {}; Partita has {}",
                     name.empty() ? fmt::format("number {}", number) : std::string(name), known);
  }
  if (shape.back() % format->weights != 0)
    throw InputError("its rows of {} are not whole blocks of {}", shape.back(), name);
  shape.back() /= format->weights;
  shape.push_back(format->bytes);
  return {InFile({DType::kUInt8, shape}, "", 0), std::string(name)};
}

// The value of an integer in the metadata.
int64_t IntegerIn(const GgufModel& model, const std::string& key, int64_t fallback) {
  const auto found = model.metadata.find(key);
  if (found == model.metadata.end()) return fallback;
  if (const auto* integer = std::get_if<int64_t>(&found->second)) return *integer;
  throw InputError("its {} is not a whole number", key);
}

class GgufReader {
 public:
  explicit GgufReader(const std::string& path) : path_(path), file_(path), header_(file_) {}

  GgufModel Read() && {
    constexpr int64_t kSmallestTensorEntry = 32;
    constexpr int64_t kSmallestMetadataEntry = 13;
    try {
      CheckVersion();
      const int64_t tensors = header_.Count("tensors", kSmallestTensorEntry, kMaxGgufEntries);
      const int64_t keys = header_.Count("keys", kSmallestMetadataEntry, kMaxGgufEntries);
      ReadEntries(keys, "key", model_.metadata, [&] { return ReadValue(); });
      ReadEntries(tensors, "tensor", model_.tensors, [&] { return ReadTensor(); });
      PlaceTensors();
      for (const char* key : {"split.no", "split.count", "split.tensors.count"})
        IntegerIn(model_, key, 0);
    } catch (const InputError& error) {
      throw InputError("{}: {}", path_, error.what());
    }
    return std::move(model_);
  }

 private:
  void CheckVersion() {
    if (header_.Take(4) != "GGUF") throw InputError("it is not a GGUF file");
    const auto version = header_.Number<uint32_t>();
    if (version != 0 && version % (1 << 24) == 0)
      throw InputError("it is big-endian, and Partita reads little-endian files");
    if (version != 2 && version != 3)
      throw InputError("its version is {}; Partita reads versions 2 and 3", version);
  }

  template <typename Entries, typename ReadOne>
  void ReadEntries(int64_t count, std::string_view kind, Entries& entries, ReadOne read) {
    for (int64_t i = 0; i < count; ++i) {
      const std::string name = header_.Text();
      try {
        if (!entries.emplace(name, read()).second) throw InputError("it is there twice");
      } catch (const InputError& error) {
        throw InputError("{} \"{}\": {}", kind, Shown(name), error.what());
      }
    }
  }

  int64_t ReadInteger(uint32_t kind) {
    switch (kind) {  // clang-format off
      case kU8: case kTruth: return header_.Number<uint8_t>();
      case kI8: return header_.Number<int8_t>();
      case kU16: return header_.Number<uint16_t>();
      case kI16: return header_.Number<int16_t>();
      case kU32: return header_.Number<uint32_t>();
      case kI32: return header_.Number<int32_t>();
      case kU64: case kI64: return header_.Number<int64_t>();
      case kArray: throw InputError("it is an array of arrays");
      default: throw InputError("its type, number {}, is not one of GGUF's", kind);
    }  // clang-format on
  }

  GgufValue ReadValue() {
    auto kind = header_.Number<uint32_t>();
    const bool is_array = kind == kArray;
    if (is_array) kind = header_.Number<uint32_t>();
    const auto one_or_all = [&](auto read) -> GgufValue {
      if (!is_array) return read();
      const int64_t count = header_.Count("items", 1, items_left_);
      items_left_ -= count;
      std::vector<decltype(read())> items;
      while (std::ssize(items) < count) items.push_back(read());
      return items;
    };
    if (kind == kText) return one_or_all([&] { return header_.Text(); });
    if (kind == kF32) return one_or_all([&] { return double{header_.Number<float>()}; });
    if (kind == kF64) return one_or_all([&] { return header_.Number<double>(); });
    return one_or_all([&] { return ReadInteger(kind); });
  }

  // Its position still counts from the start of the elements.
  GgufTensor ReadTensor() {
    const auto dims = header_.Number<uint32_t>();
    if (dims < 1 || dims > 4) throw InputError("it has {} dimensions, and not 1 to 4", dims);
    Shape shape(dims);
    for (size_t d = dims; d-- > 0;) shape[d] = header_.Number<int64_t>();
    GgufTensor tensor = TensorOf(shape, header_.Number<uint32_t>());
    tensor.source.path = path_;
    tensor.source.position = header_.Number<int64_t>();
    return tensor;
  }

  void PlaceTensors() {
    const int64_t alignment = IntegerIn(model_, "general.alignment", 32);
    if (alignment > kMaxGgufHeaderBytes || alignment < 1 ||
        !std::has_single_bit(static_cast<uint64_t>(alignment)))
      throw InputError("its alignment, {}, is not a small power of two", alignment);
    const int64_t start = RoundUp(header_.position(), alignment);
    std::multimap<int64_t, std::pair<std::string_view, Source*>> in_order;
    for (auto& [name, tensor] : model_.tensors)
      in_order.insert({tensor.source.position, {name, &tensor.source}});
    int64_t end = 0;
    for (const auto& [offset, named] : in_order) {
      const auto& [name, source] = named;
      if (offset < end || offset % alignment != 0) {
        throw InputError("tensor \"{}\" starts at {}, which is within another or not aligned",
                         Shown(name), offset);
      }
      if (offset > file_.size() - start - source->type().bytes()) {
        throw InputError("it is truncated: tensor \"{}\" does not fit in its {} bytes", Shown(name),
                         file_.size());
      }
      end = offset + source->type().bytes();
      source->position += start;
    }
  }

  std::string path_;
  InputFile file_;
  HeaderCursor header_;
  GgufModel model_;
  int64_t items_left_ = kMaxGgufItems;
};

std::string EndingOfPart(int64_t part, int64_t parts) {
  return fmt::format("-{:05}-of-{:05}.gguf", part + 1, parts);
}

}  // namespace

GgufModel ReadGguf(const std::string& path) {
  GgufModel model = GgufReader(path).Read();
  const int64_t parts = IntegerIn(model, "split.count", 1);
  if (parts <= 1) return model;
  const std::string ending = EndingOfPart(0, parts);
  if (IntegerIn(model, "split.no", 0) != 0 || !path.ends_with(ending)) {
    throw InputError("{} is one of {} parts; give the first, whose name must end in {}", path,
                     parts, ending);
  }
  for (int64_t part = 1; part < parts; ++part) {
    const std::string other =
        path.substr(0, path.size() - ending.size()) + EndingOfPart(part, parts);
    GgufModel more = GgufReader(other).Read();
    model.tensors.merge(more.tensors);
    if (IntegerIn(more, "split.no", -1) != part || !more.tensors.empty())
      throw InputError("{} is not part {} of the model that {} begins", other, part + 1, path);
  }
  const int64_t count = IntegerIn(model, "split.tensors.count", std::ssize(model.tensors));
  if (count != std::ssize(model.tensors))
    throw InputError("{}: its parts have {} tensors, and not {}", path, model.tensors.size(),
                     count);
  return model;
}

}  // namespace partita
