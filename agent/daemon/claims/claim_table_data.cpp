// The claims that hold common input.
#include <algorithm>

#include "agent/daemon/claims/claim_table.h"
#include "agent/job/transfer/common_files.h"
#include "probes/base/log.h"

namespace startd::daemon {
namespace {

// They have no slot whose size would limit them. Past this, jobs bring their common input along.
constexpr std::size_t kMostDataClaims = 256;

std::string data_record_name(const wire::ClaimId& id) {
  return fmt::format("data-{:016x}", std::hash<std::string_view>()(id.session_id()));
}

}  // namespace

std::string ClaimTable::version_for(const pool::ClaimRequest& request) const {
  return job::shares_common_input(request.peer_version) && data_claims_.size() < kMostDataClaims
             ? job::version_for_common_input()
             : "";
}

// The slot stays as it is until the files are here.
Result<classad::Ad> ClaimTable::make_data_slot(const wire::ClaimId& id) {
  Claim* claim = find_claim(id);
  if (claim == nullptr || claim->slot().state.state() != policy::State::claimed)
    return fail("the slot is not claimed");
  return table_.ad(claim->slot());
}

void ClaimTable::on_staged(Claim& claim, const std::string& schedd, DataClaim::Staged staged) {
  const slots::SlotSpec* spec = table_.manager().spec_of(claim.slot().name);
  data_claims_.emplace_back(
      services_.loop,
      DataClaim::Origin{claim.id(), schedd, claim.slot().name, spec != nullptr ? spec->name : ""},
      std::move(staged), [this, id = claim.id()] { end_data_claim(id); });
  const Result<> saved = services_.records.save(
      data_record_name(claim.id()), Fields().add("kind", "data").add("claim", claim.id().secret_text()));
  if (!saved) log::warning("{}: {}", claim.slot().name, saved.error().message);
}

Result<> ClaimTable::retire_stored_data_claim(const std::string& name, const Fields& record) {
  const wire::ClaimId id = TRY(wire::ClaimId::parse(record.text("claim")));
  daemon_core_->admit_claim(id);
  daemon_core_->retire_claim(id);  // its session lingers
  services_.records.remove(name);
  return {};
}

DataClaim* ClaimTable::find_data_claim(const wire::ClaimId& id) {
  const auto found = std::ranges::find(data_claims_, id.session_id(),
                                       [](const DataClaim& data) { return data.origin.id.session_id(); });
  return found != data_claims_.end() ? &*found : nullptr;
}

void ClaimTable::end_data_claim(const wire::ClaimId& id) {
  const DataClaim* data = find_data_claim(id);
  if (data == nullptr) return;
  const DataClaim::Origin origin = data->origin;
  data_claims_.remove_if([&](const DataClaim& each) { return &each == data; });
  services_.records.remove(data_record_name(origin.id));
  on_claim_ended(origin.id, origin.schedd);
}

// The resources go back to the partitionable slot, which the schedd may then claim as it does leftovers.
void ClaimTable::offer_staging_slots() {
  for (DataClaim& data : data_claims_) {
    if (data.origin.slot.empty() || any_is_leaving({data.origin.slot})) continue;
    data.origin.slot.clear();
    Slot* parent = table_.find(data.origin.parent);
    if (parent == nullptr || !table_.status().is_open()) {
      data.offer(std::nullopt);
      continue;
    }
    offers_of(*parent);  // so that ours is not the one that the collector has
    const wire::ClaimId& id = offers_[parent->name].emplace_back(daemon_core_->new_claim());
    data.offer(pool::ClaimedSlot{id, table_.ad(*parent)});
  }
}

}  // namespace startd::daemon
