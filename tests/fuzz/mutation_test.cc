// A short, seeded run of the fuzzers' targets, for any compiler. fuzz/run does the long ones.
#include <gtest/gtest.h>

#include "edgewise/tensor_data.h"
#include "export/onnx/export.h"
#include "formats/container/container.h"
#include "formats/timings/profile_json.h"
#include "formats/timings/tuning_cache.h"
#include "fuzz/targets.h"
#include "report/profiles.h"
#include "support/dice.h"
#include "support/folder.h"
#include "support/programs.h"
#include "support/random_graph.h"
#include "support/small_model.h"

namespace edgewise::testing {
namespace {

void mutate(std::string& file, Dice& dice) {
  if (file.empty()) return;
  const size_t at = dice.index(file.size());
  switch (dice.index(12)) {
    case 0:
      return file.resize(at);
    case 1:
      file.erase(at, dice.between(1, 8));
      return;
    case 2:
      file.insert(at, file.substr(dice.index(file.size()), 1 + at % 16));
      return;
    case 3:
      file.insert(at, dice.pick({"-", "1e999", "99999999999999999999", "null", "[", "\"", " "}));
      return;
    case 4:
    case 5:
      file[at] = dice.pick({'\0', '\1', '\x7f', '\x80', '\xff', '0', '9'});
      return;
    default:
      file[at] = static_cast<char>(file[at] ^ (1 << dice.index(8)));
  }
}

/// `target` must accept each seed, and accept or refuse each mutant. Both must happen.
void expect_to_survive(void (*target)(std::string_view), const std::vector<std::string>& seeds,
                       int mutants) {
  for (const std::string& seed : seeds) ASSERT_NO_THROW(target(seed));
  int refused = 0;
  for (int i = 0; i < mutants; ++i) {
    Dice dice(i);
    std::string file = seeds[i % seeds.size()];
    do {
      mutate(file, dice);
    } while (dice.one_in(3));
    try {
      target(file);
    } catch (const Error&) {
      ++refused;
    } catch (const std::exception& fault) {
      FAIL() << "mutant " << i << ": " << fault.what();
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, mutants);
}

/// The smallest of many files, in which a change is least likely to hit mere weights.
template <typename Write>
std::vector<std::string> small_files(const Write& write) {
  constexpr size_t kTried = 24, kKept = 8;
  std::vector<std::string> files;
  files.reserve(kTried);
  for (uint64_t seed = 0; seed < kTried; ++seed) files.push_back(write(random_graph(seed)));
  std::ranges::stable_sort(files, {}, &std::string::size);
  files.resize(kKept);
  return files;
}

TEST(Mutants, OfNpyFiles) {
  const std::string plain = npy_header(DType::kInt16, Dims{2, 3, 2}) + std::string(24, 'a');
  std::string odd = plain;
  odd.replace(odd.find("False"), 5, "True ").replace(odd.find('<'), 1, ">");
  expect_to_survive(fuzz::npy_file, {plain, odd}, 4000);
}

TEST(Mutants, OfInputLists) {
  // Blank lines bring the size to what gives the target's model 1, 2 or 3 inputs.
  const auto for_inputs = [](size_t inputs, std::string text) {
    while (text.size() % 3 != inputs - 1) text += '\n';
    return text;
  };
  expect_to_survive(fuzz::input_list_file,
                    {for_inputs(1, "%y\na.raw\r\n'c d.raw'\n#e.raw\n"),
                     for_inputs(2, "#layer\nc d.raw .\\b.npy\n"),
                     for_inputs(3, "x:=a.raw y:0:=c d.raw the x:=\"b.npy\"\n")},
                    1500);
}

TEST(Mutants, OfEncodings) {
  expect_to_survive(
      fuzz::encodings_file,
      {R"({"activation_encodings": {"x": [{"bitwidth": 8, "min": -1.0, "max": 1.55,
           "scale": 0.01, "offset": -100}], "y": {"bitwidth": 16, "min": 0, "max": 6}}})",
       R"({"param_encodings": [{"name": "w", "bw": 4, "scale": [0.5, 2], "offset": [-8, -8]}]})",
       R"({"encodings": [{"name": "x", "output_dtype": "int8", "y_scale": 0.1}]})"},
      1500);
}

TEST(Mutants, OfProfiles) {
  const PlanProfile runs = runs_of({{step_of("Conv", "a", 9, 8), 1.5}, {step_of("Copy", "b"), 2}});
  expect_to_survive(fuzz::profile_file, {to_json(Profile{"m", 1, {"cpu", 1, 2, 3}, {}, {runs}})},
                    2000);
}

TEST(Mutants, OfDeviceProfiles) {
  expect_to_survive(fuzz::device_profile_file,
                    {"Message,Time,Unit of Measurement,Event Level,Event Identifier\n"
                     "NODE,120,CYCLES,SUB-EVENT,conv:OpId_3 (cycles)\n"
                     "EXECUTE,450,US,ROOT,QNN (execute) time\n",
                     "| event_name | p10 (ms) | p50 (ms) | p90 (ms) | is_delegated_op |\n"
                     "| conv (cycles) | 100 | 120 | 150 | True |\n"
                     "| Method::execute | 0.4 | 0.5 | 0.6 | False |\n"},
                    3000);
}

TEST(Mutants, OfTuningCaches) {
  expect_to_survive(fuzz::tuning_cache_file,
                    {to_json(TuningCache{{"m", {{"a", 1.5}}}}), R"({"m":{"a":12.5,"b":3}})"}, 2000);
}

TEST(Mutants, OfOnnxModels) {
  const auto write = [](const Graph& graph) { return onnx::export_model(graph); };
  expect_to_survive(fuzz::onnx_file, small_files(write), 3000);
}

TEST(Mutants, OfContainers) {
  const Folder folder;
  const auto write = [&](const Graph& spelled) {
    const Graph graph = optimized(spelled);
    container::write(folder / "m.ewm", graph, std::array{make_plan(graph, portable_backend())}, {});
    return folder.read("m.ewm");
  };
  expect_to_survive(fuzz::container_file, small_files(write), 3000);
}

TEST(Mutants, OfContainersWithOpenSizes) {
  const Folder folder;
  folder.write("m.onnx", small_model({kDynamic, 2, kDynamic, kDynamic}));
  compile(folder / "m.onnx", folder / "m.ewm",
          {.cpus = {"portable"}, .ranges = {{"x", {{1, 2}, {2, 2}, {1, 9}, {1, 9}}}}});
  expect_to_survive(fuzz::container_file, {folder.read("m.ewm")}, 3000);
}

}  // namespace
}  // namespace edgewise::testing
