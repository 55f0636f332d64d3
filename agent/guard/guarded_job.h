// One run of a job under the guard: starts it confined, moves and measures it, and ends all of it.
//
// The owning process is a subreaper that has no children but this job and one spared helper. Its loop waits
// on watched() until deadline(), reports each child that it reaps, and then calls advance(). Nothing blocks.
#pragma once

#include <poll.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agent/guard/call_listener.h"
#include "agent/guard/cgroup.h"
#include "agent/guard/cpu_aliases.h"
#include "agent/guard/cpu_view.h"
#include "agent/guard/environment.h"
#include "agent/guard/process.h"
#include "agent/guard/shortage.h"
#include "agent/guard/usage_meter.h"
#include "probes/base/channel.h"

namespace startd::guard {

struct StartFailure {
  StartStep step;
  Error error;
};

// Runs in the confined child and execs the job, with `variables` added to its environment. It leaves
// `report_socket` open.
using BecomeJob = std::function<StartFailure(const Environment& variables, int report_socket)>;

// Runs in a child outside the job's cgroup, which is null if there is none, and starts the job in a
// container. On `parent` it reports "launched" once it has the image, "listener" or "unfiltered" as any job
// does, "started" with the job's process and any reason for "no_logins", and "ended" with its wait status. It
// returns only after a failure, which may come at any time. Once the job has started, it is sent a socket for
// each usher.
using DriveJob =
    std::function<StartFailure(const Environment& variables, const Cgroup* cgroup, Channel& parent)>;

// From the child.
void report_failure(Channel& parent, const StartFailure& failure);
void cap_limits(const Guard& guard, const Cgroup* cgroup);

class GuardedJob {
 public:
  // What the next program of a job takes over with the processes that have outlived the last one.
  struct Legacy {
    Enforcement enforcement;
    std::string tag;
    std::optional<Cgroup> cgroup;
    std::vector<CallListener> listeners;
    bool has_elders = false;
    CpuTime reaped_cpu;
    CpuTime cpu;
  };

  // Keeps `status` up to date, apart from what concerns account and sandbox.
  GuardedJob(Guard guard, JobStatus& status);

  // The steps of a start, in this order. After a failure, call fail().
  Result<> make_cgroup(const CgroupBase& base, const std::string& tag);
  Result<> delegate_cgroup(uid_t user) { return cgroup_ ? cgroup_->delegate(user, guard_) : Result<>(); }
  // In place of these two.
  void inherit(Legacy legacy);
  void let_survive(const Survival& survival) { survival_ = survival; }
  // Needs a mount namespace. Mounts `view` if it is empty, and uses it from then on. A failure is only noted.
  void hide_other_cpus(std::optional<CpuView>& view, std::string_view cached_cpuinfo);
  bool wants_hidden_cpus() const { return guard_.pin && guard_.hide_other_cpus; }
  Result<pid_t> fork_paused(const BecomeJob& become);
  // In place of fork_paused().
  Result<pid_t> fork_driver(const DriveJob& drive);
  Result<> pin();
  // Before pin(): someone else's cgroup enforces the guard. We only measure, and answer affinity calls.
  void hand_over(bool hides_devices);
  // Without root, the affinity filter costs the job its setuid programs. Unless this is called, it gets none.
  void allow_disabling_setuid() { may_disable_setuid_ = true; }
  // Its large fallocate() calls then wait in listeners(), for the owner to answer. Those in a container
  // always do.
  void hold_allocations() { holds_allocations_ = true; }
  void let_go();

  // Instead of the three steps from fork_paused() on: a paused process that is not our child.
  Result<> adopt(pid_t pid, Fd pidfd);
  void fail(StartFailure failure);

  void set_cpus(const CpuAssignment& cpus);
  void signal(int number);
  void set_suspended(bool suspended);
  // Holds it still for a moment, without a change of its phase.
  void set_paused(bool paused);
  bool is_paused() const { return paused_; }
  void kill();
  void end_for(Overrun overrun);
  void sample();
  void spare(pid_t helper) { spared_ = helper; }
  // A further process, which counts as the job's and ends with it.
  Result<pid_t> fork_guest() const { return cgroup_ ? cgroup_->fork_guest({}) : fork_into(0); }
  pid_t main_pid() const { return contained_ && pid_ != 0 ? contained_->pid : pid_; }
  bool is_contained() const { return contained_.has_value(); }
  // Has a guest started in its container, which takes visitors there. Gives a socket to that.
  Result<Fd> call_usher();
  std::vector<pid_t> processes() const;
  std::span<CallListener> listeners() { return listeners_; }

