#include "slots/ads/job_use.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "probes/base/field_list.h"

namespace startd::slots {
namespace {

constexpr auto kMetricFields = [](auto& metric, auto& field) {
  field("resource", metric.resource);
  field("source", metric.source);
  field.flag("peak", metric.is_peak);
  field("amount", metric.amount);
  field("seconds", metric.seconds);
};

double to_thousandths(double value) { return std::round(value * 1000) / 1000; }

}  // namespace

Result<JobUse> JobUse::from_fields(const Fields& fields) {
  return read_fields<JobUse>(fields, [](JobUse& use, FieldReader& field) {
    field.nested("gpu", use.gpus_, probes::kGpuUseFields);
    field.nested("metric", use.metrics_, kMetricFields);
  });
}

Fields JobUse::to_fields() const {
  FieldWriter field;
  field.nested("gpu", gpus_, probes::kGpuUseFields);
  field.nested("metric", metrics_, kMetricFields);
  return std::move(field.fields);
}

void JobUse::add(const probes::GpuUse& use) {
  const auto known = std::ranges::find(gpus_, use.handle, &probes::GpuUse::handle);
  known == gpus_.end() ? gpus_.push_back(use) : known->add(use);
}

void JobUse::add(const Metric& metric) {
  const auto known = std::ranges::find_if(metrics_, [&](const Metric& other) {
    return other.resource == metric.resource && other.source == metric.source &&
           other.is_peak == metric.is_peak;
  });
  if (known == metrics_.end()) return metrics_.push_back(metric);
  known->amount = metric.is_peak ? std::max(known->amount, metric.amount) : known->amount + metric.amount;
  known->seconds += metric.seconds;
}

classad::Ad JobUse::metric_attributes(std::string_view prefix, std::string_view peak_suffix) const {
  std::map<std::string, double> figures;
  for (const Metric& metric : metrics_) {
    if (!metric.is_peak && metric.seconds <= 0) continue;
    double& figure = figures[fmt::format("{}{}{}", prefix, metric.resource,
                                         metric.is_peak ? peak_suffix : "AverageUsage")];
    figure = metric.is_peak ? std::max(figure, metric.amount) : figure + metric.amount / metric.seconds;
  }
  classad::Ad ad;
  for (const auto& [name, figure] : figures) ad.set(name, to_thousandths(figure));
  return ad;
}

classad::Ad JobUse::device_attributes() const { return metric_attributes("Device", "PeakUsage"); }

classad::Ad JobUse::attributes() const {
  classad::Ad ad = metric_attributes("", "Usage");
  probes::GpuUse all;
  double average = 0;
  int idle = 0;
  for (const probes::GpuUse& gpu : gpus_) {
    all.add(gpu);
    if (gpu.seconds > 0) average += gpu.busy_seconds / gpu.seconds;
    if (gpu.seconds >= kIdleGpuSeconds && gpu.busy_seconds < kIdleGpuShare * gpu.seconds) ++idle;
  }
  if (all.seconds > 0) {
    ad.set("GPUsAverageUsage", to_thousandths(average));
    ad.set("AssignedGPUsIdle", idle);
  }
  if (all.peak_memory_mib) ad.set("GPUsMemoryUsage", *all.peak_memory_mib);
  if (all.joules) ad.set("GPUsEnergyUsage", std::round(*all.joules));
  return ad;
}

std::string idle_gpu_advice(const classad::Ad& job) {
  const std::int64_t idle = job.integer("AssignedGPUsIdle").value_or(0);
  if (idle <= 0) return "";
  std::vector<std::string> ids = split(job.string("AssignedGPUs").value_or(""));
  std::ranges::sort(ids);
  const std::int64_t held = std::unique(ids.begin(), ids.end()) - ids.begin();
  if (idle < held) return fmt::format("left {} of its {} GPUs idle; request {}", idle, held, held - idle);
  return fmt::format("left its {} idle; request none", held > 1 ? count_of(held, "GPU") : "GPU");
}

}  // namespace startd::slots
