#include "edgewise/evaluate.h"

#include "edgewise/compare.h"
#include "edgewise/file_guard.h"
#include "files/errors.h"
#include "flags.h"
#include "lines.h"

namespace edgewise::cli {
namespace {

struct EvaluateCommand {
  OfBoth<std::string> paths;
  Shapes shapes;
  /// Of the other model.
  SessionOptions session;
  std::string device;
  std::string input_list;
  RawLayouts raw_layouts;
  ImageSettings image;
  EvaluateOptions options;
  std::string html;
  bool json = false;
};

/// One of the two models, which goes through the list a line at a time.
class Side {
 public:
  Side(const EvaluateCommand& command, size_t side, Host& host)
      : command_(command),
        model_{command.paths[side],
               side == 0 ? reference_options(command.session) : command.session},
        session_(host.open_session(
            model_.path, session_options({command.paths[side], command.shapes}, model_.options))),
        splitter_(command.paths[side], model_.options, output_names(*session_)) {}

  const EvaluatedModel& model() const { return model_; }
  const Samples& samples() const { return *samples_; }

  /// For the reference.
  void lead(const Side& other) {
    adapt_to(other);
    read_files();
  }

  /// Takes the reference's tensors if it can, and else reads the files in its own way.
  void follow(Side& reference) {
    adapt_to(reference);
    if (model_.image == reference.model_.image && adapted(reference.samples_->read(0))) {
      leader_ = &reference;
    } else {
      read_files();
    }
  }

  /// Lines must come in order, and the reference's turn first. The result lasts until the next.
  ModelRun run(size_t line) {
    Samples& samples = *(leader_ != nullptr ? leader_ : this)->samples_;
    const size_t batch = samples.lines_per_inference(), item = line % batch;
    if (item == 0) {
      if (leader_ == nullptr) inputs_ = samples.read(line / batch);
      in_context(samples.label(line / batch), [&] { infer(); });
    }
    if (batch == 1) return {views_, outputs_};
    parts_ = splitter_.parts(shapes_of(inputs_.infos), outputs_, item);
    part_views_ = parts_.views();
    return {views_, part_views_, static_cast<int64_t>(item)};
  }

 private:
  void adapt_to(const Side& peer) {
    const HostedSession &own = *session_, &other = *peer.session_;
    model_.image = image_settings_for(own.image_settings(), other.image_settings(), command_.image);
    takes_ = inputs_for(own.inputs(), other.inputs());
  }

  void read_files() {
    samples_.emplace(command_.input_list, model_.path.string(), takes_, FileSettings{model_.image},
                     command_.raw_layouts);
  }

  std::optional<Inputs> adapted(const Inputs& given) const {
    const auto tensors = match_inputs(given.views(), takes_, /*converts_floats=*/true);
    if (!tensors) return std::nullopt;
    Inputs inputs;
    for (const MatchedTensor& each : *tensors) inputs.add(each.info.name, copy_tensor(each.view()));
    return inputs;
  }

  void infer() {
    if (leader_ != nullptr) {
      std::optional<Inputs> inputs = adapted(leader_->inputs_);
      if (!inputs) {
        fail("it holds {}, but {} takes {}", describe(leader_->inputs_.infos), model_.path.string(),
             describe(takes_));
      }
      inputs_ = *std::move(inputs);
    }
    views_ = inputs_.views();
    outputs_ = session_->run(views_);
  }

  const EvaluateCommand& command_;
  EvaluatedModel model_;
  std::unique_ptr<HostedSession> session_;
  LineSplitter splitter_;
  std::vector<TensorInfo> takes_;
  /// It has one of these two.
  std::optional<Samples> samples_;
  Side* leader_ = nullptr;

