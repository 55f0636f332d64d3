// Why a job cannot go on, in the numbers of HTCondor's condor_holdcodes.h.
#pragma once

#include <string>

namespace startd::job {

namespace hold_code {
inline constexpr int kCorruptedCredential = 4;
inline constexpr int kFailedToCreateProcess = 6;
inline constexpr int kUnableToOpenOutput = 7;
inline constexpr int kUnableToOpenInput = 8;
inline constexpr int kUnableToOpenOutputStream = 9;
inline constexpr int kUnableToOpenInputStream = 10;
// On the wire these two name the side that failed. The shadow turns them into "output" and "input".
inline constexpr int kReceiverFailed = 12;
inline constexpr int kSenderFailed = 13;
inline constexpr int kPrepareHookFailed = 19;
inline constexpr int kMissedDeferralTime = 20;
inline constexpr int kOutputTooLarge = 33;
inline constexpr int kFailedToCheckpoint = 36;
inline constexpr int kPreScriptFailed = 43;
inline constexpr int kPostScriptFailed = 44;
inline constexpr int kCannotSwitchPrimaryGroup = 49;
inline constexpr int kOutOfDiskSubcode = 104;
}  // namespace hold_code

// What call 284 carries. With the code 0, the job goes back to idle.
struct Hold {
  int code = 0;
  int subcode = 0;  // an errno, or a plugin's wait status
  std::string reason;
  bool operator==(const Hold&) const = default;
};

}  // namespace startd::job
