// Tensors as a C++ program sees them: one value, wherever its elements are.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace partita {
namespace v1 {

// The numbers are those of ONNX's TensorProto.DataType.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBFloat16 = 16,
};

using Shape = std::vector<int64_t>;

struct Box {
  Shape offset;
  Shape shape;
};

// Elements are dense and row-major.
struct Shard {
  Box box;
  const void* data = nullptr;  // Valid as long as its tensor is.
};

// It never changes, and copies share it.
class Tensor {
 public:
  // Copies the elements.
  Tensor(DType dtype, const Shape& shape, const void* data);
  // Of these two, each rank makes or reads only its own part, when a plan needs it.
  static Tensor FromFunction(DType dtype, const Shape& shape,
                             std::function<void(const Box& box, void* into)> fill);
  // A .npy, .safetensors or .pb file; `name` chooses among several tensors.
  static Tensor Load(const std::string& path, const std::string& name = "");

  DType dtype() const;
  const Shape& shape() const;

  // What this process holds, with no communication: a shard for each of its ranks.
  std::vector<Shard> Local() const;
  // Collective, for a result. Copies all elements to `into`, which has room for `bytes`.
  void Read(void* into, int64_t bytes) const;

 private:
  friend class Plan;
  friend class Runtime;
  struct State;
  explicit Tensor(State state);

  std::shared_ptr<const State> state_;
};

}  // namespace v1

using namespace v1;  // NOLINT(google-build-using-namespace): it keeps the library's own names
                     // apart.

}  // namespace partita

#pragma GCC visibility pop
