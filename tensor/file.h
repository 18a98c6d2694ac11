// A file that is read at given positions.
#pragma once

#include <cstdint>
#include <string>

namespace partita {

// One that this host lacks is read through RemoteFiles, if there are any. Every failure is an
// InputError that names the path.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  int64_t size() const { return size_; }
  // Differs once the file has been written to or replaced.
  const std::string& stamp() const { return stamp_; }

  void Read(int64_t position, void* into, int64_t bytes) const;
  std::string Read(int64_t position, int64_t bytes) const;

 private:
  std::string path_;
  int descriptor_ = -1;  // Stays so if the file is remote.
  int64_t size_ = 0;
  std::string stamp_;
};

// Throws InputError unless the file still has this stamp.
void CheckUnchanged(const std::string& path, const std::string& stamp);

// Ignores upper and lower case. `extension` starts with its dot.
bool HasExtension(const std::string& path, const char* extension);

// The contents of a UTF-8 file, without the byte order mark that some editors write.
std::string ReadText(const std::string& path);

}  // namespace partita
