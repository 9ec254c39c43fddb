#include "stream.h"

#include <fmt/ranges.h>

#include "edgewise/image.h"
#include "edgewise/report.h"
#include "files/errors.h"
#include "model.h"
#include "samples.h"

namespace edgewise::cli {
namespace {

constexpr size_t kRandomInferences = 32;

/// The model's inputs at the sizes of inference `number`. These spread evenly over each range, in a
/// mixed order. Dimensions with the same range get the same size, as ids and their mask need.
std::vector<TensorInfo> at_sizes(std::span<const TensorInfo> open, const Ranges& ranges,
                                 size_t number) {
  std::vector<TensorInfo> inputs(open.begin(), open.end());
  std::vector<SizeRange> seen;
  for (const auto& [name, dimensions] : ranges) {
    const auto input = name.empty() && inputs.size() == 1
                           ? inputs.begin()
                           : std::ranges::find(inputs, name, &TensorInfo::name);
    require(input != inputs.end(),
            "give --shape NAME=SIZES with the name of an input; the model takes {}",
            describe(open));
    input->shape.clear();
    for (const SizeRange& range : dimensions) {
      require(range.most < INT32_MAX, "give both ends of each range of --shape, as in 8..128");
      if (range.least < range.most && std::ranges::count(seen, range) == 0) seen.push_back(range);
      const auto kind = static_cast<size_t>(std::ranges::find(seen, range) - seen.begin());
      // An odd step comes to every place once.
      const size_t place = number * (13 + 6 * kind) % kRandomInferences;
      input->shape.push_back(range.least + (range.most - range.least) *
                                               static_cast<int64_t>(place) /
                                               static_cast<int64_t>(kRandomInferences - 1));
    }
  }
  return inputs;
}

}  // namespace

std::vector<Inputs> read_stream(const HostedSession& session, const std::string& model,
                                const StreamFlags& flags) {
  std::vector<Inputs> stream;
  if (!flags.list.empty()) {
    require(flags.ranges.empty() && flags.inputs.files.empty(),
            "give either --input-list, or --input and ranges of sizes");
    Samples samples(flags.list, model, session.inputs(),
                    {overridden(session.image_settings(), flags.inputs.image)},
                    flags.inputs.raw_layouts);
    for (size_t i = 0; i < samples.size(); ++i) stream.push_back(samples.read(i));
    stream[0].files = samples.files();
    stream[0].files.emplace_back(flags.list);
    return stream;
  }
  for (size_t i = 0; i < (flags.ranges.empty() ? 1 : kRandomInferences); ++i) {
    stream.push_back(read_inputs(session, model, flags.inputs, IfMissing::kRandom,
                                 at_sizes(session.inputs(), flags.ranges, i)));
  }
  return stream;
}

HostedSession::Stream views_of(const std::vector<Inputs>& stream) {
  HostedSession::Stream views(stream.size());
  std::ranges::transform(stream, views.begin(), &Inputs::views);
  return views;
}

std::string describe(const std::vector<Inputs>& stream) {
  std::vector<std::string> inputs;
  for (size_t i = 0; i < stream[0].infos.size(); ++i) {
    const TensorInfo& first = stream[0].infos[i];
    std::vector<std::string> sizes;
    for (size_t axis = 0; axis < first.shape.size(); ++axis) {
      int64_t least = INT64_MAX, most = 0;
      for (const Inputs& each : stream) {
        if (axis >= each.infos[i].shape.size()) continue;
        least = std::min(least, each.infos[i].shape[axis]);
        most = std::max(most, each.infos[i].shape[axis]);
      }
      sizes.push_back(least == most ? std::to_string(least) : fmt::format("{}..{}", least, most));
    }
    inputs.push_back(fmt::format("'{}' {}[{}]", without_controls(first.name), name_of(first.dtype),
                                 fmt::join(sizes, ",")));
  }
  return inputs.empty() ? "nothing" : fmt::to_string(fmt::join(inputs, ", "));
}

}  // namespace edgewise::cli
