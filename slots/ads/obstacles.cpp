#include "slots/ads/obstacles.h"

#include <algorithm>
#include <set>

namespace startd::slots {
namespace {

Party other_party(Party party) { return party == Party::job ? Party::slot : Party::job; }

class ObstacleFinder {
 public:
  ObstacleFinder(const classad::Ad& job, const classad::Ad& slot, Party party,
                 const classad::EvalOptions& options)
      : job_(job), slot_(slot), party_(party), options_(options) {}

  std::vector<Obstacle> run() && {
    const classad::Expr requirements =
        classad::Expr::attribute({classad::Reference::Prefix::my, "Requirements"});
    if (value_of(requirements, party_).is_true()) return {};
    examine(requirements, party_);
    // The whole can fail although each clause passes alone, by going past a limit of the evaluator.
    if (found_.empty()) record(requirements, party_, value_of(requirements, party_));
    return std::move(found_);
  }

 private:
  using Attribute = std::pair<Party, std::string>;

  const classad::Ad& ad_of(Party party) const { return party == Party::job ? job_ : slot_; }

  classad::Value value_of(const classad::Expr& expr, Party owner) const {
    return classad::evaluate(expr, &ad_of(owner), &ad_of(other_party(owner)), options_);
  }

  // Whose attribute a name in one of the owner's expressions is.
  Party resolve(const classad::Reference& reference, Party owner) const {
    if (reference.prefix == classad::Reference::Prefix::my) return owner;
    if (reference.prefix == classad::Reference::Prefix::target) return other_party(owner);
    return ad_of(owner).contains(reference.name) ? owner : other_party(owner);
  }

  // Goes into a clause that is only the name of another expression.
  bool follow(const classad::Expr& clause, Party owner) {
    const std::optional<classad::Reference> reference = clause.reference();
    if (!reference || path_.size() >= kMaxReferenceDepth) return false;
    const Party holder = resolve(*reference, owner);
    const classad::Expr* definition = ad_of(holder).find(reference->name);
    if (definition == nullptr || definition->is_literal()) return false;
    if (!followed_.emplace(holder, to_lower(reference->name)).second) return !found_.empty();
    path_.push_back(reference->name);
    examine(*definition, holder);
    path_.pop_back();
    return true;
  }

  void examine(const classad::Expr& expr, Party owner) {
    const std::vector<classad::Expr> clauses = expr.clauses();
    for (const classad::Expr& clause : clauses) {
      if (found_.size() >= kMaxObstacles || ++examined_ > kMaxClausesExamined) return;
      const classad::Value value = value_of(clause, owner);
      if (!value.is_true() && !follow(clause, owner)) record(clause, owner, value);
    }
  }

  void record(const classad::Expr& clause, Party owner, const classad::Value& value) {
    Obstacle obstacle{
        .party = party_, .path = path_, .clause = clause.to_string(), .outcome = value.to_string()};
    std::set<Attribute> seen;
    gather(clause, owner, seen, obstacle.evidence);
    found_.push_back(std::move(obstacle));
  }

  void gather(const classad::Expr& expr, Party owner, std::set<Attribute>& seen,
              std::vector<Evidence>& evidence) const {
    for (const classad::Reference& reference : expr.references()) {
      const Party holder = resolve(reference, owner);
      if (evidence.size() >= kMaxObstacleValues) return;
      if (!seen.emplace(holder, to_lower(reference.name)).second) continue;
      const classad::Expr* definition = ad_of(holder).find(reference.name);
      if (definition == nullptr) {
        // Such as CurrentTime, which is in no ad.
        const classad::Value value = value_of(classad::Expr::attribute(reference), owner);
        evidence.push_back({holder, reference.name, "", value.is_undefined() ? "" : value.to_string()});
        continue;
      }
      const std::string value = value_of(*definition, holder).to_string();
      const std::string text = definition->to_string();
      evidence.push_back({holder, reference.name, text == value ? "" : text, value});
      if (definition->ad() == nullptr) gather(*definition, holder, seen, evidence);
    }
  }

  const classad::Ad& job_;
  const classad::Ad& slot_;
  Party party_;
  const classad::EvalOptions& options_;
  std::vector<std::string> path_;
  std::set<Attribute> followed_;
  std::size_t examined_ = 0;
  std::vector<Obstacle> found_;
};

}  // namespace

std::vector<Obstacle> find_obstacles(const classad::Ad& job, const classad::Ad& slot,
                                     const classad::EvalOptions& options) {
  std::vector<Obstacle> obstacles = ObstacleFinder(job, slot, Party::job, options).run();
  std::ranges::move(ObstacleFinder(job, slot, Party::slot, options).run(), std::back_inserter(obstacles));
  return obstacles;
}

}  // namespace startd::slots
