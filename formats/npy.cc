// A file is the magic string, a version, the header's length, a Python dict, and the elements.
#include "formats/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <string_view>

#include "tensor/error.h"
#include "tensor/file.h"
#include "tensor/row_walk.h"

namespace partita {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is read as it is");

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kMaxHeaderBytes = 1 << 16;

// The text after `key` in the dict, from the first of `opening` up to the next of `closing`.
std::string_view Field(std::string_view header, std::string_view key, std::string_view opening,
                       std::string_view closing) {
  const size_t begin = header.find_first_of(opening, header.find(':', header.find(key)));
  if (begin == std::string_view::npos) throw InputError("its header has no {}", key);
  return header.substr(begin + 1, header.find_first_of(closing, begin + 1) - begin - 1);
}

std::string Code(DType dtype) { return fmt::format("{}{}", NumpyKind(dtype), SizeOf(dtype)); }

DType ParseDType(std::string_view description) {
  for (const DType dtype : kAllDTypes) {
    if (!description.empty() && description.substr(1) == Code(dtype)) return dtype;
  }
  throw InputError("its dtype is '{}'; Partita has {}", description, kDTypesText);
}

Shape ParseShape(std::string_view text) {
  Shape shape;
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    const std::from_chars_result result =
        std::from_chars(text.data() + at, text.data() + text.size(), shape.emplace_back());
    if (result.ec != std::errc()) throw InputError("its shape ({}) is not valid", text);
    at = result.ptr - text.data();
  }
  CheckShape(shape);
  return shape;
}

void SwapBytes(const View& view) {
  const int64_t size = SizeOf(view.dtype);
  RowWalk(view.window.shape, {view.window.strides}).ForEachElement([&](const RowWalk::Offsets& at) {
    std::reverse(view.data() + (at[0] * size), view.data() + ((at[0] + 1) * size));
  });
}

TensorFile Parse(const InputFile& file, const std::string& path) {
  constexpr int64_t kPreamble = 8;
  const std::string start = file.Read(0, std::min(file.size(), kPreamble + 4));
  if (!start.starts_with(kMagic) || std::ssize(start) < kPreamble + 4) {
    throw InputError("it is not a .npy file; write it with numpy.save");
  }
  const int64_t length_bytes = start[kMagic.size()] == 1 ? 2 : 4;
  int64_t length = 0;
  file.Read(kPreamble, &length, length_bytes);
  const int64_t position = kPreamble + length_bytes + length;
  if (position > file.size()) throw InputError("it is truncated inside its header");
  if (length > kMaxHeaderBytes) throw InputError("its header is past the limit of 64 KiB");
  const std::string header = file.Read(position - length, length);

  const std::string_view description = Field(header, "descr", "'\"[", "'\"]");
  const TensorType type = {ParseDType(description), ParseShape(Field(header, "shape", "(", ")"))};
  if (file.size() - position < type.bytes()) {
    throw InputError("it is truncated: {} takes {} bytes, but {} follow the header", ToString(type),
                     type.bytes(), file.size() - position);
  }
  Source source = InFile(type, path, position);
  if (Field(header, "fortran_order", ":", ",}").find("True") != std::string_view::npos) {
    source.window.strides = DenseWindow({type.shape.rbegin(), type.shape.rend()}).strides;
    std::ranges::reverse(source.window.strides);
  }
  return {type, [source, swap = description[0] == '>'](const Box& box, const View& into) {
            ReadBox(source, box, into);
            if (swap) SwapBytes(InParts(into));
          }};
}

}  // namespace

TensorFile OpenNpy(const std::string& path) {
  const InputFile file(path);
  try {
    return Parse(file, path);
  } catch (const InputError& error) {
    throw InputError("{}: {}", path, error.what());
  }
}

std::string NpyHeader(const TensorType& type) {
  constexpr size_t kBefore = kMagic.size() + 4;
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 SizeOf(type.dtype) == 1 ? '|' : '<', Code(type.dtype),
                                 fmt::join(type.shape, ", "), type.shape.size() == 1 ? "," : "");
  dict.append(kAlignment - 1 - ((kBefore + dict.size()) % kAlignment), ' ').push_back('\n');
  return std::string(kMagic) +
         std::string{1, 0, static_cast<char>(dict.size() % 256),
                     static_cast<char>(dict.size() / 256)} +
         dict;
}

}  // namespace partita
