#include "planner/precedents.h"

#include <fmt/format.h>

#include <cmath>

#include "proto/codec.h"
#include "proto/pipeline.h"
#include "tensor/hash.h"

namespace partita {
namespace {

// A second copy of anything smaller does no harm.
bool IsLarge(const TensorType& type) { return type.bytes() >= 64 << 10; }

std::string PlaceOf(const Source& source) {
  return fmt::format("{} {} {} {} {}", source.position, source.window.offset,
                     fmt::join(source.window.shape, ","), fmt::join(source.window.strides, ","),
                     source.path);
}

// Calls `visit(place, type, layout)` for the plan's large constants in files.
template <typename Visit>
void ForEachWeight(const pb::Plan& plan, Visit visit) {
  ForEachPlan(plan, [&](const pb::Plan& own, const Team& team) {
    for (const pb::Tensor& tensor : own.tensors()) {
      if (!own.has_pipeline() && !tensor.source().path().empty() && IsLarge(TypeOf(tensor)))
        visit(std::pair(PlaceOf(SourceOf(tensor)), team), TypeOf(tensor), LayoutOf(tensor));
    }
  });
}

bool IsLargeInFile(const Value& value) {
  return value.constant && !value.constant->buffer && IsLarge(value.type);
}

uint64_t MixAxes(uint64_t digest, const Axes& axes) {
  for (const Axis& axis : axes) digest = Mix(Mix(digest, axis.size), axis.stride);
  return Mix(digest, axes.size());
}

}  // namespace

bool Precedents::NoteWeights(const pb::Plan& plan) {
  bool moved = false;
  ForEachWeight(plan, [&](const auto& place, const TensorType& type, const Layout& layout) {
    Layout& held = weights_.try_emplace(place, layout).first->second;
    if (!IsFiner(type, layout, held)) return;
    held = layout;
    moved = true;
  });
  if (moved) cuts_.clear();
  return moved;
}

bool Precedents::Outdates(const pb::Plan& plan) const {
  bool outdated = false;
  ForEachWeight(plan, [&](const auto& place, const TensorType& type, const Layout& layout) {
    outdated = outdated || (weights_.contains(place) && IsFiner(type, weights_.at(place), layout));
  });
  return outdated;
}

void Precedents::MarkHeld(Graph& graph, const Team& team) const {
  for (Value& value : graph.values) {
    if (!IsLargeInFile(value)) continue;
    const auto held = weights_.find({PlaceOf(*value.constant), team});
    if (held != weights_.end()) value.held = held->second;
  }
}

std::optional<Team> Precedents::HolderOf(const Value& value) const {
  if (!IsLargeInFile(value)) return std::nullopt;
  const std::string place = PlaceOf(*value.constant);
  const auto held = weights_.lower_bound({place, {}});
  if (held == weights_.end() || held->first.first != place) return std::nullopt;
  return held->first.second;
}

const Precedent* Precedents::Like(uint64_t outline, double work) const {
  const Precedent* nearest = nullptr;
  double farthest = std::log(2.0);
  for (const std::shared_ptr<const Precedent>& precedent : cuts_) {
    const double distance = std::abs(std::log(work / precedent->work));
    if (precedent->outline != outline || distance > farthest) continue;
    nearest = precedent.get();
    farthest = distance;
  }
  return nearest;
}

std::optional<uint64_t> OutlineOf(const Graph& graph) {
  constexpr size_t kFewestNodes = 64;
  if (graph.nodes.size() < kFewestNodes) return std::nullopt;
  uint64_t digest = 0;
  for (const GraphInput& input : graph.inputs) {
    digest = Mix(digest, input.kept ? 1 : 0);
    for (const Cut& cut : input.layout.value_or(Layout()).dims) digest = MixAxes(digest, cut.axes);
  }
  for (const Node& node : graph.nodes) {
    digest = Mix(digest, std::hash<std::string>()(node.name));
    digest = Mix(digest, std::hash<std::string_view>()(node.op->name));
    for (const Factor& factor : node.rule.factors)
      digest = Mix(digest, factor.cuttable() && factor.size > 1 ? 1 : 0);
    if (node.pin) digest = MixAxes(digest, UsedAxes(node.pin->sharding));
  }
  for (const GraphOutput& output : graph.outputs)
    digest = Mix(digest, output.laid_out_as().value_or(SIZE_MAX));
  return digest;
}

Precedent PrecedentOf(uint64_t outline, double work, const Graph& graph,
                      const std::vector<Placement>& placements) {
  Precedent precedent = {outline, work};
  for (size_t n = 0; n < placements.size(); ++n) {
    precedent.shardings.push_back(placements[n].sharding);
    Shape& sizes = precedent.sizes.emplace_back();
    for (const Factor& factor : graph.nodes[n].rule.factors) sizes.push_back(factor.size);
  }
  return precedent;
}

std::vector<Placement> PlaceLike(const Graph& graph, const Precedent& precedent) {
  const FactorClasses classes(graph);
  std::vector<Placement> placements;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    Sharding sharding = precedent.shardings[n];
    for (size_t f = 0; f < sharding.size(); ++f) {
      if (node.rule.factors[f].size != precedent.sizes[n][f]) sharding[f].blocks = 0;
    }
    placements.push_back(Place(graph, classes, n, node.pin ? node.pin->sharding : sharding));
  }
  return placements;
}

}  // namespace partita
