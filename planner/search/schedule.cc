#include "planner/search/schedule.h"

#include <set>
#include <utility>

namespace partita {
namespace {

// The variable with the smallest joint table goes next. Its neighbours then all share a table.
class Scheduler {
 public:
  Scheduler(const std::vector<int>& sizes, const std::vector<Scope>& scopes, double max_joint)
      : sizes_(sizes), max_joint_(max_joint), neighbours_(sizes.size()), joint_(sizes.size()) {
    for (const Scope& scope : scopes) Connect(scope);
    for (size_t v = 0; v < sizes.size(); ++v) {
      if (sizes[v] > 1) queue_.emplace(joint_[v] = Joint(v), v);
    }
  }

  Schedule Run() && {
    Schedule schedule;
    while (!queue_.empty()) {
      auto [joint, v] = *queue_.begin();
      const bool fits = joint <= max_joint_;
      if (!fits) v = Busiest(v);
      (fits ? schedule.order : schedule.given).push_back(v);
      schedule.work += fits ? joint : 0;
      queue_.erase({joint_[v], v});
      const Scope others(neighbours_[v].begin(), neighbours_[v].end());
      for (const size_t other : others) neighbours_[other].erase(v);
      if (fits) Connect(others);
      for (const size_t other : others) {
        queue_.erase({joint_[other], other});
        queue_.emplace(joint_[other] = Joint(other), other);
      }
    }
    return schedule;
  }

 private:
  void Connect(const Scope& scope) {
    for (const size_t a : scope) {
      for (const size_t b : scope) {
        if (a != b && sizes_[a] > 1 && sizes_[b] > 1) neighbours_[a].insert(b);
      }
    }
  }

  // Far past the limit, all are alike.
  double Joint(size_t variable) const {
    double joint = sizes_[variable];
    for (const size_t other : neighbours_[variable]) {
      joint *= sizes_[other];
      if (joint > max_joint_ * max_joint_) return max_joint_ * max_joint_;
    }
    return joint;
  }

  // Of a variable and its neighbours, the one that has most neighbours.
  size_t Busiest(size_t variable) const {
    size_t busiest = variable;
    for (const size_t other : neighbours_[variable]) {
      if (neighbours_[other].size() > neighbours_[busiest].size()) busiest = other;
    }
    return busiest;
  }

  const std::vector<int>& sizes_;
  double max_joint_;
  std::vector<std::set<size_t>> neighbours_;
  std::vector<double> joint_;
  std::set<std::pair<double, size_t>> queue_;
};

}  // namespace

Schedule ScheduleOf(const std::vector<int>& sizes, const std::vector<Scope>& scopes,
                    double max_joint) {
  return Scheduler(sizes, scopes, max_joint).Run();
}

}  // namespace partita
