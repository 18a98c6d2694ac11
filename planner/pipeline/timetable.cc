#include "planner/pipeline/timetable.h"

#include <algorithm>
#include <numeric>

#include "proto/codec.h"
#include "proto/pipeline.h"

namespace partita {
namespace {

class Timetable {
 public:
  Timetable(pb::Plan& plan, const std::vector<Site>& sites, const PlanOptions& options)
      : plan_(plan),
        pipeline_(*plan.mutable_pipeline()),
        sites_(sites),
        options_(options),
        batches_(plan.micro_batches()),
        makers_(plan.tensors_size(), -1),
        readers_(makers_.size()),
        outgoing_(makers_.size()) {
    for (int p = 0; p < pipeline_.parts_size(); ++p) {
      for (const int t : pipeline_.parts(p).inputs()) readers_[t].push_back(p);
      for (const int t : pipeline_.parts(p).outputs()) makers_[t] = p;
    }
    for (int l = 0; l < pipeline_.links_size(); ++l)
      outgoing_[pipeline_.links(l).from()].push_back(l);
  }

  void AddStage(int lead, std::optional<int> agreement) {
    const int index = plan_.stages_size();
    pb::Stage& stage = *plan_.add_stages();
    for (int r = 0; r < sites_[index].team.size; ++r) stage.add_ranks(sites_[index].team.first + r);
    const auto call = [&](int part, int micro_batch) {
      pb::Call& added = *stage.add_calls();
      added.set_part(part);
      added.set_micro_batch(micro_batch);
    };
    const auto call_all = [&](pb::Part::Kind kind, int micro_batch) {
      for (int p = 0; p < pipeline_.parts_size() && micro_batch >= 0 && micro_batch < batches_;
           ++p) {
        if (pipeline_.parts(p).stage() != index || pipeline_.parts(p).kind() != kind) continue;
        if (agreement && p >= *agreement) {
          call(kAgreement, 0);
          agreement.reset();
        }
        call(p, micro_batch);
      }
    };
    const int ahead = lead * (static_cast<int>(sites_.size()) - 1 - index);
    for (int j = 0; j < batches_ + ahead; ++j) {
      call_all(pb::Part::forward, j);
      call_all(pb::Part::backward, j - ahead);
    }
    call_all(pb::Part::closing, 0);
    if (agreement) call(kAgreement, 0);
  }

  // A sender may be as many micro-batches ahead as there are parts between it and its reader, and
  // one more. With fewer, two stages could wait for each other.
  void PriceLinks() {
    for (pb::Link& link : *pipeline_.mutable_links()) {
      const pb::Tensor& to = plan_.tensors(link.to());
      const Team from_team = LayoutOf(plan_.tensors(link.from())).team;
      const Team team = LayoutOf(to).team;
      const bool often = to.each() || Joins(plan_, link);
      int64_t most = 0;
      for (int j = often ? 0 : batches_ - 1; j < batches_; ++j)
        most = std::max(most, CountBytes(link, j));
      const Link& wire = LinkBetween(options_.machine, plan_.ranks(), from_team, team);
      const double sharing = std::max<double>(
          team.SizeAmong(plan_.ranks()) / static_cast<double>(from_team.SizeAmong(plan_.ranks())),
          1);
      if (most > 0) {
        link.set_predicted_seconds(wire.latency_seconds +
                                   (sharing * static_cast<double>(most) / wire.bytes_per_second));
      }
      if (to.each() && makers_[link.from()] >= 0)
        link.set_window(1 + TurnOf(readers_[link.to()].front()) - TurnOf(makers_[link.from()]));
    }
  }

