// Races our OpenCL kernels on one device, and prints one line of JSON. bench/gpu.py drives it.
//
//     gpu_race naive MODEL.onnx TUNING_SECONDS ROUNDS   against one output for each work-item
//     gpu_race gemm M N K ROUNDS                        against CLBlast
#include <cmath>
#include <ctime>
#include <random>

#include "backends/cpu/backend.h"
#include "backends/opencl/backend.h"
#include "backends/opencl/gpu.h"
#include "backends/registry.h"
#include "base/stopwatch.h"
#include "exec/local_measurer.h"
#include "frontend/import.h"
#include "graph/builder.h"
#include "legalize/kernels.h"
#include "naive_kernels.h"
#include "plan/runtime.h"

#ifdef EDGEWISE_CLBLAST
#include <clblast_c.h>
#endif

namespace edgewise::bench {
namespace {

using opencl::Gpu;

struct Contender {
  std::string name;
  /// From the inputs in the host's memory to the result in it.
  std::function<void(float* result)> run;
};

const cpu::CpuBackend& host() {
  static const cpu::CpuBackend backend(cpu::find_isa(""));
  return backend;
}

Tensor noise(const Shape& shape) {
  static std::mt19937 engine(1);
  Tensor tensor({DType::kFloat32, shape});
  std::generate_n(tensor.data<float>(), tensor.count(),
                  [] { return std::uniform_real_distribution<float>(-1, 1)(engine); });
  return tensor;
}

/// A program with one output. `device` may be null.
Contender runner(std::string name, Plan plan, const Device* device,
                 const std::vector<Tensor>& inputs) {
  static ThreadPool pool(1);
  const auto executor =
      std::make_shared<Executor>(with_packed_weights(std::move(plan)), host(), pool,
                                 std::span(&device, device != nullptr ? 1 : 0));
  std::vector<const void*> from(inputs.size());
  std::ranges::transform(inputs, from.begin(), &Tensor::storage);
  return {std::move(name),
          [=](float* result) { executor->run(from, std::array<void*, 1>{result}); }};
}

Plan plan_on(const Runtime& runtime, const Graph& graph, const PlanOptions& options = {}) {
  return make_plan(graph, std::array{&runtime}, host(), false, options);
}

Plan tuned_plan(const Gpu& gpu, const Graph& graph, double seconds) {
  Measurements measurements;
  const Gpu timed(gpu.context().hardware(),
                  {.gpu_precision = gpu.options().gpu_precision, .profile = true});
  LocalMeasurer measurer(nullptr, {&timed});
  Tuning tuning{measurer, measurements, seconds};
  return plan_on(*make_runtime("gpu", gpu.info().family, &gpu), graph, {.tuning = &tuning});
}

/// The contenders take turns, and every result is checked against the CPU runtime's.
void race(const Graph& graph, const std::vector<Tensor>& inputs,
          const std::vector<Contender>& contenders, int rounds) {
  std::vector<float> expected(graph.type(graph.outputs[0].value).count()), result = expected;
  runner("cpu", make_plan(graph, host()), nullptr, inputs).run(expected.data());
  const float largest =
      std::abs(std::ranges::max(expected, {}, [](float x) { return std::abs(x); }));
  std::vector<std::vector<double>> wall(contenders.size()), busy(contenders.size());
  for (int round = -1; round < rounds; ++round) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      std::ranges::fill(result, NAN);
      const std::clock_t start = std::clock();
      const Stopwatch stopwatch;
      contenders[i].run(result.data());
      if (round >= 0) {
        wall[i].push_back(stopwatch.milliseconds());
        busy[i].push_back(1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
      }
      require(
          std::ranges::equal(result, expected,
                             [&](float a, float b) { return std::abs(a - b) <= 1e-3 * largest; }),
          "{} gives wrong results", contenders[i].name);
    }
  }
  for (size_t i = 0; i < contenders.size(); ++i) {
    fmt::print(R"({}"{}": {{"ms": {:.3f}, "cpu_ms": {:.3f}}})", i == 0 ? "{" : ", ",
               contenders[i].name, median(wall[i]), median(busy[i]));
  }
  fmt::print("}}\n");
}

/// The same device, with the naive kernels.
class NaiveGpu final : public Device {
 public:
  NaiveGpu(const Gpu& gpu, bool channels_last)
      : gpu_(gpu),
        family_(opencl::find_family(gpu.info().family)),
        backend_(family_, naive_kernels(family_, channels_last)) {}

  const DeviceInfo& info() const override { return gpu_.info(); }
  std::unique_ptr<DeviceProgram> load(const Program& program) const override {
    return gpu_.load(program, backend_.kernels());
  }
  Plan plan(const Graph& graph) const {
    return plan_on(KernelRuntime(backend_.target().runtimes[0], backend_, {.own_memory = true}),
                   graph);
  }

