#include "engine/kernels/lapack.h"

#include <dlfcn.h>

#include "tensor/error.h"

namespace partita {
namespace {

void* LoadedOrThrow(void* address) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  if (address == nullptr) throw InputError("cannot load LAPACK: {}", dlerror());
  return address;
}

}  // namespace

void* LapackSymbol(const std::string& name) {
  const char* library = name.starts_with("LAPACKE_") ? "liblapacke.so.3" : "libopenblas.so.0";
  return LoadedOrThrow(dlsym(LoadedOrThrow(dlopen(library, RTLD_LAZY | RTLD_LOCAL)), name.c_str()));
}

// A system may have any of OpenBLAS's three builds. The sequential one gives wrong results if two
// threads call it at once, and the one on POSIX threads has a setting of its own for their number.
std::unique_lock<std::mutex> LapackTurn() {
  static std::mutex turn;
  static const bool kTakesTurns = [] {
    PARTITA_LAPACK(LAPACKE_set_nancheck)(0);  // NaN is to give NaN.
    const int build = PARTITA_LAPACK(openblas_get_parallel)();
    if (build == OPENBLAS_THREAD) PARTITA_LAPACK(openblas_set_num_threads)(1);
    return build == OPENBLAS_SEQUENTIAL;
  }();
  return kTakesTurns ? std::unique_lock(turn) : std::unique_lock<std::mutex>();
}

}  // namespace partita
