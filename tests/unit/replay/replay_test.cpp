#include "slots/replay/replay.h"

#include <numeric>
#include <random>

#include "slots/replay/job_queue.h"
#include "tests/unit/slots/fixtures.h"

namespace startd::replay {
namespace {

std::vector<Job> random_jobs(unsigned seed, int count) {
  std::mt19937 random(seed);
  const auto below = [&](unsigned limit) { return static_cast<std::int64_t>(random() % limit); };
  std::vector<Job> jobs;
  for (std::int64_t time = 1000; std::ssize(jobs) < count; time += below(3) * below(12)) {
    Job& job = jobs.emplace_back(Job{time, 1 + below(60), {1 + below(2) * below(9), below(4000)}, 100, true});
    if (below(8) == 0) job.amounts.custom["GPUs"] = static_cast<double>(1 + below(2));
  }
  return jobs;
}

}  // namespace

TEST_CASE("the queue gives the oldest job that fits") {
  const std::vector<Job> jobs = random_jobs(1, 500);
  const std::vector<Job> rooms = random_jobs(2, 500);
  JobQueue queue(jobs);
  std::vector<std::size_t> waiting;
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    queue.add(waiting.emplace_back(job));
    const slots::Resources& free = rooms[job].amounts;
    const auto oldest =
        std::ranges::find_if(waiting, [&](std::size_t each) { return fits(jobs[each].amounts, free); });
    REQUIRE(queue.take_oldest_that_fits(free) ==
            (oldest == waiting.end() ? std::nullopt : std::optional(*oldest)));
    if (oldest != waiting.end()) waiting.erase(oldest);
    REQUIRE(queue.size() == waiting.size());
  }
}

TEST_CASE("a replay accounts for every job and CPU second, whatever the slots") {
  const slots::Knobs knobs =
      GENERATE(slots::Knobs{}, slots::Knobs{"SLOT_LAYOUT=numa"}, slots::Knobs{"NUM_CPUS=40"},
               slots::Knobs{"COUNT_HYPERTHREAD_CPUS=false"}, slots::Knobs{"MACHINE_RESOURCE_GPUs=a b c"},
               slots::Knobs{"SLOT_TYPE_1=cpus=4", "NUM_SLOTS_TYPE_1=4"});
  CAPTURE(knobs);
  const auto layout =
      std::make_shared<const slots::Layout>(slots::TestNode(slots::kTwoNodes, knobs).layout());
  const std::vector<Job> jobs = random_jobs(3, 300);
  const Outcome ours = test::must(replay(jobs, *layout, *agent_rule(layout)));
  const Outcome theirs = test::must(replay(jobs, *layout, *htcondor_rule(*layout)));
  CHECK(ours.jobs > 150);
  CHECK(ours.jobs + ours.too_large == 300);
  CHECK(ours.waits.mean == theirs.waits.mean);
  CHECK(std::ranges::max(ours.timeline, {}, &Moment::cpus).cpus <= static_cast<double>(ours.cpus));

  double mean_cpus = 0;
  for (const Moment& part :
       resampled(ours.timeline, ours.timeline.front().time, ours.timeline.back().time, 7))
    mean_cpus += part.cpus / 7;
  CHECK(std::abs(mean_cpus / static_cast<double>(ours.cpus) - ours.cpu_use) < 1e-9);
}

}  // namespace startd::replay
