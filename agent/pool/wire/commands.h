// HTCondor's command numbers (condor_includes/condor_commands.h), under its names.
#pragma once

namespace startd::wire::command {

inline constexpr int kUpdateStartdAd = 0;
inline constexpr int kUpdateMasterAd = 2;
inline constexpr int kQueryStartdAds = 5;
inline constexpr int kQueryScheddAds = 6;
inline constexpr int kInvalidateStartdAds = 13;
inline constexpr int kInvalidateMasterAds = 15;
inline constexpr int kQueryMultipleAds = 53;
inline constexpr int kCcbRegister = 67;
inline constexpr int kCcbRequest = 68;
inline constexpr int kCcbReverseConnect = 69;
inline constexpr int kSharedPortConnect = 75;

inline constexpr int kContinueClaim = 401;
inline constexpr int kSuspendClaim = 402;
inline constexpr int kDeactivateClaim = 403;
inline constexpr int kDeactivateClaimForcibly = 404;
inline constexpr int kDeactivateClaimJobDone = 413;
inline constexpr int kGetHistory = 429;
inline constexpr int kMatchInfo = 440;
inline constexpr int kAlive = 441;
inline constexpr int kRequestClaim = 442;
inline constexpr int kReleaseClaim = 443;
inline constexpr int kQueryJobAds = 516;
inline constexpr int kActivateClaim = 444;
inline constexpr int kVacateAllClaims = 447;
inline constexpr int kDaemonsOffFlex = 452;
inline constexpr int kRestart = 453;
inline constexpr int kDaemonsOff = 454;
inline constexpr int kDaemonsOn = 455;
inline constexpr int kMasterOff = 456;
inline constexpr int kConfigVal = 457;
inline constexpr int kDaemonsOffFast = 461;
inline constexpr int kMasterOffFast = 462;
inline constexpr int kVacateClaim = 465;
inline constexpr int kDaemonOff = 467;
inline constexpr int kDaemonOffFast = 468;
inline constexpr int kDaemonOn = 469;
inline constexpr int kVacateAllFast = 474;
inline constexpr int kVacateClaimFast = 475;
inline constexpr int kDaemonOffPeaceful = 483;
inline constexpr int kDaemonsOffPeaceful = 484;
inline constexpr int kRestartPeaceful = 485;
inline constexpr int kDrainJobs = 512;
inline constexpr int kCancelDrainJobs = 513;
inline constexpr int kCoalesceSlots = 522;
inline constexpr int kDirectAttach = 531;
inline constexpr int kDeactivateClaimFinalTransfer = 561;
inline constexpr int kAuthenticatedClassAdCommand = 1000;
inline constexpr int kClassAdCommand = 1200;
inline constexpr int kCreateJobOwnerSecSession = 1501;
inline constexpr int kStartSshd = 1502;
inline constexpr int kStarterPeek = 1503;

inline constexpr int kDcConfigPersist = 60002;
inline constexpr int kDcConfigRuntime = 60003;
inline constexpr int kDcReconfig = 60004;
inline constexpr int kDcOffGraceful = 60005;
inline constexpr int kDcOffFast = 60006;
inline constexpr int kDcConfigVal = 60007;
inline constexpr int kDcAuthenticate = 60010;
inline constexpr int kDcNop = 60011;
inline constexpr int kDcReconfigFull = 60012;
inline constexpr int kDcFetchLog = 60013;
inline constexpr int kDcInvalidateKey = 60014;
inline constexpr int kDcOffPeaceful = 60015;
inline constexpr int kDcSetPeacefulShutdown = 60016;
inline constexpr int kDcNopRead = 60020;
inline constexpr int kDcNopWrite = 60021;
inline constexpr int kDcNopNegotiator = 60022;
inline constexpr int kDcNopAdministrator = 60023;
inline constexpr int kDcNopOwner = 60024;
inline constexpr int kDcNopDaemon = 60026;
inline constexpr int kDcNopAdvertiseStartd = 60027;
inline constexpr int kDcSecQuery = 60040;
inline constexpr int kDcSetForceShutdown = 60041;
inline constexpr int kDcOffForce = 60042;
inline constexpr int kDcStartTokenRequest = 60047;
inline constexpr int kDcFinishTokenRequest = 60048;

}  // namespace startd::wire::command
