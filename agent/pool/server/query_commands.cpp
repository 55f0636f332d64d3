// Answers condor_status -direct and condor_config_val, step by step (query_queue.h).
#include <algorithm>

#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/server/command_table.h"
#include "agent/pool/server/query_queue.h"
#include "agent/pool/wire/commands.h"
#include "probes/base/text.h"
#include "slots/classad/user_maps.h"

namespace startd::pool {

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

namespace {

// A slot that goes away meanwhile is left out, and one that is new is not seen.
class AdQuery {
 public:
  explicit AdQuery(CommandCall& call)
      : publisher_(call.services.publisher), command_(call.command), payload_(std::move(call.payload)) {}

  Result<bool> operator()(wire::MessageWriter& answer) {
    if (!query_) {
      TRY(start());
    } else if (std::exchange(wants_daemon_, false)) {
      if (const auto ad = publisher_.daemon_ad(Daemon::startd)) offer(*ad, answer);
    } else if (next_slot_ < slots_.size() && room_ != 0) {
      if (const auto slot = publisher_.slot(slots_[next_slot_++])) offer(slot->ad, answer);
    } else {
      answer.integer(0);
      return true;
    }
    return false;
  }

 private:
  Result<> start() {
    query_ = TRY(payload_.ad());
    const classad::Ad wishes = wire::literals_of(*query_);
    projection_ = split(wishes.string("Projection").value_or(""));
    room_ = wishes.integer("LimitResults").value_or(-1);
    const std::vector<std::string> types = split(to_lower(wishes.string("TargetType").value_or("")));
    const auto asks_for = [&](std::string_view type) {
      return std::count(types.begin(), types.end(), type) > 0;
    };
    wants_daemon_ = asks_for("startd") || (types.empty() && command_ == wire::command::kQueryMultipleAds);
    if (types.empty() || asks_for("machine") || asks_for("slot") || asks_for("any"))
      slots_ = publisher_.slot_names();
    return {};
  }

  void offer(const classad::Ad& ad, wire::MessageWriter& answer) {
    const classad::UserMaps none;  // a constraint would let anyone read the site's
    if (room_ == 0 ||
        (query_->contains("Requirements") && !classad::accepts(*query_, ad, {.user_maps = &none})))
      return;
    if (room_ > 0) --room_;
    answer.integer(1).ad(projected(ad, projection_));
  }

  const Publisher& publisher_;
  std::int64_t command_;
  wire::MessageReader payload_;
  std::optional<classad::Ad> query_;
  std::vector<std::string> projection_;
  std::int64_t room_ = -1;
  bool wants_daemon_ = false;
  std::vector<std::string> slots_;
  std::size_t next_slot_ = 0;
};

bool is_from_administrator(const CommandCall& call) {
  return std::ranges::count(call.levels, Level::administrator) > 0;
}

// The names that match a pattern, of the knobs that the peer would be told.
class KnobNameQuery {
 public:
  KnobNameQuery(const CommandCall& call, std::string_view pattern)
      : handler_(call.services.handler), is_administrator_(is_from_administrator(call)) {
    knob_.set("Pattern", pattern);
  }

  Result<bool> operator()(wire::MessageWriter& answer) {
    if (!names_) names_ = handler_.config_names();
    if (next_ == names_->size()) {
      if (answer.data().empty()) answer.string("");
      return true;
    }
    const std::string& name = (*names_)[next_++];
    knob_.set("Name", name);
    if (classad::evaluate(test_, &knob_).is_true() && handler_.may_tell_knob(name, is_administrator_))
      answer.string(name);
    return false;
  }

 private:
  CommandHandler& handler_;
  bool is_administrator_;
  classad::Expr test_ = *classad::parse_expr(R"(regexp(Pattern, Name, "i"))");
  classad::Ad knob_;
  std::optional<std::vector<std::string>> names_;
  std::size_t next_ = 0;
};

// A withheld knob is refused: "not defined" would mislead.
QueryQueue::Step knob_query(const CommandCall& call, const std::string& name) {
  return [&handler = call.services.handler, name, is_administrator = is_from_administrator(call),
          is_old_dialect =
              call.command == wire::command::kConfigVal](wire::MessageWriter& answer) -> Result<bool> {
    TRY(handler.may_tell_knob(name, is_administrator));
    const std::optional<ConfigValue> knob = handler.config_value(name);
    if (is_old_dialect) {
      answer.string(knob ? knob->value : "Not defined");
    } else if (knob) {
      answer.string(knob->value);
      answer.string(
          fmt::format("{} = {}", to_upper(knob->name), is_administrator ? knob->raw_value : knob->value));
      answer.string(is_administrator ? knob->location : "<Withheld>");
      answer.null_string().string("0");  // no default is told, and no use counted
    } else {
      answer.null_string();
    }
    return true;
  };
}

}  // namespace

Result<> serve_query(CommandCall& call) { return call.queries.add(std::move(call.exchange), AdQuery(call)); }

Result<> serve_config_value(CommandCall& call) {
  const std::string name = TRY(call.payload.string());
  if (call.command == wire::command::kConfigVal || !name.starts_with('?')) {
    return call.queries.add(std::move(call.exchange), knob_query(call, name));
  }
  if (name == "?names" || name.starts_with("?names:")) {
    const std::string pattern = name == "?names" ? "" : name.substr(name.find(':') + 1);
    return call.queries.add(std::move(call.exchange), KnobNameQuery(call, pattern));
  }
  call.answer.string("!error:unsup:1: startd-agent does not answer this query");
  return {};
}

}  // namespace startd::pool
