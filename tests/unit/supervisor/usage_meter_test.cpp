#include "agent/guard/usage_meter.h"

#include <cmath>
#include <functional>

#include "tests/unit/support.h"

namespace startd::root {
namespace {

struct MeteredRun {
  guard::UsageMeter meter;
  int samples = 0;
  double past_grace_at = HUGE_VAL;
};

// Samples a job on one CPU whenever the meter asks for it.
MeteredRun meter_job(double seconds, const std::function<int(double)>& runnable_at) {
  MeteredRun run;
  double cpu = 0;
  for (double age = 0, step = 0; (age += step = run.meter.next_interval(HUGE_VAL)) <= seconds;
       ++run.samples) {
    const int runnable = runnable_at(age);
    cpu += runnable > 0 ? step : 0;
    run.meter.add({.age = age, .cpu = {.user = cpu}, .runnable_threads = runnable, .threads = 16}, 1);
    if (run.meter.past_grace()) run.past_grace_at = std::min(run.past_grace_at, age);
  }
  return run;
}

}  // namespace

TEST_CASE("a short job with too many threads gets advice but is within its grace") {
  const MeteredRun run = meter_job(2, [](double) { return 8; });
  CHECK(run.meter.oversubscribed());
  CHECK_FALSE(run.meter.past_grace());
  CHECK(std::abs(run.meter.usage().threads - 8) < 0.01);
  CHECK(std::abs(run.meter.usage().cpus - 1) < 0.01);
  CHECK(guard::oversubscription_advice(run.meter.usage(), 1) == "ran 8 busy threads on 1 CPU; request 8");
}

TEST_CASE("exactly the factor is not too many") {
  CHECK_FALSE(meter_job(600, [](double) { return 2; }).meter.oversubscribed());
}

TEST_CASE("the grace period starts when the threads do") {
  const MeteredRun run = meter_job(2000, [](double age) { return age > 1000 ? 6 : 0; });
  CHECK(run.past_grace_at >= 1060);
  CHECK(run.past_grace_at <= 1081);
}

TEST_CASE("bursts shorter than the grace period never add up") {
  const MeteredRun run = meter_job(3600, [](double age) { return std::fmod(age, 300) < 40 ? 8 : 1; });
  CHECK_FALSE(run.meter.past_grace());
}

TEST_CASE("a moment at a barrier does not restart the grace period") {
  int calls = 0;
  CHECK(meter_job(80, [&](double) { return ++calls % 5 == 0 ? 1 : 8; }).meter.past_grace());
}

TEST_CASE("sampling thins out, most of all for a sleeping job") {
  CHECK(meter_job(30, [](double) { return 1; }).samples < 30);
  CHECK(meter_job(3600, [](double) { return 0; }).samples < 260);
}

TEST_CASE("a job that ends before any sample still has its usage") {
  guard::UsageMeter meter;
  meter.finish(0.02, {.user = 0.01, .system = 0.005}, 4096);
  CHECK(std::abs(meter.usage().threads - 0.75) < 0.001);
  CHECK(meter.usage().peak_memory_bytes == 4096);
}

}  // namespace startd::root
