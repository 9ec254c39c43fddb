#include "plan/lower.h"

namespace edgewise {

Access::Access(const Units& units, const Backend& backend) : units_(units), backend_(backend) {
  const Operand scalar{};
  const Request request{{.op = Op::kCopy, .inputs = {scalar}, .outputs = {scalar}}, {{Layout()}}};
  copy_ = backend.candidates(request).at(0).step;
}

std::vector<Step> Access::copies(const TensorType& type, const Layout& from,
                                 const Layout& to) const {
  const auto copy = [&](const Layout& input, const Layout& output) -> std::optional<Step> {
    Step step = copy_;
    step.inputs[0] = {type, input};
    step.outputs[0] = {type, output};
    const std::optional<double> nanoseconds = backend_.estimate(step);
    if (!nanoseconds) return std::nullopt;
    step.nanoseconds = *nanoseconds;
    return step;
  };
  if (std::optional<Step> step = copy(from, to)) return {std::move(*step)};
  const Layout between = Layout::identity(type.count());
  return {copy(from, between).value(), copy(between, to).value()};
}

double Access::copy_price(const TensorType& type, const Layout& from, const Layout& to) const {
  double price = 0;
  for (const Step& step : copies(type, from, to)) price += step.nanoseconds;
  return price;
}

std::optional<double> Access::price_of_change(const Step& step, const Step& changed) const {
  const std::optional<double> nanoseconds = backend_.estimate(changed);
  if (!nanoseconds) return std::nullopt;
  return *nanoseconds - (step.measured ? backend_.estimate(step).value() : step.nanoseconds);
}

std::optional<double> Access::direct_price(const Step& step, size_t i, const Layout& layout) const {
  if (step.inputs[i].layout == layout) return 0;
  Step changed = step;
  changed.inputs[i].layout = layout;
  return price_of_change(step, changed);
}

double Access::read_price(const Unit& reader, const Step& step, size_t i,
                          const Layout& stored) const {
  const Source& source = reader.inputs[i];
  const Operand& wanted = step.inputs[i];
  if (wanted.type.count() == 0) return 0;
  const std::optional<Layout> seen = stored.through(source.view);
  if (!seen) {
    const Layout plain = Layout::identity(stored.count());
    return copy_price(units_.graph.type(source.root), stored, plain) +
           read_price(reader, step, i, plain);
  }
  if (reader.kind == Unit::Kind::kCollect) return copy_price(wanted.type, *seen, wanted.layout);
  if (*seen == wanted.layout) return 0;
  const double converted = copy_price(wanted.type, *seen, wanted.layout);
  return std::min(converted, direct_price(step, i, *seen).value_or(converted));
}

std::optional<std::pair<Layout, double>> Access::placement(const Step& producer,
                                                           const Unit& collector, const Step& step,
                                                           size_t i) const {
  const Source& source = collector.inputs[i];
  const Unit::Kind kind = units_.list[units_.producers[source.root].value()].kind;
  if (kind == Unit::Kind::kInput || kind == Unit::Kind::kResult || !units_.is_whole(source)) {
    return std::nullopt;
  }
  const std::optional<Layout> layout = step.inputs[i].layout.through(source.view.inverse());
  if (!layout) return std::nullopt;

  // Other readers, and the parts of a Concat, count on the order that the producer chose.
  const bool same_order = layout->compacted() == producer.output().layout;
  if (kind == Unit::Kind::kCollect) {
    if (!same_order || !layout->strides(producer.output().shape())) return std::nullopt;
    return std::pair(*layout, 0.0);
  }
  if (!same_order && units_.readers[source.root].size() > 1) return std::nullopt;
  Step changed = producer;
  changed.outputs[0].layout = *layout;
  const std::optional<double> price = price_of_change(producer, changed);
  if (!price) return std::nullopt;
  return std::pair(*layout, *price);
}

}  // namespace edgewise
