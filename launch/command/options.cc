#include "launch/command/options.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>

#include "formats/numbers.h"
#include "launch/logs/logs.h"
#include "tensor/error.h"

namespace partita {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kLaunchGroup = "Ranks and logs";

template <typename Names>
CLI::IsMember OneOf(const Names& names) {
  return CLI::IsMember(Words(names.begin(), names.end()));
}

template <typename T>
CLI::Validator Between(T low, T high) {
  // In decimal only: the library would take 010 for 8, and nan for a number in any range.
  const auto check = [=](std::string& text) -> std::string {
    try {
      text = fmt::format("{}", ParseNumber(text, low, high));
      return "";
    } catch (const InputError& error) {
      return error.what();
    }
  };
  return {check, ""};
}

// An option that may be given several times, with one word each time.
CLI::Option* Repeatable(CLI::Option* option) {
  return option->allow_extra_args(false)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

std::map<std::string, std::string> Assignments(const Words& words, const char* option,
                                               const char* form) {
  std::map<std::string, std::string> assignments;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == word.size()) {
      throw InputError("{} takes {}, not \"{}\"", option, form, word);
    }
    if (!assignments.emplace(word.substr(0, equals), word.substr(equals + 1)).second) {
      throw InputError("{} gives \"{}\" twice", option, word.substr(0, equals));
    }
  }
  return assignments;
}

std::map<std::string, int64_t> Dims(const Words& words) {
  std::map<std::string, int64_t> dims;
  for (const auto& [name, text] : Assignments(words, "--dim", "NAME=N")) {
    int64_t& size = dims[name] = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, size).ptr != end || size < 0) {
      throw InputError("--dim {}={} needs a whole number from 0 on", name, text);
    }
  }
  return dims;
}

// An unset shell variable gives an empty value, which must not pass for the option's absence.
void RefuseEmptyValues(const CLI::App& app) {
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_positional() || std::ranges::count(option->results(), "") == 0) continue;
    throw InputError("{} was given an empty value", option->get_name());
  }
}

void AddRankOptions(CLI::App& app, LaunchRequest& launch) {
  app.add_option("-n,--ranks", launch.ranks,
                 "Number of ranks (default: mpirun's, the hostfile's slots, or the cores)")
      ->transform(Between(1, kMaxRanks))
      ->type_name("N")
      ->group(kLaunchGroup);
  app.add_option("--hostfile", launch.hostfile, "The hosts, in Open MPI's format")
      ->type_name("FILE")
      ->group(kLaunchGroup);
}

void AddLaunchOptions(CLI::App& app, LaunchRequest& launch) {
  AddRankOptions(app, launch);
  const auto add = [&](const char* name, auto& target, const char* type, const char* help) {
    return app.add_option(name, target, help)->type_name(type)->group(kLaunchGroup);
  };
  RuntimeSettings& settings = launch.settings;
  add("--threads", settings.threads, "T", "Threads for each rank (default 1)")
      ->transform(Between(1, kMaxThreads))
      ->envname("PARTITA_THREADS");
  Repeatable(add("--mpi-arg", launch.mpi_args, "ARG", "A word to pass to mpirun; repeatable"));
  add("--timeout", settings.timeout_seconds, "SECONDS",
      "The longest wait for a peer in one collective (default 600; 0 for none)")
      ->transform(Between(0.0, kMaxTimeoutSeconds))
      ->envname("PARTITA_TIMEOUT");
  add("--log-dir", settings.log_dir, "DIR", "Write DIR/rank-R.log")->envname("PARTITA_LOG_DIR");
  add("--log-level", settings.log_level, "L", "debug adds each shard's range (default info)")
      ->check(OneOf(kLogLevels))
      ->envname("PARTITA_LOG_LEVEL");
}

// What a flag is given goes into `texts`, to be parsed when all are known.
void AddPlanOptions(CLI::App& app, OptionTexts& texts) {
  for (const Option& option : AllOptions()) {
    const std::string flag(option.flag);
    const std::string help(option.help);
    const auto set = [&texts, &option](const std::string& text) {
      texts[std::string(option.key)] = text;
    };
    if (option.kind == Option::kSwitch) {
      const std::string opposite = option.get(PlanOptions()) == "true" ? "false" : "true";
      app.add_flag_callback(flag, [=] { set(opposite); }, help);
      continue;
    }
    CLI::Option* added = app.add_option_function<std::string>(flag, set, help);
    if (option.kind == Option::kChoice) added->check(OneOf(option.choices))->type_name("NAME");
    if (option.kind == Option::kSize) added->type_name("SIZE");
    if (option.kind == Option::kCount) added->type_name("N|auto");
    if (option.kind == Option::kFile) added->type_name("FILE");
  }
}

