// What the programs of one function share, so that a new shape costs little time and memory.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "engine/runner.h"
#include "formats/onnx/import.h"
#include "planner/precedents.h"

namespace partita {

// All its programs have the same ranks and options. Threads may use it at once.
class Family {
 public:
  // Parses the file again only if it has changed.
  std::shared_ptr<const ParsedModel> Parsed(const std::string& path);

  std::shared_ptr<const Precedents> precedents() const;
  // Every process notes every plan. Only the one that has planned it has its `cuts`.
  void Note(const pb::Plan& plan, std::shared_ptr<const Precedent> cuts);
  // How often weights have moved to other layouts.
  int64_t moves() const { return moves_; }

  // That of one local rank. It is freed with the last program that is loaded.
  std::shared_ptr<SharedArena> ArenaOf(size_t slot);

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::pair<std::string, std::shared_ptr<const ParsedModel>>> models_;
  std::shared_ptr<const Precedents> precedents_ = std::make_shared<Precedents>();
  std::atomic<int64_t> moves_ = 0;
  std::map<size_t, std::weak_ptr<SharedArena>> arenas_;
};

}  // namespace partita
