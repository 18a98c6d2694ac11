#include "launch/command/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "collectives/control.h"
#include "collectives/threads.h"
#include "engine/executor.h"
#include "proto/codec.h"
#include "proto/pipeline.h"

namespace partita {
namespace {

// Collective. `expected`, which is whole, is needed on rank 0 only; without it nothing differs.
Difference Compare(Communicator& comm, const ShardedTensor& tensor, const ShardedTensor* expected,
                   const Tolerance& tolerance) {
  Difference difference;
  GatherSlabs(comm, tensor, [&](const Box& slab, const Tensor& values) {
    if (expected != nullptr)
      difference.Add(values, DenseCopy(Crop(expected->view(), slab)), tolerance);
  });
  return difference;
}

std::string ToString(const Difference& difference) {
  return fmt::format("{} elements, by up to {:.3g}", difference.beyond, difference.largest);
}

std::string ToString(const Tolerance& tolerance) {
  std::string text = fmt::format("--rtol {:g} and --atol {:g}", tolerance.rtol, tolerance.atol);
  if (tolerance.of_largest == 0) return text;
  return fmt::format("{}, plus {:.2g}% of the largest value for rounding", text,
                     100 * tolerance.of_largest);
}

// Two right results may round to neighbouring 16-bit floats, and later sums spread that error over
// small values too. This allows four such steps.
double RoundingNoise(const pb::Plan& plan) {
  double noise = 0;
  for (const pb::Step& step : plan.steps()) {
    if (step.kind() != pb::Step::kernel) continue;
    for (const int t : step.outputs()) {
      const DType dtype = TypeOf(plan.tensors(t)).dtype;
      if (IsHalf(dtype)) noise = std::max(noise, std::ldexp(4.0, 1 - TraitsOf(dtype).precision));
    }
  }
  return noise;
}

// The unsharded run, which is advanced as far as a comparison needs. Values are matched by name.
// The sharded run may have more of them, such as the parts of a cut Softmax, and may make them in
// another order.
class Reference {
 public:
  Reference(const pb::Plan& plan, Communicator& alone, const std::map<std::string, Feed>& feeds)
      : executor_(plan, alone), inputs_(executor_.LoadInputs(feeds)) {
    for (int s = 0; s < plan.steps_size(); ++s) {
      for (const int t : plan.steps(s).outputs()) {
        if (!IsFused(plan, t))
          made_.try_emplace(plan.tensors(t).name(), StepsRunWith(plan, s).second, t);
      }
    }
  }

  std::vector<ShardedTensor> Run() { return executor_.Run(inputs_); }

  std::optional<ShardedTensor> AdvanceTo(const pb::Tensor& wanted) {
    const auto found = made_.find(wanted.name());
    if (found == made_.end()) return std::nullopt;
    if (found->second.first + 1 < next_) next_ = 0;
    if (next_ == 0) executor_.Begin(inputs_);
    while (next_ <= found->second.first) next_ = executor_.RunStep(next_);
    const ShardedTensor value = executor_.CopyOf(found->second.second);
    return value.type == TypeOf(wanted) ? std::optional(value) : std::nullopt;
  }

