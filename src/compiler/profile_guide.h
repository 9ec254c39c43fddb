#pragma once

#include "compiler/model_file.h"
#include "plan/planner.h"

namespace edgewise {

/// What `compile --profile` takes from a profile: an instruction set, shapes and times.
class ProfileGuide {
 public:
  /// Reads the profile that `options` name. They must outlive this.
  explicit ProfileGuide(const CompileOptions& options)
      : options_(options), profile_(read_profile(options.profile)) {}

  const std::string& cpu() const { return profile_.plans[0].plan.cpu; }
  /// Those of the options, then the profile's for the inputs that are still open.
  Shapes shapes_for(const ModelFile& file) const;
  /// Null, with a notice, if it timed other kernels than those of `target`. Throws if it is of
  /// another model or of other shapes.
  Repricing prices(const ImportedStage& model, const Target& target) const;

 private:
  [[noreturn]] void refuse() const;

  const CompileOptions& options_;
  Profile profile_;
};

}  // namespace edgewise
