#include "agent/job/transfer/receive_input.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "agent/job/names.h"
#include "agent/job/transfer/credential_files.h"
#include "agent/job/transfer/input_failure.h"
#include "agent/job/transfer/remaps.h"
#include "agent/pool/auth/delegation.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

// Shadows before 10.6 send the executable under this name.
constexpr std::string_view kOldExecutableName = "condor_exec.exe";
// Even an empty file uses up something: an inode.
constexpr std::int64_t kLeastFileBytes = 4096;

class InputReceiver {
 public:
  InputReceiver(wire::BlockingStream& stream, const TransferContext& context)
      : stream_(stream),
        context_(context),
        sandbox_(context.sandbox),
        link_(stream, context, Direction::download),
        executable_(base_name(context.task.job.string("Cmd").value_or(""))),
        proxy_(CredentialNames::of(context.task.job).proxy),
        remaps_(context.task.job.string("TransferInputRemaps").value_or("")) {}

  Result<std::optional<TransferFailure>> run() {
    TRY(stream_.receive());  // the total size, which only the shadow's queue cares about
    for (std::int64_t kind = 0; (kind = TRY(link_.receive_integer())) != transfer::kEnd;) {
      const std::string name = local_name(TRY(link_.receive_string()));
      if (auto refusal = TRY(link_.exchange_go_aheads())) return refusal;
      if (kind != transfer::kProxy) {
        TRY(receive_item(kind, name));
      } else if (auto failure = TRY(receive_proxy())) {
        return failure;
      }
    }
    // The sender's failure comes first: ours may only be its consequence.
    std::optional<TransferFailure> failure = TRY(link_.receive_acknowledgement());
    if (!failure && write_error_) failure = input_failure(context_, *write_error_, unwritten_bytes_);
    if (!failure) failure = fetch_urls();
    if (!failure) (void)sandbox_.set_mode(executable_, 0755);
    if (!failure && !proxy_.empty()) (void)sandbox_.set_mode(proxy_, 0600);  // it may have come as a file
    const Result<> acknowledged = link_.send_acknowledgement(failure);
    if (!failure) TRY(acknowledged);
    return failure;
  }

 private:
  std::string local_name(const std::string& name) const {
    return name == kOldExecutableName ? executable_ : remaps_.find(name).value_or(name);
  }

  Result<> receive_item(std::int64_t kind, const std::string& name) {
    switch (kind) {
      case transfer::kFile:
      case transfer::kEncryptedFile:
      case transfer::kUnencryptedFile: return receive_file(name);
      case transfer::kFolder: return receive_folder(name);
      case transfer::kUrl: return receive_url(name);
      case transfer::kOther: return receive_other();
      default: return fail("the peer sent an item of the unknown kind {}", kind);
    }
  }

  Result<> receive_file(const std::string& name) {
    const std::int64_t mode = TRY(link_.receive_integer());
    wire::MessageReader header = TRY(stream_.receive());
    const std::int64_t size = TRY(header.integer());
    if (size < 0) return fail("the peer announced a file of {} bytes", size);

    // Filling the disk in vain would fail the writes of other jobs.
    if (!write_error_ && size > kMiB && size > sandbox_.disk().free_bytes)
      write_error_ = system_error(ENOSPC, printable(name));
    Fd file;
    if (!write_error_ && mode != transfer::kUnreadableMode && name != kJobAdFile && name != kMachineAdFile &&
        name != kChirpFile) {
      Result<Fd> created = sandbox_.create_file(name);
      if (check(created)) file = *std::move(created);
    }
    TRY(receive_content(name, size, file));
    if (write_error_) unwritten_bytes_ += std::max(size, kLeastFileBytes);
    if (!file) return {};
    // A peer on Windows has no modes, and sends 0.
    if (mode != 0) fchmod(file.get(), mode & 0777);
    if (close(file.release()) != 0) check(Result<>(fail_errno("{}", printable(name))));
    context_.progress.add(1, 0);
    return {};
  }

  // Without a file, and after a failure, it still reads everything, so that the stream stays in step.
  Result<> receive_content(const std::string& name, std::int64_t size, Fd& file) {
    if (size == 0 && TRY(link_.receive_integer()) != transfer::kEmptyFileMark) {
      return fail("an empty file lacks its end mark");
    }
    for (std::int64_t left = size; left > 0;) {
      const std::string_view chunk = TRY(stream_.receive_bytes());
      const auto count = static_cast<std::int64_t>(chunk.size());
      if (count == 0 || count > left) return fail("a file's content does not fit its announced size");
      left -= count;
      context_.progress.add(0, count);
      if (!file) continue;
      if (const Result<> written = write_all(file.get(), chunk); !written) {
        write_error_ = system_error(written.error().code, printable(name));
        file.reset();
        (void)sandbox_.remove_file(name);
      }
    }
    return {};
  }

