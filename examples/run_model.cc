// Opens a model (.ewm or .onnx), runs it on zeros and describes what comes out.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iostream>
#include <numeric>
#include <span>
#include <vector>

#include "edgewise/edgewise.h"

namespace ew = edgewise;

namespace {

size_t count_of(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies());
}

void run_on_zeros(const char* model) {
  ew::Session session(model);

  // A view owns nothing: its name, shape and elements must last until run() returns.
  std::vector<ew::TensorInfo> infos(session.inputs().begin(), session.inputs().end());
  std::vector<std::vector<std::byte>> buffers;
  std::vector<ew::TensorView> inputs;
  for (ew::TensorInfo& info : infos) {
    std::ranges::replace(info.shape, ew::kDynamic, 1);
    const auto& zeros = buffers.emplace_back(count_of(info.shape) * ew::size_of(info.dtype));
    inputs.push_back({info.name, info.dtype, info.shape, zeros.data()});
  }

  // The outputs belong to the session, and stay valid until its next run.
  for (const ew::TensorView& output : session.run(inputs)) {
    const size_t count = count_of(output.shape);
    std::cout << output.name << ": " << count << " x " << ew::name_of(output.dtype);
    if (output.dtype == ew::DType::kFloat32 && count > 0) {
      const std::span values(static_cast<const float*>(output.data), count);
      const auto largest = std::ranges::max_element(values);
      std::cout << ", largest " << *largest << " at " << largest - values.begin();
    }
    std::cout << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: run_model MODEL\n";
    return 2;
  }
  try {
    run_on_zeros(argv[1]);
  } catch (const ew::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
