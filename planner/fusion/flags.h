// What the user wants fused, and the flags in which MindSpore's programs say so.
#pragma once

#include <string>
#include <vector>

namespace partita {

// The lists hold names of operators. The name of a composition stands for all its parts.
struct FusionOptions {
  // 0: nothing. 1: pointwise chains, with a reduction at their end. 2 and 3: also products with
  // what follows them, normalisations and attention.
  int level = 2;
  std::vector<std::string> enabled;   // Fused in addition to those of level 1.
  std::vector<std::string> disabled;  // Never fused, whatever the other fields say.
  std::vector<std::string> only;      // If there are any, no other operator is fused.
  bool dump = false;                  // Each plan's table is to be written to a file.
};

// Reads flags such as "--opt_level=1 --enable_cluster_ops=MatMul". An unknown flag gets a warning,
// and a bad value an InputError. Both start with `setting`.
FusionOptions ParseFusionFlags(const std::string& setting, const std::string& text,
                               std::vector<std::string>& warnings);

// The flags that give these options.
std::string ToString(const FusionOptions& options);

}  // namespace partita
