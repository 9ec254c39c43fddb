#include "files/top_k.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "edgewise/tensor_data.h"
#include "files/errors.h"

namespace edgewise::cli {
namespace {

/// How many classes a tensor such as [C], [N,C] or [N,C,1,1] scores; 0 if it is not like that.
size_t class_count(const TensorView& output) {
  if (output.shape.empty() || bytes_in(output).empty()) return 0;
  const std::span<const int64_t> item = output.shape.subspan(output.shape.size() > 1 ? 1 : 0);
  return std::ranges::count(item, 1) + 1 >= std::ssize(item) ? std::ranges::max(item) : 0;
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
  const int64_t count = bytes_in(output).size() / size_of(output.dtype);
  for (int64_t next = 0; next < count;) {
    for (double& score : scores) score = get_element(output, next++);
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
  const auto first = std::ranges::find_if(outputs, class_count);
  require(first != outputs.end(),
          "--labels and --top-k need an output of class scores, such as [1,1000]; there is none");
  if (label_path.empty()) return rank(*first, {}, k);

  return in_context(label_path, [&] {
    std::vector<std::string> lines = decode_lines(read_file(label_path).text()), names = lines;
    std::erase(names, "");
    require(!names.empty(), "it holds no labels");
    while (lines.back().empty()) lines.pop_back();
    // The count tells whether blank lines are unnamed classes or only spacing.
    for (const TensorView& output : outputs) {
      if (class_count(output) == lines.size()) return rank(output, lines, k);
      if (class_count(output) == names.size()) return rank(output, names, k);
    }
    const size_t classes = class_count(*first);
    const bool off_by_one = names.size() == classes + 1 || names.size() + 1 == classes;
    fail("it has {} labels, but the model scores {} classes; {}", names.size(), classes,
         off_by_one ? "check the first line for a heading or a 'background' class"
                    : "give one label a line, in the order of the classes");
  });
}

}  // namespace edgewise::cli