 private:
  const Gpu& gpu_;
  const opencl::Family& family_;
  opencl::GpuBackend backend_;
};

void race_naive(const Gpu& gpu, const std::filesystem::path& path, double tuning_seconds,
                int rounds) {
  const Graph graph = legalize_for_kernels(
      onnx::import_model(onnx::read_model(map_file(path), path.parent_path())));
  const std::vector<Tensor> inputs = {noise(graph.shape(graph.inputs[0].value))};
  const NaiveGpu first(gpu, false), last(gpu, true);
  race(graph, inputs,
       {runner("tuned", tuned_plan(gpu, graph, tuning_seconds), &gpu, inputs),
        runner("untuned", tuned_plan(gpu, graph, 0), &gpu, inputs),
        runner("naive nchw", first.plan(graph), &first, inputs),
        runner("naive nhwc", last.plan(graph), &last, inputs)},
       rounds);
}

#ifdef EDGEWISE_CLBLAST
/// Like our Linear, it has `weights` on the device already, uploads `x` and downloads the result.
Contender clblast(const Gpu& gpu, const Tensor& x, const Tensor& weights, bool transposed) {
  using opencl::check;
  const opencl::Context& context = gpu.context();
  const size_t m = x.shape()[0], k = x.shape()[1], n = weights.shape()[1];
  const auto buffer = [&](size_t count) {
    return std::shared_ptr(context.make_buffer(static_cast<int64_t>(count * sizeof(float))));
  };
  const auto a = buffer(m * k), b = buffer(k * n), c = buffer(m * n);
  const std::shared_ptr queue = context.make_queue(false);
  const opencl::Api& api = context.api();
  const auto upload = [=, &api](cl_mem to, const Tensor& from, cl_bool waits) {
    check(api.clEnqueueWriteBuffer(queue.get(), to, waits, 0, from.type().bytes(), from.storage(),
                                   0, nullptr, nullptr),
          "upload");
  };
  const Layout order =
      Layout::transpose(weights.shape(), transposed ? Dims{0, 1, 2} : Dims{0, 2, 1});
  upload(b.get(), weights.view(weights.shape(), order).copy(), CL_TRUE);
  upload(c.get(), Tensor({DType::kFloat32, {x.shape()[0], weights.shape()[1]}}), CL_TRUE);
  return {transposed ? "clblast nt" : "clblast nn", [=, &api](float* result) {
            cl_command_queue raw = queue.get();
            upload(a.get(), x, CL_FALSE);
            check(CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo,
                               transposed ? CLBlastTransposeYes : CLBlastTransposeNo, m, n, k, 1,
                               a.get(), 0, k, b.get(), 0, transposed ? k : n, 0, c.get(), 0, n,
                               &raw, nullptr),
                  "run CLBlast");
            check(api.clEnqueueReadBuffer(raw, c.get(), CL_TRUE, 0, m * n * sizeof(float), result,
                                          0, nullptr, nullptr),
                  "download");
          }};
}
#endif

void race_gemm(const Gpu& gpu, int64_t m, int64_t n, int64_t k, int rounds) {
  const std::vector<Tensor> inputs = {noise({m, k})};
  const Tensor weights = noise({1, n, k});
  const auto gemm = [&](bool packed) {
    Graph graph;
    Builder b(graph);
    const ValueId x = graph.add_input("x", inputs[0].type()), w = b.constant(weights);
    graph.outputs = {
        {"y", packed ? b.add(Op::kLinear, {x, w, b.filled({DType::kFloat32, {n}}, 0)})
                     : b.add(Op::kMatMul, {b.reshape(x, {1, m, k}), b.transpose(w, {0, 2, 1})})}};
    return without_dead_code(graph);
  };
  std::vector<Contender> contenders = {
      runner("linear", tuned_plan(gpu, gemm(true), 0), &gpu, inputs),
      runner("matmul", tuned_plan(gpu, gemm(false), 0), &gpu, inputs)};
#ifdef EDGEWISE_CLBLAST
  for (const bool transposed : {false, true})
    contenders.push_back(clblast(gpu, inputs[0], weights, transposed));
#endif
  race(gemm(true), inputs, contenders, rounds);
}

void run(const std::vector<std::string>& words) {
  const bool naive = words.size() == 4 && words[0] == "naive";
  require(naive || (words.size() == 5 && words[0] == "gemm"),
          "usage: gpu_race naive MODEL TUNING_SECONDS ROUNDS | gemm M N K ROUNDS");
  const Gpu gpu(opencl::find_hardware()[0], {.gpu_precision = GpuPrecision::kFloat32});
  const int rounds = std::max(std::stoi(words.back()), 1);
  naive ? race_naive(gpu, words[1], std::stod(words[2]), rounds)
        : race_gemm(gpu, std::stoi(words[1]), std::stoi(words[2]), std::stoi(words[3]), rounds);
}

}  // namespace
}  // namespace edgewise::bench

int main(int count, char** arguments) {
  try {
    edgewise::bench::run({arguments + 1, arguments + count});
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
