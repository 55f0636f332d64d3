#include "slots/carving/job_request.h"

#include <cmath>

namespace startd::slots {
namespace {

classad::Ad with_modified_requests(const classad::Ad& job, const classad::Ad& slot_ad, const SlotSpec& slot,
                                   const classad::EvalOptions& options) {
  classad::Ad modified = job;
  for (const auto& [attribute, expr] : slot.settings.modify_request) {
    const classad::Value value = classad::evaluate(expr, &modified, &slot_ad, options);
    if (value.is_number() && std::abs(*value.real()) <= static_cast<double>(kMaxAmount)) {
      modified.set(attribute, *value.integer());
    }
  }
  return modified;
}

class RequestReader {
 public:
  RequestReader(const classad::Ad& job, const classad::Ad& slot_ad, const SlotSpec& slot,
                const classad::EvalOptions& options)
      : job_(job), slot_ad_(slot_ad), slot_(slot), options_(options) {}

  Result<Request> read(const Inventory& inventory) const {
    Request request;
    request.amounts.cpus = std::max<std::int64_t>(TRY(whole("Cpus", 1)), 1);
    request.amounts.memory_mib = std::max<std::int64_t>(TRY(whole("Memory", std::nullopt)), 1);
    request.amounts.disk_kib = TRY(whole("Disk", std::nullopt));
    request.amounts.swap_kib = TRY(whole("VirtualMemory", 0));
    for (const CustomResource& resource : inventory.resources) {
      const double wanted = TRY(amount(resource.name, 0));
      if (wanted == 0) continue;
      request.amounts.custom[resource.name] = wanted;
      const classad::Expr* constraint = job_.find("Require" + resource.name);
      if (constraint == nullptr || !resource.is_named()) continue;
      std::vector<std::string>& acceptable = request.acceptable[resource.name];
      for (const Device& device : resource.devices) {
        if (satisfies(device, *constraint, &job_)) acceptable.push_back(device.id);
      }
    }
    return request;
  }

 private:
  // The attribute that decides, and its value.
  std::pair<std::string, classad::Value> look_up(const std::string& resource) const {
    if (slot_.settings.consumption_policy) {
      if (const auto found = slot_.settings.consumption.find(resource);
          found != slot_.settings.consumption.end()) {
        return {"Consumption" + resource, classad::evaluate(found->second, &slot_ad_, &job_, options_)};
      }
    }
    // A schedd may send its own evaluation of a request under this name.
    const std::string name = "Request" + resource;
    const classad::Value of_schedd = job_.evaluate("_condor_" + name, &slot_ad_, options_);
    return {name, of_schedd.is_number() ? of_schedd : job_.evaluate(name, &slot_ad_, options_)};
  }

  Result<double> amount(const std::string& resource, std::optional<double> if_missing) const {
    const auto [name, value] = look_up(resource);
    if (value.is_undefined()) {
      if (if_missing) return *if_missing;
      return fail("{} is undefined", name);
    }
    const std::optional<double> number = value.real();
    if (!number || !(*number >= 0 && *number <= static_cast<double>(kMaxAmount))) {
      return fail("{} is {:.60}, which is no valid amount", name, value.to_string());
    }
    return *number;
  }

  Result<std::int64_t> whole(const std::string& resource, std::optional<double> if_missing) const {
    return static_cast<std::int64_t>(std::ceil(TRY(amount(resource, if_missing))));
  }

  const classad::Ad& job_;
  const classad::Ad& slot_ad_;
  const SlotSpec& slot_;
  const classad::EvalOptions& options_;
};

}  // namespace

Result<JobRequest> request_of_job(const classad::Ad& job, const classad::Ad& slot_ad, const SlotSpec& slot,
                                  const Layout& layout, const config::Settings& settings,
                                  const classad::EvalOptions& options) {
  classad::Ad effective = with_modified_requests(job, slot_ad, slot, options);
  if (!classad::accepts(slot_ad, effective, options)) {
    if (!classad::accepts(slot_ad, job, options))
      return fail("the Requirements of {} refuse the job", slot.name);
    const config::OptionalExpr& must = settings.sizing.must_modify_request;
    if (must && classad::evaluate(*must, &job, &slot_ad, options).is_true()) {
      return fail(
          "{} refuses the requests once MODIFY_REQUEST_EXPR_* has rounded them, and "
          "MUST_MODIFY_REQUEST_EXPRS is true",
          slot.name);
    }
    effective = job;
  }
  Request request = TRY(RequestReader(effective, slot_ad, slot, options).read(layout.inventory));
  return JobRequest{std::move(request), std::move(effective)};
}

}  // namespace startd::slots
