#include "engine/custom/julia.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <cstdlib>
#include <future>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

#include "engine/custom/arguments.h"
#include "engine/custom/bridge.h"
#include "engine/custom/julia_library.h"
#include "tensor/error.h"

namespace partita {
namespace {

// What bridge.jl gives. A negative result means that Julia threw.
struct Bridge {
  int (*load)(const char* file, const char* module, const char* function, int logical, int threads);
  PartitaCustomKernel* call;
  const char* (*last_failure)();
};

// What Julia changes as it starts, and the host program counts on: it makes the standard streams
// non-blocking, and parses its options with getopt, from wherever the host has left off.
class HostState {
 public:
  HostState() : option_index_(std::exchange(optind, 0)) {
    for (int stream = 0; stream < std::ssize(flags_); ++stream)
      flags_[stream] = fcntl(stream, F_GETFL);
  }
  HostState(const HostState&) = delete;
  HostState& operator=(const HostState&) = delete;
  ~HostState() {
    optind = option_index_;
    opterr = option_errors_;
    for (int stream = 0; stream < std::ssize(flags_); ++stream) {
      if (flags_[stream] >= 0) fcntl(stream, F_SETFL, flags_[stream]);
    }
  }

 private:
  int option_index_;
  int option_errors_ = opterr;
  std::array<int, 3> flags_{};
};

// Julia, and the one thread that may call it.
class Julia {
 public:
  explicit Julia(const std::string& program) : library_(OpenJuliaLibrary(program)) {
    std::thread([this] { Serve(); }).detach();
  }

  // Runs Julia's finalizers, which flush its files. A kernel may itself be ending the process.
  void End() {
    if (getpid() != process_ || !std::unique_lock(turn_, std::try_to_lock) || bridge_ == nullptr)
      return;
    Run([&](const Bridge& /*bridge*/) { Find<void(int)>("jl_atexit_hook")(0); });
  }

  // Runs `action` on Julia's thread, and passes on what it throws.
  void Run(const std::function<void(const Bridge&)>& action) {
    if (getpid() != process_) {
      throw std::runtime_error("Julia does not survive a fork; start processes with \"spawn\"");
    }
    const std::scoped_lock turn(turn_);
    std::packaged_task<void()> task([&] { action(Start()); });
    std::future<void> done = task.get_future();
    {
      const std::scoped_lock lock(mutex_);
      task_ = std::move(task);
    }
    posted_.notify_one();
    done.get();
  }

 private:
  [[noreturn]] void Serve() {
    while (true) {
      std::unique_lock lock(mutex_);
      posted_.wait(lock, [&] { return task_.valid(); });
      std::exchange(task_, {})();
    }
  }

  template <typename Function>
  Function* Find(const char* name) const {
    void* symbol = dlsym(library_, name);
    if (symbol == nullptr) throw InputError("libjulia has no {}; use Julia 1.10 or later", name);
    return reinterpret_cast<Function*>(symbol);
  }

  // Signals stay the host program's. Julia can do without them as long as it has one thread.
  const Bridge& Start() {
    if (!std::exchange(started_, true)) {
      const HostState restored;
      std::array<std::string, 4> words = {"julia", "--handle-signals=no", "--threads=1",
                                          "--gcthreads=1"};
      std::array<char*, 5> pointers = {words[0].data(), words[1].data(), words[2].data(),
                                       words[3].data(), nullptr};
      int count = words.size();
      char** arguments = pointers.data();
      Find<void(int*, char***)>("jl_parse_opts")(&count, &arguments);
      Find<void()>("jl_init")();
      if (void* entries = Find<void*(const char*)>("jl_eval_string")(kJuliaBridge)) {
        bridge_ = static_cast<const Bridge*>(Find<void*(void*)>("jl_unbox_voidpointer")(entries));
      }
    }
    if (bridge_ == nullptr) throw InputError("Partita cannot use this Julia; use 1.10 or later");
    return *bridge_;
  }

  void* library_;
  pid_t process_ = getpid();
  bool started_ = false;
  const Bridge* bridge_ = nullptr;
  std::mutex turn_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::packaged_task<void()> task_;
};

// Julia can start only once in a process, and cannot be unloaded.
struct Process {
  std::mutex mutex;
  std::string program;
  Julia* julia = nullptr;
};

Process& ThisProcess() {
  static Process process;
  return process;
}

Julia& OpenJulia() {
  Process& process = ThisProcess();
  const std::scoped_lock lock(process.mutex);
  if (process.julia == nullptr) {
    const char* variable = std::getenv("PARTITA_JULIA");  // NOLINT(concurrency-mt-unsafe)
    const std::string usual = variable != nullptr && *variable != '\0' ? variable : "julia";
    process.julia = new Julia(process.program.empty() ? usual : process.program);
  }
  return *process.julia;
}

}  // namespace

void SetJuliaProgram(const std::string& program) {
  Process& process = ThisProcess();
  const std::scoped_lock lock(process.mutex);
  if (process.julia != nullptr && program != process.program) {
    throw InputError("Julia is running already; choose it before the first Julia operator runs");
  }
  process.program = program;
}

Kernel MakeJuliaKernel(const KernelSpec& spec, const CustomCall& call, const CodeAddress& address) {
  Julia& julia = OpenJulia();
  int number = 0;
  julia.Run([&](const Bridge& bridge) {
    number = bridge.load(address.file.c_str(), address.module.c_str(), address.function.c_str(),
                         call.indexing == "logical" ? 1 : 0, spec.threads);
    if (number < 0) throw InputError("{}", bridge.last_failure());
  });
  // Handlers run in reverse, so one that is added now runs before those of Julia's own libraries.
  static const int kEndsAtExit [[maybe_unused]] = std::atexit([] { ThisProcess().julia->End(); });
  return [&julia, number, arguments = std::make_shared<CArguments>(spec, call.shard_info)](
             Pointers data, const KernelContext& /*context*/) mutable {
    julia.Run([&](const Bridge& bridge) {
      if (arguments->Call(bridge.call, data, &number) < 0) {
        throw std::runtime_error(fmt::format("Julia threw {}", bridge.last_failure()));
      }
    });
  };
}

}  // namespace partita
