// How ranks run, as the command's options and the PARTITA_* variables set it.
#pragma once

#include <map>
#include <string>

namespace partita {

inline constexpr int kMaxThreads = 1024;
inline constexpr double kMaxTimeoutSeconds = 1e9;

struct RuntimeSettings {
  std::string log_dir;  // Empty for no logs.
  std::string log_level = "info";
  double timeout_seconds = 600;  // 0 for none.
  int threads = 1;
};

// What the PARTITA_* variables say. Throws InputError.
RuntimeSettings SettingsFromEnvironment();
// The variables that would say this.
std::map<std::string, std::string> VariablesOf(const RuntimeSettings& settings);

}  // namespace partita
