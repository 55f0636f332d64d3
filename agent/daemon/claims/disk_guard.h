// Keeps pool jobs from taking the room that others were promised. agent/job/disk_room.h decides.
//
// It reads the free room of their file systems, the more often the less there is. Only when that may be short
// does it have the supervisors measure their sandboxes. A job that would take much at once waits for its
// grant.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "agent/daemon/claims/supervision.h"
#include "agent/job/disk_room.h"
#include "agent/loop/background.h"

namespace startd::daemon {

class DiskGuard {
 public:
  struct Job {
    std::string folder;  // its EXECUTE
    std::int64_t promised_bytes = 0;
    Supervision* supervision = nullptr;
    std::function<bool()> has_ended;
    std::function<void(job::Hold)> hold;  // may destroy the job's Watch
  };

  class Watch;

  explicit DiskGuard(Services& services);

 private:
  using Time = loop::Clock::time_point;
  using Device = std::uint64_t;
  using Readings = std::map<std::string, std::pair<Device, job::DiskReading>>;  // by folder

  struct Grant {
    guard::DiskWish wish;
    std::int64_t free_once_taken = 0;
    Time given_at;
  };

  struct Entry {
    job::DiskUser user() const;
    // Empty unless the job waits for our answer.
    guard::DiskWish wish() const;

    Job job;  // without a supervision once it has left
    std::string supervisor;
    guard::Room taken_at_last;
    std::int64_t survey = 0;  // the last that it was there for
    bool owes_survey = false;
    std::int64_t wish_seen = 0;  // the numbers of the last wishes that a reading and a survey have counted
    std::int64_t wish_surveyed = 0;
    Grant grant;  // the last: a job that asks again has mostly taken the one before
    bool is_paused = false;
    bool is_discarded = false;
    bool was_denied = false;  // it has failed on a disk that others had filled
  };

  struct Volume {
    struct Survey {
      std::int64_t number = 0;
      Time began;
      job::DiskReading reading;  // from before, so that what a job writes meanwhile does not count twice
      guard::Room denied;
      double duration = 0;  // until it is over, that of the one before
      bool is_over = false;
      bool is_complete = false;
    };

    bool is_surveyed() const { return survey && !survey->is_over; }

    job::DiskReading reading;
    Time read_at;
    guard::Room free_at_rest;
    Time at_rest_since;
    guard::Room denied;  // until the next survey
    std::optional<Time> full_at;
    std::optional<Survey> survey;
  };

  std::vector<Entry*> entries_on(Device device);
  static job::DiskState state_of(const job::DiskReading& reading, const std::vector<Entry*>& entries,
                                 const guard::Room& denied);
  Volume* volume_of(const Entry& entry);
  void forget_the_gone();
  void plan_reading();
  void read();
  void on_reading(Device device, const job::DiskReading& reading);
  // True if they need a survey first.
  bool answer_wishes(const std::vector<Entry*>& entries, const job::DiskState& state);
  void begin_survey(Volume& volume, const std::vector<Entry*>& entries, const job::DiskState& state);
  void follow_survey(Device device);

  Services& services_;
  std::list<Entry> entries_;
  std::map<std::string, Device> devices_;
  std::map<Device, Volume> volumes_;
  std::map<std::string, guard::Room> denied_;  // by folder, until the next reading
  Time asked_at_;
  bool is_reading_ = false;
  std::optional<Time> due_;
  loop::Timer timer_;
  loop::Background question_;
  loop::Soon follow_surveys_;
};

// One job, for as long as this lives. Its Supervision lives longer.
class DiskGuard::Watch {
 public:
  Watch(DiskGuard& guard, Job job);
  ~Watch();
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  void on_status();
  // Nothing unless the job has failed, and the disk was full then or shortly before.
  std::optional<job::Verdict> blame_for(const guard::JobStatus& ended);

 private:
  DiskGuard& guard_;
  std::list<Entry>::iterator entry_;
  Time began_ = loop::Clock::now();
};

}  // namespace startd::daemon
