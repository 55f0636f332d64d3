#include "agent/job/transfer/worker.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "agent/job/names.h"
#include "agent/job/running/errand.h"
#include "agent/job/transfer/checkpoint_manifest.h"
#include "agent/job/transfer/common_files.h"
#include "agent/job/transfer/input_cache.h"
#include "agent/job/transfer/manifest.h"
#include "agent/job/transfer/manifest_folder.h"
#include "agent/job/transfer/receive_input.h"
#include "agent/job/transfer/send_output.h"
#include "probes/base/channel.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

using MaybeFailure = std::optional<TransferFailure>;

Result<wire::BlockingStream> connect_to_shadow(const WorkerTask& task, int command) {
  const wire::Address address = TRY(wire::Address::parse(task.peer.address));
  const wire::StreamOptions options{.timeout = task.options.timeout,
                                    .private_network = task.options.private_network,
                                    .source = task.options.source};
  wire::BlockingStream stream =
      TRY(wire::BlockingStream::connect(address, command, task.peer.session, options));
  TRY(stream.send(wire::MessageWriter().string(task.peer.key)));
  return stream;
}

Result<> write_ad(const TransferContext& context, std::string_view name, std::string_view text) {
  if (context.task.kind != WorkerTask::Kind::input) return context.sandbox.replace_file(name, text);
  // Nothing reads it yet.
  const Fd file = TRY(context.sandbox.create_file(name));
  fchmod(file.get(), 0644);
  const Result<> written = write_all(file.get(), text);
  return written ? written : system_error(written.error().code, name);
}

Result<> write_ads(const TransferContext& context) {
  TRY(write_ad(context, kJobAdFile, context.task.job_ad_text));
  if (!context.task.chirp_config.empty())
    TRY(write_all(TRY(context.sandbox.create_file(kChirpFile)).get(), context.task.chirp_config));
  return write_ad(context, kMachineAdFile, context.task.machine_ad_text);
}

// As in HTCondor, the job does not fail for it.
void add_to_manifest_folder(const TransferContext& context, std::string_view name, WorkerReport& report) {
  const std::string folder = manifest_folder(context.task.job);
  if (folder.empty()) return;
  if (const Result<> listed = list_sandbox(context.sandbox, folder, name); !listed)
    report.notes.push_back("cannot write the job's manifest: " + listed.error().message);
}

Result<MaybeFailure> prepare_sandbox(const TransferContext& context, WorkerReport& report) {
  const WorkerTask& task = context.task;
  std::optional<wire::BlockingStream> stream;
  if (task.kind == WorkerTask::Kind::input && task.site.transfers_files) {
    stream = TRY(connect_to_shadow(task, transfer::kUploadCommand));
    report.connected = true;
  }
  // The shadow is busy forking meanwhile.
  if (const Result<> written = write_ads(context); !written)
    return input_failure(context, written.error(), std::ssize(task.job_ad_text));
  if (!stream) return std::nullopt;

  if (MaybeFailure failure = TRY(receive_input(*stream, context))) return failure;
  if (task.job.contains("CheckpointDestination")) {
    if (const Result<> whole = verify_checkpoint(context.sandbox); !whole)
      return TransferFailure{.hold = {0, 0, "its checkpoint is damaged: " + whole.error().message}};
  }
  add_to_manifest_folder(context, "in", report);
  if (task.job.string("TransferOutput")) return std::nullopt;
  const Result<Manifest> manifest = Manifest::take(context.sandbox);
  if (!manifest) return input_failure(context, manifest.error(), 0);
  report.manifest = manifest->encode();
  return std::nullopt;
}

Result<MaybeFailure> stage_common_files(const TransferContext& context, WorkerReport& report) {
  if (const Result<> written = write_ads(context); !written)
    return input_failure(context, written.error(), 0);
  const std::set<std::string> before = paths_in(context.sandbox);
  wire::BlockingStream stream = TRY(connect_to_shadow(context.task, transfer::kUploadCommand));
  if (MaybeFailure failure = TRY(receive_input(stream, context))) return failure;
  const Result<> packed =
      pack_common_files(context.sandbox, before, CredentialNames::of(context.task.job), report);
  return packed ? MaybeFailure() : input_failure(context, packed.error(), 0);
}

MaybeFailure map_common_files(const TransferContext& context, const std::vector<Fd>& pack) {
  const Result<> copied =
      unpack_common_files(context.sandbox, pack.empty() ? -1 : pack[0].get(), context.task.manifest);
  return copied ? MaybeFailure() : input_failure(context, copied.error(), 0);
}

