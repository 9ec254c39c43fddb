#pragma once

#include <map>

#include "program/weight.h"

namespace edgewise {

/// Lets the plans of one model, for other shapes or other turns of a loop, share packed weights for
/// as long as any of them lives.
class WeightCache {
 public:
  Program pack(Plan plan);

 private:
  /// By what they are made of, and how. Folded weights have a new address in each plan.
  std::map<std::string, std::weak_ptr<const std::byte>> packed_;
};

}  // namespace edgewise
