#include "formats/container/container.h"

#include <cstring>

#include "base/checksum.h"
#include "base/pages.h"
#include "exec/executor.h"
#include "formats/data/file_testing.h"
#include "support/folder.h"
#include "support/graph_test.h"
#include "support/networks.h"
#include "support/programs.h"

namespace edgewise::testing {
namespace {

using container::Header;
using container::Reader;

Reader open(std::string_view file) {
  auto* data = static_cast<std::byte*>(operator new (file.size(), std::align_val_t{kAlignment}));
  std::memcpy(data, file.data(), file.size());
  const auto release = [](std::byte* p) { operator delete (p, std::align_val_t{kAlignment}); };
  return Reader({{data, release}, file.size()});
}

template <typename Edit>
std::string with_header(std::string file, const Edit& edit) {
  Header header;
  std::memcpy(&header, file.data(), sizeof(header));
  edit(header);
  std::memcpy(file.data(), &header, sizeof(header));
  return file;
}

class Container : public GraphTest {
 protected:
  std::string written(const Graph& model, const std::vector<Plan>& plans,
                      const container::Settings& settings = {}) const {
    container::write(folder / "m.ewm", model, plans, settings);
    return folder.read("m.ewm");
  }
  std::string written(const Graph& model, const PlanOptions& options = {}) const {
    return written(model, {make_plan(model, backend, options)});
  }

  Program loaded(const Reader& reader) const {
    Program program = reader.program(0);
    TransformedWeights made;
    transform_weights(program, backend, made);
    return program;
  }

  /// Makes `graph` a small model, and returns its file.
  std::string small_file() {
    graph.outputs = {{"y", relu(conv(input({1, 2, 3, 3}), 3, 2))}};
    return written(graph);
  }

  const Backend& backend = portable_backend();
  Folder folder;
};

TEST_F(Container, GivesBackTheGraphAndThePlan) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const Graph model = optimized(random_graph(seed));
    const Plan plan = make_plan(model, backend, {.reprice = random_prices(seed)});
    const std::string file = written(model, {plan});
    const Reader reader = open(file);

    const Graph read = reader.graph();
    ASSERT_EQ(to_string(read), to_string(model));
    for (size_t i = 0; i < model.values.size(); ++i) {
      EXPECT_TRUE(read.values[i].constant == model.values[i].constant) << "seed " << seed;
    }
    const Program program = loaded(reader), original = with_packed_weights(plan);
    EXPECT_EQ(listing(program), listing(original));
    EXPECT_TRUE(
        std::ranges::equal(program.weights, original.weights, {}, &Bytes::text, &Bytes::text));
    // Whatever else the reader lost would be missing from a second file.
    EXPECT_TRUE(written(read, {Plan{program, plan.recipes}}) == file) << "seed " << seed;
  }
}

TEST_F(Container, GivesBackATiledPlan) {
  const Graph model = residual_network(1, 1 << 14);
  const Program planned = make_plan(model, backend).program;
  const Program read = loaded(open(written(model)));
  EXPECT_EQ(listing(read), listing(planned));
  EXPECT_EQ(read.tile_bytes, planned.tile_bytes);
  EXPECT_GT(read.tile_bytes, 0);
}

TEST_F(Container, GivesBackItsSettings) {
  const ImageSettings image{
      256, {{3, 4}},         {{1, 2}}, {0.5F}, {1, 2, 3}, ChannelOrder::kBgr, Letterbox::kTopLeft,
      0,   PixelRange::kByte};
  const container::Settings read = open(written(graph, {}, {image, true, false, 77})).settings();
  EXPECT_EQ(read.image, image);
  EXPECT_TRUE(read.as_written);
  EXPECT_FALSE(read.prefer_size);
  EXPECT_EQ(read.fingerprint, 77);
  EXPECT_EQ(open(written(graph)).settings().image, ImageSettings{});
}

TEST_F(Container, HasTheSameBytesEachTime) {
  const std::string first = written(residual_network(2));
  EXPECT_TRUE(written(residual_network(2)) == first);
}

TEST_F(Container, StoresEachWeightOnce) {
  graph.outputs = {{"y", linear(input({4, 256}), 250)}};
  constexpr size_t kWeightBytes = sizeof(float) * 256 * 250;
  const Plan plan = make_plan(graph, backend);
  const size_t size = written(graph, {plan, plan}).size();
  EXPECT_GT(size, kWeightBytes);
  EXPECT_LT(size, kWeightBytes * 11 / 10);
}

