#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/stopwatch.h"
#include "commands.h"
#include "console.h"
#include "model.h"

namespace edgewise::cli {

void execute(const CompileCommand& command) {
  std::error_code ignored;
  require(!std::filesystem::equivalent(command.model.path, command.output, ignored),
          "{}: the output is the model itself; name another file with -o", command.output);
  CompileOptions options = command.options;
  options.shapes = named_shapes(command.model);
  options.on_notice = notice;

  const Stopwatch stopwatch;
  compile(command.model.path, command.output, options);
  const double compile_ms = stopwatch.milliseconds();

  const uintmax_t bytes = std::filesystem::file_size(command.output);
  if (command.json) {
    print_json({{"output", command.output}, {"bytes", bytes}, {"compile_ms", compile_ms}});
  } else {
    fmt::print("wrote {} ({:.2f} MB) in {:.0f} ms\n", command.output, bytes / 1e6, compile_ms);
  }
}

}  // namespace edgewise::cli
