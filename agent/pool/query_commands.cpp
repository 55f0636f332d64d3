// Answers condor_status -direct and condor_config_val.
#include <algorithm>
#include <ctime>

#include "agent/pool/command_table.h"
#include "agent/pool/wire/commands.h"
#include "probes/base/text.h"

namespace startd::pool {
namespace {

// Anyone may ask, and each evaluation has its own limit only. This one bounds their sum.
class QueryBudget {
 public:
  Result<> check() const {
    if (cpu_time() - start_ < kQueryTime) return {};
    return fail("it takes over {} ms to evaluate", kQueryTime.count());
  }

 private:
  static constexpr std::chrono::milliseconds kQueryTime{1000};

  static std::chrono::nanoseconds cpu_time() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
  }

  std::chrono::nanoseconds start_ = cpu_time();
};

classad::Ad projected(const classad::Ad& ad, const std::vector<std::string>& names) {
  if (names.empty()) return ad;
  classad::Ad part;
  // Whoever evaluates an attribute also needs those that it refers to.
  std::vector<std::string> wanted = names;
  while (!wanted.empty()) {
    const std::string name = std::move(wanted.back());
    wanted.pop_back();
    const classad::Expr* const expr = ad.find(name);
    if (!expr || part.contains(name)) continue;
    part.set(name, *expr);
    for (classad::Reference& reference : expr->references()) wanted.push_back(std::move(reference.name));
  }
  return part;
}

Result<> answer_knob_names(CommandCall& call, std::string_view pattern) {
  const classad::Expr test = TRY(classad::parse_expr(R"(regexp(Pattern, Name, "i"))"));
  const QueryBudget budget;
  classad::Ad knob;
  knob.set("Pattern", pattern);
  for (const std::string& name : call.services.handler.config_names()) {
    TRY(budget.check());
    knob.set("Name", name);
    if (classad::evaluate(test, &knob).is_true()) call.answer.string(name);
  }
  if (call.answer.data().empty()) call.answer.string("");
  return {};
}

}  // namespace

Result<> serve_query(CommandCall& call) {
  const classad::Ad query = TRY(call.payload.ad());
  const std::vector<std::string> projection = split(query.string("Projection").value_or(""));
  const std::vector<std::string> types = split(to_lower(query.string("TargetType").value_or("")));
  const auto asks_for = [&](std::string_view type) {
    return std::count(types.begin(), types.end(), type) > 0;
  };
  std::int64_t room = query.integer("LimitResults").value_or(-1);

  const auto offer = [&](const classad::Ad& ad) {
    if (room == 0 || (query.contains("Requirements") && !classad::accepts(query, ad))) return;
    if (room > 0) --room;
    call.answer.integer(1).ad(projected(ad, projection));
  };
  const Publisher& publisher = call.services.publisher;
  const QueryBudget budget;
  if (asks_for("startd") || (types.empty() && call.command == wire::command::kQueryMultipleAds)) {
    if (const auto ad = publisher.daemon_ad(Daemon::startd)) offer(*ad);
  }
  if (types.empty() || asks_for("machine") || asks_for("slot") || asks_for("any")) {
    for (const std::string& name : publisher.slot_names()) {
      TRY(budget.check());
      if (const auto slot = publisher.slot(name)) offer(slot->ad);
    }
  }
  call.answer.integer(0);
  return {};
}

Result<> serve_config_value(CommandCall& call) {
  const std::string name = TRY(call.payload.string());
  if (call.command == wire::command::kConfigVal) {
    const auto knob = call.services.handler.config_value(name);
    call.answer.string(knob ? knob->value : "Not defined");
    return {};
  }
  if (name == "?names") return answer_knob_names(call, "");
  if (name.starts_with("?names:")) return answer_knob_names(call, name.substr(name.find(':') + 1));
  if (name.starts_with('?')) {
    call.answer.string("!error:unsup:1: startd-agent does not answer this query");
  } else if (const auto knob = call.services.handler.config_value(name)) {
    call.answer.string(knob->value).string(fmt::format("{} = {}", to_upper(knob->name), knob->raw_value));
    call.answer.string(knob->location).null_string().string("0");  // no default is told, and no use counted
  } else {
    call.answer.null_string();
  }
  return {};
}

}  // namespace startd::pool