  std::vector<pollfd> watched() const;
  double deadline() const { return deadline_; }
  void child_ended(const EndedChild& child);
  // True if more than the usage has changed.
  bool advance();

  // No process of it is left but survivors. Its cgroup is, and is the owner's to remove.
  bool over() const { return status_.phase == Phase::exited || status_.phase == Phase::failed; }
  // Also when it is over. kill() ends survivors too.
  bool has_processes() const { return !over() || has_survivors_; }
  // Once it is over, in place of removing its cgroup. Nothing if it has no survivors.
  std::optional<Legacy> bequeath();
  const CpuAssignment& cpus() const { return guard_.cpus; }

 private:
  [[noreturn]] void run_child(Channel parent, const BecomeJob& become) const;
  void begin(pid_t pid);
  void read_start_reports();
  void take_report(ChannelMessage& report);
  void take_driver_report(ChannelMessage& report);
  int contained_wait_status();
  Environment more_variables(bool hides_devices) const;
  bool has_cpuset() const { return cgroup_ || handed_over_; }
  CpuSet translate(const CpuSet& named, const CpuSet& slot);
  void answer_calls();
  void bring_back_strays(const std::vector<pid_t>& threads);
  CpuSet wanted_cpus() const;
  Result<> apply_cpus();
  bool may_cross() const;
  std::optional<bool> memory_could_follow(std::vector<pid_t> members, std::int64_t used_bytes);
  void publish_portability();
  void migrate_memory();
  void migration_ended(int wait_status);
  CpuTime cpu_time() const;
  std::int64_t measure_memory(const std::vector<pid_t>& processes);
  void publish_usage();
  std::int64_t unsampled_peak();
  Overrun find_overrun() const;
  void look_at_task_table(double now);
  void look_for_shortage(double now);
  void freeze(bool frozen) const;
  bool kill_processes() const;
  static void become_elder();
  void choose_survivors(int wait_status);
  bool kill_all_but_survivors() const;
  bool awaits_runtime() const;
  void conclude();

  Guard guard_;
  JobStatus& status_;
  std::string tag_;
  std::optional<Cgroup> cgroup_;
  CpuView* view_ = nullptr;
  std::vector<CallListener> listeners_;  // also those of survivors
  CpuAliases aliases_;
  bool handed_over_ = false;
  bool may_disable_setuid_ = false;
  bool holds_allocations_ = false;
  std::optional<Channel> starting_;  // to the child, until it execs
  std::optional<StartFailure> failure_;
  // Of a job in a container. pid_ is then that of its driver.
  struct Contained {
    std::optional<Channel> driver;  // takes over from starting_
    bool is_launched = false;
    pid_t pid = 0;
    Fd process;
    std::optional<int> wait_status;
    double killed_at = 0;
    std::string no_logins;  // why, if no usher may be called
  };
  std::optional<Contained> contained_;
  Fd adopted_;
  pid_t pid_ = 0;  // until it has ended
  pid_t spared_ = 0;
  pid_t migration_ = 0;  // our child, but none of the job's processes
  std::optional<bool> can_migrate_;
  OneCallAtATime memory_looks_;
  std::optional<bool> memory_can_follow_ = true;  // as of the last sample; nothing if that look was late
  bool pins_again_ = false;                       // at the next sample
  bool suspend_once_started_ = false;
  std::optional<double> table_full_since_;
  bool paused_ = false;
  bool ending_ = false;
  double started_at_ = 0;
  double deadline_;
  double ending_pause_ = 0.001;

  Survival survival_;
  enum class Survivors { none, elders, all } survivors_ = Survivors::none;
  bool has_survivors_ = false;
  bool has_elders_ = false;
  std::optional<CpuTime> inherited_cpu_;

  UsageMeter meter_;
  std::optional<ShortageWitness> witness_;  // where no cgroup counts the job's memory
  CpuTime reaped_cpu_;
  std::int64_t largest_process_bytes_ = 0;
  std::int64_t most_cache_bytes_ = 0;
};

// Appends a note, unless it is there already.
void add_note(JobStatus& status, std::string note);

}  // namespace startd::guard
