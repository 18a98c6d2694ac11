#include "launch/checkpoint/load.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "collectives/control.h"
#include "formats/model_folder.h"
#include "launch/checkpoint/format.h"
#include "proto/checkpoint.pb.h"
#include "proto/json.h"
#include "tensor/error.h"
#include "tensor/file.h"
#include "tensor/hash.h"
#include "tensor/remote.h"

namespace partita {
namespace {

struct StoredPiece {
  Box box;
  Source source;
  std::optional<uint32_t> crc32;
};

struct StoredTensor {
  TensorType type;
  std::vector<StoredPiece> pieces;
};

using StoredTensors = std::map<std::string, StoredTensor>;

class IndexReader {
 public:
  IndexReader(std::filesystem::path folder, const NameFilter& wanted)
      : folder_(std::move(folder)), wanted_(wanted) {}

  StoredTensors Read() && {
    const std::string path = folder_ / kCheckpointIndex;
    if (!PathExists(path))
      throw InputError("{} is no checkpoint: it has no {}", folder_.string(), kCheckpointIndex);
    pb::Checkpoint index;
    ParseJsonFile(path, ReadText(path), kCheckpointVersion, index);
    StoredTensors tensors;
    for (const pb::SavedTensor& saved : index.tensors()) {
      if (!wanted_(saved.name())) continue;
      try {
        tensors[saved.name()] = TensorOf(saved);
      } catch (const InputError& error) {
        throw InputError("cannot load \"{}\" from {}: {}", saved.name(), folder_.string(),
                         error.what());
      }
    }
    return tensors;
  }

 private:
  StoredTensor TensorOf(const pb::SavedTensor& saved) {
    StoredTensor tensor = {
        {DTypeNamed(saved.dtype()), {saved.shape().begin(), saved.shape().end()}}};
    const Shape& shape = tensor.type.shape;
    CheckShape(shape);
    int64_t elements = 0;
    std::set<Shape> corners;
    for (const pb::SavedPiece& piece : saved.pieces()) {
      const Box box = {{piece.offset().begin(), piece.offset().end()},
                       {piece.shape().begin(), piece.shape().end()}};
      const Source& source = SourceIn(piece.file(), saved.name());
      if (source.type() != TensorType{tensor.type.dtype, box.shape} ||
          box.shape.size() != shape.size() || box.offset.size() != shape.size() ||
          !std::ranges::equal(box.offset, shape, std::less()) ||
          Intersect(box, WholeBox(shape)) != box) {
        throw InputError("{} has {}, which does not fit the index", piece.file(),
                         ToString(source.type()));
      }
      if (!corners.insert(box.offset).second)
        throw InputError("{} has its piece at {} twice", kCheckpointIndex, ToString(box.offset));
      elements += NumElements(box.shape);
      tensor.pieces.push_back({box, source, piece.crc32()});
    }
    if (elements != NumElements(shape)) {
      throw InputError("{} has pieces for {} of its {} elements", kCheckpointIndex, elements,
                       NumElements(shape));
    }
    return tensor;
  }

  const Source& SourceIn(const std::string& file, const std::string& name) {
    if (std::filesystem::path(file).has_parent_path())
      throw InputError("its file {} is not in that folder", file);
    if (!files_.contains(file)) files_[file] = ListSafetensors(folder_ / file, wanted_);
    if (!files_[file].contains(name)) throw InputError("{} does not have its piece", file);
    return files_[file][name];
  }

  std::filesystem::path folder_;
  const NameFilter& wanted_;
  std::map<std::string, std::map<std::string, Source>> files_;
};

// The file that says what there is.
std::filesystem::path FirstFile(const std::filesystem::path& path) {
  if (!IsFolder(path)) return path;
  const std::filesystem::path index = path / kCheckpointIndex;
  return PathExists(index) ? index : WeightsIn(path).value_or(index);
}

StoredTensors OpenStored(const std::filesystem::path& path, const NameFilter& wanted) {
  const std::filesystem::path file = FirstFile(path);
  if (file == path / kCheckpointIndex) return IndexReader(path, wanted).Read();
  StoredTensors tensors;
  for (const auto& [name, source] : ListWeights(file, wanted))
    tensors[name] = {source.type(), {{WholeBox(source.window.shape), source}}};
  return tensors;
}

void Verify(const std::string& name, const StoredPiece& piece) {
  PieceChecksum checksum(piece.box);
  ForEachSlab(piece.box.shape, kSlabBytes / SizeOf(piece.source.dtype), [&](const Box& slab) {
    const Tensor values({piece.source.dtype, slab.shape});
    ReadBox(piece.source, slab, values.view());
    checksum.Add(BytesOf(values.view()));
  });
  if (checksum.value() == piece.crc32) return;
  throw InputError("{} is damaged: its piece of \"{}\" at {} does not match its checksum",
                   piece.source.path, name, ToString(piece.box.offset));
}

}  // namespace

NamedTensors LoadCheckpoint(const std::filesystem::path& path, const NameFilter& wanted,
                            const SharedRanks& ranks) {
  ranks->Agree("loads " + path.string());
  StoredTensors stored = ranks->spans_processes() ? StoredTensors() : OpenStored(path, wanted);
  ranks->Each([&](const Runtime& runtime, size_t /*slot*/) {
    Communicator& comm = runtime.comm();
    if (ranks->spans_processes()) {
      Together(comm, [&] { stored = OpenStored(path, wanted); });
      runtime.CheckSameFiles({FirstFile(path)});
    }
    // A host that lacks the files fetches only its own shards, and leaves the checks to rank 0.
    const bool has_files = RemoteFor(path) == nullptr;
    const int checkers = AllEqual(comm, has_files ? 1 : 0) ? comm.size() : 1;
    Together(comm, [&] {
      int64_t turn = 0;
      for (const auto& [name, tensor] : stored) {
        for (const StoredPiece& piece : tensor.pieces) {
          if (piece.crc32 && turn++ % checkers == comm.rank()) Verify(name, piece);
        }
      }
    });
  });
  NamedTensors tensors;
  for (const auto& [name, tensor] : stored) {
    const auto feed = [&pieces = tensor.pieces](const Box& box, const View& into) {
      for (const StoredPiece& piece : pieces) {
        const Box part = Intersect(box, piece.box);
        if (!part.empty())
          ReadBox(piece.source, Relative(part, piece.box), Crop(into, Relative(part, box)));
      }
    };
    tensors.emplace(name,
                    GlobalTensor(tensor.type, feed, Hash(name))
                        .Place(ranks, EvenLayout(tensor.type, ranks->size()), "\"" + name + "\""));
  }
  return tensors;
}

}  // namespace partita
