// Kernels in Julia. libjulia is opened when the first is needed, and stays for the process's life.
#pragma once

#include <string>

#include "engine/kernels/kernel.h"
#include "graph/ops/custom.h"

namespace partita {

// The `julia` program whose library is to be opened. If empty, as at first, it is that of
// PARTITA_JULIA, or else the one on PATH. Throws InputError if another has been opened.
void SetJuliaProgram(const std::string& program);

// Throws InputError if there is no Julia, or if the code cannot be loaded. Julia is called from one
// thread, so ranks that are threads take turns.
Kernel MakeJuliaKernel(const KernelSpec& spec, const CustomCall& call, const CodeAddress& address);

}  // namespace partita