void AddModelOptions(CLI::App& app, ModelRequest& model, OptionTexts& planning) {
  ModelFile& file = model.file;
  app.add_option("MODEL", file.path, "An .onnx or .onnxtxt file")->required()->type_name("");
  AddPlanOptions(app, planning);
  app.add_option("--strategy", file.strategy_file, "A strategy file")->type_name("FILE");
  app.add_option("--save-strategy", model.save_strategy_file,
                 "Write a strategy file that reproduces the plan")
      ->type_name("FILE");
  const auto set_inputs = [&](const Words& words) {
    model.inputs = Assignments(words, "--input", "NAME=FILE.npy");
  };
  Repeatable(app.add_option_function<Words>("--input", set_inputs, "An input; repeatable"))
      ->type_name("NAME=FILE.npy");
  const auto set_dims = [&](const Words& words) { file.dims = Dims(words); };
  Repeatable(app.add_option_function<Words>("--dim", set_dims, "Fix a symbolic dimension"))
      ->type_name("NAME=N");
  Repeatable(app.add_option("--allow-custom", file.allow_custom,
                            "The model may load custom operators from under DIR; repeatable"))
      ->type_name("DIR");
}

void AddRunOptions(CLI::App& app, RunRequest& run) {
  constexpr int kMaxRepeats = 10'000'000;
  app.add_option("--output", run.output_dir, "Write DIR/NAME.npy for each output")
      ->type_name("DIR");
  app.add_flag("--random-inputs", run.random_inputs, "Seeded values for the inputs not given");
  app.add_flag("--check", run.check, "Also run unsharded, and compare");
  app.add_option("--rtol", run.tolerance.rtol, "Relative tolerance of --check (default 1e-4)")
      ->transform(Between(0.0, 1e30));
  run.tolerance.of_largest = 2e-6;  // A sum that cancels keeps the error of its large terms.
  app.add_option("--atol", run.tolerance.atol,
                 "Absolute tolerance of --check (default 1e-4, plus 2e-6 of the largest value)")
      ->each([&run](const std::string& /*text*/) { run.tolerance.of_largest = 0; })
      ->transform(Between(0.0, 1e30));
  app.add_option("--repeat", run.repeat, "Run K times, each timed")
      ->transform(Between(1, kMaxRepeats))
      ->type_name("K");
  app.add_option("--trace", run.trace_file, "Write a timeline of all ranks that Perfetto opens")
      ->type_name("FILE");
  app.add_option("--report", run.report_file, "Write times, bytes and memory as JSON")
      ->type_name("FILE");
}

// mpirun reads words such as ":" and "-mca" even after the program's name, so each value is joined
// to its option.
Words WorkerCommand(const CLI::App& app) {
  Words words = {std::filesystem::read_symlink("/proc/self/exe"), app.get_name()};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group() == kLaunchGroup) continue;
    for (const std::string& value : option->results()) {
      if (option->get_positional()) {
        words.push_back(value == ":" || value.starts_with('-') ? "./" + value : value);
      } else {
        words.push_back(fmt::format("--{}={}", option->get_lnames().front(), value));
      }
    }
  }
  return words;
}

// The Python package has the defaults, and gets the values as they were checked here.
void AddLanguageModelOptions(CLI::App& app, LaunchRequest& launch) {
  const auto add = [&](std::string_view name, const char* type, std::string_view help) {
    return app.add_option(std::string(name))->description(std::string(help))->type_name(type);
  };
  constexpr int kMaxTokens = 1 << 24;
  add("MODEL", "", "A .gguf file, a Hugging Face folder, or a name on the hub")->required();
  add("--context", "N", "The most tokens of a text (default: the model's, up to 4096)")
      ->transform(Between(2, kMaxTokens));
  add("--quantize", "TYPE", "Quantise a folder's weights: Q8_0, Q5_1, Q5_0, Q4_1 or Q4_0");
  for (const Option& option : AllOptions()) {
    if (option.kind == Option::kSize) add(option.flag, "SIZE", option.help);
    if (option.kind == Option::kCount) add(option.flag, "N|auto", option.help);
    if (option.kind == Option::kFile) add(option.flag, "FILE", option.help);
  }
  if (app.get_name() == "serve") {
    add("--host", "ADDRESS", "Where rank 0 listens (default 127.0.0.1)");
    add("--port", "P", "(default 8080; 0 for any that is free)")->transform(Between(0, 65535));
    add("--api-key", "KEY", "The key that clients must send (default: PARTITA_API_KEY, or none)");
    add("--slots", "N", "Requests that run at once, each with a cache (default 8)")
        ->transform(Between(1, 256));
    add("--queue", "N", "Requests that may wait for a slot (default 128)")
        ->transform(Between(0, 100'000));
  } else {
    add("--system", "TEXT", "A system message for the chat template");
    add("--max-tokens", "K", "The most tokens of an answer (default: until the context is full)")
        ->transform(Between(1, kMaxTokens));
    add("--temperature", "T", "0 is greedy (default 0.8)")->transform(Between(0.0, 100.0));
    add("--top-p", "P", "Draw from the likeliest tokens, of this total probability (default 0.95)")
        ->transform(Between(0.0, 1.0));
    add("--seed", "S", "(default: a new one)")->transform(Between(INT64_MIN, INT64_MAX));
  }
  if (app.get_name() == "generate") {
    add("--prompt", "TEXT", "What to answer, or with --raw to continue")->required();
    app.add_flag("--raw")->description("Skip the chat template");
    app.add_flag("--ignore-eos")->description("Go on after the token that ends an answer");
    app.add_flag("--plan")->description("Print the plan of one token's step first");
    add("--report", "FILE", "Write the tokens, times and memory as JSON");
  }
  AddLaunchOptions(app, launch);
}

Words LanguageModelCommand(const CLI::App& app) {
  Words words = {app.get_name()};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group() == kLaunchGroup || option->count() == 0) continue;
    const std::string name = option->get_positional() ? "model" : option->get_lnames().front();
    words.push_back(fmt::format("--{}={}", name, option->results().back()));
  }
  return words;
}

