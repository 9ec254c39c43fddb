// The reader has a file of its own, so that the execute-only library does without it.
#include "formats/timings/profile_json.h"

#include "formats/timings/profile_fields.h"

namespace edgewise {

std::string to_json(const PlanSummary& plan) { return dump(plan, 2); }

std::string to_json(const Profile& profile) {
  return dump(kProfileFormat.document(profile)) + '\n';
}

}  // namespace edgewise
