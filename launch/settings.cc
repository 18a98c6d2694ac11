#include "launch/settings.h"

#include "formats/numbers.h"
#include "launch/host/host.h"
#include "launch/host/launcher.h"

namespace partita {
namespace {

template <typename T>
void ReadVariable(const char* name, T& value, T low, T high) {
  try {
    if (const auto text = EnvironmentVariable(name)) value = ParseNumber(*text, low, high);
  } catch (const InputError& error) {
    throw InputError("{}: {}", name, error.what());
  }
}

}  // namespace

RuntimeSettings SettingsFromEnvironment() {
  RuntimeSettings settings;
  // That folder has the logs of the parent's job.
  if (!IsChildOfRank()) settings.log_dir = EnvironmentVariable("PARTITA_LOG_DIR").value_or("");
  settings.log_level = EnvironmentVariable("PARTITA_LOG_LEVEL").value_or(settings.log_level);
  ReadVariable("PARTITA_TIMEOUT", settings.timeout_seconds, 0.0, kMaxTimeoutSeconds);
  ReadVariable("PARTITA_THREADS", settings.threads, 1, kMaxThreads);
  return settings;
}

std::map<std::string, std::string> VariablesOf(const RuntimeSettings& settings) {
  std::map<std::string, std::string> variables = {
      {"PARTITA_LOG_LEVEL", settings.log_level},
      {"PARTITA_TIMEOUT", fmt::format("{}", settings.timeout_seconds)},
      {"PARTITA_THREADS", std::to_string(settings.threads)}};
  if (!settings.log_dir.empty()) variables["PARTITA_LOG_DIR"] = settings.log_dir;
  return variables;
}

}  // namespace partita
