#include "planner/pipeline/teams.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace partita {
namespace {

double PowerOf(const HostShare& host) { return host.ranks * host.speed; }

std::vector<Team> OfWholeHosts(const std::vector<HostShare>& hosts, int stages) {
  double left = 0;
  for (const HostShare& host : hosts) left += PowerOf(host);
  std::vector<Team> teams;
  auto host = hosts.begin();
  for (int first = 0, open = stages; open > 0; --open) {
    Team& team = teams.emplace_back(Team{first, 0});
    double power = 0;
    for (; hosts.end() - host >= open; ++host) {
      if (team.size > 0 && open > 1 && power + (PowerOf(*host) / 2) > left / open) break;
      team.size += host->ranks;
      power += PowerOf(*host);
    }
    left -= power;
    first += team.size;
  }
  return teams;
}

std::vector<Team> WithinHosts(const std::vector<HostShare>& hosts, int stages) {
  std::vector<int> counts(hosts.size(), 1);
  for (size_t given = hosts.size(); std::cmp_less(given, stages); ++given) {
    const auto strength = [&](size_t h) {
      return counts[h] < hosts[h].ranks ? PowerOf(hosts[h]) / counts[h] : 0;
    };
    size_t strongest = 0;
    for (size_t h = 1; h < hosts.size(); ++h)
      strongest = strength(h) > strength(strongest) ? h : strongest;
    ++counts[strongest];
  }
  std::vector<Team> teams;
  int first = 0;
  for (size_t h = 0; h < hosts.size(); first += hosts[h++].ranks) {
    for (int i = 0; i < counts[h]; ++i) {
      const Span span = SpanOf(hosts[h].ranks, {{{counts[h], 1}}}, i);
      teams.push_back({first + static_cast<int>(span.start), static_cast<int>(span.size())});
    }
  }
  return teams;
}

}  // namespace

std::vector<Team> TeamsFor(const Machine& machine, int ranks, int stages) {
  const std::vector<HostShare> hosts = HostsOf(machine, ranks);
  return std::cmp_less_equal(stages, hosts.size()) ? OfWholeHosts(hosts, stages)
                                                   : WithinHosts(hosts, stages);
}

std::vector<int> StageCountsFor(const Machine& machine, int ranks) {
  constexpr int kAllUpTo = 4;
  constexpr int kMostStages = 128;
  const int hosts = static_cast<int>(HostsOf(machine, ranks).size());
  std::set<int> counts;
  for (int stages = 1; stages <= std::min(ranks, kMostStages); ++stages) {
    const bool shares_hosts = stages % hosts == 0 && stages <= kAllUpTo * hosts;
    if (hosts % stages == 0 || stages <= std::min(hosts, kAllUpTo) ||
        (shares_hosts && (ranks % stages == 0 || hosts == 1)))
      counts.insert(stages);
  }
  return {counts.begin(), counts.end()};
}

std::vector<Site> SitesOf(const PlanOptions& options, const std::vector<Team>& teams) {
  std::vector<Site> sites;
  for (const Team& team : teams) {
    Site& site = sites.emplace_back(Site{team, MachineOf(options.machine, options.ranks, team)});
    site.memory_limit =
        site.machine.memory_bytes > 0 ? site.machine.memory_bytes : options.memory_limit.bytes;
  }
  return sites;
}

const Link& LinkBetween(const Machine& machine, int ranks, const Team& one, const Team& other) {
  const int first = std::min(one.first, other.first);
  const int end = std::max(one.first + one.SizeAmong(ranks), other.first + other.SizeAmong(ranks));
  int border = 0;
  for (const HostShare& host : HostsOf(machine, ranks)) {
    border += host.ranks;
    if (border > first && border < end) return machine.between_hosts;
  }
  return machine.within_host;
}

}  // namespace partita
