#include "launch/runtime/plan_dump.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <filesystem>

#include "formats/output_file.h"
#include "planner/show/text.h"

namespace partita {
namespace {

// The name's first characters, with underscores for the ASCII ones that are no letter or digit.
std::string FileStem(const std::string& name) {
  constexpr int kLongest = 50;
  std::string stem;
  int characters = 0;
  for (const unsigned char byte : name) {
    const bool continues_character = (byte & 0xC0) == 0x80;  // In UTF-8.
    if (!continues_character && ++characters > kLongest) break;
    stem += byte >= 0x80 || std::isalnum(byte) != 0 ? static_cast<char>(byte) : '_';
  }
  return stem;
}

}  // namespace

void DumpPlan(const std::string& name, const pb::Plan& plan) {
  const std::filesystem::path folder = "graph_kernel_dump";
  std::error_code reported_by_the_write;
  std::filesystem::create_directory(folder, reported_by_the_write);
  for (int number = 0;; ++number) {
    const std::filesystem::path path = folder / fmt::format("{}-{}.txt", FileStem(name), number);
    // Creating the file claims its number, since other processes may be dumping plans too.
    const int claimed = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (claimed < 0 && errno == EEXIST) continue;
    if (claimed >= 0) close(claimed);
    WriteFile(path, PlanTable(plan));
    return;
  }
}

}  // namespace partita
