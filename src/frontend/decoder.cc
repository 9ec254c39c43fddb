#include "frontend/decoder.h"

#include "frontend/common.h"
#include "frontend/import.h"
#include "frontend/stages.h"
#include "ops/cache.h"

namespace edgewise::onnx {
namespace {

constexpr std::string_view kExportWithPast =
    "export it with `optimum-cli export onnx --task text-generation-with-past`";

bool is_past(const Declaration& input) { return input.name.starts_with("past"); }

class DecoderImporter {
 public:
  DecoderImporter(const Model& model, const DecoderOptions& options)
      : model_(model), options_(options) {
    // The typical sizes are unlike each other and those of any model, so nothing agrees by chance.
    const int64_t limit = options.context_limit, most = options.one_token ? 1 : limit;
    const int64_t tokens = std::min<int64_t>({53, most, limit / 2}),
                  past = std::min<int64_t>(71, limit - tokens);
    Symbols& symbols = *graph_.symbols;
    sizes_ = {symbols.add_symbol(tokens, {1, most}), symbols.add_symbol(past, {0, limit - 1}),
              symbols.add_symbol(std::min<int64_t>(tokens, 2), {1, most}),
              symbols.add_symbol(5, {1, std::max<int64_t>(ceil_div(limit, kPageTokens), 5)})};
    symbols.assume(limit - sizes_.past - sizes_.tokens, Guard::Kind::kAtLeastZero);
    graph_.add_input("tokens", {DType::kInt64, {sizes_.tokens}});
    graph_.add_input("sizes", {DType::kUint8, {sizes_.past, sizes_.rows, 0}});
    graph_.add_input("cache", {DType::kFloat32, {sizes_.pages, 0}});
  }

  Graph import() && {
    require<UnsupportedError>(std::ranges::any_of(model_.inputs, is_past),
                              "it has no inputs for past keys and values; {}", kExportWithPast);
    std::vector<ValueId> inputs;
    inputs.reserve(model_.inputs.size());
    for (const Declaration& input : model_.inputs) {
      inputs.push_back(
          in_context(fmt::format("input '{}'", input.name), [&] { return bind(input); }));
    }
    const std::vector<Port> outputs = import_into(b_, model_, inputs, options_.keeps_blocks);
    const auto output = [&](const std::string& name) {
      const auto found = std::ranges::find(outputs, name, &Port::name);
      require<UnsupportedError>(found != outputs.end(), "it has no output '{}'; {}", name,
                                kExportWithPast);
      return found->value;
    };
    const ValueId logits = b_.cast(output("logits"), DType::kFloat32);
    require<UnsupportedError>(
        b_.type(logits).rank() == 3 && agree(b_.shape(logits)[1], sizes_.tokens),
        "its logits are not [batch, tokens, vocabulary]; {}", kExportWithPast);
    graph_.outputs = {{"logits", b_.reshape(logits, {sizes_.tokens, b_.shape(logits)[2]})}};
    for (const Port& past : std::span(graph_.inputs).subspan(decoder::kInputs)) {
      const std::string_view prefix =
          past.name.starts_with("past_key_values") ? "past_key_values" : "past";
      graph_.outputs.push_back({past.name, output("present" + past.name.substr(prefix.size()))});
    }
    return without_dead_code(graph_);
  }

 private:
  ValueId bind(const Declaration& input) {
    const DType dtype = describe(input).dtype;
    const std::string& name = input.name;
    if (is_past(input)) return graph_.add_input(name, {dtype, past_shape(input)});
    if (name == "use_cache_branch") return b_.filled({dtype, {1}}, 1);
    if (name == "attention_mask") return b_.filled({dtype, {1, sizes_.past + sizes_.tokens}}, 1);
    if (name == "token_type_ids") return b_.filled({dtype, {1, sizes_.tokens}}, 0);
    if (name == "input_ids") {
      const bool is_fixed =
          input.shape && input.shape->size() == 2 && input.shape->back() != kDynamic;
      require<UnsupportedError>(!is_fixed || (input.shape->back() == 1 && options_.one_token),
                                "it takes a fixed number of tokens; {}", kExportWithPast);
      return b_.cast(b_.reshape(graph_.inputs[decoder::kTokens].value, {1, sizes_.tokens}), dtype);
    }
    require<UnsupportedError>(name == "position_ids" || name == "cache_position",
                              "it is no input of a decoder that takes text alone");
    const size_t rank = name == "position_ids" ? 2 : 1;
    const ValueId places = counting(b_, sizes_.tokens, rank - 1, rank);
    return b_.cast(b_.elementwise(Op::kAdd, {places, scalar_of(b_, sizes_.past)}), dtype);
  }

  /// The first axis is the batch, and the next that is open counts tokens.
  Shape past_shape(const Declaration& input) const {
    Shape shape = input.shape.value_or(Shape());
    auto* const tokens =
        shape.size() < 3 ? shape.end() : std::find(shape.begin() + 1, shape.end(), kDynamic);
    require<UnsupportedError>(tokens != shape.end(), "it has no open axis for the past tokens; {}",
                              kExportWithPast);
    *tokens = sizes_.past;
    if (shape[0] == kDynamic) shape[0] = 1;
    if (shape.back() == kDynamic && options_.head_size > 0) shape.back() = options_.head_size;
    require<UnsupportedError>(
        std::ranges::count(shape, kDynamic) == 0,
        "neither it nor a config.json or genai_config.json gives the size of its heads");
    return shape;
  }

  const Model& model_;
  const DecoderOptions& options_;
  Graph graph_{.symbols = std::make_shared<Symbols>()};
  Builder b_{graph_};
  decoder::Dimensions<Size> sizes_;
};

}  // namespace

Graph import_decoder(const Model& model, const DecoderOptions& options) {
  check_supported(model);
  return DecoderImporter(model, options).import();
}

}  // namespace edgewise::onnx
