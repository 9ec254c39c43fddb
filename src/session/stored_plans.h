#pragma once

#include "program/backend.h"
#include "session/planner.h"

namespace edgewise {

/// Finds among a container's plans the one that serves a session.
class StoredPlans {
 public:
  /// `backend` is that of the instruction set in every Aim, and must outlive this.
  StoredPlans(const Bytes& file, const Backend& backend);

  const container::Reader& reader() const { return reader_; }
  const container::Settings& settings() const { return settings_; }
  const std::optional<container::Source>& source() const { return source_; }

  /// `shapes` matters only with a source, and then has all inputs.
  std::optional<Stage> find(const Shapes& shapes, const Aim& aim) const;
  /// Whether the shapes were compiled, for whatever processor.
  bool has_shapes(const Shapes& shapes) const;
  /// What find() missed, such as "avx2 from this release".
  std::string describe_missing(const Aim& aim) const;

 private:
  bool has_shapes(size_t index, const Shapes& shapes) const;

  const Backend& backend_;
  container::Reader reader_;
  container::Settings settings_;
  std::optional<container::Source> source_;
  std::vector<Target> targets_;
};

/// The flags of `edgewise compile` that store a plan for `aim`, quoted.
std::string compile_flags(const Aim& aim);

}  // namespace edgewise
