#include "agent/root/supervisor/job_record.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/guard/cleanup.h"
#include "agent/root/container/docker.h"
#include "agent/root/supervisor/job_disk.h"
#include "agent/root/supervisor/protocol.h"
#include "agent/root/supervisor/sandbox.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/text.h"

namespace startd::root {
namespace {

constexpr std::int64_t kJobRecordVersion = 1;
constexpr std::string_view kRecordSuffix = ".job";

std::string record_name(const std::string& id) { return id + std::string(kRecordSuffix); }

struct DeadJob {
  std::string id;
  Fd lock;
  std::string execute_folder;
  std::uint32_t project = 0;
};

// Leaves out the exits, since the last may have been cut short.
Fields read_traces(const Fd& record) {
  const std::string bytes = read_all(record.get()).value_or("");
  const std::size_t exits = bytes.find("\nexit ");
  return Fields::decode(exits == std::string::npos ? bytes : bytes.substr(0, exits + 1)).value_or({});
}

std::vector<DeadJob> end_dead_jobs(int jobs_folder, const LaunchPolicy& policy,
                                   const guard::CgroupBase& base) {
  std::vector<DeadJob> dead;
  for (const std::string& id : recorded_jobs(jobs_folder)) {
    Result<Fd> record = open_at(jobs_folder, record_name(id), O_RDONLY | O_NOFOLLOW);
    struct stat info {};
    if (!record || flock(record->get(), LOCK_EX | LOCK_NB) != 0) continue;
    if (fstat(record->get(), &info) != 0 || info.st_nlink == 0) continue;  // it has just finished
    Fields cleanup = read_traces(*record);
    // With a damaged record, the job is most likely where a new one would be.
    if (!cleanup.has("version")) cleanup = guard::cleanup_record(base, tag_prefix(policy.jobs_folder) + id);
    if (const Result<> ended = guard::clean_up_job(cleanup); !ended) {
      log::warning("cannot clean up after job {}: {}", id, ended.error().message);
      continue;
    }
    if (cleanup.flag("docker"))
      remove_docker_container(policy.containers.engine, tag_prefix(policy.jobs_folder) + id);
    dead.push_back({id, *std::move(record), cleanup.text("execute_folder"),
                    static_cast<std::uint32_t>(cleanup.integer("project").value_or(0))});
  }
  return dead;
}

void report_failure(const Result<>& removed) {
  if (!removed) log::warning("cannot remove a sandbox: {}", removed.error().message);
}

}  // namespace

Result<Fd> create_job_record(int jobs_folder, const std::string& id, Fields content) {
  // A sweep must never find it unlocked.
  const std::string draft = ".draft";
  unlinkat(jobs_folder, draft.c_str(), 0);
  Fd record = TRY(open_at(jobs_folder, draft, O_WRONLY | O_APPEND | O_CREAT | O_EXCL, 0600));
  Result<> made = write_all(record.get(), content.add_integer("version", kJobRecordVersion).encode());
  if (made && (flock(record.get(), LOCK_EX) != 0 ||
               linkat(jobs_folder, draft.c_str(), jobs_folder, record_name(id).c_str(), 0) != 0)) {
    made = errno == EEXIST ? Error{"its id is in use", EEXIST} : fail_errno("cannot create its record");
  }
  unlinkat(jobs_folder, draft.c_str(), 0);
  TRY(in_context("job " + id, made));
  return record;
}

void remove_job_record(int jobs_folder, const std::string& id) {
  unlinkat(jobs_folder, socket_name(id).c_str(), 0);
  unlinkat(jobs_folder, record_name(id).c_str(), 0);
}

bool has_job_record(int jobs_folder, const std::string& id) {
  return faccessat(jobs_folder, record_name(id).c_str(), F_OK, 0) == 0 || errno != ENOENT;
}

std::vector<std::string> recorded_jobs(int jobs_folder) {
  std::vector<std::string> ids;
  for (const std::string& name : list_folder_at(jobs_folder, ".").value_or({})) {
    if (name.ends_with(kRecordSuffix)) ids.push_back(name.substr(0, name.size() - kRecordSuffix.size()));
  }
  return ids;
}

std::string recorded_execute_folder(int jobs_folder, const std::string& id) {
  const Result<Fd> record = open_at(jobs_folder, record_name(id), O_RDONLY | O_NOFOLLOW);
  return record ? read_traces(*record).text("execute_folder") : "";
}

std::string recorded_credential_account(int jobs_folder, const std::string& id) {
  const Result<Fd> record = open_at(jobs_folder, record_name(id), O_RDONLY | O_NOFOLLOW);
  return record ? read_traces(*record).text("credential_account") : "";
}

void sweep_dead_jobs(int jobs_folder, const LaunchPolicy& policy, const guard::CgroupBase& base) {
  const std::string prefix = sandbox_name(tag_prefix(policy.jobs_folder));
  // All processes go first: their CPUs are wanted, while a large sandbox takes long.
  for (const DeadJob& job : end_dead_jobs(jobs_folder, policy, base)) {
    report_failure(remove_sandbox(job.execute_folder, prefix + job.id, job.project));
    remove_job_record(jobs_folder, job.id);
  }
  // A record is made before its sandbox and removed after it. If all are gone with RUN, their jobs may
  // finish.
  if (access(policy.jobs_folder.c_str(), F_OK) != 0) return;
  for (const std::string& folder : policy.execute_folders) {
    for (const std::string& name : list_folder(folder).value_or({})) {
      if (!name.starts_with(prefix)) continue;
      if (has_job_record(jobs_folder, name.substr(prefix.size()))) continue;
      (void)guard::clean_up_job(
          guard::cleanup_record(base, tag_prefix(policy.jobs_folder) + name.substr(prefix.size())));
      report_failure(remove_sandbox(folder, name, 0));
    }
  }
}

}  // namespace startd::root
