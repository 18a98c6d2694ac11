// Tensors, and their way from and to NumPy.
#include <fmt/core.h>

#include <algorithm>

#include "engine/random.h"
#include "launch/embedded/global_tensor.h"
#include "python/bindings/bindings.h"

namespace partita {
namespace {

nb::dlpack::dtype DlpackOf(DType dtype) {
  return VisitDType(dtype, []<typename T>(std::type_identity<T>) { return nb::dtype<T>(); });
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

GlobalTensor Filled(const Shape& shape, const DenseArray& value) {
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

}  // namespace

Tensor FromNumpy(const DenseArray& array) {
  const auto* dtype = std::ranges::find(kAllDTypes, array.dtype(), DlpackOf);
  if (dtype == kAllDTypes.end()) throw nb::type_error("Partita does not have the array's dtype");
  auto* elements = static_cast<std::byte*>(const_cast<void*>(array.data()));
  return {{*dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim())},
          Buffer(std::make_shared<DenseArray>(array), elements)};
}

NumpyArray ToNumpy(const Tensor& tensor) {
  const std::vector<size_t> shape(tensor.type().shape.begin(), tensor.type().shape.end());
  const nb::capsule owner(new Buffer(tensor.buffer()),
                          [](void* buffer) noexcept { delete static_cast<Buffer*>(buffer); });
  return {tensor.buffer().get(),        shape.size(), shape.data(), owner, nullptr,
          DlpackOf(tensor.type().dtype)};
}

void CopyInto(const View& into, nb::handle array) {
  const Tensor block = FromNumpy(nb::cast<DenseArray>(array));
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

  using Self = const GlobalTensor&;
  nb::class_<GlobalTensor>(module, "GlobalTensor")
      .def_static(
          "of", [](const DenseArray& array) { return GlobalTensor(FromNumpy(array)); }, "array"_a)
      .def_static(
          "from_npy", [](const std::string& path) { return GlobalTensor::FromNpy(path); }, "path"_a)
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
            const Box& box = self.shards().at(slot).box;
            return std::pair(box.offset, box.shape);
          },
          "slot"_a)
      .def(
          "shard",
          [](Self self, size_t slot) {
            return MadeWithoutGil([&] { return DenseCopy(self.shards().at(slot).view()); });
          },
          "slot"_a)
      .def("read",
           [](Self self) {
             return MadeWithoutGil([&] { return self.Read(WholeBox(self.type().shape)); });
           })
      .def("join_rows", &GlobalTensor::JoinRows, "ranks"_a, WithoutGil())
      .def(
          "save",
          [](Self self, const std::string& path, const SharedRanks& ranks) {
            self.Save(path, ranks);
          },
          "path"_a, "ranks"_a, WithoutGil());
}

}  // namespace partita
