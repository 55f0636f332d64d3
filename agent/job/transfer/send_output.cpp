#include "agent/job/transfer/send_output.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "agent/job/names.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

// Fills the buffer. Gives an errno; a file that has shrunk is EIO.
int read_exactly(int file, std::string& buffer) {
  for (std::size_t done = 0; done < buffer.size();) {
    const ssize_t count = read(file, buffer.data() + done, buffer.size() - done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return count == 0 ? EIO : errno;
    done += count;
  }
  return 0;
}

class OutputSender {
 public:
  OutputSender(wire::BlockingStream& stream, const TransferContext& context)
      : stream_(stream), context_(context), link_(stream, context, Direction::upload) {}

  Result<std::optional<TransferFailure>> run(const OutputFiles& output) {
    if (output.problem) cannot_read(*output.problem);
    TRY(send_header(output.files));
    std::vector<UrlFile> uploads;
    for (const OutputFile& file : output.files) {
      if (!file.url.empty()) uploads.push_back({file.url, file.path, file.url_name_bytes});
    }
    TRY(sign_urls(uploads));
    if (is_broken_off_) return failure_;
    const bool has_uploaded = upload_urls(uploads);
    for (const OutputFile& file : output.files) {
      if (!file.url.empty() && !has_uploaded) continue;
      TRY(link_.queue_integer(!file.url.empty() ? transfer::kOther
                              : file.is_folder  ? transfer::kFolder
                                                : transfer::kFile));
      TRY(stream_.queue(wire::MessageWriter().string(file.name)));
      if (auto refusal = TRY(link_.exchange_go_aheads())) return refusal;
      TRY(send_body(file));
      if (is_broken_off_) return failure_;
    }
    TRY(link_.queue_integer(transfer::kEnd));
    TRY(link_.send_acknowledgement(failure_));
    std::optional<TransferFailure> theirs = TRY(link_.receive_acknowledgement());
    // The shadow's process for this transfer is ending. If job_exit overtakes it, the shadow sleeps.
    stream_.set_timeout(std::chrono::seconds(1));
    (void)stream_.wait_for_close();
    return failure_ ? failure_ : theirs;
  }

 private:
  Result<> send_header(const std::vector<OutputFile>& files) {
    std::int64_t total = 0;
    for (const OutputFile& file : files) {
      if (file.url.empty() && __builtin_add_overflow(total, file.size, &total)) total = INT64_MAX;
    }
    classad::Ad ad;
    ad.set("SandboxSize", total);
    const bool is_final = is_final_transfer(context_.task.job, context_.task.end);
    return stream_.queue(wire::MessageWriter().integer(is_final ? 1 : 0).ad(ad));
  }

  // The keys for s3 and gs stay on the access point. After a refusal there is nothing to upload.
  Result<> sign_urls(std::vector<UrlFile>& uploads) {
    constexpr std::size_t kUrlsPerRequest = 200;
    std::vector<UrlFile*> waiting;
    for (UrlFile& file : uploads) {
      if (needs_signing(file.url, context_.task)) waiting.push_back(&file);
    }
    for (std::span rest(waiting); !rest.empty();) {
      const std::span batch = rest.first(std::min(rest.size(), kUrlsPerRequest));
      rest = rest.subspan(batch.size());
      if (!TRY(sign_batch(batch))) {
        uploads.clear();
        break;
      }
    }
    return {};
  }

  Result<bool> sign_batch(std::span<UrlFile*> files) {
    TRY(link_.queue_integer(transfer::kOther));
    // No file is made. HTCondor sends an empty name, which the shadow of 25.14 refuses.
    TRY(stream_.queue(wire::MessageWriter().string(".signing-request")));
    if (auto refusal = TRY(link_.exchange_go_aheads())) {
      failure_ = std::move(refusal);
      is_broken_off_ = true;
      return false;
    }
    std::vector<classad::Expr> urls;
    for (const UrlFile* file : files) urls.emplace_back(file->url);
    classad::Ad request;
    request.set("SubCommand", transfer::kSigningRequest);
    request.set("SignList", classad::Expr(std::move(urls)));
    TRY(stream_.queue(wire::MessageWriter().ad(request)));

    const classad::Ad answer = TRY(link_.receive_ad());
    const std::vector<classad::Value> signatures =
        answer.items("SignList").value_or(std::vector<classad::Value>());
    for (std::size_t i = 0; i < files.size(); ++i) {
      std::string url = i < signatures.size() ? signatures[i].string().value_or("") : "";
      if (url.empty()) {
        Hold why = link_.failure_in(answer, false).hold;
        why.reason =
            fmt::format("the access point did not sign {}: {}", url_for_display(files[i]->url), why.reason);
        hold(std::move(why));
        return false;
      }
      *files[i] = {std::move(url), files[i]->path};
    }
    return true;
  }

  bool upload_urls(const std::vector<UrlFile>& uploads) {
    // The shadow waits for as long as the plugins take, but only once it has the key.
    if (uploads.empty() || !stream_.flush()) return false;
    const auto failed = transfer_urls(uploads, Direction::upload, context_.sandbox, context_.task,
                                      context_.cancel_fd, context_.progress.urls());
    if (failed) hold({hold_code::kSenderFailed, failed->subcode, failed->reason});
    return !failed;
  }

  Result<> send_body(const OutputFile& file) {
    if (file.is_folder) return link_.queue_integer(file.mode & 0777);
    return file.url.empty() ? send_file(file) : report_upload(file);
  }

  Result<> report_upload(const OutputFile& file) {
    classad::Ad ad;
    ad.set("ProtocolVersion", 1);
    ad.set("Command", static_cast<std::int64_t>(transfer::kOther));
    ad.set("SubCommand", transfer::kUrlUploadReport);
    ad.set("Filename", base_name(file.name));
    ad.set("OutputDestination", url_for_display(file.url));
    ad.set("Result", 0);
    return stream_.queue(wire::MessageWriter().ad(ad));
  }

  Result<> send_file(const OutputFile& file) {
    const Result<Fd> opened = context_.sandbox.open_resolved(file.path);
    if (!opened) cannot_read(opened.error());
    const std::int64_t size = opened ? allowed_size(file) : 0;
    TRY(link_.queue_integer(opened ? file.mode & 0777 : transfer::kUnreadableMode));
    TRY(stream_.queue(wire::MessageWriter().integer(size).integer(transfer::kChunkBytes)));
    if (size == 0) TRY(link_.queue_integer(transfer::kEmptyFileMark));

    for (std::int64_t left = size; left > 0; left -= static_cast<std::int64_t>(chunk_.size())) {
      chunk_.resize(std::min<std::size_t>(left, transfer::kChunkBytes));
      if (const int error = read_exactly(opened->get(), chunk_)) {
        // The size is announced. Hanging up makes the shadow drop the file, where padding would forge it.
        cannot_read(system_error(error, printable(file.path)));
        is_broken_off_ = true;
        return {};
      }
      TRY(send_chunk());
      context_.progress.add(0, static_cast<std::int64_t>(chunk_.size()));
    }
    sent_bytes_ += size;
    context_.progress.add(opened ? 1 : 0, 0);
    return {};
  }

  // Small files share a write with their neighbours.
  Result<> send_chunk() {
    constexpr std::size_t kSmallBytes = 4096;
    if (chunk_.size() <= kSmallBytes) return stream_.queue(wire::MessageWriter().bytes(chunk_));
    return stream_.send_bytes(chunk_);
  }

  // As in HTCondor, the file that passes the limit is cut off there.
  std::int64_t allowed_size(const OutputFile& file) {
    const std::int64_t limit = link_.byte_limit();
    const std::int64_t room = std::max<std::int64_t>(limit - sent_bytes_, 0);
    if (limit < 0 || file.size <= room) return file.size;
    hold({hold_code::kOutputTooLarge, 0,
          fmt::format("{} ({}) takes the output past its limit of {} (max_transfer_output_mb)",
                      printable(file.name), format_size(file.size), format_size(limit))});
    return room;
  }

  void cannot_read(const Error& error) {
    hold({hold_code::kSenderFailed, error.code,
          fmt::format("cannot read {} (errno {})", error.message, error.code)});
  }

  // The first reason stands, and the other files still go.
  void hold(Hold reason) {
    if (!failure_) failure_ = {WorkerReport::Outcome::hold, std::move(reason)};
  }

  wire::BlockingStream& stream_;
  const TransferContext& context_;
  TransferLink link_;
  std::string chunk_;
  std::int64_t sent_bytes_ = 0;
  bool is_broken_off_ = false;
  std::optional<TransferFailure> failure_;
};

}  // namespace

Result<std::optional<TransferFailure>> send_output(wire::BlockingStream& stream, const OutputFiles& output,
                                                   const TransferContext& context) {
  return OutputSender(stream, context).run(output);
}

}  // namespace startd::job
