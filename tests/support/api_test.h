#pragma once

#include <gmock/gmock.h>

#include <cstring>

#include "edgewise/session.h"
#include "formats/container/container.h"
#include "formats/data/file_testing.h"
#include "support/folder.h"
#include "support/interpret.h"
#include "support/networks.h"
#include "support/programs.h"
#include "support/random_graph.h"

namespace edgewise::testing {

/// For tests of the public interface. They start from containers, so they need no ONNX file.
class ApiTest : public ::testing::Test {
 protected:
  ApiTest() { use(residual_network(1)); }

  /// Writes `model` with a plan for this machine, and makes inputs for it.
  void use(Graph new_graph) {
    graph = std::move(new_graph);
    container::write(model, graph, std::array{make_plan(graph, native)}, {});
    tensors = random_inputs(graph, 1);
    inputs.clear();
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Tensor& x = tensors[i];
      inputs.push_back(
          {graph.inputs[i].name, x.dtype(), shapes.emplace_back(x.shape()), x.storage()});
    }
  }

  ::testing::AssertionResult runs_correctly(Session& session) const {
    std::vector<Tensor> outputs;
    for (const TensorView& view : session.run(inputs)) {
      const Tensor& y = outputs.emplace_back(TensorType{view.dtype, Shape(view.shape)});
      std::memcpy(y.ref().data, view.data, y.type().bytes());
    }
    return all_close(outputs, interpret(graph, tensors));
  }

  const cpu::CpuBackend native{cpu::find_isa(cpu::find_isa("").base)};
  const Folder folder;
  const std::filesystem::path model = folder / "model.ewm";
  Graph graph;
  std::vector<Tensor> tensors;
  std::deque<Dims> shapes;
  std::vector<TensorView> inputs;
  std::vector<std::string> notices;
  const NoticeHandler note = [this](std::string_view text) { notices.emplace_back(text); };
};

}  // namespace edgewise::testing
