#include "top_k.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/dtype.h"
#include "base/error.h"
#include "base/file.h"
#include "base/shape.h"
#include "formats/data/labels.h"

namespace edgewise::cli {
namespace {

/// How many classes a tensor such as [C], [N,C] or [N,C,1,1] scores; 0 if it is not like that.
size_t class_count(const TensorView& output) {
  if (output.shape.empty() || element_count(output.shape) == 0) return 0;
  const std::span<const int64_t> item = output.shape.subspan(output.shape.size() > 1 ? 1 : 0);
  const int64_t classes = *std::max_element(item.begin(), item.end());
  return classes == element_count(item) ? classes : 0;
}

std::vector<double> to_probabilities(std::vector<double> scores) {
  // A NaN fails both comparisons, and stays a NaN without spoiling the others.
  if (std::none_of(scores.begin(), scores.end(), [](double s) { return s < 0 || s > 1.0001; })) {
    return scores;
  }
  double best = -INFINITY;
  for (const double score : scores) best = std::fmax(best, score);
  double total = 0;
  for (double& score : scores) {
    score = score == best ? 1 : std::exp(score - best);  // The best may be infinite.
    if (!std::isnan(score)) total += score;
  }
  for (double& score : scores) score /= total;
  return scores;
}

/// Ties go to the lower index, and NaN comes last.
std::vector<size_t> best_indices(const std::vector<double>& scores, size_t k) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return std::isnan(scores[b]) ? !std::isnan(scores[a]) : scores[a] > scores[b];
  });
  order.resize(std::min(k, order.size()));
  return order;
}

Ranking rank(const TensorView& output, const std::vector<std::string>& names, size_t k) {
  Ranking ranking{.output = std::string(output.name)};
  std::vector<double> scores(class_count(output));
  for (int64_t next = 0, count = element_count(output.shape); next < count;) {
    for (double& score : scores) score = load_float(output.dtype, output.data, next++);
    const std::vector<double> probabilities =
        is_float(output.dtype) ? to_probabilities(scores) : std::vector<double>(scores.size(), NAN);
    std::vector<RankedClass>& best = ranking.items.emplace_back();
    for (const size_t i : best_indices(scores, k)) {
      best.push_back({i, names.empty() ? "" : names[i], scores[i], probabilities[i]});
    }
  }
  return ranking;
}

}  // namespace

Ranking rank_classes(std::span<const TensorView> outputs, const std::string& label_path, size_t k) {
  const auto first = std::find_if(outputs.begin(), outputs.end(),
                                  [](const TensorView& output) { return class_count(output) > 0; });
  require(first != outputs.end(),
          "--labels and --top-k need an output of class scores, such as [1,1000]; there is none");
  if (label_path.empty()) return rank(*first, {}, k);

  return in_context(label_path, [&] {
    const Labels labels(map_file(label_path).text());
    const auto fitting = std::find_if(first, outputs.end(), [&](const TensorView& output) {
      return labels.fit(class_count(output));
    });
    const TensorView& scores = fitting != outputs.end() ? *fitting : *first;
    return rank(scores, labels.for_classes(class_count(scores)), k);
  });
}

}  // namespace edgewise::cli
