#include "engine/custom/julia.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

#include "engine/custom/arguments.h"
#include "engine/custom/bridge.h"
#include "tensor/error.h"

namespace partita {
namespace {

// What bridge.jl gives. A negative result means that Julia threw.
struct Bridge {
  int (*load)(const char* file, const char* module, const char* function, int logical, int threads);
  PartitaCustomKernel* call;
  const char* (*last_failure)();
};

std::string ShellWord(const std::string& text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

// The program is asked, since the one on PATH may be a launcher such as juliaup's.
std::string LibraryOf(const std::string& program) {
  const std::string command =
      ShellWord(program) +
      R"( --startup-file=no -e 'print(abspath(Base.Libc.Libdl.dlpath("libjulia")))' )"
      "</dev/null 2>/dev/null";
  std::array<char, PATH_MAX> path{};
  // NOLINTNEXTLINE(bugprone-command-processor): the user's part of it is quoted.
  std::FILE* output = popen(command.c_str(), "re");
  const size_t length = output == nullptr ? 0 : std::fread(path.data(), 1, path.size(), output);
  if (output != nullptr && pclose(output) == 0 && length > 0) return {path.data(), length};
  throw InputError(
      "cannot run \"{}\"; install Julia from julialang.org or with `conda install -c conda-forge "
      "julia`, and put it on PATH or name the program in PARTITA_JULIA",
      program);
}

// Julia, and the one thread that may call it.
class Julia {
 public:
  explicit Julia(const std::string& library)
      : library_(dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL)) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
    if (library_ == nullptr) throw InputError("cannot load {}", dlerror());
    std::thread([this] { Serve(); }).detach();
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
    process.julia = new Julia(LibraryOf(process.program.empty() ? usual : process.program));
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
