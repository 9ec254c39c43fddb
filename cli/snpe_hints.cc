// docs/snpe.md has the whole correspondence.
#include "flags.h"

namespace edgewise::cli {
namespace {

struct SnpeHint {
  std::string_view flags;  ///< Separated by spaces.
  std::string_view cure;
};

constexpr SnpeHint kSnpeHints[] = {
    {"--container --input_network --input_dlc", "name the model without a flag, after the command"},
    {"--output_dlc --output_path", "use -o FILE"},
    {"--input_list", "use --input-list"},
    {"--output_dir", "use --output-dir"},
    {"--use_gpu", "use --runtime gpu"},
    {"--use_dsp --use_aip", "use --runtime dsp"},
    {"--runtime_order", "use --runtime, as in --runtime dsp,gpu,cpu"},
    {"--enable_cpu_fallback", "end the list of --runtime with cpu"},
    {"--perf_profile", "use --perf-profile"},
    {"--profiling_level", "use --profile"},
    {"--duration", "use 'edgewise bench' with --runs N"},
    {"--set_output_tensors --out_node --out_name --debug", "use --extra-output for each tensor"},
    {"--use_native_input_files --use_native_output_files --preserve_io",
     "leave it out, as that is always so"},
    {"--input_dim", "use --shape NAME=1,3,224,224"},
    {"--input_layout --custom_io", "use --input-layout and --output-layout"},
    {"--input_type --input_encoding", "use --resize, --crop, --mean, --std and --channel-order"},
    {"--float_bitwidth", "use --gpu-precision"},
    {"--disable_batchnorm_folding", "use --as-written"},
    {"--dry_run", "use 'edgewise advise' or 'edgewise inspect'"},
    {"--act_bitwidth", "use --activation-bits"},
    {"--weights_bitwidth", "use --weight-bits"},
    {"--act_quantizer --use_enhanced_quantizer", "use --method"},
    {"--quantization_overrides --override_params", "use --encodings-in"},
    {"--float_fallback", "use --overrides or --error-budget"},
    {"--enable_htp --htp_socs", "use --target htp, and --soc on 'edgewise export'"},
    {"--input_log", "name the profile without a flag, after the command"},
    {"--chrometrace", "use --trace"},
};

}  // namespace

std::string snpe_hints(std::span<char* const> words) {
  std::string text;
  for (const std::string_view word : words) {
    const std::string_view flag = word.substr(0, word.find('='));
    for (const auto& [flags, cure] : kSnpeHints) {
      if (fmt::format(" {} ", flags).find(fmt::format(" {} ", flag)) == std::string::npos) continue;
      text += fmt::format("\n{} is a flag of SNPE's; {}.", flag, cure);
    }
  }
  return text;
}

}  // namespace edgewise::cli
