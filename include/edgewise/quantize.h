#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "edgewise/compile.h"
#include "edgewise/tensor.h"

#pragma GCC visibility push(default)
namespace edgewise {

/// The inputs of one inference.
struct Sample {
  /// Names the sample in errors, such as "list.txt, line 3". It defaults to "sample N".
  std::string label;
  /// Matched by name. They stay valid until the stream is next used.
  std::vector<TensorView> inputs;
};

/// Calibration data. Only one sample is needed at a time.
class SampleStream {
 public:
  virtual ~SampleStream() = default;

  /// Called once, first, with the model's inputs, where open dimensions are kDynamic, and with
  /// the image settings that are given or stored.
  virtual void open(std::span<const TensorInfo> /*inputs*/, const ImageSettings& /*image*/) {}
  /// Empty at the end.
  virtual std::optional<Sample> next() = 0;
};

/// How the range of an activation is chosen from its histogram.
enum class RangeMethod : uint8_t {
  kMinMax,      ///< Clips nothing.
  kPercentile,  ///< Clips a fixed share of the values.
  kEntropy,     ///< Loses the least information about the distribution.
  kEnhanced,    ///< Has the least rounding plus clipping error.
};

/// As a number of bits: not quantized.
inline constexpr int kFloatBits = 32;

struct QuantizeOptions {
  /// Fixes dynamic input dimensions. The others stay open, except for the HTP and with encodings,
  /// where they follow the first sample.
  Shapes shapes;
  RangeMethod method = RangeMethod::kEnhanced;
  /// The share of values that kPercentile keeps, in percent.
  double percentile = 99.99;

  /// Evens out the ranges of the channels between convolutions.
  bool equalize = true;
  /// Moves outlier channels from a normalization's output into the weights that read it.
  bool smooth = true;
  /// Makes up for each weight's rounding error in the weights that are rounded after it.
  bool compensate_rounding = true;
  /// Takes the mean error of each output channel out of its bias.
  bool correct_bias = true;

  int activation_bits = 8;  ///< 8 or 16.
  int weight_bits = 8;      ///< 8 or 4.
  /// The most error that the outputs may have: its RMS as a share of theirs, so 0.1 is an SQNR of
  /// 20 dB. The cheapest set of layers that meets it gets more bits. Without a budget, layers get
  /// more bits where that is cheap, or where they would ruin the model.
  std::optional<double> error_budget;
  /// A JSON file that sets the bits of layers; see docs/quantization.md.
  std::filesystem::path overrides;
  /// An AIMET or QAIRT encodings file whose scales replace the calibrated ones.
  std::filesystem::path encodings_in;
  /// Where to write the scales, in that format.
  std::filesystem::path encodings_out;

  /// Passed to the samples, and stored in an .ewm output. They default to those of an .ewm model.
  ImageSettings image;
  /// For an .ewm output.
  Preference prefer = Preference::kSpeed;
  /// Receives the name of a stage and the share of it that is done, from 0 to 1. It may throw, to
  /// stop.
  std::function<void(std::string_view stage, double share)> on_progress;
  NoticeHandler on_notice;

