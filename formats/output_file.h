// Files that appear whole or not at all.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

namespace partita {

// Writes beside `path`, and renames on Commit; without that, nothing is left and an older file
// stays as it was. Where the file system allows, the file has no name until then, so that a killed
// process leaves nothing either. A device or a pipe, such as /dev/stdout, is written directly.
class OutputFile {
 public:
  // Creates missing folders. Throws InputError if the path cannot be written.
  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void Write(std::string_view bytes);
  void Sync();  // Waits until what was written would survive a loss of power.
  // Gives up the descriptor before Commit. The file then has a name, which ends in ".part".
  void Close();
  void Commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  std::FILE* file_ = nullptr;
  bool unnamed_ = false;
};

void WriteFile(const std::filesystem::path& path, std::string_view contents);

// Throws what OutputFile would, but leaves nothing behind: for failing before the work is done.
void CheckWritable(const std::filesystem::path& path);

// The same, and refuses to write over the file `kept`.
void CheckWritable(const std::filesystem::path& path, const std::filesystem::path& kept);

}  // namespace partita
