// Finds the clauses that keep a job and a slot apart, and the values that they saw.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "slots/classad/ad.h"

namespace startd::slots {

inline constexpr std::size_t kMaxObstacles = 20;       // on each side
inline constexpr std::size_t kMaxObstacleValues = 24;  // for each clause
inline constexpr std::size_t kMaxReferenceDepth = 32;
inline constexpr std::size_t kMaxClausesExamined = 2000;

enum class Party { job, slot };

struct Evidence {
  Party party = Party::job;
  std::string name;
  std::string definition;  // empty if the attribute is a constant, or is absent
  std::string value;       // empty if the attribute is absent

  bool operator==(const Evidence&) const = default;
};

struct Obstacle {
  Party party = Party::job;       // whose Requirements
  std::vector<std::string> path;  // the attributes that lead to the clause: Requirements, START
  std::string clause;
  std::string outcome;  // such as "false" or "undefined"
  std::vector<Evidence> evidence;

  bool operator==(const Obstacle&) const = default;
};

// Empty if each accepts the other.
std::vector<Obstacle> find_obstacles(const classad::Ad& job, const classad::Ad& slot,
                                     const classad::EvalOptions& options = {});

}  // namespace startd::slots
