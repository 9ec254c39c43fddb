#include "contender.h"

#include "base/stopwatch.h"
#include "console.h"
#include "inputs.h"
#include "model.h"

namespace edgewise::cli {
namespace {

/// Ten times as long as the other session's idle workers go on spinning.
constexpr double kTurnMs = 3;
/// A run this long does not notice what was in the caches, so it needs no second one.
constexpr double kLongRunMs = 100;

Tensor copy_of(const TensorView& view) {
  Tensor tensor({view.dtype, Shape(view.shape)});
  std::copy_n(static_cast<const std::byte*>(view.data), tensor.type().bytes(),
              tensor.data<std::byte>());
  return tensor;
}

std::vector<Tensor> copies_of(std::span<const TensorView> views) {
  std::vector<Tensor> tensors(views.size());
  std::ranges::transform(views, tensors.begin(), copy_of);
  return tensors;
}

}  // namespace

Contender::Contender(const ModelFlags& model, SessionOptions options)
    : path_(model.path), options_(std::move(options)) {
  options_.shapes = named_shapes(model);
  options_.on_notice = notice;
  first_.emplace(path_, options_);
  options_.on_notice = ignore_notice;
  infos_.assign(first_->inputs().begin(), first_->inputs().end());
}

void Contender::read_inputs(const InputFlags& flags) {
  keep(copies_of(Inputs(*first_, path_, flags, IfMissing::kRandom).views()));
}

bool Contender::share_inputs(const Contender& other) {
  const auto positions = counterparts(other.infos_, infos_);
  if (!positions) return false;
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < infos_.size(); ++i) {
    const auto tensor = rearranged(other.tensors_[(*positions)[i]], infos_[i].shape);
    if (!tensor || tensor->dtype() != infos_[i].dtype) return false;
    tensors.push_back(*tensor);
  }
  keep(std::move(tensors));
  return true;
}

void Contender::keep(std::vector<Tensor> tensors) {
  tensors_ = std::move(tensors);
  for (size_t i = 0; i < infos_.size(); ++i) {
    TensorInfo& info = infos_[i];
    info.shape = to_ints(tensors_[i].shape());
    views_.push_back({info.name, info.dtype, info.shape, tensors_[i].storage()});
  }
}

Outputs Contender::first_outputs() {
  Outputs outputs{.tensors = copies_of(first_->run(views_))};
  outputs.infos.assign(first_->outputs().begin(), first_->outputs().end());
  first_.reset();
  return outputs;
}

Session Contender::open(bool profile) const {
  SessionOptions options = options_;
  options.profile = profile;
  Session session(path_, options);
  session.run(views_);
  return session;
}

void Contender::take_turn(Session& session, std::vector<double>& times) const {
  Stopwatch stopwatch;
  double spent = 0;
  for (int runs = 0; spent < (runs < 2 ? kLongRunMs : kTurnMs); ++runs) {
    session.run(views_);
    spent += times.emplace_back(stopwatch.lap());
  }
}

}  // namespace edgewise::cli
