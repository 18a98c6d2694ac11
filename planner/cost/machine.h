// What the planner knows about the machine.
#pragma once

namespace partita {

struct Link {
  double latency_seconds = 0;
  double bytes_per_second = 0;
};

// Rates are those of one rank while all ranks are busy.
struct Machine {
  double matrix_flops_per_second = 60e9;
  double vector_ops_per_second = 10e9;
  double memory_bytes_per_second = 10e9;
  double kernel_seconds = 0.5e-6;
  Link within_host = {2e-6, 4e9};
};

}  // namespace partita
