// A plan that its users share, and that takes little memory while nobody uses it.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "proto/plan.pb.h"

namespace partita {

using PlanPointer = std::shared_ptr<const pb::Plan>;

// Throws InputError past Protobuf's limit.
std::string Serialized(const pb::Plan& plan);

// Threads may use it at once.
class SharedPlan {
 public:
  void Set(pb::Plan plan);
  void SetSerialized(std::string bytes);

  // Parses it, unless that has been done.
  PlanPointer Open() const;
  // Keeps only the serialised form, which is a tenth of the size.
  void Close();

 private:
  mutable std::mutex mutex_;
  mutable PlanPointer plan_;
  std::string bytes_;
};

}  // namespace partita
