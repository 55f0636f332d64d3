// Whether a job has to go so that the others on its file system can write. Pure.
//
// A job is promised its request_disk, and the same share of the inodes. It may take more until the free room
// is less than the others have yet to fill. Few jobs fill a large promise, so only its next few GiB count.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "agent/guard/disk_terms.h"
#include "agent/job/blame.h"

namespace startd::job {

struct DiskReading {
  bool is_full() const;

  guard::Room free;
  guard::Room size;  // without inodes if the file system has no fixed number
  std::int64_t cache_bytes = 0;
};

struct DiskUser {
  enum class Stage {
    growing,
    finishing,  // its room comes back once its output is sent
    leaving,    // its sandbox is being removed
  };

  std::int64_t promised_bytes = 0;
  guard::Room taken;  // when it was last measured
  Stage stage = Stage::growing;
  bool is_measured = true;        // if not, it may have taken all that is not accounted for
  std::int64_t shared_bytes = 0;  // part of its promise that it has filled without taking room
  std::int64_t wished_bytes = 0;  // that it waits to take in one call
};

struct DiskState {
  DiskReading reading;
  std::vector<DiskUser> users;
  guard::Room denied;  // what jobs had when they failed for lack of room, and will want again
};

// The last time that all sandboxes were measured.
struct DiskSurvey {
  guard::Room free;
  double age = 0;
  bool had_same_jobs = false;
  double duration = 0;
};

// Whatever their sandboxes hold, no job has a neighbour that could run short, or needs the cache's room.
bool is_roomy(const DiskState& disk);
// Whether the free room differs by more than the noise of a disk at rest.
bool has_moved(const guard::Room& earlier, const guard::Room& free);
double seconds_to_next_reading(const DiskState& disk, double seconds_at_rest);
bool survey_is_due(const DiskState& disk, const std::optional<DiskSurvey>& last);
// Whether the disk, which had `earlier` free that long ago, could be full before a survey is over.
bool fills_too_fast(const DiskState& disk, const guard::Room& earlier, double seconds,
                    double last_survey_duration);
// What is wished for, or promised and not yet filled, and twice the margin.
std::int64_t bytes_to_keep_free(const DiskState& disk);
bool is_past_promise(const DiskUser& user, const DiskReading& reading);

// As it would be once the wishes are granted. Less than nothing may be free.
DiskState with_wishes_granted(DiskState disk);

enum class WishAnswer { wait, survey, grant };
// For that of one user. `just_granted`: bytes that the reading may not show yet.
WishAnswer answer_to_wish(DiskState disk, std::size_t user, std::int64_t just_granted, bool is_surveyed);

struct DiskCulprit {
  std::size_t user = 0;
  Hold hold;
};

// After a survey: the job that is furthest over, if room runs out, and holding jobs cures that.
std::optional<DiskCulprit> find_culprit(const DiskState& disk);
// For a job that has failed while the disk was full.
Verdict blame_for_full_disk(const DiskUser& user, const DiskReading& reading);

}  // namespace startd::job
