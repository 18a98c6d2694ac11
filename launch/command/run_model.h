// `partita run`, as each rank does it.
#pragma once

#include <ostream>
#include <string>

#include "launch/command/check.h"
#include "launch/command/model_request.h"
#include "launch/runtime/runtime.h"

namespace partita {

struct RunRequest {
  ModelRequest model;
  std::string output_dir;
  std::string report_file;
  std::string trace_file;
  bool random_inputs = false;
  bool check = false;
  Tolerance tolerance;
  int repeat = 1;
};

// Collective. Only rank 0 writes to `out` and `warnings`.
void RunModel(const Runtime& runtime, const RunRequest& request, std::ostream& out,
              std::ostream& warnings);

}  // namespace partita
