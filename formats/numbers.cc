#include "formats/numbers.h"

#include <cctype>
#include <cmath>
#include <map>

namespace partita {

int64_t ParseBytes(const std::string& setting, const std::string& text) {
  // A count of bytes is taken exactly, although a double would round one past 2^53.
  int64_t whole = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, whole).ptr == end && whole > 0) return whole;
  double amount = 0;
  std::string unit(std::from_chars(text.data(), text.data() + text.size(), amount).ptr);
  std::erase(unit, ' ');
  for (char& c : unit) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  std::map<std::string, double> units = {{"", 1}, {"b", 1}};
  int power = 0;
  for (const std::string prefix : {"k", "m", "g", "t", "p"}) {
    units[prefix] = units[prefix + "ib"] = std::pow(1024, ++power);
    units[prefix + "b"] = std::pow(1000, power);
  }
  const double bytes = amount * units[unit];
  if (bytes >= 1 && bytes < 0x1p62) return static_cast<int64_t>(bytes);
  throw InputError("{} takes a size such as 2GiB or 500MB, not \"{}\"", setting, text);
}

}  // namespace partita
