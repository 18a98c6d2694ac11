#include "launch/runtime/family.h"

#include "tensor/file.h"

namespace partita {

std::shared_ptr<const ParsedModel> Family::Parsed(const std::string& path) {
  const std::string now = InputFile(path).stamp();
  const std::scoped_lock lock(mutex_);
  auto& [stamp, model] = models_[path];
  if (stamp != now) model = ParseOnnx(path);
  stamp = now;
  return model;
}

std::shared_ptr<const Precedents> Family::precedents() const {
  const std::scoped_lock lock(mutex_);
  return precedents_;
}

void Family::Note(const pb::Plan& plan, std::shared_ptr<const Precedent> cuts) {
  if (plan.follows_precedent()) return;
  const std::scoped_lock lock(mutex_);
  auto next = std::make_shared<Precedents>(*precedents_);
  if (next->NoteWeights(plan)) ++moves_;
  if (cuts) next->Add(std::move(cuts));
  precedents_ = std::move(next);
}

std::shared_ptr<SharedArena> Family::ArenaOf(size_t slot) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<SharedArena> arena = arenas_[slot].lock();
  if (!arena) arenas_[slot] = arena = std::make_shared<SharedArena>();
  return arena;
}

}  // namespace partita
