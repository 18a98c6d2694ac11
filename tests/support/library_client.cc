// Plans and runs a model through the installed C++ interface alone, and prints the plan as JSON.
//
//   library_client MODEL RANKS [input:NAME=FILE] [rerun:NAME=FILE] [option:KEY=TEXT]
//                              [file:strategy=FILE] [file:allow_custom=FOLDER]
#include <partita/partita.h>

#include <iostream>

namespace {

using Texts = std::map<std::string, std::string>;

partita::Tensors Load(const Texts& files) {
  partita::Tensors tensors;
  for (const auto& [name, file] : files) {
    // In memory, as Python's arrays are. A tensor that is not read yet would keep one layout.
    const partita::Tensor unread = partita::Tensor::Load(file);
    int64_t elements = 1;
    for (const int64_t size : unread.shape()) elements *= size;
    std::vector<int64_t> room(elements);
    unread.Read(room.data(), elements * int64_t{sizeof(int64_t)});
    tensors.emplace(name, partita::Tensor(unread.dtype(), unread.shape(), room.data()));
  }
  return tensors;
}

void Run(const std::vector<std::string>& words) {
  std::map<std::string, Texts> given;
  for (size_t i = 2; i < words.size(); ++i) {
    const std::string& word = words[i];
    const size_t colon = word.find(':');
    const size_t equals = word.find('=');
    given[word.substr(0, colon)][word.substr(colon + 1, equals - colon - 1)] =
        word.substr(equals + 1);
  }
  partita::Graph graph = partita::Graph::Load(words.at(0));
  partita::PlanOptions options;
  Texts& files = given["file"];
  if (files.contains("strategy")) graph.PinFromFile(files["strategy"]);
  if (files.contains("allow_custom")) options.allow_custom = {files["allow_custom"]};
  const partita::Runtime runtime = partita::Runtime::OnThreads(std::stoi(words.at(1)));
  partita::Plan plan = runtime.Compile(graph, Load(given["input"]), options, given["option"]);
  plan.Run(Load(given["rerun"]));
  std::cout << plan.Json();
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
