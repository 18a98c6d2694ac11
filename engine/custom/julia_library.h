// Finds and loads libjulia.
#pragma once

#include <string>

namespace partita {

// The handle of the library that belongs to this `julia` program. Throws InputError if there is
// none, or if Julia would die as it starts in this process.
void* OpenJuliaLibrary(const std::string& program);

}  // namespace partita
