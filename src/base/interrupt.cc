#include "base/interrupt.h"

#include <utility>

namespace edgewise {
namespace {

using InterruptClock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kBetweenQuestions{100};

struct ThreadState {
  Interruptible* scope = nullptr;
  bool is_helper = false;
};
thread_local ThreadState thread_state;

}  // namespace

Interruptible::Interruptible(std::function<bool()> should_stop)
    : should_stop_(std::move(should_stop)),
      next_question_(InterruptClock::now() + kBetweenQuestions),
      outer_(std::exchange(thread_state.scope, this)) {}

Interruptible::~Interruptible() { thread_state.scope = outer_; }

Interruptible* Interruptible::current() { return thread_state.scope; }

Interruptible::Helper::Helper(Interruptible* leader) { thread_state = {leader, true}; }
Interruptible::Helper::~Helper() { thread_state = {}; }

bool is_interrupted() {
  const auto [scope, is_helper] = thread_state;
  if (scope == nullptr) return false;
  if (!is_helper && !scope->stopped_ && InterruptClock::now() >= scope->next_question_) {
    scope->stopped_ = scope->should_stop_();
    scope->next_question_ = InterruptClock::now() + kBetweenQuestions;
  }
  return scope->stopped_;
}

}  // namespace edgewise