// As in HTCondor, the job goes back to idle: it never ran.
MaybeFailure wrapper_failure(const Sandbox& sandbox) {
  const Result<Fd> file = sandbox.open_file(kWrapperFailureFile);
  if (!file) return std::nullopt;
  std::array<char, 1024> text;
  const ssize_t size = std::max<ssize_t>(read(file->get(), text.data(), text.size()), 0);
  const std::string lines = join(split(std::string_view(text.data(), size), "\r\n"), " ");
  return TransferFailure{.hold = {0, 0, "The job wrapper failed to execute the job: " + printable(lines)}};
}

// Renames the job's core file to core.<cluster>.<process>, and gives that name. Empty if there is none.
std::string name_core_file(const TransferContext& context) {
  const WorkerTask& task = context.task;
  if (task.end.cause != JobEnd::Cause::exited || !task.end.dumped_core()) return "";
  Fd iwd;
  if (!task.site.transfers_files) {
    iwd = open_at(AT_FDCWD, task.job.string("Iwd").value_or(""), O_PATH | O_DIRECTORY).value_or(Fd());
  }
  const int folder = task.site.transfers_files ? context.sandbox.fd() : iwd.get();
  const auto is_file = [&](const std::string& name) {
    struct stat status {};
    return fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode);
  };
  std::string name = fmt::format("core.{}.{}", task.job.integer("ClusterId").value_or(0),
                                 task.job.integer("ProcId").value_or(0));
  for (const std::string& found : {fmt::format("core.{}", task.end.pid), std::string("core")}) {
    if (is_file(found) && renameat(folder, found.c_str(), folder, name.c_str()) == 0) break;
  }
  return is_file(name) ? name : "";
}

// What condor_transfer_data will find in the spool.
std::string spooled_names(const std::vector<OutputFile>& files) {
  std::vector<std::string> names;
  for (const OutputFile& file : files) {
    const bool is_stream = file.name == kStdoutFile || file.name == kStderrFile;
    if (file.url.empty() && !is_stream && base_name(file.name) == file.name) names.push_back(file.name);
  }
  return join(names, ",");
}

// The shadow replaces the last checkpoint in the spool only once it has all of this one.
Result<MaybeFailure> send_checkpoint(const TransferContext& context, WorkerReport& report) {
  const WorkerTask& task = context.task;
  OutputFiles output = find_output_files(context.sandbox, task, "");
  report.notes = output.notes;
  const auto cannot_read = [](const Error& why) {
    return TransferFailure{.hold = {hold_code::kSenderFailed, why.code, "cannot read " + why.message}};
  };
  if (output.problem) return cannot_read(*output.problem);
  std::string manifest;
  if (task.job.contains("CheckpointDestination")) {
    Result<OutputFile> file =
        write_checkpoint_manifest(context.sandbox, output.files, task.end.checkpoint_number);
    if (!file) return cannot_read(file.error());
    manifest = file->name;
    output.files.push_back(*std::move(file));
  }
  Result<wire::BlockingStream> stream = connect_to_shadow(task, transfer::kDownloadCommand);
  report.connected = static_cast<bool>(stream);
  Result<MaybeFailure> sent = stream ? send_output(*stream, output, context) : stream.error();
  if (!manifest.empty()) (void)context.sandbox.remove_file(manifest);
  return sent;
}

Result<MaybeFailure> return_output(const TransferContext& context, WorkerReport& report) {
  const WorkerTask& task = context.task;
  if (task.end.cause == JobEnd::Cause::checkpointed) return send_checkpoint(context, report);
  if (task.options.has_wrapper) {
    if (MaybeFailure failure = wrapper_failure(context.sandbox)) return failure;
  }
  const std::string core_file = name_core_file(context);
  if (!core_file.empty()) report.update.set("JobCoreDumped", true);
  if (!transfers_output(task.job, task.site, task.end)) return std::nullopt;

  add_to_manifest_folder(context, "out", report);
  const OutputFiles output = find_output_files(context.sandbox, task, core_file);
  report.notes.insert(report.notes.end(), output.notes.begin(), output.notes.end());
  if (!output.files.empty() || output.problem) {
    wire::BlockingStream stream = TRY(connect_to_shadow(task, transfer::kDownloadCommand));
    report.connected = true;
    if (MaybeFailure failure = TRY(send_output(stream, output, context))) return failure;
  }
  // The list becomes part of the job's ad. Without it, condor_transfer_data goes by what the spool holds.
  if (std::string names = spooled_names(output.files); names.size() <= wire::kMaxJobAdBytes / 4)
    report.update.set("SpooledOutputFiles", std::move(names));
  return std::nullopt;
}

