#include "formats/decoder/folder.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "base/file.h"
#include "formats/data/json_depth.h"
#include "formats/onnx/near_miss.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr int32_t kMostTokens = 1 << 24;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

int32_t token_id(const json& id) {
  require(id.is_number_integer() && id >= 0 && id < kMostTokens, "{} is no id of a token",
          id.dump());
  return id;
}

/// The first of these members that is a positive number, or else 0.
int64_t first_size(const json& object, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const json size = object.value(name, json());
    if (size.is_number_integer() && size > 0) return size;
  }
  return 0;
}

TokenizerData split_tokenizer(json file) {
  json& model = file.at("model");
  const std::string type = model.value("type", model.contains("merges") ? "BPE" : "without a type");
  require<UnsupportedError>(type == "BPE", "the model '{}' is not supported; only BPE is", type);
  TokenizerData data;
  std::unordered_map<std::string_view, int32_t> ids;
  for (const auto& [text, number] : model.at("vocab").get_ref<const json::object_t&>()) {
    const int32_t id = ids[text] = token_id(number);
    if (id >= std::ssize(data.vocabulary)) data.vocabulary.resize(id + 1);
    data.vocabulary[id] = text;
  }
  for (const json& merge : model.at("merges")) {
    std::string left = merge.is_string() ? merge : merge.at(0), right;
    if (merge.is_string()) {
      const size_t space = left.find(' ');
      require(space != std::string::npos, "the merge '{}' does not have two parts", left);
      right = left.substr(space + 1);
      left.resize(space);
    } else {
      right = merge.at(1);
    }
    for (const std::string& part : {left, right, left + right}) {
      require(ids.contains(part), "a merge needs '{}', which is not in the vocabulary", part);
      data.merges.push_back(ids[part]);
    }
  }
  model.erase("vocab");
  model.erase("merges");
  data.json = file.dump();
  return data;
}

class FolderReader {
 public:
  explicit FolderReader(const fs::path& path) : folder_(path) {
    if (!is_file(path)) return;
    result_.model = path;
    folder_ = fs::absolute(path).lexically_normal().parent_path();
    if (!is_file(folder_ / "tokenizer.json") && folder_.filename() == "onnx")
      folder_ = folder_.parent_path();
  }

  DecoderFolder read() && {
    DecoderSettings& settings = result_.settings;
    require<InputError>(
        is_file(folder_ / "tokenizer.json"),
        "a language model needs a tokenizer.json in its folder; save one there with "
        "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)");
    read_json("config.json", [&](const json& config) {
      add_stop_tokens(config);
      settings.context_limit =
          first_size(config, {"max_position_embeddings", "n_positions", "max_seq_len"});
      const int64_t heads = first_size(config, {"num_attention_heads", "n_head"});
      result_.head_size = first_size(config, {"head_dim"});
      if (result_.head_size == 0 && heads > 0)
        result_.head_size = first_size(config, {"hidden_size", "n_embd"}) / heads;
    });
    read_json("generation_config.json", [&](const json& config) { add_stop_tokens(config); });
    read_json("genai_config.json", [&](const json& config) {
      const json &model = config.at("model"), &decoder = model.at("decoder");
      add_stop_tokens(model);
      settings.context_limit = first_size(model, {"context_length"});
      result_.head_size = first_size(decoder, {"head_size"});
      const fs::path name = decoder.value("filename", "model.onnx");
      if (result_.model.empty()) result_.model = folder_ / name.filename();
    });
    if (result_.model.empty()) result_.model = find_model();
    read_json("tokenizer.json",
              [&](json file) { settings.tokenizer = split_tokenizer(std::move(file)); });
    read_json("special_tokens_map.json", [&](const json& config) { add_template_tokens(config); });
    read_json("tokenizer_config.json", [&](const json& config) {
      add_template_tokens(config);
      const json templates = config.value("chat_template", json::array());
      if (templates.is_string()) settings.chat_template = templates;
      for (const json& each : templates) {
        if (each.is_object() && each.at("name") == "default")
          settings.chat_template = each.at("template");
      }
    });
    read_text("chat_template.jinja", [&](std::string_view text) { settings.chat_template = text; });
    return std::move(result_);
  }

 private:
  /// Does nothing if there is no such file.
  void read_text(const char* name, const std::function<void(std::string_view)>& use) {
    if (!is_file(folder_ / name)) return;
    in_context<InvalidModelError>(name, [&] {
      const Bytes file = read_file(result_.files.emplace_back(folder_ / name));
      onnx::refuse_placeholder(file.text());
      constexpr std::string_view kMark = "\xef\xbb\xbf";
      use(file.text().substr(file.text().starts_with(kMark) ? kMark.size() : 0));
    });
  }

  void read_json(const char* name, const std::function<void(json)>& use) {
    read_text(name, [&](std::string_view text) {
      check_json_depth(text);
      try {
        use(json::parse(text));
      } catch (const json::exception& error) {
        fail("it is not as Hugging Face's libraries write it, in UTF-8: {}", error.what());
      }
    });
  }

  void add_stop_tokens(const json& config) {
    std::vector<int32_t>& stops = result_.settings.stop_tokens;
    for (const json& id : config.value("eos_token_id", json())) {
      if (std::ranges::count(stops, token_id(id)) == 0) stops.push_back(id);
    }
  }

  void add_template_tokens(const json& config) {
    for (const auto& [name, token] : config.items()) {
      const json text = token.is_object() ? token.value("content", json()) : token;
      if (name.ends_with("_token") && text.is_string())
        result_.settings.template_tokens[name] = text;
    }
  }

  fs::path find_model() const {
    std::set<fs::path> found;
    for (const fs::path& folder : {folder_, folder_ / "onnx"}) {
      for (const char* name :
           {"model.onnx", "decoder_model_merged.onnx", "decoder_with_past_model.onnx"}) {
        if (is_file(folder / name)) return folder / name;
      }
      std::error_code ignored;
      for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
        if (path.extension() == ".onnx" && !path.filename().string().starts_with('.'))
          found.insert(path);
      }
    }
    require<InputError>(!found.empty(),
                        "it has no .onnx model; make a folder with `optimum-cli export onnx --task "
                        "text-generation-with-past --model NAME FOLDER`");
    std::vector<std::string> names;
    names.reserve(found.size());
    for (const fs::path& path : found) names.push_back(path.lexically_relative(folder_).string());
    require<InputError>(found.size() == 1, "it has the models {}; name one of them model.onnx",
                        fmt::join(names, ", "));
    return *found.begin();
  }

  fs::path folder_;
  DecoderFolder result_;
};

}  // namespace

DecoderFolder read_decoder_folder(const fs::path& path) { return FolderReader(path).read(); }

}  // namespace edgewise
