#include "collectives/agreement.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>
#include <stdexcept>

#include "collectives/control.h"

namespace partita {
namespace {

std::string FirstDifference(const std::vector<Claim>& own, const std::string& others, size_t rank) {
  std::istringstream facts(others);
  for (const Claim& claim : own) {
    std::string fact;
    std::getline(facts, fact, '\0');
    if (fact == claim.fact) continue;
    return fmt::format("{}: rank 0 {}, but rank {} {}; {}", claim.problem, claim.fact, rank, fact,
                       claim.advice);
  }
  return fmt::format("rank 0 and rank {} are out of step", rank);
}

}  // namespace

// Claims can be long, so only the first rank that differs from rank 0 sends its own.
void Agree(Communicator& comm, uint64_t digest, const std::function<std::vector<Claim>()>& claims) {
  if (AllEqual(comm, digest)) return;
  const std::string own = std::to_string(digest);
  const std::vector<std::string> digests = GatherToRoot(comm, own);
  const auto other = std::ranges::find_if(digests, [&](const auto& text) { return text != own; });
  const int rank = std::stoi(Broadcast(comm, std::to_string(other - digests.begin())));
  std::string facts;
  if (comm.rank() == rank) {
    for (const Claim& claim : claims()) facts += claim.fact + '\0';
  }
  const std::vector<std::string> all = GatherToRoot(comm, facts);
  throw std::runtime_error(
      Broadcast(comm, comm.rank() == 0 ? FirstDifference(claims(), all[rank], rank) : ""));
}

}  // namespace partita
