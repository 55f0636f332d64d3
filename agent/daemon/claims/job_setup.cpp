#include "agent/daemon/claims/job_setup.h"

#include "agent/daemon/pool_options.h"
#include "agent/job/features/wrapper.h"
#include "agent/node/environment.h"
#include "agent/pool/interfaces.h"

namespace startd::daemon {

job::AccountOptions account_options(const config::Settings& of_node, const slots::Allocation& slot) {
  const config::Settings& settings = of_node.for_jobs_of(slot.type_id);
  return {.uid_domain = settings.jobs.uid_domain,
          .trust_uid_domain = settings.jobs.trust_uid_domain,
          .trust_local_uid_domain = settings.jobs.trust_local_uid_domain,
          .allow_run_as_owner = settings.jobs.allow_run_as_owner,
          .slot_user = settings.slot_user(slot.slot_id, slot.dynamic_id)};
}

namespace {

job::TransferOptions options_without_plugins(const config::Settings& settings,
                                             const slots::Allocation& slot) {
  return {.allow_urls = settings.jobs.url_transfers,
          .plugins_take_data = settings.jobs.plugins_take_data,
          .plugin_time_limit = std::chrono::seconds(settings.jobs.plugin_lifetime),
          .private_network = settings.pool.private_network_name,
          .source = pool::source_of_connections(network_options(settings)),
          .has_wrapper = job::features::has_wrapper(settings.for_jobs_of(slot.type_id))};
}

}  // namespace

job::TransferOptions transfer_options(const Services& services, const slots::Allocation& slot) {
  static const Environment kInherited = node::inheritable_environment();
  job::TransferOptions options = options_without_plugins(services.node.settings, slot);
  options.plugins = services.plugins;
  options.plugin_environment = kInherited;
  return options;
}

job::TransferOptions output_options(const Services& services, const slots::Allocation& slot,
                                    const classad::Ad& job) {
  return job::may_send_to_urls(job) ? transfer_options(services, slot)
                                    : options_without_plugins(services.node.settings, slot);
}

}  // namespace startd::daemon
