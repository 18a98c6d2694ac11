#include "launch/runtime/global_tensor.h"

#include <fmt/format.h>

#include <exception>
#include <map>
#include <utility>

#include "collectives/algorithm.h"
#include "collectives/control.h"
#include "engine/store/weight_store.h"
#include "formats/tensor_file.h"
#include "tensor/error.h"
#include "tensor/file.h"
#include "tensor/hash.h"

namespace partita {
namespace {

uint64_t DigestOf(const ShardedTensor& shard) {
  return std::hash<std::string_view>()(BytesOf(shard.view()));
}

// A function that draws its own random numbers would give the repeats of a shard different values.
void CheckRepeats(Communicator& comm, const ShardedTensor& shard, const std::string& name) {
  const Team team = {shard.layout.team.first, shard.layout.team.SizeAmong(comm.size())};
  const Axes repeats = Complement(CutAxes(shard.layout), team.size);
  if (repeats.empty()) return;
  const std::vector<std::string> digests = GatherToRoot(comm, std::to_string(DigestOf(shard)));
  OnRoot(comm, [&] {
    for (int rank = team.first; team.Has(rank); ++rank) {
      const int first = team.first + GroupOf(repeats, rank - team.first)[0];
      if (digests[rank] == digests[first]) continue;
      throw std::runtime_error(fmt::format(
          "{} differs between processes: ranks {} and {} got different values for the same block; "
          "a tensor's function must depend on the slices alone",
          name, first, rank));
    }
  });
}

Feed WhileUnchanged(const std::string& file, const Feed& feed) {
  return [=, stamp = InputFile(file).stamp()](const Box& box, const View& into) {
    CheckUnchanged(file, stamp);
    feed(box, into);
  };
}

// Before dimension `dim`, `box` is in terms of the whole. From there on it is in terms of the part.
void FeedSpans(const Feed& whole, const std::vector<std::vector<Span>>& spans, size_t dim,
               const Box& box, const View& into) {
  if (dim == spans.size()) {
    whole(box, into);
    return;
  }
  int64_t position = 0;
  for (const Span& span : spans[dim]) {
    Box there = box;
    there.offset[dim] = std::exchange(position, position + span.size());
    there.shape[dim] = span.size();
    Box shared = Intersect(there, box);
    if (shared.empty()) continue;
    const View target = Crop(into, Relative(shared, box));
    shared.offset[dim] += span.start - there.offset[dim];
    FeedSpans(whole, spans, dim + 1, shared, target);
  }
}

}  // namespace

GlobalTensor::GlobalTensor(const Tensor& whole) {
  const TensorType& type = state_->type = whole.type();
  CheckShape(type.shape);
  state_->shards = {{type, WholeLayout(type.shape.size()), WholeBox(type.shape), whole.buffer()}};
}

GlobalTensor::GlobalTensor(const TensorType& type, Feed feed, uint64_t digest) {
  CheckShape(type.shape);
  state_->type = type;
  state_->feed = std::move(feed);
  state_->digest = digest;
}

GlobalTensor::GlobalTensor(const SharedRanks& ranks, std::vector<ShardedTensor> shards,
                           uint64_t digest) {
  state_->type = shards[0].type;
  state_->shards = std::move(shards);
  if (ranks->size() > 1) state_->ranks = ranks;
  if (ranks->spans_processes()) state_->digest = digest;
}

GlobalTensor GlobalTensor::FromFile(const std::filesystem::path& path, const std::string& name) {
  const std::string file = std::filesystem::absolute(path);
  const TensorFile opened = OpenTensorFile(file, name);
  return {opened.type, WhileUnchanged(file, opened.feed), Hash(name, Fingerprint(file))};
}

std::vector<GlobalTensor> GlobalTensor::FromSources(const std::vector<Source>& sources) {
  std::map<std::string, uint64_t> fingerprints;
  std::vector<GlobalTensor> tensors;
  for (const Source& source : sources) {
    if (source.buffer) {
      tensors.emplace_back(ReadWhole(source));
      continue;
    }
    if (!fingerprints.contains(source.path)) fingerprints[source.path] = Fingerprint(source.path);
    tensors.emplace_back(source.type(), WhileUnchanged(source.path, FeedFrom(source)),
                         Mix(fingerprints[source.path], source.position));
  }
  return tensors;
}

ShardedTensor GlobalTensor::shard(size_t slot) const {
  const std::scoped_lock lock(state_->repacking);
  return Repacked(state_->shards.at(slot), "");
}

std::vector<ShardedTensor> GlobalTensor::shards() const {
  std::vector<ShardedTensor> dense;
  for (size_t slot = 0; slot < state_->shards.size(); ++slot) dense.push_back(shard(slot));
  return dense;
}

// A tensor that is sharded over threads is hashed shard by shard. That is enough, since processes
// that run the same program shard it alike.
uint64_t GlobalTensor::digest() const {
  std::call_once(state_->digested, [&] {
    if (state_->digest) return;
    std::string digests;
    for (const ShardedTensor& shard : shards()) digests += std::to_string(DigestOf(shard));
    state_->digest = Hash(digests);
  });
  return *state_->digest;
}

bool GlobalTensor::LiesAs(const SharedRanks& ranks, const Layout& layout) const {
  if (ranks->size() == 1) return !unread() && !this->ranks() && !HasHalo(layout);
  return this->ranks() == ranks && state_->shards[0].layout == layout;
}

void GlobalTensor::AgreeTo(const std::string& does) const {
  ranks()->Agree(fmt::format("{} {}", does, ToString(type())), digest(), [&] {
    return std::vector{InStep(fmt::format("{} the one with the digest {:x}", does, digest()))};
  });
}

void GlobalTensor::ReadHere(const Box& box, const View& into) const {
  if (box.empty()) return;
  if (unread()) {
    state_->feed(box, into);
    return;
  }
  for (const int holder : HoldersFor(layout(), 0)) {
    const Box part = Intersect(box, this->box(holder));
    if (!part.empty())
      Copy(Crop(shard(holder).view(), Relative(part, this->box(holder))),
           Crop(into, Relative(part, box)));
  }
}

bool GlobalTensor::Peek(const Box& box, const View& into) const {
  if (!spans_processes()) {
    ReadHere(box, into);
    return true;
  }
  if (Intersect(box, this->box(0)) != box) return false;
  Copy(Crop(shard(0).view(), Relative(box, this->box(0))), into);
  return true;
}

std::vector<ShardedTensor> GlobalTensor::Shards(const SharedRanks& ranks, const Layout& layout,
                                                bool borrow) const {
  if (LiesAs(ranks, layout)) return shards();
  if (spans_processes() && this->ranks() != ranks) {
    return GlobalTensor(Read()).Shards(ranks, layout, borrow);
  }
  if (this->ranks() == ranks) {
    const Hop move = {Pattern::kExchange, this->layout(), layout};
    ranks->CountReceived([&](int rank) {
      return ElementsReceived(type().shape, move, rank) * SizeOf(type().dtype);
    });
  }
  std::vector<ShardedTensor> result(ranks->count());
  if (spans_processes()) {
    AgreeTo("reshards a tensor");
    ranks->Each([&](const Runtime& runtime, size_t slot) {
      result[slot] = Reshard(runtime.comm(), shard(0), layout);
    });
    return result;
  }
  const Axes cut = CutAxes(layout);
  std::map<int, ShardedTensor> pieces;  // Ranks of one process that repeat a shard share it.
  for (size_t slot = 0; slot < result.size(); ++slot) {
    const int rank = ranks->first() + static_cast<int>(slot);
    const auto [piece, added] =
        pieces.try_emplace(layout.team.Has(rank) ? IndexOf(cut, rank - layout.team.first) : -1);
    if (added && !unread() && !this->ranks() && layout.team.Has(rank) && (borrow || cut.empty())) {
      const Box box = BoxOf(type().shape, layout, rank);
      const ShardedTensor whole = shard(0);
      const View part = Crop(whole.view(), box);
      piece->second = {
          type(), layout, box,
          IsDense(part.window) ? Buffer(whole.buffer, part.data()) : DenseCopy(part).buffer()};
    } else if (added) {
      piece->second = LoadShard(type(), layout, rank,
                                [&](const Box& box, const View& into) { ReadHere(box, into); });
    }
    result[slot] = piece->second;
  }
  return result;
}

std::vector<ShardedTensor> GlobalTensor::Lend(const SharedRanks& ranks, const Layout& layout,
                                              const std::string& packing) const {
  if (!LiesAs(ranks, layout)) return Shards(ranks, layout, /*borrow=*/true);
  // Another thread's run may be updating the shards in place.
  const std::unique_lock turn = ranks->TakeTurn();
  const std::scoped_lock lock(state_->repacking);
  std::map<Buffer, Buffer> repacked;  // Ranks that share a shard go on doing so.
  for (ShardedTensor& shard : state_->shards) {
    if (shard.packing == packing) continue;
    Buffer& buffer = repacked[shard.buffer];
    if (!buffer || shard.box.empty()) buffer = Repacked(shard, packing).buffer;
    shard.buffer = buffer;
    shard.packing = packing;
  }
  return state_->shards;
}

GlobalTensor GlobalTensor::Place(const SharedRanks& ranks, const Layout& layout,
                                 const std::string& name) const {
  if (!ranks->spans_processes()) return {ranks, Shards(ranks, layout, /*borrow=*/false), 0};
  ranks->Agree(fmt::format("loads its shard of {}, {}", name, ToString(type())), digest(), [&] {
    return std::vector<Claim>{{name + " differs between processes", ValuesFact(digest()),
                               "give every process the same values, or the same seed"}};
  });
  std::vector<ShardedTensor> placed;
  std::exception_ptr failure;
  try {
    placed = Shards(ranks, layout, /*borrow=*/false);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  ranks->Each([&](const Runtime& runtime, size_t /*slot*/) {
    Together(runtime.comm(), [&] {
      if (failure) std::rethrow_exception(failure);
    });
    if (unread()) CheckRepeats(runtime.comm(), placed[0], name);
  });
  // The digest of a function says nothing about its values.
  return {ranks, std::move(placed), unread() ? Mix(digest(), ranks->NextSerial()) : digest()};
}

GlobalTensor GlobalTensor::Part(const std::vector<std::vector<Span>>& spans) const {
  if (!unread() || spans.size() != type().shape.size())
    throw InputError("a part is of a tensor that has not been read, with spans for each dimension");
  TensorType part = {type().dtype};
  uint64_t mixed = digest();
  for (const std::vector<Span>& along : spans) {
    int64_t& size = part.shape.emplace_back();
    for (const Span& span : along) {
      size += span.size();
      mixed = Mix(Mix(mixed, span.start), span.end);
    }
  }
  const auto feed = [spans, whole = state_->feed](const Box& box, const View& into) {
    FeedSpans(whole, spans, 0, box, into);
  };
  return {part, feed, mixed};
}

GlobalTensor GlobalTensor::Unshared() const {
  std::vector<ShardedTensor> copies = shards();
  for (ShardedTensor& shard : copies) shard.buffer = DenseCopy(shard.view()).buffer();
  if (!ranks()) return GlobalTensor(Tensor(type(), copies.at(0).buffer));
  return {ranks(), std::move(copies), spans_processes() ? digest() : 0};
}

GlobalTensor GlobalTensor::JoinRows(const SharedRanks& ranks) const {
  if (!ranks->spans_processes() || spans_processes() || type().shape.empty()) return *this;
  const Tensor own = Read();
  const TensorType row = {type().dtype, {type().shape.begin() + 1, type().shape.end()}};
  ranks->Agree("passes its own rows", Hash(ToString(row)), [&] {
    return std::vector<Claim>{{"the processes passed different inputs",
                               "passes rows of " + ToString(row), "only their number may differ"}};
  });
  std::vector<ShardedTensor> joined(1);
  ranks->Each([&](const Runtime& runtime, size_t /*slot*/) {
    joined[0] = partita::JoinRows(runtime.comm(), own);
  });
  return {ranks, std::move(joined), Mix(0, ranks->NextSerial())};
}

Tensor GlobalTensor::Read(const Box& box) const {
  Tensor values({type().dtype, box.shape});
  if (!spans_processes()) {
    ReadHere(box, values.view());
    return values;
  }
  AgreeTo("reads a tensor");
  ranks()->Each([&](const Runtime& runtime, size_t /*slot*/) {
    Collect(runtime.comm(), shard(0), [&](int /*rank*/) { return box; }, values.view());
  });
  return values;
}

std::string ValuesFact(uint64_t digest) {
  return fmt::format("has values with the digest {:016x}", digest);
}

std::string SignatureOf(const GlobalTensor& tensor, const LocalRanks& ranks) {
  std::string text = ToString(tensor.type());
  if (tensor.unread()) return text + " unread";
  if (tensor.ranks().get() != &ranks) return text;
  const Layout layout = tensor.layout();
  for (const Cut& cut : layout.dims) {
    text += fmt::format(" {}", cut.unit);
    for (const Axis& axis : cut.axes) text += fmt::format("/{}:{}", axis.size, axis.stride);
  }
  if (layout.team.size > 0) text += fmt::format(" on {}+{}", layout.team.first, layout.team.size);
  return text;
}

}  // namespace partita