 private:
  Executor executor_;
  std::vector<ShardedTensor> inputs_;
  std::map<std::string, std::pair<int, int>> made_;  // The step and the tensor of each value.
  int next_ = 0;
};

std::string FirstDifference(Communicator& comm, Executor& sharded,
                            std::span<const ShardedTensor> inputs, Reference* reference,
                            const Tolerance& tolerance) {
  const pb::Plan& plan = sharded.plan();
  std::string first;
  bool skipped = false;
  const std::vector<int> depths = DepthsOf(plan);
  sharded.Begin(inputs);
  for (int s = 0, ran = 0; s < plan.steps_size(); ++s) {
    if (depths[s] > 0) continue;  // Only a loop's results are compared.
    while (ran <= StepsRunWith(plan, s).second) ran = sharded.RunStep(ran);
    const pb::Step& step = plan.steps(s);
    if (step.kind() != pb::Step::kernel && step.kind() != pb::Step::view) continue;
    for (const int t : step.outputs()) {
      skipped = skipped || IsFused(plan, t);
      if (IsFused(plan, t)) continue;
      std::optional<ShardedTensor> expected;
      if (reference != nullptr && first.empty()) expected = reference->AdvanceTo(plan.tensors(t));
      const Difference difference =
          Compare(comm, sharded.CopyOf(t), expected ? &*expected : nullptr, tolerance);
      if (difference.beyond == 0) continue;
      first = fmt::format("; the first operator that differs is {} ({}){}", Describe(plan, step),
                          ToString(difference),
                          skipped ? "; --no-fusion also checks the values inside fusions" : "");
    }
  }
  sharded.End();
  return first;
}

}  // namespace

void Difference::Add(const Tensor& values, const Tensor& expected, const Tolerance& tolerance) {
  if (IsComplex(values.type().dtype)) {
    Add(DenseCopy(InParts(values.view())), DenseCopy(InParts(expected.view())), tolerance);
    return;
  }
  VisitDType(values.type().dtype, [&]<typename T>(std::type_identity<T>) {
    double scale = 0;
    for (const T want : expected.elements<T>()) {
      if (const auto b = static_cast<double>(want); std::isfinite(b))
        scale = std::max(scale, std::abs(b));
    }
    const double atol = tolerance.atol + (tolerance.of_largest * scale);
    const T* wanted = expected.elements<T>().data();
    for (const T value : values.elements<T>()) {
      const T want = *wanted++;
      const auto a = static_cast<double>(value);
      const auto b = static_cast<double>(want);
      if (value == want || (std::isnan(a) && std::isnan(b))) continue;
      const double error =
          std::isnan(a - b) ? std::numeric_limits<double>::infinity() : std::abs(a - b);
      largest = std::max(largest, error);
      const bool close =
          kIsFloat<T> && std::isfinite(error) && error <= atol + (tolerance.rtol * std::abs(b));
      beyond += close ? 0 : 1;
    }
  });
}

double CheckAgainstUnsharded(Communicator& comm, Runner& sharded,
                             std::span<const ShardedTensor> inputs,
                             std::span<const ShardedTensor> outputs, const pb::Plan& unsharded,
                             const std::map<std::string, Feed>& feeds, Tolerance tolerance) {
  tolerance.of_largest = std::max(tolerance.of_largest, RoundingNoise(Flattened(sharded.plan())));
  double largest = 0;
  RunOnThreads(1, [&](Communicator& alone) {
    std::unique_ptr<Reference> reference;
    std::vector<ShardedTensor> expected;
    OnRoot(comm, [&] {
      reference = std::make_unique<Reference>(unsharded, alone, feeds);
      expected = reference->Run();
    });
    std::string failure;
    for (int i = 0; i < std::ssize(outputs); ++i) {
      const Difference difference =
          Compare(comm, outputs[i], reference ? &expected[i] : nullptr, tolerance);
      largest = std::max(largest, difference.largest);
      if (difference.beyond == 0 || !failure.empty()) continue;
      failure =
          fmt::format("check failed: output \"{}\" differs from the unsharded run in {}, beyond {}",
                      unsharded.outputs(i).name(), ToString(difference), ToString(tolerance));
    }
    if (Broadcast(comm, failure).empty()) return;
    expected.clear();
    if (auto* stepwise = dynamic_cast<Executor*>(&sharded)) {
      failure += FirstDifference(comm, *stepwise, inputs, reference.get(), tolerance);
    } else {
      failure +=
          "; without stages and micro-batches, the check names the first operator that differs";
    }
    throw std::runtime_error(Broadcast(comm, failure));
  });
  return largest;
}

}  // namespace partita