  void Simulate() {
    ready_.assign(makers_.size(), std::vector<double>(batches_, -1));
    for (int t = 0; t < plan_.tensors_size(); ++t) {
      const pb::Tensor& tensor = plan_.tensors(t);
      if (tensor.storage() == pb::Tensor::input || tensor.storage() == pb::Tensor::constant)
        Publish(t, batches_ - 1, 0);
    }
    std::vector<int> next(sites_.size());
    std::vector<double> clocks(sites_.size());
    for (bool moved = true; moved;) {
      moved = AgreeIfAllWait(next, clocks);
      for (int s = 0; s < plan_.stages_size(); ++s) {
        for (pb::Stage& stage = *plan_.mutable_stages(s);
             next[s] < stage.calls_size() && Run(*stage.mutable_calls(next[s]), clocks[s]);
             ++next[s])
          moved = true;
      }
    }
    double end = 0;
    for (int s = 0; s < plan_.stages_size(); ++s) {
      if (next[s] < plan_.stages(s).calls_size())
        throw std::logic_error("a pipeline's stages wait for each other");
      end = std::max(end, clocks[s]);
    }
    for (const pb::Port& port : plan_.outputs()) end = std::max(end, ready_[port.tensor()].back());
    plan_.set_predicted_seconds(end);
    for (pb::Stage& stage : *plan_.mutable_stages()) {
      double busy = 0;
      for (const pb::Call& call : stage.calls())
        busy += call.predicted_end() - call.predicted_start();
      stage.set_predicted_seconds(busy);
      stage.set_idle_seconds(std::max(end - busy, 0.0));
    }
  }

  void CountMemory(int index) {
    pb::Stage& stage = *plan_.mutable_stages(index);
    std::map<std::pair<int, int>, int> turns;  // By part and micro-batch.
    for (const pb::Call& call : stage.calls())
      turns.emplace(std::pair(call.part(), call.micro_batch()), turns.size());
    const int rank = *stage.ranks().rbegin();
    int64_t bytes = BytesOfParts(plan_, index, rank);
    for (int t = 0; t < plan_.tensors_size(); ++t) {
      pb::Tensor& tensor = *plan_.mutable_tensors(t);
      if (!LayoutOf(tensor).team.Has(rank) || tensor.storage() == pb::Tensor::overwrite) continue;
      if (tensor.each()) tensor.set_copies(CopiesOf(t, turns));
      bytes += tensor.copies() *
               std::max(LargestShardBytes(tensor), LargestShardBytes(TensorFor(plan_, t, 0)));
    }
    stage.set_peak_memory_bytes(bytes);
    plan_.set_peak_memory_bytes(std::max(plan_.peak_memory_bytes(), bytes));
  }

 private:
  static constexpr double kCallSeconds = 5e-6;

  // Where the part stands on a micro-batch's way through the stages and back.
  int TurnOf(int index) const {
    const pb::Part& part = pipeline_.parts(index);
    return part.kind() == pb::Part::forward ? part.stage()
                                            : (2 * (plan_.stages_size() - 1)) - part.stage();
  }

  // Adds what all ranks receive for one micro-batch, and returns the most that one does.
  int64_t CountBytes(pb::Link& link, int micro_batch) const {
    const pb::Tensor& from = TensorFor(plan_, link.from(), micro_batch);
    const TensorType type = TypeOf(from);
    const Layout layout = LayoutOf(from);
    const Team team = LayoutOf(plan_.tensors(link.to())).team;
    int64_t most = 0;
    for (int rank = team.first; rank < team.first + team.SizeAmong(plan_.ranks()); ++rank) {
      const Box wanted = Intersect(BoxWanted(plan_, link, micro_batch, rank), WholeBox(type.shape));
      int64_t elements = NumElements(wanted.shape);
      if (layout.team.Has(rank))
        elements -= NumElements(Intersect(wanted, BoxOf(type.shape, layout, rank)).shape);
      link.set_bytes(link.bytes() + (elements * SizeOf(type.dtype)));
      most = std::max(most, elements * SizeOf(type.dtype));
    }
    return most;
  }

  // The links between two teams take turns on one wire, and only their latencies overlap.
  void Publish(int tensor, int micro_batch, double time) {
    const bool last = micro_batch == batches_ - 1;
    ready_[tensor][micro_batch] = time;
    if (!plan_.tensors(tensor).each() && last) std::ranges::fill(ready_[tensor], time);
    for (const int l : outgoing_[tensor]) {
      const pb::Link& link = pipeline_.links(l);
      const Team from = LayoutOf(plan_.tensors(tensor)).team;
      const Team to = LayoutOf(plan_.tensors(link.to())).team;
      if (!last && !plan_.tensors(link.to()).each()) continue;
      const double latency = LinkBetween(options_.machine, plan_.ranks(), from, to).latency_seconds;
      double& free = wires_[{from, to}];
      const double start = link.bytes() > 0 ? std::max(time, free) : time;
      if (link.bytes() > 0) free = start + link.predicted_seconds() - latency;
      for (int j = Slices(plan_, link) ? 0 : micro_batch; j <= micro_batch; ++j)
        Publish(link.to(), j, start + link.predicted_seconds());
    }
  }