  /// "htp" follows the rules of Qualcomm's NPU, and writes the scales beside an ONNX output, as
  /// "NAME.encodings.json", unless `encodings_out` is given. Empty for none.
  std::string target;
};

/// A convolution or a fully connected layer, as it was quantized.
struct LayerReport {
  /// The name by which an overrides file knows it.
  std::string name;
  /// The model's nodes that it stands for.
  std::vector<std::string> nodes;
  std::string op;
  int activation_bits = 8;  ///< Of its input: 8, 16 or kFloatBits.
  int weight_bits = 8;      ///< 4, 8 or kFloatBits.
  /// "a8w8", "a16w8", "a8w4", "float" and so on.
  std::string precision;
  /// Of its output against the float model's, with the errors of the layers before it. SQNRs are
  /// finite: no error at all is 200 dB.
  double sqnr_db = 0;
  /// The share of its input values, on held-out samples, that lie outside the chosen range.
  double clipped_share = 0;
  int64_t macs = 0;
  /// Why it has more bits than the options ask for. Empty if it has not.
  std::string reason;
};

/// A node that multiplies but cannot be a layer, such as an attention or a recurrence.
struct FloatPartReport {
  std::string name;
  std::string op;
  int64_t macs = 0;
  std::string reason;
};

/// A table of embeddings.
struct TableReport {
  std::string name;
  int64_t weights = 0;
  int weight_bits = 8;  ///< 8 or kFloatBits.
  /// Why it stays float. Empty if it does not.
  std::string reason;
};

/// The finite values that an input takes in all the samples.
struct InputReport {
  std::string name;
  double min = 0;
  double max = 0;
  double mean = 0;
};

struct OutputReport {
  std::string name;
  /// Of the written model against the float model, on the held-out samples.
  double sqnr_db = 0;
};

struct QuantizeReport {
  std::vector<LayerReport> layers;
  /// Those that were calibrated on or held out. Duplicates are neither.
  int64_t samples = 0;
  /// The worst of `outputs`.
  double output_sqnr_db = 0;
  /// Of the whole model, attention included.
  int64_t macs = 0;
  /// The share of `macs` whose input has 8 bits and whose weights have 8 or fewer.
  double int8_mac_share = 0;
  /// The samples that all errors were measured on, and nothing was calibrated on.
  int64_t held_out_samples = 0;
  std::vector<InputReport> inputs;
  std::vector<OutputReport> outputs;
  std::vector<FloatPartReport> float_parts;
  std::vector<TableReport> tables;
  /// Of the model's files, and of the one that was written.
  int64_t float_bytes = 0;
  int64_t bytes = 0;
  /// The best time for a held-out sample on all cores of this machine. Empty for the HTP.
  std::optional<double> float_ms;
  std::optional<double> quantized_ms;
};

/// Quantizes a float .onnx or .ewm model into `output`: a container if its name ends in .ewm, and
/// otherwise a QDQ ONNX model. The file appears whole or not at all. The samples are read once,
/// before the long work, and kept in a temporary file. Some are held out, to check the result on.
/// Throws InputError if fewer than four samples differ. If the result would be ruined, it throws
/// UnsupportedError, or InputError where the overrides or the encodings are to blame.
QuantizeReport quantize(const std::filesystem::path& model, const std::filesystem::path& output,
                        SampleStream& samples, const QuantizeOptions& options = {});

struct DecoderQuantizeOptions {
  int weight_bits = 8;  ///< 8 or 4.
  /// Texts like those that the model will see, in UTF-8. Without any, each weight is rounded to its
  /// nearest level.
  std::vector<std::string> texts;
  /// As in QuantizeOptions.
  std::function<void(std::string_view stage, double share)> on_progress;
  NoticeHandler on_notice;
};

/// How a quantized language model does on the held-out text.
struct DecoderQuality {
  /// The mean KL divergence of its predictions from the float model's, in nats.
  double kl_divergence = 0;
  double perplexity = 0;
  /// How often its likeliest token is the float model's.
  double top1_agreement = 0;
};

struct DecoderLayerReport {
  std::string name;
  int weight_bits = 0;
  int64_t weights = 0;
};

struct DecoderQuantizeReport {
  std::vector<DecoderLayerReport> layers;
  /// Of those layers, with their scales.
  double bits_per_weight = 0;
  int64_t calibration_tokens = 0;
  int64_t held_out_tokens = 0;
  // These three need texts.
  std::optional<double> float_perplexity;
  /// Of the model that was written, and of plain rounding.
  std::optional<DecoderQuality> quality;
  std::optional<DecoderQuality> nearest_quality;
};

/// Quantizes the weights of a language model in blocks. `model` is its folder, and `output` becomes
/// a container, whole or not at all.
DecoderQuantizeReport quantize_decoder(const std::filesystem::path& model,
                                       const std::filesystem::path& output,
                                       const DecoderQuantizeOptions& options = {});

class FileGuard;

/// Tells `files` what quantize() would read and write. quantize() guards those itself, so this is
/// for a caller with files of its own, such as samples or a report.
void add_quantize_files(FileGuard& files, const std::filesystem::path& model,
                        const std::filesystem::path& output, const QuantizeOptions& options);

}  // namespace edgewise
#pragma GCC visibility pop