  // A shadow that cannot sign ends the transfer there.
  Result<std::optional<TransferFailure>> receive_proxy() {
    const Result<wire::Delegation> delegation = wire::Delegation::begin();
    if (!delegation)
      return TransferFailure{WorkerReport::Outcome::node_fault, {0, 0, delegation.error().message}};
    TRY(stream_.queue(delegation->request()));
    wire::MessageReader chain = TRY(stream_.receive());
    const Result<std::string> proxy = delegation->finish(TRY(chain.integer()), chain);
    if (!proxy)
      return TransferFailure{.hold = {hold_code::kSenderFailed, proxy.error().code, proxy.error().message}};
    if (!write_error_ && check(install_credential(sandbox_, {proxy_, *proxy}))) context_.progress.add(1, 0);
    return std::nullopt;
  }

  Result<> receive_folder(const std::string& name) {
    // Its contents are still to come, so it has to be writable.
    const auto mode = static_cast<mode_t>(TRY(link_.receive_integer()) & 0777) | S_IRWXU;
    if (!write_error_) check(sandbox_.make_folder(name, mode));
    return {};
  }

  Result<> receive_url(const std::string& name) {
    std::string url = TRY(link_.receive_string());
    if (write_error_) return {};
    pending_bytes_ += sizeof(UrlFile) + url.size() + name.size();
    if (pending_bytes_ > kMaxPendingUrlBytes) {
      write_error_ = Error{"the URLs of the input take more than " + format_size(kMaxPendingUrlBytes), E2BIG};
    } else if (name.empty() || check(sandbox_.remove_file(name))) {
      // That has vetted the name. A URL that ends in a slash has none: its plugin fills the sandbox.
      urls_.push_back({std::move(url), name});
    }
    return {};
  }

  Result<> receive_other() {
    if (TRY(link_.receive_ad()).integer("SubCommand") != transfer::kReuseOffer) return {};
    classad::Ad nothing_to_reuse;
    nothing_to_reuse.set("Result", 1);
    return stream_.queue(wire::MessageWriter().ad(nothing_to_reuse));
  }

  std::optional<TransferFailure> fetch_urls() {
    const auto failed = transfer_urls(urls_, Direction::download, sandbox_, context_.task, context_.cancel_fd,
                                      context_.progress.urls(), context_.cache);
    if (!failed) return std::nullopt;
    if (sandbox_.disk().is_full) return input_failure(context_, system_error(ENOSPC, failed->reason), 1);
    if (failed->is_node_fault)
      return TransferFailure{WorkerReport::Outcome::node_fault, {0, failed->subcode, failed->reason}};
    return TransferFailure{.hold = {hold_code::kReceiverFailed, failed->subcode, failed->reason}};
  }

  template <typename T>
  bool check(const Result<T>& written) {
    if (!written) write_error_ = written.error();
    return static_cast<bool>(written);
  }

  wire::BlockingStream& stream_;
  const TransferContext& context_;
  const Sandbox& sandbox_;
  TransferLink link_;
  std::string executable_;
  std::string proxy_;
  Remaps remaps_;
  std::vector<UrlFile> urls_;
  std::size_t pending_bytes_ = 0;
  std::optional<Error> write_error_;  // the first; nothing is written after it
  std::int64_t unwritten_bytes_ = 0;
};

}  // namespace

Result<std::optional<TransferFailure>> receive_input(wire::BlockingStream& stream,
                                                     const TransferContext& context) {
  return InputReceiver(stream, context).run();
}

TransferFailure input_failure(const TransferContext& context, const Error& error,
                              std::int64_t unwritten_bytes) {
  DiskNeed need{unwritten_bytes, context.task.requested_disk_bytes, context.sandbox.disk().bytes};
  context.sandbox.walk([&](const std::string&, const struct stat& status) {
    need.input_bytes += std::max<std::int64_t>(status.st_blocks * S_BLKSIZE, kLeastFileBytes);
  });
  return write_failure(error, need);
}

}  // namespace startd::job
