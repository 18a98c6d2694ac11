#include "launch/checkpoint/save.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <unistd.h>

#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "collectives/control.h"
#include "formats/output_file.h"
#include "formats/safetensors.h"
#include "launch/checkpoint/format.h"
#include "launch/files/client.h"
#include "proto/checkpoint.pb.h"
#include "proto/json.h"
#include "tensor/error.h"

namespace partita {
namespace {

namespace fs = std::filesystem;

// Rank 0's lock on the folder during one save, whose files all carry one random tag. At its end it
// removes the files of earlier saves if it has committed, and otherwise its own.
class Generation {
 public:
  explicit Generation(fs::path folder)
      : folder_(std::move(folder)), tag_(fmt::format("{:08x}", std::random_device()())) {
    CheckWritable(folder_ / kCheckpointIndex);
    fs::create_directories(folder_);
    descriptor_ = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    flock(descriptor_, LOCK_EX);  // Where the file system has locks, programs take turns.
  }
  Generation(const Generation&) = delete;
  Generation& operator=(const Generation&) = delete;

  ~Generation() {
    std::error_code ignored;
    fs::remove(MarkerOf(folder_, tag_), ignored);
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_, ignored)) {
      const std::string name = entry.path().filename();
      const bool ours = fnmatch("save-*-rank-[0-9]*.safetensors*", name.c_str(), 0) == 0;
      if (ours && name.starts_with("save-" + tag_) != committed_) fs::remove(entry, ignored);
    }
    close(descriptor_);
  }

  static std::string FileOf(const std::string& tag, int rank) {
    return fmt::format("save-{}-rank-{}.safetensors", tag, rank);
  }
  static fs::path MarkerOf(const fs::path& folder, const std::string& tag) {
    return folder / (FileOf(tag, 0) + ".begun");
  }

  const std::string& tag() const { return tag_; }

  void Commit(const pb::Checkpoint& index) {
    fsync(descriptor_);
    OutputFile file(folder_ / kCheckpointIndex);
    file.Write(ToCompactJson(index) + "\n");
    file.Sync();
    file.Commit();
    committed_ = true;
    fsync(descriptor_);
  }

 private:
  fs::path folder_;
  std::string tag_;
  int descriptor_ = -1;
  bool committed_ = false;
};

// The boxes that this rank writes. Where several ranks hold the same shard, they take turns from
// one tensor to the next.
std::map<std::string, Box> BoxesToWrite(const NamedTensors& tensors, const SharedRanks& ranks,
                                        int rank) {
  std::map<std::string, Box> boxes;
  int turn = 0;
  for (const auto& [name, tensor] : tensors) {
    const Layout layout =
        tensor.ranks() == ranks ? tensor.layout() : EvenLayout(tensor.type(), ranks->size());
    const Axes repeats = Complement(CutAxes(layout), layout.team.SizeAmong(ranks->size()));
    const Box box = BoxOf(tensor.type().shape, layout, rank);
    const int writer = turn++ % CountOf(repeats);
    if (!box.empty() && IndexOf(repeats, rank - layout.team.first) == writer) boxes[name] = box;
  }
  return boxes;
}

// Returns the index of this file alone. With `root`, the file is written on rank 0's disk.
pb::Checkpoint WritePieces(const fs::path& path, const NamedTensors& tensors,
                           const SharedRanks& ranks, size_t slot, Communicator* root) {
  const std::map<std::string, Box> boxes =
      BoxesToWrite(tensors, ranks, ranks->first() + static_cast<int>(slot));
  pb::Checkpoint index;
  if (boxes.empty()) return index;
  std::map<std::string, TensorType> types;
  for (const auto& [name, box] : boxes) types[name] = {tensors.at(name).type().dtype, box.shape};
  const SafetensorsHeader header = HeaderFor(types);
  std::optional<OutputFile> here;
  std::optional<FileOnRoot> there;
  if (root != nullptr) there.emplace(*root, path);
  if (root == nullptr) here.emplace(path);
  const auto append = [&](std::string_view bytes) {
    here ? here->Write(bytes) : there.value().Write(bytes);
  };
  append(header.bytes);
  for (const std::string& name : header.order) {
    const GlobalTensor& tensor = tensors.at(name);
    const Box& box = boxes.at(name);
    PieceChecksum checksum(box);
    const auto write = [&](const View& values) {
      checksum.Add(BytesOf(values));
      append(BytesOf(values));
    };
    if (tensor.ranks() == ranks) {
      write(tensor.shard(slot).view());
    } else {
      ForEachSlab(box.shape, kSlabBytes / SizeOf(tensor.type().dtype), [&](Box slab) {
        for (size_t d = 0; d < slab.offset.size(); ++d) slab.offset[d] += box.offset[d];
        write(tensor.Read(slab).view());
      });
    }
    pb::SavedTensor& saved = *index.add_tensors();
    saved.set_name(name);
    pb::SavedPiece& piece = *saved.add_pieces();
    piece.set_file(path.filename());
    piece.mutable_offset()->Add(box.offset.begin(), box.offset.end());
    piece.mutable_shape()->Add(box.shape.begin(), box.shape.end());
    piece.set_crc32(checksum.value());
  }
  if (here) here->Sync();
  here ? here->Commit() : there.value().Commit();
  return index;
}

pb::Checkpoint JoinIndices(const NamedTensors& tensors, const std::vector<std::string>& of_ranks) {
  pb::Checkpoint index;
  index.set_version(kCheckpointVersion);
  std::map<std::string, pb::SavedTensor*> entries;
  for (const auto& [name, tensor] : tensors) {
    pb::SavedTensor& saved = *(entries[name] = index.add_tensors());
    saved.set_name(name);
    saved.set_dtype(std::string(Name(tensor.type().dtype)));
    saved.mutable_shape()->Add(tensor.type().shape.begin(), tensor.type().shape.end());
  }
  for (const std::string& bytes : of_ranks) {
    pb::Checkpoint part;
    if (!part.ParseFromString(bytes)) throw InputError("a tensor's name is not UTF-8 text");
    for (const pb::SavedTensor& saved : part.tensors())
      *entries.at(saved.name())->add_pieces() = saved.pieces(0);
  }
  return index;
}

}  // namespace

void SaveCheckpoint(const fs::path& folder, const NamedTensors& tensors, const SharedRanks& ranks) {
  if (folder.empty()) throw InputError("a path to write is empty");
  const SharedRanks savers = AgreeToSave(folder, tensors, ranks);
  std::optional<Generation> generation;  // It outlasts the work of all threads.
  savers->Each([&](const Runtime& runtime, size_t slot) {
    Communicator& comm = runtime.comm();
    OnRoot(comm,
           [&] { WriteFile(Generation::MarkerOf(folder, generation.emplace(folder).tag()), ""); });
    const std::string tag = Broadcast(comm, comm.rank() == 0 ? generation->tag() : "");
    const bool shared = fs::exists(Generation::MarkerOf(folder, tag));
    pb::Checkpoint own;
    runtime.WhileServing([&] {
      own = WritePieces(folder / Generation::FileOf(tag, comm.rank()), tensors, savers, slot,
                        shared ? nullptr : &comm);
    });
    const std::vector<std::string> all = GatherToRoot(comm, own.SerializeAsString());
    OnRoot(comm, [&] {
      generation->Commit(JoinIndices(tensors, all));
      generation.reset();
    });
  });
}

}  // namespace partita
