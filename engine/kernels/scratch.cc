#include "engine/kernels/scratch.h"

#include <vector>

namespace partita {
namespace {

struct Kept {
  Buffer memory;
  int64_t bytes = -1;
};

// One for each depth at which kernels call each other.
thread_local std::vector<Kept> kept;
thread_local size_t depth = 0;

std::byte* Take(int64_t bytes) {
  if (depth == kept.size()) kept.emplace_back();
  if (kept[depth].bytes < bytes) kept[depth] = {Allocate(bytes), bytes};
  return kept[depth++].memory.get();
}

}  // namespace

ScratchSpace::ScratchSpace(int64_t bytes) : data_(Take(bytes)) {}

ScratchSpace::~ScratchSpace() { --depth; }

}  // namespace partita
