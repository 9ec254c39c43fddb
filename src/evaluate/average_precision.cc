#include "evaluate/average_precision.h"

#include <array>
#include <bitset>
#include <numeric>

#include "edgewise/interrupt.h"

namespace edgewise::evaluation {
namespace {

/// The IoUs are 0.5, 0.55, ..., 0.95.
constexpr size_t kIous = 10, kIou75 = 5;
constexpr double kLeastIou = 0.5, kIouStep = (0.95 - kLeastIou) / (kIous - 1);
using ForEachIou = std::bitset<kIous>;

/// What became of one detection.
struct Verdict {
  float score = 0;
  ForEachIou is_hit;
  /// If it is no hit, it then counts neither way.
  ForEachIou is_in_crowd;
};

struct CategoryTally {
  int64_t objects = 0;
  std::vector<Verdict> verdicts;
};

/// Gives `found` the object that it overlaps most, of those that no better detection has `taken`.
Verdict judged(const Detection& found, int64_t category, std::span<const Annotation> truth,
               std::span<ForEachIou> taken) {
  std::vector<std::pair<size_t, double>> overlaps;
  double in_crowd = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    const double shared = truth[i].category == category ? found.box.shared_area(truth[i].box) : 0;
    if (shared == 0) continue;
    if (truth[i].is_crowd) {
      in_crowd = std::max(in_crowd, shared / found.box.area());
    } else {
      overlaps.emplace_back(i, found.box.iou(truth[i].box));
    }
  }
  Verdict verdict{found.score};
  for (size_t step = 0; step < kIous; ++step) {
    double needed = kLeastIou + step * kIouStep;
    verdict.is_in_crowd[step] = in_crowd >= needed;
    ForEachIou* best = nullptr;
    for (const auto& [object, iou] : overlaps) {
      if (taken[object][step] || iou < needed) continue;
      needed = iou;
      best = &taken[object];
    }
    if (best != nullptr) (*best)[step] = verdict.is_hit[step] = true;
  }
  return verdict;
}

/// The mean, over 101 recalls, of the best precision at that recall or more.
double precision_at(const CategoryTally& tally, size_t step) {
  constexpr int kRecalls = 101;
  std::vector<double> precisions;  // At each hit.
  int64_t counted = 0;
  for (const Verdict& verdict : tally.verdicts) {
    if (verdict.is_hit[step] || !verdict.is_in_crowd[step]) ++counted;
    if (verdict.is_hit[step]) precisions.push_back((precisions.size() + 1.0) / counted);
  }
  std::partial_sum(precisions.rbegin(), precisions.rend(), precisions.rbegin(), std::ranges::max);
  double sum = 0;
  size_t hit = 0;
  for (int i = 0; i < kRecalls; ++i) {
    while (hit < precisions.size() && (hit + 1.0) / tally.objects < i * 0.01) ++hit;
    if (hit < precisions.size()) sum += precisions[hit];
  }
  return sum / kRecalls;
}

}  // namespace

DetectionScore average_precision(
    std::span<const Scene> scenes,
    const std::function<std::optional<int64_t>(int64_t)>& category_of) {
  std::map<int64_t, CategoryTally> tallies;
  for (const auto& [truth, found] : scenes) {
    stop_if_interrupted();
    for (const Annotation& object : truth->boxes) {
      if (!object.is_crowd) ++tallies[object.category].objects;
    }
    std::vector<ForEachIou> taken(truth->boxes.size());
    for (const Detection& detection : found) {
      if (const std::optional<int64_t> category = category_of(detection.label)) {
        tallies[*category].verdicts.push_back(judged(detection, *category, truth->boxes, taken));
      }
    }
  }
  std::erase_if(tallies, [](const auto& each) { return each.second.objects == 0; });
  std::array<double, kIous> means{};
  for (auto& [category, tally] : tallies) {
    std::ranges::stable_sort(tally.verdicts, std::greater(), &Verdict::score);
    for (size_t step = 0; step < kIous; ++step) means[step] += precision_at(tally, step);
  }
  for (double& mean : means) mean /= tallies.size();
  return {std::reduce(means.begin(), means.end()) / kIous, means[0], means[kIou75]};
}

}  // namespace edgewise::evaluation
