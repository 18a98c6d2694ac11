#include "planner/pipeline/slots.h"

#include <algorithm>

#include "planner/pipeline/stage.h"
#include "proto/codec.h"

namespace partita {
namespace {

// Ranks that would each fetch the same shard fetch a piece of it each, and then gather those.
Layout Spread(const TensorType& type, Layout layout, int ranks) {
  constexpr int64_t kWorthGathering = 8 << 10;
  const Axes repeats = Complement(CutAxes(layout), ranks);
  if (repeats.empty() || LargestShardBytes(type, layout) < kWorthGathering) return layout;
  const Shape shard = LargestShard(type.shape, layout);
  auto longest =
      std::ranges::find_if(shard, [&](int64_t size) { return size % CountOf(repeats) == 0; });
  if (longest == shard.end()) longest = std::ranges::max_element(shard);
  const size_t dim = longest - shard.begin();
  Cut& cut = layout.dims[dim];
  cut.axes.insert(cut.axes.end(), repeats.begin(), repeats.end());
  cut = MakeCut(type.shape[dim], cut.axes, cut.unit);
  return layout;
}

}  // namespace

Slots::Slots(const Chain& chain, const Graph& micro, const std::vector<Site>& sites,
             const PlanOptions& options, pb::Plan& plan)
    : chain_(chain),
      whole_(chain.graph()),
      micro_(micro),
      sites_(sites),
      options_(options),
      plan_(plan) {}

int Slots::Add(ValueId value, const TensorType& type, Layout layout, const Team& team,
               pb::Tensor::Storage storage) {
  layout.team = team.size == options_.ranks ? Team() : team;
  pb::Tensor& added = *plan_.add_tensors();
  added.set_name(whole_.values[value].name);
  added.set_storage(storage);
  added.set_copies(1);
  Encode(type, layout, added);
  return plan_.tensors_size() - 1;
}

int Slots::AddEach(ValueId value, int stage, const Layout& layout) {
  const int slot = Add(value, micro_.type(value), layout, sites_[stage].team);
  tensor(slot).set_each(true);
  if (const std::optional<size_t> dim = chain_.batched().dims[value])
    tensor(slot).set_batch_dim(static_cast<int>(*dim));
  return slot;
}

int Slots::Linked(int from, int to, bool commits) {
  pb::Link& link = *plan_.mutable_pipeline()->add_links();
  link.set_from(from);
  link.set_to(to);
  link.set_window(1);
  link.set_commits(commits);
  return to;
}

Layout Slots::LayoutInStage(int slot) const {
  Layout layout = LayoutOf(plan_.tensors(slot));
  layout.team = {};
  return layout;
}

bool Slots::IsOn(int slot, int stage) const {
  const Team team = LayoutOf(plan_.tensors(slot)).team;
  return team == sites_[stage].team ||
         (team.size == 0 && (sites_.size() == 1 || plan_.tensors(slot).shape().empty()));
}

int Slots::AddResult(ValueId value, int stage, const Layout& layout, bool each) {
  const int slot = each ? AddEach(value, stage, layout)
                        : Add(value, micro_.type(value), layout, sites_[stage].team);
  return (layout.partial.empty() ? made_ : terms_)[value] = slot;
}

int Slots::AddOverwrite(ValueId value, int input) {
  const Layout layout = LayoutOf(plan_.tensors(input));
  const int slot = Add(value, whole_.type(value), layout, layout.team, pb::Tensor::overwrite);
  tensor(slot).set_base(input);
  return made_[value] = slot;
}

Layout Slots::ForWholeBatch(ValueId value, Layout layout) const {
  if (const std::optional<size_t> dim = chain_.batched().dims[value]) layout.dims[*dim].unit = 1;
  return layout;
}

std::optional<int> Slots::HomeOf(size_t input) const {
  const auto home = homes_.find(input);
  return home == homes_.end() ? std::nullopt : std::optional(home->second);
}

// Every rank has a scalar, since no box of one is empty.
int Slots::PortFor(size_t input, const Layout& layout, const Team& team) {
  const GraphInput& of = whole_.inputs[input];
  const TensorType& type = whole_.type(of.value);
  const int slot =
      Add(of.value, type, layout, type.shape.empty() ? Team() : team, pb::Tensor::input);
  pb::Port& port = *plan_.add_inputs();
  port.set_name(whole_.values[of.value].name);
  port.set_tensor(slot);
  if (of.kept || of.layout || type.shape.empty()) homes_[input] = slot;
  return slot;
}

// The whole batch of an input or a constant.
int Slots::Loaded(ValueId value, int stage, const Layout& wanted) {
  const Team& team = sites_[stage].team;
  const std::optional<size_t> input = chain_.InputOf(value);
  if (!input) {
    const int slot = Add(value, whole_.type(value), wanted, team, pb::Tensor::constant);
    Encode(whole_.values[value].constant.value(), tensor(slot));
    return slot;
  }
  const auto [entry, added] = on_stage_.try_emplace({*input, stage});
  if (!added) return entry->second;
  std::optional<int> home = HomeOf(*input);
  if (!home) {
    const std::optional<Layout> given = GivenLayout(chain_, value, team, options_.ranks);
    home = PortFor(*input, given.value_or(wanted), given ? given->team : team);
  }
  return entry->second = IsOn(*home, stage)
                             ? *home
                             : Linked(*home, Add(value, whole_.type(value), wanted, team));
}

int Slots::Finished(ValueId value) {
  const auto whole = chain_.batched().wholes.find(value);
  const bool joins = whole != chain_.batched().wholes.end() && !chain_.InputOf(value);
  const int made = made_.at(joins ? whole->second : value);
  if (!joins) return made;
  const auto [entry, added] = joined_.try_emplace(whole->second);
  if (!added) return entry->second;
  const Layout layout = ForWholeBatch(whole->second, LayoutOf(plan_.tensors(made)));
  return entry->second = Linked(made, Add(value, whole_.type(value), layout, layout.team));
}

int Slots::Fetched(ValueId value, int stage, const Layout& wanted, bool each) {
  if (chain_.InputOf(value) || whole_.values[value].constant) {
    const int loaded = Loaded(value, stage, ForWholeBatch(value, wanted));
    return chain_.batched().dims[value] ? Linked(loaded, AddEach(value, stage, wanted)) : loaded;
  }
  if (const auto terms = terms_.find(value); terms != terms_.end() && !made_.contains(value))
    return terms->second;
  const int source = Finished(value);
  each = each && plan_.tensors(source).each();
  if (IsOn(source, stage) && each == plan_.tensors(source).each()) return source;
  const Site& site = sites_[stage];
  const Team from = LayoutOf(plan_.tensors(source)).team;
  const bool far = &LinkBetween(options_.machine, options_.ranks, from, site.team) ==
                   &options_.machine.between_hosts;
  const bool read_once = each || plan_.micro_batches() == 1;
  const Layout layout =
      far && read_once ? Spread(micro_.type(value), wanted, site.team.size) : wanted;
  return Linked(source, each ? AddEach(value, stage, layout)
                             : Add(value, micro_.type(value), layout, site.team));
}

int Slots::Obtain(ValueId value, int stage, const Layout& wanted, bool each) {
  const std::tuple key(value, stage, each);
  if (const auto known = obtained_.find(key); known != obtained_.end() && !terms_.contains(value))
    return known->second;
  return obtained_[key] = Fetched(value, stage, wanted, each);
}

void Slots::AddOutput(const GraphOutput& output, std::optional<int> written) {
  const TensorType& type = whole_.type(output.value);
  int slot = written ? *written : Finished(output.value);
  Layout layout = LayoutOf(plan_.tensors(slot));
  if (type.shape.empty()) layout.team = {};
  const auto home = homes_.find(output.laid_out_as().value_or(SIZE_MAX));
  if (home != homes_.end()) {
    layout = LayoutOf(plan_.tensors(home->second));
  } else if (output.overwrites) {
    PortFor(*output.overwrites, layout, layout.team);
  }
  // A new value waits in a tensor of its own until it is certain that no kernel has failed.
  if (!written && (tensor(slot).storage() != pb::Tensor::arena || tensor(slot).each() ||
                   LayoutOf(tensor(slot)) != layout))
    slot = Linked(slot, Add(output.value, type, layout, layout.team));
  if (!output.overwrites) {
    tensor(slot).set_storage(pb::Tensor::output);
  } else if (!written) {
    const int target = Add(output.value, type, layout, layout.team, pb::Tensor::overwrite);
    tensor(target).set_base(homes_.at(*output.overwrites));
    slot = Linked(slot, target, /*commits=*/true);
  }
  pb::Port& port = *plan_.add_outputs();
  port.set_name(output.name);
  port.set_tensor(slot);
}

}  // namespace partita