void AddCommands(CLI::App& app, Options& options, OptionTexts& planning) {
  app.require_subcommand(0, 1);
  const auto add = [&](Command command, const char* name, const char* help) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&options, command] {
      options.command = command;
    });
  };

  CLI::App& run = add(Command::kRun, "run", "Plan a model and run it on MPI ranks");
  AddModelOptions(run, options.run.model, planning);
  AddRunOptions(run, options.run);
  AddLaunchOptions(run, options.launch);

  CLI::App& plan =
      add(Command::kPlan, "plan", "Print a plan: one process, no MPI, no weights read");
  AddModelOptions(plan, options.run.model, planning);
  AddRankOptions(plan, options.launch);
  plan.add_option("--json", options.json_file, "Write the plan as JSON")->type_name("FILE");
  plan.add_option("--html", options.html_file, "Write the plan as a web page")->type_name("FILE");
  plan.add_option("--save-onnx", options.onnx_file,
                  "Write a copy of the model with the plan as ONNX's device annotations")
      ->type_name("FILE");
  plan.add_option("--explain", options.explain, "Say why this operator is cut as it is")
      ->type_name("OP");

  CLI::App& calibrate =
      add(Command::kCalibrate, "calibrate", "Measure this machine or cluster for the planner");
  calibrate
      .add_option("--output", options.machine_output,
                  "The file to write, for --machine (default: print it)")
      ->type_name("FILE");
  AddLaunchOptions(calibrate, options.launch);

  CLI::App& launch = add(Command::kLaunch, "launch", "Start a program on MPI ranks");
  AddLaunchOptions(launch, options.launch);
  launch.add_option("PROGRAM", options.program, "The program and its arguments")->required();
  launch.positionals_at_end();

  for (const auto& [name, help] : {std::pair("generate", "Answer one prompt with a language model"),
                                   std::pair("chat", "Talk to a language model"),
                                   std::pair("serve", "Serve a language model by OpenAI's API")}) {
    AddLanguageModelOptions(add(Command::kLanguageModel, name, help), options.launch);
  }

  CLI::App& logs = add(Command::kLogs, "logs", "Print the ranks' logs, merged in time order");
  logs.add_option("DIR", options.log_dirs, "Folders given to --log-dir")->required();
  Repeatable(logs.add_option("--rank", options.log_ranks, "Only this rank; repeatable"));

  add(Command::kOps, "ops", "List the operators, with their sharding rules");
}

}  // namespace

Options ParseOptions(int argc, const char* const* argv) {
  Options options;
  CLI::App app("Runs one tensor program on many CPU processes.", "partita");
  app.set_version_flag("--version", "partita " PARTITA_VERSION);
  OptionTexts planning;
  AddCommands(app, options, planning);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    return {.help = std::string(version.what()) + '\n'};
  } catch (const CLI::Success&) {
    return {.help = app.help()};
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    throw InputError("{}; see `partita {}--help`", error.what(),
                     chosen.empty() ? "" : chosen.front()->get_name() + " ");
  }
  if (options.command == Command::kHelp) {
    throw InputError(
        "give a command: run, plan, calibrate, launch, generate, chat, serve, logs or ops; see "
        "`partita --help`");
  }
  const CLI::App& chosen = *app.get_subcommands().front();
  RefuseEmptyValues(chosen);
  options.run.model.options = ParsePlanOptions(planning, &Option::flag);
  if (options.command == Command::kRun || options.command == Command::kCalibrate)
    options.program = WorkerCommand(chosen);
  if (options.command == Command::kLanguageModel) options.program = LanguageModelCommand(chosen);
  if (options.command == Command::kLaunch) {
    // As they were typed: CLI11 takes a word such as [1,2] for a list of words.
    const auto words = std::ranges::count(chosen.parse_order(), chosen.get_option("PROGRAM"));
    options.program.assign(argv + argc - words, argv + argc);
  }
  return options;
}

}  // namespace partita