MaybeFailure perform(ChannelMessage& request, ProgressMeter& progress, int cancel_fd, WorkerReport& report) {
  const Result<WorkerTask> task = WorkerTask::from_fields(request.fields);
  if (!task) {
    return TransferFailure{.hold = {0, EPROTO, "the worker cannot read its task: " + task.error().message}};
  }
  const bool is_output = task->kind == WorkerTask::Kind::output;
  const Result<Sandbox> sandbox = Sandbox::enter(task->site.sandbox, is_output);
  if (!sandbox) {
    // Once the job has started, it may have done anything to its own folder.
    const auto& [message, code] = sandbox.error();
    if (is_output || task->kind == WorkerTask::Kind::refresh_ads)
      return TransferFailure{.hold = {hold_code::kSenderFailed, code, message}};
    return TransferFailure{WorkerReport::Outcome::node_fault, {0, code, message}};
  }
  std::optional<InputCache> cache;
  if (task->kind == WorkerTask::Kind::input && !request.fds.empty()) cache.emplace(std::move(request.fds[0]));
  const TransferContext context{*task, *sandbox, progress, cancel_fd, cache ? &*cache : nullptr};
  if (task->kind == WorkerTask::Kind::map) return map_common_files(context, request.fds);
  Result<MaybeFailure> result = is_output                               ? return_output(context, report)
                                : task->kind == WorkerTask::Kind::stage ? stage_common_files(context, report)
                                                                        : prepare_sandbox(context, report);
  if (cache) report.cache = cache->use();
  if (const std::vector<classad::Expr>& results = progress.urls().list(); !results.empty())
    report.update.set(is_output ? kOutputResults : kInputResults, classad::Expr(results));
  if (result) return *std::move(result);
  const auto& [message, code] = result.error();
  return TransferFailure{WorkerReport::Outcome::try_again,
                         {0, code, "the file transfer with the access point broke off: " + message}};
}

volatile std::sig_atomic_t watched_channel = -1;

// The daemon sends nothing after the task, so a readable channel means that it has gone. SIGIO alone does
// not: a kernel that preempts the daemon can raise it for the task's last part after that was read.
void end_if_channel_closed(int /*signal*/) {
  const int saved_errno = errno;
  if (is_readable(watched_channel)) {
    signal(SIGIO, SIG_DFL);
    raise(SIGIO);
  }
  errno = saved_errno;
}

void end_with_channel(int channel, bool enabled) {
  watched_channel = channel;
  const int flags = fcntl(channel, F_GETFL);
  fcntl(channel, F_SETOWN, getpid());
  fcntl(channel, F_SETFL, enabled ? flags | O_ASYNC : flags & ~O_ASYNC);
}

// The process was forked from one with signal settings of its own.
void reset_worker_signals() {
  struct sigaction on_io {};
  on_io.sa_handler = end_if_channel_closed;
  on_io.sa_flags = SA_RESTART;
  sigaction(SIGIO, &on_io, nullptr);
  signal(SIGCHLD, SIG_DFL);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace

int run_worker(Fd socket) {
  reset_worker_signals();
  Channel channel(std::move(socket));
  Result<ChannelMessage> request = channel.receive_blocking();
  if (!request) return 1;
  if (is_errand(request->fields)) return run_errand(channel, request->fields);
  end_with_channel(channel.fd(), true);
  if (is_readable(channel.fd())) return 1;

  ProgressMeter progress([&](const WorkerProgress& total) {
    // Progress is not worth queueing for a daemon that lags.
    if (is_writable(channel.fd())) (void)channel.send(to_fields(total));
  });
  WorkerReport report;
  if (MaybeFailure failure = perform(*request, progress, channel.fd(), report)) {
    report.outcome = failure->outcome;
    report.failure = std::move(failure->hold);
  }
  report.files = progress.total().files + progress.urls().files();
  report.bytes = progress.total().bytes + progress.urls().bytes();
  end_with_channel(channel.fd(), false);
  std::vector<Fd> pack;
  if (report.pack) pack.push_back(Fd::copy_of(report.pack->get()));
  return channel.send_blocking(to_fields(report), std::move(pack)) ? 0 : 1;
}

}  // namespace startd::job
