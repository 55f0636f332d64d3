// Where the pool gets this node's ads. It asks only when it can send, so it keeps none.
//
// MyAddress, StartdIpAddr, CondorVersion, DaemonStartTime, UpdateSequenceNumber and the administrators'
// capability are added on the way out.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/pool/wire/claim_id.h"
#include "slots/classad/ad.h"

namespace startd::pool {

struct SlotAdvert {
  classad::Ad ad;                      // public
  std::optional<wire::ClaimId> claim;  // what the negotiator hands to the schedd that it matches
  classad::Ad private_extras;          // such as ChildClaimIds
};

class AdSource {
 public:
  virtual ~AdSource() = default;

  // The `Name` of every slot.
  virtual std::vector<std::string> slot_names() = 0;
  // Nothing if the slot is gone; it is then withdrawn.
  virtual std::optional<SlotAdvert> slot_advert(const std::string& name) = 0;
  // Name, Machine and whatever else describes the node; MyType is set on the way out.
  virtual classad::Ad master_ad() = 0;
  // Likewise. Nothing while the startd is switched off.
  virtual std::optional<classad::Ad> startd_ad() = 0;
};

}  // namespace startd::pool
