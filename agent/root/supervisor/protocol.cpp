#include "agent/root/supervisor/protocol.h"

#include <algorithm>

#include "probes/base/text.h"

namespace startd::root {
namespace {

constexpr auto kRequestFields = [](auto& request, auto& field) {
  field("id", request.id);
  field("account", request.account);
  field("shared_account", request.shared_account);
  field("execute_folder", request.execute_folder);
  field("lease", request.lease_seconds);
  field("series", request.series);
  field("primary_group", request.primary_group);
  field("scratch_mount", request.scratch_mounts);
  field.nested("container_view", request.container_view, guard::kViewFields);
  field("uses_docker", request.uses_docker);
  field("promised_disk", request.promised_disk_bytes);
  field("has_credential", request.has_credential);
  field("disk_limit", request.disk.limit_bytes);
  field("disk_cap", request.disk.cap_bytes);
  field("disk_encrypted", request.disk.encrypted);
  field("disk_shown", request.disk.shown);
  field.group("adopt_pid", request.adoption, [](auto& adoption, auto& part) {
    part("adopt_pid", adoption.pid);
    part("adopt_parent", adoption.parent);
    part("adopt_uid", adoption.uid);
  });
};

}  // namespace

bool is_valid_job_id(std::string_view id) {
  const auto is_allowed = [](char c) {
    return is_letter(c) || is_digit(c) || c == '_' || c == '.' || c == '-';
  };
  return !id.empty() && id.size() <= kMaxJobIdLength && id[0] != '.' &&
         std::all_of(id.begin(), id.end(), is_allowed);
}

std::string socket_name(const std::string& id) { return id + ".sock"; }

Fields encode(const LaunchRequest& request) { return guard::write_message(request, kRequestFields); }

Result<LaunchRequest> decode_request(const Fields& fields) {
  return guard::read_message<LaunchRequest>(fields, kRequestFields);
}

}  // namespace startd::root
