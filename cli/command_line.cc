// The only file that includes CLI11, which is slow to compile.

#include "command_line.h"

#include <CLI/CLI.hpp>

#include "base/error.h"
#include "edgewise/edgewise.h"
#include "flags.h"

namespace edgewise::cli {
namespace {

/// CLI11 takes any next word for a flag's value, so a forgotten value would swallow a flag.
bool is_flag_of(const CLI::App& command, const std::string& word) {
  return word.starts_with('-') &&
         command.get_option_no_throw(word.substr(0, word.find('='))) != nullptr;
}

}  // namespace

Flag& Flag::required() {
  option_.required();
  return *this;
}

Flag& Flag::needs(const std::string& other) {
  option_.needs(app_.get_option(other));
  return *this;
}

Flag& Flag::excludes(const std::string& other) {
  option_.excludes(app_.get_option(other));
  return *this;
}

Flag& Flag::repeats() {
  option_.take_all();
  return *this;
}

Flag& Flag::takes_many() {
  option_.take_all()->allow_extra_args();
  return *this;
}

Flag& Flag::under(const std::string& heading) {
  option_.group(heading);
  return *this;
}

void Flags::describe(const std::string& description, const std::string& examples) {
  app_.description(description);
  app_.footer(examples);
}

Flag Flags::value(const std::string& flag, const std::string& form, const std::string& help,
                  const std::function<void(const std::string&)>& read) {
  const auto read_all = [&app = app_, flag, form, read](const CLI::results_t& values) {
    for (const std::string& value : values) {
      try {
        if (value.empty()) throw UsageError("the value is empty");
        if (is_flag_of(app, value)) throw UsageError(fmt::format("expected {}, not a flag", form));
        read(value);
      } catch (const UsageError& error) {
        throw UsageError(fmt::format("{} {}: {}", flag, value, error.what()));
      }
    }
    return true;
  };
  return {app_, *app_.add_option(flag, read_all, help)->type_name(form)};
}

Flag Flags::action(const std::string& flag, const std::string& help,
                   const std::function<void()>& act) {
  return {app_, *app_.add_flag_callback(flag, act, help)};
}

void Flags::watch(bool& is_used, const std::function<void()>& define) {
  const size_t before = app_.get_options().size();
  define();
  const std::vector<CLI::Option*> options = app_.get_options();
  for (CLI::Option* option : std::span(options).subspan(before)) {
    option->each([&is_used](const std::string& /*value*/) { is_used = true; });
  }
}

Flag Flags::list(const std::string& flag, const std::string& form, const std::string& help,
                 std::vector<std::string>& items) {
  return value(flag, form, help, [&items](const std::string& list) { items = split(list, ','); });
}

Flag Flags::seconds(const std::string& flag, const std::string& help, double& seconds) {
  constexpr double kMaxSeconds = 86'400;
  return value(
      flag, "S", fmt::format("{} (default: {:g})", help, seconds),
      [&seconds](const std::string& given) { seconds = parse_real(given, 0.001, kMaxSeconds); });
}

std::function<void()> parse_command_line(int argc, const char* const* argv) {
  CLI::App app("Edgewise compiles and runs neural networks.", "edgewise");
  app.set_version_flag("--version", fmt::format("edgewise {}", version()), "Print the version");
  app.require_subcommand(0, 1);  // Requiring one would hide the name of a misspelt command.
  app.get_formatter()->column_width(36);

  std::function<void()> chosen;
  for (const auto& [name, factory] :
       {std::pair<const char*, CommandFactory*>("compile", compile_command),
        {"run", run_command},
        {"quantize", quantize_command},
        {"export", export_command},
        {"advise", advise_command},
        {"bench", bench_command},
        {"inspect", inspect_command},
        {"report", report_command},
        {"compare", compare_command},
        {"devices", devices_command}}) {
    CLI::App& subcommand = *app.add_subcommand(name);
    Flags flags(subcommand);
    subcommand.callback([&chosen, execute = factory(flags)] { chosen = execute; });
  }
  app.footer(R"(Examples:
  edgewise compile model.onnx -o model.ewm
  edgewise run model.ewm --input x.npy --output-dir out
  edgewise quantize model.ewm --input-list list.txt -o int8.ewm
  edgewise export model.onnx --target htp -o htp.onnx
  edgewise advise model.onnx --target ane
  edgewise bench model.ewm --profile profile.json
  edgewise inspect model.ewm
  edgewise report profile.json
  edgewise compare model.ewm rewritten.ewm
  edgewise devices
  edgewise run --help)");

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& request) {
    return [text = std::string(request.what())] { fmt::print("{}\n", text); };
  } catch (const CLI::CallForHelp&) {
    return [text = app.help()] { fmt::print("{}", text); };
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (!chosen) throw UsageError("no command was given");
  return chosen;
}

}  // namespace edgewise::cli
