#include "tensor/hash.h"

#include <algorithm>

#include "tensor/file.h"
#include "tensor/remote.h"

namespace partita {

uint64_t Mix(uint64_t state, uint64_t index) {
  uint64_t bits = state + ((index + 1) * 0x9E3779B97F4A7C15);
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

uint64_t Hash(std::string_view bytes, uint64_t state) {
  for (const char byte : bytes) state = Mix(state, static_cast<unsigned char>(byte));
  return state;
}

uint64_t Fingerprint(const std::string& path) {
  constexpr int64_t kSamples = 64;
  constexpr int64_t kSampleBytes = 1024;
  RemoteFiles* remote = RemoteFor(path);
  if (const std::optional<FileFacts> facts = remote != nullptr ? remote->Look(path) : std::nullopt)
    return facts->fingerprint;
  const InputFile file(path);
  const int64_t length = std::min(kSampleBytes, file.size());
  uint64_t hash = file.size();
  for (int64_t i = 0; i < kSamples; ++i) {
    hash = Hash(file.Read((file.size() - length) * i / (kSamples - 1), length), hash);
  }
  return hash;
}

}  // namespace partita
