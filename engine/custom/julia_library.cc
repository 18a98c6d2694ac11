#include "engine/custom/julia_library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdio>
#include <filesystem>
#include <sstream>
#include <vector>

#include "tensor/error.h"

namespace partita {
namespace {

using Paths = std::vector<std::filesystem::path>;

std::string ShellWord(const std::string& text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

// libjulia, and then all that Julia has loaded once it has started. The program is asked, since the
// one on PATH may be a launcher such as juliaup's.
Paths LibrariesOf(const std::string& program) {
  const std::string command = ShellWord(program) + R"( --startup-file=no -e '
      using Base.Libc.Libdl
      foreach(path -> println(abspath(path)), [dlpath("libjulia"); filter(isfile, dllist())])' )"
                                                   "</dev/null 2>/dev/null";
  // NOLINTNEXTLINE(bugprone-command-processor): the user's part of it is quoted.
  std::FILE* output = popen(command.c_str(), "re");
  std::stringstream lines;
  for (int c = 0; output != nullptr && (c = std::fgetc(output)) != EOF;)
    lines.put(static_cast<char>(c));
  Paths paths;
  for (std::string line; std::getline(lines, line);) paths.emplace_back(line);
  if (output != nullptr && pclose(output) == 0 && !paths.empty()) return paths;
  throw InputError(
      "cannot run \"{}\"; install Julia from julialang.org or with `conda install -c conda-forge "
      "julia`, and put it on PATH or name the program in PARTITA_JULIA",
      program);
}

// Julia's own copy of the library with whose path `failure` begins, if it has one.
std::string OwnCopy(const Paths& libraries, const std::string& failure) {
  const std::string loaded = std::filesystem::path(failure.substr(0, failure.find(':'))).filename();
  for (const std::filesystem::path& library : libraries) {
    if (library.filename().string().starts_with(loaded)) return library;
  }
  return "";
}

// A process has one library of each name. If it already has an older one than Julia brings, such as
// the libcrypto that Python has loaded, another of Julia's cannot load, and Julia then exits.
void* Open(const std::filesystem::path& library, int flags, const Paths& all) {
  if (void* handle = dlopen(library.c_str(), flags)) return handle;
  const std::string failure = dlerror();  // NOLINT(concurrency-mt-unsafe): it is the thread's own.
  const std::string rival = OwnCopy(all, failure);
  if (rival.empty() || rival == library) throw InputError("cannot load {}", failure);
  throw InputError(
      "this Julia cannot start in this process, which has loaded an older library than Julia's: "
      "{}; start the program with LD_PRELOAD={}, or use the Julia of julialang.org",
      failure, rival);
}

}  // namespace

void* OpenJuliaLibrary(const std::string& program) {
  const Paths libraries = LibrariesOf(program);
  void* julia = Open(libraries[0], RTLD_NOW | RTLD_GLOBAL, libraries);
  for (const std::filesystem::path& library : libraries) {
    const std::string name = library.filename();
    // Julia's images are not libraries, and are loaded by Julia itself.
    if (!name.starts_with("lib") || dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr)
      continue;
    Open(library, RTLD_LAZY, libraries);
  }
  return julia;
}

}  // namespace partita
