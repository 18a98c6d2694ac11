// A whole, dense tensor in one process's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "tensor/shape.h"
#include "tensor/view.h"

namespace partita {

// Shared ownership of uninitialised memory, aligned for any vector instruction.
using Buffer = std::shared_ptr<std::byte>;

inline constexpr int64_t kAlignment = 64;

Buffer Allocate(int64_t bytes);

// Copies of a Tensor share its elements.
class Tensor {
 public:
  explicit Tensor(const TensorType& type) : Tensor(type, Allocate(type.bytes())) {}
  Tensor(TensorType type, Buffer buffer) : type_(std::move(type)), buffer_(std::move(buffer)) {}

  // Converts `values`, which has one for each element in row-major order, to the dtype.
  template <typename Values>
  static Tensor Of(const TensorType& type, const Values& values) {
    Tensor tensor(type);
    VisitAnyDType(type.dtype, [&]<typename T>(std::type_identity<T>) {
      auto value = values.begin();
      for (T& element : tensor.elements<T>()) {
        if constexpr (kIsComplex<T>) {
          element = static_cast<T::value_type>(*value++);
        } else {
          element = static_cast<T>(*value++);
        }
      }
    });
    return tensor;
  }

  const TensorType& type() const { return type_; }
  const Buffer& buffer() const { return buffer_; }
  View view() const { return {type_.dtype, buffer_.get(), DenseWindow(type_.shape)}; }

  // T must be the dtype's own C++ type.
  template <typename T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(buffer_.get()), static_cast<size_t>(NumElements(type_.shape))};
  }

  // The elements in row-major order, converted.
  template <typename To>
  std::vector<To> ToVector() const {
    return VisitDType(type_.dtype, [&]<typename T>(std::type_identity<T>) {
      const std::span<T> values = elements<T>();
      return std::vector<To>(values.begin(), values.end());
    });
  }

 private:
  TensorType type_;
  Buffer buffer_;
};

Tensor DenseCopy(const View& view);
Tensor Scalar(DType dtype, double value);

}  // namespace partita
