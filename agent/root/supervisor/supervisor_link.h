// The daemon's end of one job's supervisor. Nothing here blocks.
//
// Commands are queued and carried out in order, so they may follow create() at once. Watch fd() for
// reading, and for writing while wants_write(); then call pump(). A command that does not suit the job's
// phase is ignored. Dropping the link leaves the job running until its lease is over.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/guard/job_spec.h"
#include "agent/guard/job_status.h"
#include "probes/base/channel.h"

namespace startd::root {

// A paused child of an `agent run` that is not root. It gets no sandbox and no worker, start_job() uses
// only the spec's guard (the client installs the affinity filter), and it is ended if its parent dies.
struct Adoption {
  pid_t pid = 0;
  pid_t parent = 0;
  uid_t uid = 0;
};

struct LaunchRequest {
  // 1 to 48 of A-Z a-z 0-9 _ . - and no leading dot. Use a new one each time: cleaning up takes a while.
  std::string id;
  std::string account;
  bool shared_account = false;  // jobs of other owners run under it too
  std::string execute_folder;
  int lease_seconds = 2400;  // how long the job goes on while no daemon is connected
  // Jobs with the same series, if it is not empty, have one owner and may follow each other in one
  // supervisor.
  std::string series;
  std::optional<Adoption> adoption;
  std::string primary_group;                // one of the account's groups; empty for its own
  std::vector<std::string> scratch_mounts;  // of those in the launcher's policy
  std::optional<guard::ContainerView> container_view;
  bool uses_docker = false;
  std::int64_t promised_disk_bytes = 0;  // that the jobs in this EXECUTE folder have yet to fill
  bool has_credential = false;           // it is to be hidden from other jobs of the account
  guard::DiskTerms disk;
};

enum class HelperKind {
  plain,
  guest,  // started only while the job runs, in its cgroup and namespaces; its account has a login shell
  last,   // started once for each job: a daemon that asks again gets a plain success when that one has ended
};

std::string sandbox_path(const std::string& jobs_folder, const std::string& execute_folder,
                         const std::string& id);
// The ids of all supervisors, dead ones that are not yet swept included.
std::vector<std::string> list_supervisors(const std::string& jobs_folder);
// For Launcher::handle(). Send it when a link breaks: that supervisor may not be the keeper's child.
ChannelMessage sweep_request();

class SupervisorLink {
 public:
  // The link, and the message that must reach Launcher::handle().
  static Result<std::pair<SupervisorLink, ChannelMessage>> create(const LaunchRequest& request);
  // Fails if the supervisor is gone. Its status follows at once. Replaces any earlier link.
  static Result<SupervisorLink> reconnect(const std::string& jobs_folder, const std::string& id);

  int fd() const { return channel_.fd(); }
  bool wants_write() const { return channel_.has_unsent(); }
  // True if a status arrived. Fails once the link is closed, which after finish() means that all is
  // cleaned up. Its last status is delivered by an earlier call.
  Result<bool> pump();
  const guard::JobStatus& status() const { return status_; }
  // status() reflects every command that carries no socket: after set_cpus(), the job has left its old CPUs.
  bool caught_up() const { return status_.phase != guard::Phase::preparing && acknowledged_ == sent_; }

  // A command that it does not obey is never sent. After reconnect(), only those of 0.1.0 count
  // until its first status.
  bool obeys(std::string_view command) const;

  // Ends any earlier worker first. While the job is not running, a guard holds the worker to its CPUs and
  // limits.
  void start_worker(Fd socket, const std::optional<guard::Guard>& guard = std::nullopt);
  // One more worker, which ends after one task or with the job's processes.
  void start_helper(Fd socket, HelperKind kind);
  // For a worker that has the other end: see cache_clerk.h. The socket closes if the job may not use the
  // cache.
  void serve_cache(Fd socket, const std::string& owner);
  // For the next start_job(), whose spec must name no file for it. `number` is 0, 1 or 2.
  void lend_stream(int number, Fd stream);
  void start_job(const guard::JobSpec& spec);
  // To the job's main process.
  void signal(int number);
  void suspend();
  void resume();
  // Ends all the job's processes.
  void kill();
  // Also moves a job that is not movable, for when its CPUs went offline.
  void set_cpus(const guard::CpuAssignment& cpus);
  // The supervisor holds these open in place of any earlier ones, and never uses them.
  void keep(std::vector<Fd> fds);
  // What it kept for an earlier daemon. That comes with the first status after reconnect().
  std::vector<Fd> take_kept() { return std::exchange(kept_, {}); }
  // The same for one descriptor that is replaced apart from those.
  void keep_more(Fd fd);
  Fd take_more_kept() { return std::move(more_kept_); }
  // Asks for fresh usage. Unasked, a status comes only when something else in it changes.
  void sample();
  // Trims the cache until this much is free, and measures the sandbox. Its status then has that number.
  void survey_disk(std::int64_t number, std::int64_t keep_free_bytes);
  // Lets the call go on that the status's disk_wish stands for.
  void grant_disk(std::int64_t wish);
  // Nobody is told of a pause. It ends with this link.
  void set_paused(bool paused);
  // Ends job and worker, and empties the sandbox at once.
  void discard();
  // Over this Unix socket comes a TCP socket of the job's own network.
  void lend_socket(Fd over);
  // Ends job and worker, removes the sandbox and closes the link. Keep the link until !wants_write().
  void finish();

 private:
  explicit SupervisorLink(Fd socket) : channel_(std::move(socket)) {}
  void send(std::string_view command, Fields fields = {}, std::vector<Fd> fds = {});
  void hand(std::string_view command, Fields fields, Fd fd);

  Channel channel_;
  guard::JobStatus status_;
  std::vector<Fd> kept_;
  Fd more_kept_;
  std::vector<std::string> later_commands_;
  std::int64_t sent_ = 0;
  std::int64_t acknowledged_ = 0;
};

}  // namespace startd::root
