#include "console.h"
#include "edgewise/report.h"
#include "edgewise/system.h"
#include "flags.h"

namespace edgewise::cli {
namespace {

struct GenerateCommand {
  std::string model;
  std::string device;
  std::string prompt;
  bool chat = false;
  std::optional<std::string> system;
  GeneratorOptions options{.on_notice = notice};
  Sampling sampling;
  bool json = false;
};

void define(CLI::App& app, GenerateCommand& command) {
  app.description("Continue a text with a language model");
  app.footer(
      R"(Examples:
  edgewise generate llm.ewm --prompt "Once upon a time" --temperature 0.7
  edgewise generate llm.ewm --chat --prompt "Why is the sky blue?")");
  app.add_option("model", command.model,
                 "A container, or a folder from Optimum or onnxruntime-genai")
      ->type_name("MODEL")
      ->required();
  app.add_option("--prompt", command.prompt, "The text to continue")->type_name("TEXT")->required();
  CLI::Option* chat = app.add_flag("--chat", command.chat,
                                   "Answer the prompt, as a user's message in the chat template");
  app.add_option("--system", command.system, "A system message before it")
      ->type_name("TEXT")
      ->needs(chat);
  Sampling& sampling = command.sampling;
  add_number(app, "--max-tokens", sampling.max_tokens, "The most tokens to add (default: 64)",
             int64_t{0});
  add_number(app, "--temperature", sampling.temperature,
             "Above 0, draw each token at random (default: 0)", 0.0, 1000.0);
  add_number(app, "--top-k", sampling.top_k, "Draw among only the N likeliest", int64_t{0});
  add_number(app, "--top-p", sampling.top_p, "Draw among only the likeliest that have this share",
             1e-9, 1.0);
  add_number(app, "--seed", sampling.seed, "For the draws (default: 0)", uint64_t{0}, UINT64_MAX);
  add_parsed(app, "--stop-token", "ID", "Also end the text at this token",
             [&](const std::string& text) {
               sampling.stop_tokens.push_back(parse_number(text, 0, INT32_MAX));
             })
      ->take_all();
  add_context_flag(app, command.options.context);
  add_cpu_flags(app, command.options);
  add_device_flag(app, command.device);
}

/// A model's text must not steer a terminal.
void print_piece(std::string_view piece) {
  while (is_terminal(stdout) && !piece.empty()) {
    const size_t end = std::min(piece.find_first_of("\n\t"), piece.size());
    fmt::print("{}{}", without_controls(piece.substr(0, end)), piece.substr(end, 1));
    piece.remove_prefix(std::min(end + 1, piece.size()));
  }
  fmt::print("{}", piece);
  std::fflush(stdout);
}

std::vector<int32_t> encode_prompt(HostedGenerator& generator, const GenerateCommand& command) {
  // This also refuses what is not UTF-8, which JSON cannot hold.
  std::vector<int32_t> plain = generator.encode(command.system.value_or("") + command.prompt);
  if (!command.chat) return plain;
  Json messages = Json::array();
  if (command.system) messages.push_back({{"role", "system"}, {"content", *command.system}});
  messages.push_back({{"role", "user"}, {"content", command.prompt}});
  return generator.encode_chat(messages.dump());
}

void execute(const GenerateCommand& command) {
  const Connection host(command.device);
  const auto opened = host->open_generator(command.model, command.options);
  HostedGenerator& generator = *opened;
  generator.start(encode_prompt(generator, command), command.sampling);
  std::string text;
  const auto finish = [&] {
    if (!command.json) return print_piece("\n");
    const HostedGenerator::Status& status = generator.status();
    print_json({{"text", text},
                {"load_ms", status.load_ms},
                {"prefill_tokens", status.prefill_tokens},
                {"prefill_ms", status.prefill_ms},
                {"decode_tokens", status.decode_tokens},
                {"decode_ms", status.decode_ms}});
  };
  try {
    while (const std::optional<std::string> piece = generator.next()) {
      text += *piece;
      if (!command.json) print_piece(*piece);
    }
  } catch (const InputError&) {
    finish();  // The text that filled the context is not lost.
    throw;
  }
  finish();
}

}  // namespace

CLI::App& add_generate(CLI::App& parent) {
  return add_command<GenerateCommand>(parent, "generate");
}

}  // namespace edgewise::cli