  // Of the latest inference.
  Inputs inputs_, parts_;
  std::vector<TensorView> views_, part_views_;
  std::span<const TensorView> outputs_;
};

/// The file that a line is known by: its image, or else its first.
std::filesystem::path main_file(const InputList::Entry& line) {
  const auto image = std::ranges::find_if(line.files, [](const std::filesystem::path& file) {
    return !is_raw_file(file) && lower_case(file.extension().string()) != ".npy";
  });
  return image != line.files.end() ? *image : line.files[0];
}

void add_truth_flags(CLI::App& app, EvaluateOptions& options) {
  const auto choices = [](const auto& names) { return fmt::to_string(fmt::join(names, "|")); };
  app.option_defaults()->group("Truth");
  app.add_option("--truth", options.truth, "Lines of a file's name and its class, or COCO's JSON")
      ->type_name("FILE");
  app.add_option("--class-output", options.class_output, "The output that scores the classes")
      ->type_name("NAME");
  add_number(app, "--label-offset", options.label_offset,
             "Add this to a model's class to get the truth's", int64_t{-10'000'000})
      ->needs("--truth");
  app.option_defaults()->group("Detectors");
  add_choice<DetectorForm>(app, "--detector", choices(kDetectorForms), options.detector,
                           "Compare boxes, and read them in this form");
  add_choice<CategoryNumbering>(app, "--categories", choices(kCategoryNumberings),
                                options.categories,
                                "How classes stand for categories (default: what fits best)")
      ->needs("--truth");
  add_number(app, "--min-score", options.min_score, "Drop weaker boxes (default: 0.001)", 0.0, 1.0);
  add_number(app, "--nms-iou", options.nms_iou, "Drop boxes that overlap more (default: 0.65)", 0.0,
             1.0);
}

void define(CLI::App& app, EvaluateCommand& command) {
  app.description("Check on your data that a model is still right, against a reference");
  app.footer(R"(Examples:
  edgewise evaluate float.ewm int8.ewm --input-list photos/ --truth labels.csv --html report.html
  edgewise evaluate yolo.onnx int8.ewm --input-list val2017/ --truth instances_val2017.json
  edgewise evaluate model.onnx model.onnx --input-list list.txt --precision float16)");
  app.add_option("FLOAT", command.paths.reference, "The reference: an .onnx model or a container")
      ->type_name("FILE")
      ->required();
  app.add_option("OTHER", command.paths.other, "The model to check")->type_name("FILE")->required();
  add_plugin_flag(app);
  add_shape_flag(app, command.shapes);
  add_input_list_flag(app, command.input_list)->required();
  add_raw_layout_flag(app, command.raw_layouts);
  app.add_flag("--layers", command.options.layers, "Also find the layers where the error enters");
  app.add_option("--html", command.html,
                 "Also write a page with the worst samples and those layers")
      ->type_name("FILE");
  add_image_flags(app, command.image);
  add_truth_flags(app, command.options);
  app.option_defaults()->group("How OTHER runs");
  add_session_flags(app, command.session);
  add_device_flag(app, command.device);
  app.option_defaults()->group("Options");
}

void guard_files(const EvaluateCommand& command, const Samples& samples) {
  FileGuard files;
  for (const size_t side : {0, 1}) {
    files.reads_model(command.paths[side], weight_files(command.paths[side]));
  }
  files.reads(command.input_list, "the input list");
  files.reads(command.options.truth, "the truth");
  for (const auto& file : samples.files()) files.reads(file, "one of the samples");
  files.writes(command.html, FileFormat::kHtml);
}

void execute(const EvaluateCommand& command) {
  const Connection here(""), there(command.device);
  Side reference(command, 0, *here), other(command, 1, *there);
  reference.lead(other);
  other.follow(reference);
  // Opened first, so that a bad path does not cost all the runs.
  std::optional<AtomicFile> page;
  if (!command.html.empty()) {
    guard_files(command, reference.samples());
    page.emplace(command.html);
  }
  EvaluateOptions options = command.options;
  options.layers |= page.has_value();
  options.on_notice = notice;
  Evaluator evaluator({reference.model(), other.model()}, options);
  const std::vector<InputList::Entry>& lines = reference.samples().list().entries;
  for (const InputList::Entry& line : lines) evaluator.expect(main_file(line));

  ProgressBar progress;
  for (size_t i = 0; i < lines.size(); ++i) {
    progress.update("evaluating", static_cast<double>(i) / static_cast<double>(lines.size()));
    const std::filesystem::path file = main_file(lines[i]);
    evaluator.add(file.string(), file, {reference.run(i), other.run(i)});
  }
  progress.update("evaluating", 1);
  const EvaluationReport report = evaluator.finish();
  ProgressBar::clear();

  if (page) {
    page->write(evaluation_page(report));
    page->commit();
  }
  fmt::print("{}", (command.json ? evaluation_json : evaluation_table)(report));
}

}  // namespace

CLI::App& add_evaluate(CLI::App& parent) {
  return add_command<EvaluateCommand>(parent, "evaluate");
}

}  // namespace edgewise::cli
