#include "launch/host/hostfile.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "launch/host/host.h"
#include "tensor/device_matrix.h"
#include "tensor/error.h"
#include "tensor/file.h"

namespace partita {
namespace {

int ParseSlots(const std::string& word, const std::string& path) {
  int slots = 0;
  const char* end = word.data() + word.size();
  if (std::from_chars(word.data(), end, slots).ptr != end || slots < 1 || slots > kMaxRanks) {
    throw InputError("{}: slots must be from 1 to {}, not \"{}\"", path, kMaxRanks, word);
  }
  return slots;
}

// What follows a host's name, with spaces for its equals signs; 0 if it gives no number of slots.
int SlotsOf(std::istream& words, const std::string& path) {
  int slots = 0;
  int most = 0;
  for (std::string key; words >> key;) {
    std::string value;
    words >> value;
    if (key == "slots" || key == "count" || key == "cpu") {
      slots = ParseSlots(value, path);
    } else if (key.find("max") != std::string::npos) {
      most = ParseSlots(value, path);
    } else if (key != "username" && key != "port") {
      throw InputError("{}: \"{}\" is unknown; write a host as NAME slots=N", path, key);
    }
  }
  return slots > 0 ? slots : most;
}

}  // namespace

std::vector<Host> ReadHostfile(const std::string& path) {
  std::vector<Host> hosts;
  const std::string text = ReadText(path);
  if (text.find('\r') != std::string::npos || std::ssize(text) != InputFile(path).size()) {
    throw InputError("{} has Windows line ends or a byte order mark, which mpirun cannot read",
                     path);
  }
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::ranges::replace(line, '=', ' ');
    std::istringstream words(line.substr(0, line.find('#')));
    Host host;
    if (!(words >> host.name)) continue;
    host.slots = SlotsOf(words, path);
    // A host that is listed several times, as batch systems do, has a slot for each time.
    const auto listed = std::ranges::find(hosts, host.name, &Host::name);
    if (listed == hosts.end()) {
      hosts.push_back(host);
    } else if (host.slots > 0) {
      throw InputError("{} gives the slots of {} twice", path, host.name);
    } else {
      listed->slots = std::max(listed->slots, 1) + 1;
    }
  }
  if (hosts.empty()) throw InputError("{} names no host", path);
  for (Host& host : hosts) {
    if (host.slots == 0) host.slots = PhysicalCores();
  }
  return hosts;
}

}  // namespace partita
