// Where the ranks live: threads, or the processes of a job.
#include "launch/runtime/job.h"
#include "launch/runtime/profile.h"
#include "python/bindings/bindings.h"

namespace partita {
namespace {

bool SignalRaised() {
  const nb::gil_scoped_acquire gil;
  return PyErr_CheckSignals() != 0;
}

// MPI starts once in a process. It is finalised after Python, whose exit handlers may still use it.
Job* job = nullptr;

Job& JoinJob() {
  if (job != nullptr) return *job;
  job = new Job(StartedByLauncher().value(), SettingsFromEnvironment(), SignalRaised);
  const nb::gil_scoped_acquire gil;
  Py_AtExit([] {
    if (job->is_rank()) delete job;
  });
  return *job;
}

SharedRanks OnThreads(int ranks, bool logs) {
  RuntimeSettings settings = SettingsFromEnvironment();
  if (!logs) settings.log_dir.clear();
  return std::make_shared<LocalRanks>(ranks, settings, SignalRaised);
}

}  // namespace

void BindRanks(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<LocalRanks>(module, "Ranks")
      .def_prop_ro("size", &LocalRanks::size)
      .def_prop_ro("first", &LocalRanks::first)
      .def_prop_ro("spans_processes", &LocalRanks::spans_processes)
      .def_prop_ro("load_progress", &LocalRanks::load_progress)
      .def_prop_ro("bytes_received", &LocalRanks::bytes_received)
      .def(
          "barrier", [](LocalRanks& self) { self.Agree("waits at a barrier"); }, WithoutGil())
      .def("any", &LocalRanks::Any, "flags"_a, "does"_a, "digest"_a, WithoutGil())
      .def(
          "share",
          [](LocalRanks& self, const nb::bytes& given, int root) {
            std::string bytes(given.c_str(), given.size());
            {
              const nb::gil_scoped_release released;
              bytes = self.Share(std::move(bytes), root);
            }
            return nb::bytes(bytes.data(), bytes.size());
          },
          "bytes"_a, "root"_a);
  nb::class_<Profile>(module, "Profile")
      .def(nb::init<SharedRanks>(), "ranks"_a, WithoutGil())
      .def("abandon", &Profile::Abandon, WithoutGil())
      .def(
          "finish",
          [](Profile& self, const std::string& trace) {
            ProfileReport report = self.Finish(trace);
            return std::pair(std::move(report.summary), report.bytes_received);
          },
          "trace"_a, WithoutGil());
  module.def("ranks_on_threads", OnThreads, "ranks"_a, "logs"_a, WithoutGil());
  module.def("join_job", [] { return JoinJob().ranks(); }, WithoutGil());
  module.def("leave_job", [] { JoinJob().Leave(); }, WithoutGil());
  module.def("launcher_rank", [] {
    const LauncherRank launcher = StartedByLauncher().value_or(LauncherRank{0, 0});
    return std::pair(launcher.rank, launcher.ranks);
  });
  module.def("refuse_foreign_launcher", RefuseForeignLauncher);
  module.def("mpi_is_running", MpiWorld::Running);
  module.attr("RANK_PROCESS_VARIABLE") = kRankProcessVariable;
  module.def(
      "die_together",
      [](const std::string& cause, const nb::callable& report) {
        return job != nullptr && job->is_rank() && job->DieTogether(cause, [&] { report(); });
      },
      "cause"_a, "report"_a);
  module.def("abort_job", [] {
    if (MpiWorld::Running()) MpiWorld::Abort(1);
  });
}

}  // namespace partita