TEST_F(Container, StoresTransformedWeightsUpToTwiceTheModelAndMakesTheRest) {
  ValueId x = input({1, 64, 24, 24});
  graph.outputs = {{"large", linear(input({1, 512}), 512)}};
  for (int i = 0; i < 4; ++i) x = conv(x, 64, 3);
  graph.outputs.push_back({"y", x});
  const Plan plan = make_plan(graph, backend);
  const std::string file = written(graph, {plan});
  const size_t plain = written(graph, PlanOptions{.prefer_size = true}).size();
  EXPECT_GT(file.size(), plain * 5 / 4);
  EXPECT_LE(file.size(), plain * 2);
  EXPECT_FALSE(open(file).program(0).untransformed.empty());
  EXPECT_TRUE(std::ranges::equal(loaded(open(file)).weights, with_packed_weights(plan).weights, {},
                                 &Bytes::text, &Bytes::text));
}

TEST_F(Container, SharesTransformedWeightsAmongItsPlans) {
  ValueId x = input({1, 64, 24, 24});
  graph.outputs = {{"large", linear(input({1, 512}), 512)}};
  for (int i = 0; i < 4; ++i) x = conv(x, 64, 3);
  graph.outputs.push_back({"y", x});
  const Plan plan = make_plan(graph, backend);
  const Reader reader = open(written(graph, {plan, plan}));
  Program first = reader.program(0), second = reader.program(1);
  EXPECT_EQ(first.untransformed.size(), second.untransformed.size());
  TransformedWeights made;
  transform_weights(first, backend, made);
  transform_weights(second, backend, made);
  EXPECT_FALSE(made.empty());
  EXPECT_TRUE(std::ranges::equal(first.weights, second.weights, {}, &Bytes::data, &Bytes::data));
}

TEST_F(Container, IsRefusedIfNoKernelMakesItsUntransformedWeights) {
  const Program stored = open(written(wide_convolution())).program(0);
  ASSERT_EQ(stored.untransformed.size(), 1);
  Program other_kernel = stored, other_source = stored;
  for (Step& step : other_kernel.steps) step.kernel = "reference";
  other_source.untransformed.begin()->second = Tensor({DType::kFloat32, {3}});
  TransformedWeights made;
  for (Program* program : {&other_kernel, &other_source})
    EXPECT_TRUE(is_refused("no kernel makes", [&] { transform_weights(*program, backend, made); }));
}

TEST_F(Container, IsRefusedWhereverItIsCutShort) {
  const std::string file = small_file();
  for (size_t size = 0; size < file.size(); ++size) {
    ASSERT_TRUE(is_refused("truncated", [&] { open(file.substr(0, size)); })) << size;
  }
}

TEST_F(Container, IsRefusedOrUnharmedWhicheverByteChanges) {
  const std::string file = small_file();
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  const std::vector<Tensor> expected = execute(loaded(open(file)), backend, inputs);
  for (size_t i = 0; i < file.size(); ++i) {
    std::string damaged = file;
    damaged[i] = static_cast<char>(damaged[i] ^ (1 << i % 8));
    Program program;
    if (!container::has_magic(bytes_of(damaged)) ||
        is_refused("", [&] { program = loaded(open(damaged)); })) {
      continue;
    }
    ASSERT_TRUE(execute(program, backend, inputs) == expected) << "byte " << i;
  }
}

// As if a faulty writer had made the file. It is for the sanitizers to see a stray access.
TEST_F(Container, IsCheckedEvenIfItsChecksumHolds) {
  const std::string file = small_file();
  const std::vector<Tensor> inputs = random_inputs(graph, 1);
  const Program good = loaded(open(file));
  size_t first = 0;
  with_header(file, [&](const Header& header) { first = header.metadata_offset; });
  int refused = 0, accepted = 0;
  for (size_t i = first; i < file.size(); ++i) {
    std::string damaged = file;
    damaged[i] = static_cast<char>(damaged[i] ^ (1 << i % 7));
    damaged = with_header(damaged, [&](Header& header) {
      header.metadata_checksum = checksum(std::string_view(damaged).substr(first));
    });
    const bool threw = is_refused("", [&] {
      const Reader reader = open(damaged);
      verify(reader.graph());
      if (reader.plans().empty()) return;
      const Program program = loaded(reader);
      if (program.inputs == good.inputs && program.outputs == good.outputs) {
        execute(program, backend, inputs);
      }
    });
    ++(threw ? refused : accepted);
  }
  EXPECT_GT(refused, accepted / 2);
}

TEST_F(Container, IsRefusedIfItIsFromANewerRelease) {
  const std::string file = with_header(small_file(), [](Header& header) { ++header.version; });
  EXPECT_TRUE(is_refused("use a newer Edgewise", [&] { open(file); }));
}

}  // namespace
}  // namespace edgewise::testing
