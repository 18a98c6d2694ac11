#include "launch/files/server.h"

#include <iostream>

#include "launch/files/cache.h"
#include "proto/codec.h"
#include "tensor/error.h"
#include "tensor/file.h"
#include "tensor/hash.h"
#include "tensor/remote.h"

namespace partita {
namespace {

constexpr int64_t kWorthShowing = 1 << 20;

void Look(const std::string& path, pb::FileReply& reply) {
  reply.set_exists(PathExists(path));
  reply.set_is_folder(IsFolder(path));
  if (reply.is_folder()) {
    for (const std::string& name : NamesIn(path)) reply.add_names(name);
  } else if (reply.exists()) {
    const InputFile file(path);
    reply.set_size(file.size());
    reply.set_stamp(file.stamp());
    reply.set_fingerprint(Fingerprint(path));
  }
}

}  // namespace

FileServer::FileServer(Communicator& comm) : comm_(comm) {
  comm.Serve([this](int rank, const std::string& bytes) {
    pb::FileRequest request;
    pb::FileReply reply;
    request.ParseFromString(bytes);
    try {
      Answer(rank, request, reply);
    } catch (const std::exception& error) {
      reply.set_error(error.what());
    }
    return reply.SerializeAsString();
  });
}

FileServer::~FileServer() { comm_.Serve(nullptr); }

void FileServer::Answer(int rank, const pb::FileRequest& request, pb::FileReply& reply) {
  if (request.kind() == pb::FileRequest::look) {
    Look(request.path(), reply);
  } else if (request.has_piece()) {
    Read(rank, request, reply);
  } else {
    std::unique_ptr<OutputFile>& file = unfinished_[rank];
    if (!file) file = std::make_unique<OutputFile>(request.path());
    file->Write(request.data());
    if (request.kind() != pb::FileRequest::commit) return;
    file->Sync();
    std::exchange(file, nullptr)->Commit();
  }
}

void FileServer::Read(int rank, const pb::FileRequest& request, pb::FileReply& reply) {
  Source source = SourceOf(request.piece());
  source.path = request.path();
  const std::string piece = request.path() + request.piece().SerializeAsString();
  if (request.kind() == pb::FileRequest::digest || piece != last_piece_) {
    last_piece_.clear();
    last_bytes_ = BytesOf(ReadWhole(source).view());
    last_piece_ = piece;
  }
  progress_[rank] = request.progress();
  if (request.kind() == pb::FileRequest::digest) {
    reply.set_digest(DigestOfBytes(last_bytes_));
    return;
  }
  reply.set_data(last_bytes_);
  sent_ += std::ssize(last_bytes_);
  const auto now = std::chrono::steady_clock::now();
  if (sent_ < kWorthShowing || now - shown_at_ < std::chrono::milliseconds(200)) return;
  shown_at_ = now;
  double sum = 0;
  for (const auto& [other, fraction] : progress_) sum += fraction;
  ShowProgress(sum / static_cast<double>(progress_.size()), '\r');
}

void FileServer::ShowProgress(double fraction, char ending) const {
  constexpr int kWidth = 20;
  std::cerr << fmt::format("sending files to other hosts: {:3.0f}%|{:{}}| {:10}{}", 100 * fraction,
                           std::string(static_cast<size_t>(fraction * kWidth), '#'), kWidth,
                           FormatBytes(sent_), ending);
}

void FileServer::EndProgress() {
  if (sent_ >= kWorthShowing) ShowProgress(1, '\n');
  sent_ = 0;
  progress_.clear();
}

}  // namespace partita