  // Returns false if an input is not known to have come yet.
  bool Run(pb::Call& call, double& clock) {
    if (call.part() == kAgreement) return false;
    const pb::Part& part = pipeline_.parts(call.part());
    const int j = part.kind() == pb::Part::closing ? batches_ - 1 : call.micro_batch();
    double start = clock;
    for (const int t : part.inputs()) {
      if (makers_[t] >= 0) continue;  // This stage has made it.
      if (ready_[t][j] < 0) return false;
      start = std::max(start, ready_[t][j]);
    }
    clock = start + kCallSeconds + PlanFor(plan_, part, j).predicted_seconds();
    call.set_predicted_start(start);
    call.set_predicted_end(clock);
    for (const int t : part.outputs()) Publish(t, j, clock);
    return true;
  }

  bool AgreeIfAllWait(std::vector<int>& next, std::vector<double>& clocks) {
    for (int s = 0; s < plan_.stages_size(); ++s) {
      const pb::Stage& stage = plan_.stages(s);
      if (next[s] == stage.calls_size() || stage.calls(next[s]).part() != kAgreement) return false;
    }
    const double end = std::ranges::max(clocks) +
                       LinkBetween(options_.machine, plan_.ranks(), {}, {}).latency_seconds;
    for (int s = 0; s < plan_.stages_size(); ++s) {
      pb::Call& call = *plan_.mutable_stages(s)->mutable_calls(next[s]++);
      call.set_predicted_start(clocks[s] = end);
      call.set_predicted_end(end);
    }
    return true;
  }

  // A micro-batch's tensor lives from the call that makes it, or the one before that which receives
  // it, to its last reader or until it has been sent.
  int CopiesOf(int tensor, const std::map<std::pair<int, int>, int>& turns) const {
    const int maker = makers_[tensor];
    const std::vector<int>& readers = readers_[tensor];
    const int end = static_cast<int>(turns.size());
    const auto turn = [&](int part, int j) {
      return j < 0 ? 0 : j < batches_ ? turns.at({part, j}) : end;
    };
    const bool sliced = std::ranges::any_of(pipeline_.links(), [&](const pb::Link& link) {
      return link.to() == tensor && Slices(plan_, link);
    });
    std::vector<int> changes(end + 2);
    for (int j = 0; j < batches_; ++j) {
      const int first = maker >= 0 ? turn(maker, j) : turn(readers.front(), sliced ? j : j - 1);
      int last = readers.empty() ? first : turn(readers.back(), j);
      for (const int l : outgoing_[tensor]) {
        const pb::Link& link = pipeline_.links(l);
        if (plan_.tensors(link.to()).each())
          last = std::max(last, turn(maker, j + link.window()) - 1);
      }
      ++changes[first];
      --changes[last + 1];
    }
    std::partial_sum(changes.begin(), changes.end(), changes.begin());
    return std::ranges::max(changes);
  }

  pb::Plan& plan_;
  pb::Pipeline& pipeline_;
  const std::vector<Site>& sites_;
  const PlanOptions& options_;
  int batches_;
  std::vector<int> makers_;                 // For each tensor, the part that gives it, or -1.
  std::vector<std::vector<int>> readers_;   // The parts that take it.
  std::vector<std::vector<int>> outgoing_;  // The links from it.
  std::vector<std::vector<double>>
      ready_;  // When it is there, for each micro-batch. -1 until then.
  std::map<std::pair<Team, Team>, double> wires_;  // When each is free.
};

}  // namespace

pb::Plan Scheduled(Assembly assembly, const std::vector<Site>& sites, const PlanOptions& options,
                   int lead) {
  Timetable timetable(assembly.plan, sites, options);
  for (size_t s = 0; s < sites.size(); ++s) timetable.AddStage(lead, assembly.agreement);
  timetable.PriceLinks();
  timetable.Simulate();
  for (int s = 0; s < std::ssize(sites); ++s) timetable.CountMemory(s);
  return std::move(assembly.plan);
}

}  // namespace partita
