#include "launch/command/outputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <deque>
#include <set>

#include "collectives/control.h"
#include "engine/statistics.h"
#include "formats/npy.h"
#include "formats/output_file.h"
#include "planner/show/text.h"

namespace partita {

std::vector<std::filesystem::path> OutputPaths(const pb::Plan& plan,
                                               const std::filesystem::path& folder) {
  constexpr size_t kLongestName = 200;
  std::set<std::string> taken;
  for (const pb::Port& port : plan.outputs()) taken.insert(port.name());
  std::set<std::string> seen;
  std::vector<std::filesystem::path> paths;
  for (const pb::Port& port : plan.outputs()) {
    std::string stem = port.name().substr(0, kLongestName);
    std::ranges::replace_if(stem, [](unsigned char c) { return c == '/' || std::iscntrl(c); }, '_');
    std::string name = stem;
    // A name that is a file name already keeps it.
    if (stem != port.name() || !seen.insert(stem).second) {
      for (int n = 2; !taken.insert(name).second; ++n) name = fmt::format("{}-{}", stem, n);
    }
    paths.push_back(folder / (name + ".npy"));
  }
  return paths;
}

std::string DeliverOutputs(Communicator& comm, const pb::Plan& plan,
                           std::span<const ShardedTensor> outputs,
                           const std::filesystem::path& folder) {
  constexpr size_t kMostOpenFiles = 16;
  const std::vector<std::filesystem::path> paths = OutputPaths(plan, folder);
  std::deque<OutputFile> files;
  std::vector<std::vector<std::string>> rows;
  for (int i = 0; i < plan.outputs_size(); ++i) {
    const ShardedTensor& output = outputs[i];
    OnRoot(comm, [&] {
      if (files.size() >= kMostOpenFiles) files.back().Close();
      if (!folder.empty()) files.emplace_back(paths[i]).Write(NpyHeader(output.type));
    });
    Statistics statistics;
    Together(comm, [&] {
      GatherSlabs(comm, output, [&](const Box& /*slab*/, const Tensor& values) {
        if (folder.empty()) {
          statistics.Add(values.view());
        } else {
          files.back().Write(BytesOf(values.view()));
        }
      });
    });
    rows.push_back({plan.outputs(i).name(), ToString(output.type),
                    folder.empty() ? ToString(statistics) : "written to " + paths[i].string()});
  }
  OnRoot(comm, [&] {
    for (OutputFile& file : files) file.Commit();
  });
  return FormatTable(rows);
}

}  // namespace partita
