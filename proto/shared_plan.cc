#include "proto/shared_plan.h"

#include <google/protobuf/arena.h>

#include <utility>

#include "tensor/error.h"

namespace partita {

std::string Serialized(const pb::Plan& plan) {
  std::string bytes;
  if (!plan.SerializeToString(&bytes))
    throw InputError("the plan is past Protobuf's limit of 2 GiB; save weights as raw data");
  return bytes;
}

void SharedPlan::Set(pb::Plan plan) {
  const std::scoped_lock lock(mutex_);
  plan_ = std::make_shared<pb::Plan>(std::move(plan));
  bytes_.clear();
}

void SharedPlan::SetSerialized(std::string bytes) {
  const std::scoped_lock lock(mutex_);
  plan_ = nullptr;
  bytes_ = std::move(bytes);
}

// In an arena, the plan's many small messages are made and freed several times as fast.
PlanPointer SharedPlan::Open() const {
  const std::scoped_lock lock(mutex_);
  if (plan_) return plan_;
  const auto arena = std::make_shared<google::protobuf::Arena>();
  auto* plan = google::protobuf::Arena::CreateMessage<pb::Plan>(arena.get());
  if (!plan->ParseFromString(bytes_)) throw InputError("a name in the model is not UTF-8 text");
  return plan_ = PlanPointer(arena, plan);
}

void SharedPlan::Close() {
  const std::scoped_lock lock(mutex_);
  if (plan_ && bytes_.empty()) bytes_ = Serialized(*plan_);
  plan_ = nullptr;
}

}  // namespace partita
