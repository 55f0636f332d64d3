#include "agent/pool/links/publisher.h"

#include <ctime>

#include "probes/base/version.h"

namespace startd::pool {

Publisher::Publisher(AdSource& source) : source_(source), start_time_(std::time(nullptr)) {}

void Publisher::set_address(const wire::Address& address) {
  wire::Address master = address;
  master.shared_port_id = kMasterSocketName;
  addresses_ = {address.text(), master.text()};
}

void Publisher::set_capability(Daemon daemon, std::string text) {
  capabilities_[static_cast<std::size_t>(daemon)] = std::move(text);
}

classad::Ad Publisher::capability_ad(Daemon daemon) const {
  const std::string& capability = capabilities_[static_cast<std::size_t>(daemon)];
  classad::Ad ad;
  if (!capability.empty()) ad.set("_condor_PrivRemoteAdminCapability", capability);
  return ad;
}

void Publisher::stamp(classad::Ad& ad, Daemon daemon) const {
  // STARTD_JOB_ATTRS can copy any of these from a job.
  for (const char* secret :
       {"Capability", "ChildClaimIds", "ClaimId", "ClaimIdList", "ClaimIds", "TransferKey"}) {
    ad.erase(secret);
  }
  ad.set("MyAddress", address(daemon));
  ad.set(daemon == Daemon::master ? "MasterIpAddr" : "StartdIpAddr", address(daemon));
  ad.set("CondorVersion", condor_version());
  ad.set("DaemonStartTime", start_time_);
}

std::optional<SlotAdvert> Publisher::slot(const std::string& name) const {
  std::optional<SlotAdvert> advert = source_.slot_advert(name);
  if (!advert) return std::nullopt;
  stamp(advert->ad, Daemon::startd);
  for (classad::Ad* ad : {&advert->ad, &advert->private_extras}) {
    ad->set("MyType", "Machine");
    ad->set("Name", name);
  }
  advert->private_extras.set("MyAddress", address(Daemon::startd));
  if (advert->claim) advert->private_extras.set("ClaimId", advert->claim->secret_text());
  return advert;
}

std::optional<classad::Ad> Publisher::daemon_ad(Daemon daemon) const {
  std::optional<classad::Ad> ad = daemon == Daemon::master ? source_.master_ad() : source_.startd_ad();
  if (!ad) return std::nullopt;
  stamp(*ad, daemon);
  ad->set("MyType", daemon == Daemon::master ? "DaemonMaster" : "StartD");
  return ad;
}

}  // namespace startd::pool
