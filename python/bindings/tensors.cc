// Tensors, and their way from and to NumPy.
#include <fmt/core.h>
#include <nanobind/stl/complex.h>

#include <algorithm>

#include "engine/random.h"
#include "launch/checkpoint/load.h"
#include "launch/checkpoint/save.h"
#include "launch/checkpoint/single_file.h"
#include "launch/runtime/global_tensor.h"
#include "python/bindings/bindings.h"
#include "tensor/file.h"
#include "tensor/hash.h"

namespace partita {
namespace {

using DenseArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

// A bfloat16 crosses as its bits.
nb::dlpack::dtype DlpackOf(DType dtype) {
  if (dtype == DType::kFloat16) return {static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
  return VisitAnyDType(dtype, []<typename T>(std::type_identity<T>) {
    return nb::dtype<std::conditional_t<kIsHalf<T>, uint16_t, T>>();
  });
}

nb::typed<nb::tuple, int, nb::ellipsis> TupleOf(const Shape& shape) {
  return nb::tuple(nb::cast(shape));
}

// The function's block is a second copy, so a large shard is asked for in several.
GlobalTensor FromFunction(const TensorType& type, nb::callable function) {
  const auto feed = [block = Share(std::move(function))](const Box& box, const View& into) {
    ForEachSlab(box.shape, 4 * kSlabBytes / SizeOf(into.dtype), [&](const Box& slab) {
      Shape offset = box.offset;
      for (size_t d = 0; d < offset.size(); ++d) offset[d] += slab.offset[d];
      const nb::gil_scoped_acquire gil;
      CopyInto(Crop(into, slab), (*block)(offset, slab.shape));
    });
  };
  return {type, feed, 0};
}

template <Feed (*MakeFeed)(const TensorType&, uint64_t, double, double)>
GlobalTensor Random(const TensorType& type, const std::string& seed, double a, double b) {
  return {type, MakeFeed(type, Hash(seed), a, b), Hash(fmt::format("{} {} {}", seed, a, b))};
}

GlobalTensor Filled(const Shape& shape, const NumpyArray& value) {
  Source source = InMemory(FromNumpy(value));
  const uint64_t digest = Hash(BytesOf(ReadWhole(source).view()));
  source.window = {shape, Shape(shape.size(), 0)};
  return {source.type(), FeedFrom(source), digest};
}

// For each dimension, the size and the stride of each axis that cuts it.
std::vector<std::vector<std::pair<int, int>>> CutsOf(const GlobalTensor& tensor) {
  std::vector<std::vector<std::pair<int, int>>> cuts;
  for (const Cut& cut : tensor.layout().dims) {
    cuts.emplace_back();
    for (const Axis& axis : cut.axes) cuts.back().emplace_back(axis.size, axis.stride);
  }
  return cuts;
}

template <typename Make>
NumpyArray MadeWithoutGil(Make make) {
  std::optional<nb::gil_scoped_release> released(std::in_place);
  const Tensor tensor = make();
  released.reset();
  return ToNumpy(tensor);
}

void BindTensorType(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<TensorType>(module, "TensorType")
      .def(
          "__init__",
          [](TensorType* self, std::string_view dtype, const Shape& shape) {
            CheckShape(shape);
            new (self) TensorType{DTypeNamed(dtype), shape};
          },
          "dtype"_a, "shape"_a)
      .def_prop_ro("dtype", [](const TensorType& type) { return Name(type.dtype); })
      .def_prop_ro("shape", [](const TensorType& type) { return TupleOf(type.shape); });
}

GlobalTensor PartAt(const GlobalTensor& tensor,
                    const std::vector<std::vector<std::pair<int64_t, int64_t>>>& given) {
  std::vector<std::vector<Span>> spans(given.size());
  for (size_t d = 0; d < given.size(); ++d) {
    for (const auto& [start, end] : given[d]) spans[d].push_back({start, end});
  }
  return tensor.Part(spans);
}

std::pair<int, int> FirstAndCountOfRanks(const GlobalTensor& tensor) {
  const Team team = tensor.layout().team;
  return {team.first, team.SizeAmong(tensor.ranks() ? tensor.ranks()->size() : 1)};
}

}  // namespace

Tensor FromNumpy(nb::handle given) {
  const bool as_bits =
      nb::cast<char>(given.attr("dtype").attr("kind")) == NumpyKind(DType::kBFloat16);
  const auto array =
      nb::cast<DenseArray>(as_bits ? given.attr("view")("uint16") : nb::borrow(given));
  const auto* dtype = std::ranges::find(kAllDTypes, array.dtype(), DlpackOf);
  if (dtype == kAllDTypes.end()) throw nb::type_error("Partita does not have the array's dtype");
  auto* elements = static_cast<std::byte*>(const_cast<void*>(array.data()));
  return {{as_bits ? DType::kBFloat16 : *dtype,
           Shape(array.shape_ptr(), array.shape_ptr() + array.ndim())},
          Buffer(std::make_shared<DenseArray>(array), elements)};
}

NumpyArray ToNumpy(const Tensor& tensor) {
  const std::vector<size_t> shape(tensor.type().shape.begin(), tensor.type().shape.end());
  const nb::capsule owner(new Buffer(tensor.buffer()),
                          [](void* buffer) noexcept { delete static_cast<Buffer*>(buffer); });
  const DType dtype = tensor.type().dtype;
  nb::object array = nb::cast(nb::ndarray<nb::numpy>(tensor.buffer().get(), shape.size(),
                                                     shape.data(), owner, nullptr, DlpackOf(dtype)),
                              nb::rv_policy::reference);
  if (dtype == DType::kBFloat16) array = array.attr("view")(Name(dtype));
  return nb::borrow<NumpyArray>(array);
}

void CopyInto(const View& into, nb::handle array) {
  const Tensor block = FromNumpy(array);
  if (block.type() != TensorType{into.dtype, into.window.shape})
    throw nb::value_error("a block has another type");
  Copy(block.view(), into);
}

std::shared_ptr<nb::callable> Share(nb::callable callable) {
  return {new nb::callable(std::move(callable)), [](nb::callable* shared) {
            const nb::gil_scoped_acquire gil;
            delete shared;
          }};
}

void BindTensors(nb::module_& module) {
  using nb::literals::operator""_a;
  BindTensorType(module);
  using Self = const GlobalTensor&;
  nb::class_<GlobalTensor>(module, "GlobalTensor")
      .def_static(
          "of", [](const NumpyArray& array) { return GlobalTensor(FromNumpy(array)); }, "array"_a)
      .def_static(
          "from_file",
          [](const std::string& path, const std::string& name) {
            return GlobalTensor::FromFile(path, name);
          },
          "path"_a, "name"_a)
      .def_static("from_function", FromFunction, "type"_a, "function"_a)
      .def_static("uniform", Random<UniformFeed>, "type"_a, "seed"_a, "low"_a, "high"_a)
      .def_static("normal", Random<NormalFeed>, "type"_a, "seed"_a, "mean"_a, "sigma"_a)
      .def_static("filled", Filled, "shape"_a, "value"_a)
      .def_prop_ro("type", [](Self self) { return self.type(); })
      .def_prop_ro("unread", &GlobalTensor::unread)
      .def_prop_ro(
          "ranks",
          [](Self self) { return self.ranks() ? std::optional(self.ranks()) : std::nullopt; })
      .def("cuts", CutsOf)
      .def(
          "signature", [](Self self, const LocalRanks& ranks) { return SignatureOf(self, ranks); },
          "ranks"_a)
      .def(
          "box",
          [](Self self, size_t slot) {
            const Box& box = self.box(slot);
            return std::pair(box.offset, box.shape);
          },
          "slot"_a)
      .def(
          "shard",
          [](Self self, size_t slot) {
            return MadeWithoutGil([&] { return DenseCopy(self.shard(slot).view()); });
          },
          "slot"_a)
      .def("read", [](Self self) { return MadeWithoutGil([&] { return self.Read(); }); })
      .def(
          "read_box",
          [](Self self, const Shape& offset, const Shape& shape) {
            return MadeWithoutGil([&] { return self.Read({offset, shape}); });
          },
          "offset"_a, "shape"_a)
      .def("part", PartAt, "spans"_a)
      .def("team", FirstAndCountOfRanks)
      .def("unshared", &GlobalTensor::Unshared, WithoutGil())
      .def(
          "placed_like",
          [](Self self, Self other, const std::string& name) {
            return other.ranks() ? self.Place(other.ranks(), other.layout(), name) : self;
          },
          "other"_a, "name"_a, WithoutGil())
      .def("join_rows", &GlobalTensor::JoinRows, "ranks"_a, WithoutGil())
      .def(
          "save",
          [](Self self, const std::string& path, const SharedRanks& ranks) {
            SaveNpy(path, self, ranks);
          },
          "path"_a, "ranks"_a, WithoutGil());
}

void BindCheckpoints(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def(
      "save_checkpoint",
      [](const std::string& path, const NamedTensors& tensors, const SharedRanks& ranks) {
        (HasExtension(path, ".safetensors") ? SaveSafetensors : SaveCheckpoint)(path, tensors,
                                                                                ranks);
      },
      "path"_a, "tensors"_a, "ranks"_a, WithoutGil());
  module.def(
      "load_checkpoint",
      [](const std::string& path, const nb::callable& wanted, const SharedRanks& ranks) {
        const auto filter = [&](const std::string& name) {
          const nb::gil_scoped_acquire gil;
          return nb::cast<bool>(wanted(name));
        };
        return LoadCheckpoint(path, filter, ranks);
      },
      "path"_a, "wanted"_a, "ranks"_a, WithoutGil());
}

}  // namespace partita
