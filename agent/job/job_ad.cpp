#include "agent/job/job_ad.h"

#include <algorithm>
#include <array>

#include "agent/job/names.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

std::string stream_file(const classad::Ad& job, std::string_view attribute) {
  std::string name = job.string(attribute).value_or("");
  return name == kNullFile ? "" : name;
}

}  // namespace

bool is_secret_attribute(std::string_view name) {
  constexpr std::array<std::string_view, 8> kSecrets = {"Capability",   "ChildClaimIds", "ClaimId",
                                                        "ClaimIdList",  "ClaimIds",      "PairedClaimId",
                                                        "SplitClaimId", "TransferKey"};
  return starts_with_nocase(name, "_condor_priv") ||
         std::any_of(kSecrets.begin(), kSecrets.end(),
                     [&](auto secret) { return equals_nocase(name, secret); });
}

bool transfers_files(const classad::Ad& job, std::string_view filesystem_domain) {
  const std::string wish = job.string("ShouldTransferFiles").value_or("IF_NEEDED");
  if (equals_nocase(wish, "YES")) return true;
  if (equals_nocase(wish, "NO")) return false;
  const std::optional<std::string> domain = job.string("FileSystemDomain");
  return !domain || !equals_nocase(*domain, filesystem_domain);
}

Result<Environment> job_environment(const classad::Ad& job) {
  if (const auto text = job.string("Environment")) return split_new_environment(*text);
  const std::string delimiter = job.string("EnvDelim").value_or("");
  return split_old_environment(job.string("Env").value_or(""), delimiter.empty() ? ';' : delimiter[0]);
}

classad::Ad without_secrets(const classad::Ad& ad) {
  std::vector<classad::Attribute> kept;
  kept.reserve(ad.size());
  for (const classad::Attribute& attribute : ad) {
    if (!is_secret_attribute(attribute.name)) kept.push_back(attribute);
  }
  return classad::Ad(std::move(kept));
}

StreamNames streamed_names(const classad::Ad& job, const JobSite& site) {
  const auto name_of = [&](std::string_view attribute, std::string_view flag) {
    return site.transfers_files && job.boolean(flag).value_or(false) ? stream_file(job, attribute) : "";
  };
  return {name_of("In", "StreamIn"), name_of("Out", "StreamOut"), name_of("Err", "StreamErr")};
}

StreamNames stream_names(const classad::Ad& job, const JobSite& site) {
  const auto name_of = [&](std::string_view attribute, std::string_view flag) {
    return site.transfers_files && job.boolean(flag).value_or(false) ? "" : stream_file(job, attribute);
  };
  StreamNames names{name_of("In", "StreamIn"), name_of("Out", "StreamOut"), name_of("Err", "StreamErr")};
  if (!site.transfers_files) return names;

  // condor_submit leaves StreamOut out for `transfer_output = false`; the file then keeps its name.
  const auto local = [&](const std::string& name, std::string_view flag, std::string_view standard) {
    return std::string(!name.empty() && job.contains(flag) ? standard : base_name(name));
  };
  return {std::string(base_name(names.input)), local(names.output, "StreamOut", kStdoutFile),
          local(names.error, "StreamErr", names.error == names.output ? kStdoutFile : kStderrFile)};
}

classad::Ad visible_job_ad(const classad::Ad& job, const JobSite& site) {
  classad::Ad ad = without_secrets(job);
  const auto keep_as = [&](std::string_view original, std::string_view name) {
    if (const classad::Expr* value = job.find(name)) ad.set(original, *value);
  };
  keep_as("OrigCmd", "Cmd");
  keep_as("OrigIwd", "Iwd");
  if (!site.transfers_files) return ad;

  ad.set("Iwd", site.sandbox);
  ad.erase("SpooledOutputFiles");
  const StreamNames streams = stream_names(job, site);
  if (streams.output == kStdoutFile) {
    keep_as("OriginalOut", "Out");
    ad.set("Out", streams.output);
  }
  if (streams.error == kStdoutFile || streams.error == kStderrFile) {
    keep_as("OriginalErr", "Err");
    ad.set("Err", streams.error);
  }
  return ad;
}

}  // namespace startd::job
