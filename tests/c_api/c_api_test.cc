#include "edgewise/c_api.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "edgewise/edgewise.h"
#include "support/allocations.h"
#include "support/folder.h"
#include "support/small_model.h"

namespace edgewise::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

::testing::AssertionResult succeeds(ew_status status) {
  return ::testing::AssertionResult(status == EW_OK) << ew_last_error();
}

::testing::AssertionResult fails(ew_status status, ew_status expected, std::string_view cause) {
  const std::string_view message = ew_last_error();
  return ::testing::AssertionResult(status == expected && message.find(cause) != message.npos)
         << "status " << status << ": " << message;
}

std::vector<float> floats_of(const ew_tensor& tensor) {
  const auto* first = static_cast<const float*>(tensor.data);
  const size_t count = tensor.bytes / sizeof(float);
  return {first, first + count};
}

int64_t resident_bytes() {
  int64_t all = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> all >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

class CApi : public ::testing::Test {
 protected:
  CApi() {
    folder.write("model.onnx", small_model({1, 2, kDynamic, 2}));
    ew_options_create(&options);
    ew_options_set_threads(options, 1);
  }
  ~CApi() override {
    ew_session_destroy(session);
    ew_options_destroy(options);
  }

  ew_status open(const std::filesystem::path& path) {
    ew_session_destroy(std::exchange(session, nullptr));
    ew_model* model = nullptr;
    ew_status status = ew_model_open(path.c_str(), options, &model);
    if (status == EW_OK) status = ew_session_create(model, &session);
    ew_model_destroy(model);
    return status;
  }
  ew_status fix_shape() { return ew_options_set_shape(options, "x", shape.data(), 4); }
  ew_status run(const ew_tensor& given) {
    return ew_session_run(session, &given, 1, &list, &count);
  }

  /// What the C++ API gives.
  std::vector<float> expected() const {
    Session reference(onnx, {.threads = 1});
    std::vector<float> y(x.size());
    reference.run_into(std::array{TensorView{"x", DType::kFloat32, shape, x.data()}},
                       std::array<void*, 1>{y.data()});
    return y;
  }

  const Folder folder;
  const std::filesystem::path onnx = folder / "model.onnx", container = folder / "model.ewm";
  const Ints shape = {1, 2, 3, 2};
  const std::vector<float> x = waves(12, 1);
  const ew_tensor input = {"x", EW_FLOAT32, 4, shape.data(), x.data(), 48};
  ew_options* options = nullptr;
  ew_session* session = nullptr;
  const ew_tensor* list = nullptr;
  size_t count = 0;
};

TEST_F(CApi, DescribesAndRunsAModelWithAnOpenDimension) {
  EXPECT_EQ(ew_version(), version());
  ASSERT_TRUE(succeeds(open(onnx)));
  ASSERT_TRUE(succeeds(ew_session_inputs(session, &list, &count)));
  ASSERT_EQ(count, 1);
  EXPECT_STREQ(list->name, "x");
  EXPECT_THAT(Ints(list->shape, list->shape + list->rank), ElementsAre(1, 2, EW_DYNAMIC, 2));
  EXPECT_EQ(list->bytes, 0);
  EXPECT_TRUE(fails(run(*list), EW_ERROR_ARGUMENT, "give each dynamic dimension"));

  ASSERT_TRUE(succeeds(ew_session_prepare(session, &input, 1, &list, &count)));
  EXPECT_EQ(list->bytes, 48);
  EXPECT_EQ(list->data, nullptr);
  ASSERT_TRUE(succeeds(run(input)));
  EXPECT_EQ(floats_of(*list), expected());

  // A result may be the next input, even where it is described by the session's own list.
  ew_tensor again = *list;
  again.name = "x";
  EXPECT_TRUE(succeeds(run(again)));
  EXPECT_NE(floats_of(*list), expected());
}

TEST_F(CApi, CompilesAndWritesIntoTheCallersBuffers) {
  ASSERT_TRUE(succeeds(fix_shape()));
  ASSERT_TRUE(succeeds(ew_options_add_extra_output(options, "active")));
  ASSERT_TRUE(succeeds(ew_compile(onnx.c_str(), container.c_str(), options)));
  ew_options_destroy(std::exchange(options, nullptr));
  ASSERT_TRUE(succeeds(open(container)));
  ASSERT_TRUE(succeeds(ew_session_outputs(session, &list, &count)));
  ASSERT_EQ(count, 2);
  EXPECT_STREQ(list[1].name, "active");

  std::vector<float> y(12), active(13, -1);
  std::array<ew_buffer, 2> buffers = {{{y.data(), 48}, {active.data(), 47}}};
  const auto run_into = [&](size_t n) {
    return ew_session_run_into(session, &input, 1, buffers.data(), n);
  };
  EXPECT_TRUE(fails(run_into(1), EW_ERROR_ARGUMENT, "2 outputs, but 1 buffers"));
  EXPECT_TRUE(fails(run_into(2), EW_ERROR_ARGUMENT, "'active' needs 48 bytes, but has 47"));
  buffers[1].bytes = 52;
  ASSERT_TRUE(succeeds(run_into(2)));
  EXPECT_THAT(y, ::testing::Pointwise(::testing::FloatNear(1e-4), expected()));
  EXPECT_EQ(std::ranges::find(active, -1), active.end() - 1);
}

TEST_F(CApi, PassesItsOptionsOn) {
  std::vector<std::string> notices;
  const auto note = [](const char* text, void* to) {
    static_cast<std::vector<std::string>*>(to)->emplace_back(text);
  };
  ew_options_set_notice_handler(options, note, &notices);
  fix_shape();
  ew_options_set_cpu(options, "neon,avx512");
  ASSERT_TRUE(succeeds(ew_compile(onnx.c_str(), container.c_str(), options)));
  ew_options_set_cpu(options, "portable");
  ew_options_set_profile(options, 1);
  ASSERT_TRUE(succeeds(open(container)));
  EXPECT_THAT(notices, ElementsAre(HasSubstr("no plan for portable")));

  const char* json = nullptr;
  ASSERT_TRUE(succeeds(run(input)));
  ASSERT_TRUE(succeeds(ew_session_plan_json(session, &json)));
  EXPECT_THAT(json, HasSubstr("arena_bytes"));
  ASSERT_TRUE(succeeds(ew_session_profile_json(session, &json)));
  EXPECT_THAT(json, HasSubstr("portable"));

  ew_options_set_memory_limit(options, 1);
  EXPECT_TRUE(fails(open(onnx), EW_ERROR_UNSUPPORTED, "memory"));
  ew_options_set_runtimes(options, "cpu,abacus");
  EXPECT_TRUE(fails(open(onnx), EW_ERROR_INPUT, "abacus"));
  ew_options_set_perf_profile(options, "sprint");
  EXPECT_TRUE(fails(open(onnx), EW_ERROR_INPUT, "sprint"));
  EXPECT_TRUE(fails(ew_options_set_precision(options, "half"), EW_ERROR_INPUT, "bfloat16"));
  EXPECT_EQ(ew_options_set_precision(options, "fast"), EW_OK);
  EXPECT_TRUE(fails(ew_options_set_gpu_precision(options, "half"), EW_ERROR_INPUT, "float16"));
  EXPECT_TRUE(fails(ew_options_set_tuning(options, NAN), EW_ERROR_ARGUMENT, "cannot tune"));
}

TEST_F(CApi, RefusesBadTensorsAndStaysUsable) {
  ASSERT_TRUE(succeeds(open(onnx)));
  const auto with = [&](auto ew_tensor::*member, auto value) {
    ew_tensor changed = input;
    changed.*member = value;
    return run(changed);
  };
  EXPECT_TRUE(fails(with(&ew_tensor::name, nullptr), EW_ERROR_ARGUMENT, "name"));
  EXPECT_TRUE(fails(with(&ew_tensor::name, "z"), EW_ERROR_INPUT, "no input 'z'"));
  EXPECT_TRUE(fails(with(&ew_tensor::dtype, 257), EW_ERROR_ARGUMENT, "element type 257"));
  EXPECT_TRUE(fails(with(&ew_tensor::dtype, EW_INT32), EW_ERROR_INPUT, "must be float32"));
  EXPECT_TRUE(fails(with(&ew_tensor::rank, -1), EW_ERROR_ARGUMENT, "rank -1"));
  EXPECT_TRUE(fails(with(&ew_tensor::shape, nullptr), EW_ERROR_ARGUMENT, "shape"));
  EXPECT_TRUE(fails(with(&ew_tensor::data, nullptr), EW_ERROR_INPUT, "is null"));
  EXPECT_TRUE(fails(with(&ew_tensor::bytes, 47), EW_ERROR_ARGUMENT, "needs 48 bytes"));
  EXPECT_EQ(list, nullptr);
  ASSERT_TRUE(succeeds(run(input)));
  EXPECT_EQ(floats_of(*list), expected());
}

TEST_F(CApi, GivesEachKindOfFailureItsOwnStatus) {
  static_assert(EW_ERROR == 1 && EW_ERROR_ARGUMENT == 2 && EW_ERROR_MEMORY == 3 &&
                EW_ERROR_INTERNAL == 4);
  fix_shape();
  ASSERT_TRUE(succeeds(ew_compile(onnx.c_str(), container.c_str(), options)));
  std::string bytes = folder.read(container.filename().string());
  folder.write("cut.ewm", bytes.substr(0, 100));
  EXPECT_TRUE(fails(open(folder / "cut.ewm"), EW_ERROR_INVALID_MODEL, "damaged"));
  folder.write("cut.onnx", folder.read("model.onnx").substr(0, 40));
  EXPECT_TRUE(fails(open(folder / "cut.onnx"), EW_ERROR_INVALID_MODEL, "cut.onnx"));
  bytes[8] = 99;  // The format's version.
  folder.write("newer.ewm", bytes);
  EXPECT_TRUE(fails(open(folder / "newer.ewm"), EW_ERROR_UNSUPPORTED, "newer Edgewise"));
  EXPECT_TRUE(fails(ew_compile(onnx.c_str(), (folder / "absent/m.ewm").c_str(), options),
                    EW_ERROR_INPUT, "cannot write"));
  ew_options_set_runtimes(options, "dsp");
  EXPECT_TRUE(fails(open(container), EW_ERROR_DEVICE, "add 'cpu'"));
}

TEST_F(CApi, RefusesNullPointers) {
  ASSERT_TRUE(succeeds(open(onnx)));
  ew_model* model = nullptr;
  ew_session* other = nullptr;
  const char* json = nullptr;
  EXPECT_THAT((std::array{ew_options_create(nullptr),
                          ew_options_set_threads(nullptr, 1),
                          ew_options_set_runtimes(options, nullptr),
                          ew_options_set_cpu(options, nullptr),
                          ew_options_set_shape(options, nullptr, shape.data(), 4),
                          ew_options_set_shape(options, "x", nullptr, 4),
                          ew_options_add_extra_output(options, nullptr),
                          ew_options_set_perf_profile(options, nullptr),
                          ew_options_set_precision(options, nullptr),
                          ew_options_set_gpu_precision(options, nullptr),
                          ew_options_set_cache_dir(options, nullptr),
                          ew_options_set_gpu(options, nullptr),
                          ew_options_set_soc(options, nullptr),
                          ew_compile(nullptr, container.c_str(), nullptr),
                          ew_compile(onnx.c_str(), nullptr, nullptr),
                          ew_load_plugin(nullptr),
                          ew_register_plugin(nullptr),
                          ew_model_open(nullptr, nullptr, &model),
                          ew_model_open(onnx.c_str(), nullptr, nullptr),
                          ew_session_create(nullptr, &other),
                          ew_session_inputs(nullptr, &list, &count),
                          ew_session_outputs(session, nullptr, &count),
                          ew_session_prepare(session, &input, 1, &list, nullptr),
                          ew_session_run(session, nullptr, 1, &list, &count),
                          ew_session_run_into(session, &input, 1, nullptr, 1),
                          ew_session_plan_json(nullptr, &json),
                          ew_session_profile_json(session, nullptr)}),
              ::testing::Each(EW_ERROR_ARGUMENT));
}

TEST_F(CApi, KeepsEachThreadsMessageAndLetsNothingEscape) {
  EXPECT_TRUE(fails(open(folder / "absent.ewm"), EW_ERROR_INPUT, "absent.ewm"));
  std::jthread([] {
    EXPECT_STREQ(ew_last_error(), "");
    EXPECT_TRUE(fails(ew_load_plugin(""), EW_ERROR_INPUT, "cannot open"));
  }).join();
  EXPECT_THAT(ew_last_error(), HasSubstr("absent.ewm"));

  fix_shape();
  ew_options_set_cpu(options, "neon");
  ASSERT_TRUE(succeeds(ew_compile(onnx.c_str(), container.c_str(), options)));
  ew_options_set_cpu(options, "portable");
  const auto give_up = [](const char*, void*) { throw 1; };
  ew_options_set_notice_handler(options, give_up, nullptr);
  EXPECT_TRUE(fails(open(container), EW_ERROR_INTERNAL, "unknown exception"));
}

TEST_F(CApi, KeepsMemoryFlatOverManyRuns) {
  ASSERT_TRUE(succeeds(open(onnx)));
  std::vector<float> y(12);
  const ew_buffer buffer = {y.data(), 48};
  const auto run_often = [&](int runs) {
    for (int i = 0; i < runs; i += 2) {
      ASSERT_EQ(run(input), EW_OK);
      ASSERT_EQ(ew_session_run_into(session, &input, 1, &buffer, 1), EW_OK);
    }
  };
  run_often(100);
  const int64_t resident = resident_bytes(), before = allocations();
  run_often(100'000);
  EXPECT_EQ(allocations(), before);
  // This also sees memory that does not come from `new`, from a few bytes for each run on.
  EXPECT_LT(resident_bytes() - resident, 256 << 10);
  EXPECT_EQ(y, expected());
}

}  // namespace
}  // namespace edgewise::testing
