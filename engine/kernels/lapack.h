// LAPACK and OpenBLAS, loaded at their first use and kept out of the process's global symbols.
// Linked in, their inner functions would replace those of any other OpenBLAS, such as Julia's.
#pragma once

#include <mutex>
#include <string>

#define LAPACK_COMPLEX_CPP
#define HAVE_LAPACK_CONFIG_H
#include <cblas.h>
#include <lapacke.h>

namespace partita {

void* LapackSymbol(const std::string& name);

// A function of the two headers above. None of them may be called directly.
#define PARTITA_LAPACK(function)                                                                 \
  [] {                                                                                           \
    static const auto kFound = reinterpret_cast<decltype(&(function))>(LapackSymbol(#function)); \
    return kFound;                                                                               \
  }()

// To be held around any calls. It locks only if this build of OpenBLAS needs that.
std::unique_lock<std::mutex> LapackTurn();

}  // namespace partita
