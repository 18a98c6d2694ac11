#include "launch/host/hostfile.h"

#include <algorithm>
#include <charconv>
#include <set>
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
    } else if (key != "username" && key != "user_name" && key != "user-name" && key != "port") {
      throw InputError("{}: \"{}\" is unknown; write a host as NAME slots=N", path, key);
    }
  }
  return slots > 0 ? slots : most;
}

}  // namespace

std::string CleanHostfile(const std::string& path) {
  std::string text = ReadText(path);
  std::ranges::replace(text, '\r', '\n');
  std::string clean;
  for (size_t i = 0; i < text.size();) {
    const std::string_view rest = std::string_view(text).substr(i);
    if (rest.starts_with('#') || rest.starts_with("//")) {
      i = text.find('\n', i);
    } else if (rest.starts_with("/*")) {
      const size_t end = text.find("*/", i + 2);
      if (end == std::string::npos) throw InputError("{} has a comment that never ends", path);
      clean += '\n';  // To mpirun, such a comment ends the line.
      i = end + 2;
    } else {
      clean += text[i++];
    }
  }
  return clean + '\n';
}

std::vector<Host> ReadHostfile(const std::string& path) {
  std::vector<Host> hosts;
  std::set<std::string> excluded;
  std::istringstream lines(CleanHostfile(path));
  for (std::string line; std::getline(lines, line);) {
    std::ranges::replace(line, '=', ' ');
    std::istringstream words(line);
    Host host;
    if (!(words >> host.name)) continue;
    const bool excludes = host.name.starts_with('^');
    host.name.erase(0, host.name.find_last_of("^@") + 1);  // It may be written user@host.
    if (excludes) {
      excluded.insert(host.name);
      continue;
    }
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
  std::erase_if(hosts, [&](const Host& host) { return excluded.contains(host.name); });
  if (hosts.empty()) throw InputError("{} names no host", path);
  for (Host& host : hosts) {
    if (host.slots == 0) host.slots = PhysicalCores();
  }
  return hosts;
}

}  // namespace partita
