#include "launch/files/client.h"

#include "formats/numbers.h"
#include "launch/host/host.h"
#include "proto/codec.h"
#include "tensor/error.h"

namespace partita {
namespace {

constexpr int64_t kPieceBytes = 4 << 20;

pb::FileReply Ask(Communicator& comm, const pb::FileRequest& request) {
  pb::FileReply reply;
  try {
    reply.ParseFromString(comm.AskRoot(request.SerializeAsString()));
  } catch (const Timeout& error) {
    throw TransportError(fmt::format("{} in the transfer of {}", error.what(), request.path()));
  }
  if (!reply.error().empty()) throw InputError("{}", reply.error());
  return reply;
}

PieceCache CacheOfHost() {
  const std::filesystem::path home = EnvironmentVariable("HOME").value_or("/tmp");
  const std::filesystem::path caches =
      EnvironmentVariable("XDG_CACHE_HOME").value_or(home / ".cache");
  const std::string size = EnvironmentVariable("PARTITA_CACHE_SIZE").value_or("32GiB");
  return {EnvironmentVariable("PARTITA_CACHE_DIR").value_or(caches / "partita/pieces"),
          size == "0" ? 0 : ParseBytes("PARTITA_CACHE_SIZE", size)};
}

}  // namespace

FileClient::FileClient(Communicator& comm) : comm_(comm), cache_(CacheOfHost()) {
  SetRemoteFiles(this);
}

std::optional<FileFacts> FileClient::Look(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  pb::FileRequest request;
  request.set_path(path);
  const pb::FileReply reply = Ask(comm_, request);
  if (!reply.exists()) return std::nullopt;
  return FileFacts{reply.is_folder(),
                   reply.size(),
                   reply.stamp(),
                   reply.fingerprint(),
                   {reply.names().begin(), reply.names().end()}};
}

void FileClient::Read(const Source& source, const View& into) {
  const std::scoped_lock lock(mutex_);
  int64_t done = 0;
  ForEachSlab(source.window.shape, kPieceBytes / SizeOf(source.dtype), [&](const Box& slab) {
    Source piece = source;
    piece.window = Crop(source.window, slab);
    piece.path = "-";  // The request has it, as bytes that need not be UTF-8.
    pb::FileRequest request;
    request.set_path(source.path);
    Encode(piece.type(), {}, *request.mutable_piece());
    Encode(piece, *request.mutable_piece());
    request.set_progress(progress_ ? progress_()
                                   : static_cast<double>(done) / static_cast<double>(into.size()));
    request.set_kind(pb::FileRequest::digest);
    std::string bytes = cache_.Get(Ask(comm_, request).digest(), [&] {
      request.set_kind(pb::FileRequest::read);
      bytes_fetched_ += piece.type().bytes();
      return std::move(*Ask(comm_, request).mutable_data());
    });
    Copy({source.dtype, reinterpret_cast<std::byte*>(bytes.data()), DenseWindow(slab.shape)},
         Crop(into, slab));
    done += NumElements(slab.shape);
  });
}

FileOnRoot::FileOnRoot(Communicator& comm, const std::string& path) : comm_(comm) {
  request_.set_path(path);
  request_.set_kind(pb::FileRequest::append);
}

void FileOnRoot::Write(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
    request_.mutable_data()->append(bytes.substr(at, kPieceBytes));
    if (std::ssize(request_.data()) < kPieceBytes) continue;
    Ask(comm_, request_);
    request_.clear_data();
  }
}

void FileOnRoot::Commit() {
  request_.set_kind(pb::FileRequest::commit);
  Ask(comm_, request_);
}

}  // namespace partita
