#include "agent/pool/server/session_table.h"

#include <algorithm>

#include "agent/pool/wire/crypto.h"

namespace startd::pool {
namespace {

constexpr std::string_view kOwnerMark = "#owner-";

wire::ClaimId ticket_named(const wire::ClaimId& claim, std::string_view id) {
  return *wire::ClaimId::parse(fmt::format("{}#{}{}", id, claim.session_info(),
                                           wire::to_hex(wire::hmac_sha256(claim.session().secret, id))));
}

}  // namespace

// A tool that is told to try again refuses a second ticket of the same name.
wire::ClaimId owner_ticket(const wire::ClaimId& claim, std::string_view run) {
  return ticket_named(claim, fmt::format("{}{}{}/{}", claim.session_id(), kOwnerMark, run,
                                         wire::to_hex(wire::random_bytes(4))));
}

std::optional<Session> SessionTable::resume_owner(std::string_view id) const {
  constexpr std::size_t kLongestVisit = 80;
  const std::size_t mark = id.rfind(kOwnerMark);
  const auto claim = mark == std::string_view::npos ? claims_.end() : claims_.find(id.substr(0, mark));
  if (claim == claims_.end() || claim->second.expires) return std::nullopt;
  const std::string_view visit = id.substr(mark + kOwnerMark.size());
  const std::string_view run = visit.substr(0, visit.find('/'));
  if (run.empty() || visit.size() > kLongestVisit) return std::nullopt;
  return Session{.kind = Session::Kind::owner,
                 .key = wire::session_key(ticket_named(claim->second.id, id).session().secret),
                 .principal = {.user = "job-owner@matchsession", .is_invited = true},
                 .claim = claim->second.id,
                 .run = std::string(run)};
}

SessionTable::Timed* SessionTable::find_timed(std::deque<Timed>& sessions, std::string_view id) {
  std::erase_if(sessions, [now = loop::Clock::now()](const Timed& each) { return each.expires <= now; });
  const auto found = std::find_if(sessions.begin(), sessions.end(),
                                  [&](const Timed& each) { return wire::same_secret(each.id, id); });
  return found == sessions.end() ? nullptr : &*found;
}

std::optional<Session> SessionTable::resume(const std::string& id) {
  forget_old_claims();
  if (const auto claim = claims_.find(id); claim != claims_.end()) {
    std::string& key = claim->second.key;
    if (key.empty()) key = wire::session_key(claim->second.id.session().secret);
    return Session{.key = key,
                   .principal = {.user = "submit-side@matchsession", .is_invited = true},
                   .claim = claim->second.id};
  }
  for (std::deque<Timed>& issued : capabilities_) {
    Timed* const capability = find_timed(issued, id);
    if (!capability) continue;
    Session session = capability->session;
    capability->session.was_seen_before = true;
    if (capability == &issued.back()) on_spent_(session.daemon);
    return session;
  }
  if (const Timed* const negotiated = find_timed(negotiated_, id)) return negotiated->session;
  return resume_owner(id);
}

void SessionTable::admit_claim(const wire::ClaimId& claim) {
  claims_.insert_or_assign(std::string(claim.session_id()), Claim{claim});
}

void SessionTable::retire_claim(const wire::ClaimId& claim) {
  const auto found = claims_.find(claim.session_id());
  if (found == claims_.end() || found->second.expires) return;
  found->second.expires = loop::Clock::now() + kClaimLinger;
  retired_.push_back(found->first);
  forget_old_claims();
}

void SessionTable::forget_old_claims() {
  for (; !retired_.empty(); retired_.pop_front()) {
    const auto oldest = claims_.find(retired_.front());
    if (oldest == claims_.end() || !oldest->second.expires) continue;  // admitted again
    if (*oldest->second.expires > loop::Clock::now() && retired_.size() <= kMaxLingeringClaims) return;
    claims_.erase(oldest);
  }
}

std::optional<wire::ClaimId> SessionTable::live_claim(std::string_view text) const {
  const auto found = claims_.find(text.substr(0, text.rfind('#')));
  if (found == claims_.end() || found->second.expires || !found->second.id.matches(text)) return std::nullopt;
  return found->second.id;
}

void SessionTable::add_capability(Daemon daemon, const wire::ClaimId& capability,
                                  std::chrono::seconds lifetime) {
  std::deque<Timed>& issued = capabilities_[static_cast<std::size_t>(daemon)];
  if (issued.size() > kMaxOldCapabilities) issued.pop_front();
  issued.push_back({std::string(capability.session_id()),
                    {.kind = Session::Kind::capability,
                     .key = wire::session_key(capability.session().secret),
                     .principal = {.user = "collector-side@matchsession", .is_invited = true},
                     .daemon = daemon},
                    loop::Clock::now() + lifetime});
}

void SessionTable::add_negotiated(std::string id, Session session, std::chrono::seconds lifetime) {
  if (negotiated_.size() >= kMaxNegotiatedSessions) negotiated_.pop_front();
  negotiated_.push_back({std::move(id), std::move(session), loop::Clock::now() + lifetime});
}

void SessionTable::drop_negotiated(std::string_view id) {
  std::erase_if(negotiated_, [&](const Timed& each) { return wire::same_secret(each.id, id); });
}

}  // namespace startd::pool
