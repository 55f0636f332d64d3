#include "agent/local/ledger.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "agent/guard/cleanup.h"
#include "agent/local/running_jobs.h"
#include "probes/base/field_list.h"
#include "probes/base/files.h"
#include "probes/base/text.h"
#include "probes/host/privileges.h"

namespace startd::local {
namespace {

constexpr std::int64_t kLedgerVersion = 1;
constexpr const char* kLedgerFile = "ledger";
constexpr std::string_view kFifoSuffix = ".fifo";

std::string fifo_name(const std::string& id) { return id + std::string(kFifoSuffix); }
std::string traces_name(const std::string& id) { return id + ".traces"; }

// Not XDG_RUNTIME_DIR or TMPDIR: those differ between a login, cron and sudo.
std::vector<std::string> ledger_places(const std::optional<std::string>& run_folder) {
  std::vector<std::string> places;
  if (run_folder) places.push_back(fmt::format("{}/local-{}", *run_folder, privileges().uid));
  if (privileges().switches_users) places.emplace_back("/run/startd-agent-0");
  for (const char* folder : {"/tmp", "/var/tmp"})
    places.push_back(fmt::format("{}/startd-agent-{}", folder, privileges().uid));
  return places;
}

Result<Fd> open_private_folder(const std::string& path) {
  Fd folder = TRY(open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  struct stat info {};
  if (fstat(folder.get(), &info) != 0 || info.st_uid != privileges().uid ||
      (info.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return fail("another user owns or can write to {}", path);
  }
  return folder;
}

constexpr auto kLedgerFields = [](auto& entries, auto& field) {
  field.nested("run", entries, [](auto& entry, auto& part) {
    part("id", entry.id);
    part("outer", entry.outer_id);
    part("pid", entry.pid);
    part("word", entry.command);
    part("offered", entry.offered);
    part("layout", entry.layout);
    part.flag("borrows", entry.borrows);
    part("borrowed", entry.borrowed);
    part("slot", entry.slot);
  });
};

Result<LedgerEntries> decode_ledger(std::string_view bytes) {
  const Fields fields = TRY(Fields::decode(bytes));
  if (fields.integer("version") != kLedgerVersion) return fail("it is not of version {}", kLedgerVersion);
  LedgerEntries entries = TRY(read_fields<LedgerEntries>(fields, kLedgerFields));
  for (const LedgerEntry& entry : entries) {
    if (entry.id.empty() || entry.id.find('/') != std::string::npos) return fail("an entry has no valid id");
  }
  return entries;
}

// A ledger means nothing after a reboot. Readers take no lock, so no file is ever rewritten.
Result<> exchange_ledger(int folder, std::string_view content) {
  constexpr const char* kDraft = "ledger.draft";
  unlinkat(folder, kDraft, 0);
  Result<> outcome =
      write_all(TRY(open_at(folder, kDraft, O_WRONLY | O_CREAT | O_EXCL, 0600)).get(), content);
  if (outcome) outcome = swap_in_at(folder, kDraft, kLedgerFile);
  unlinkat(folder, kDraft, 0);
  return outcome;
}

}  // namespace

Ledger::Lock::Lock(const Ledger& ledger) : file_(ledger.lock_file_.get()) {
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTSTP);
  sigprocmask(SIG_BLOCK, &stop, &mask_);
  while (flock(file_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

Ledger::Lock::~Lock() {
  flock(file_, LOCK_UN);
  sigprocmask(SIG_SETMASK, &mask_, nullptr);
}

Result<Ledger> Ledger::open(const std::optional<std::string>& run_folder) {
  const auto open_in = [](const std::string& path) -> Result<Ledger> {
    TRY(make_folder(path, 0700));
    Ledger ledger(TRY(open_private_folder(path)), path);
    ledger.lock_file_ = TRY(in_context(path, open_at(ledger.folder_.get(), "lock", O_RDWR | O_CREAT, 0600)));
    // systemd-tmpfiles leaves a locked folder alone, however old its files.
    flock(ledger.folder_.get(), LOCK_SH | LOCK_NB);
    return ledger;
  };
  std::optional<Error> first_failure;
  for (const std::string& path : ledger_places(run_folder)) {
    Result<Ledger> ledger = open_in(path);
    if (ledger) return ledger;
    if (!first_failure) first_failure = ledger.error();
  }
  return fail("{}; set RUN to a folder that you can write to", first_failure->message);
}

std::optional<Ledger> Ledger::open_existing(const std::optional<std::string>& run_folder) {
  for (const std::string& path : ledger_places(run_folder)) {
    if (Result<Fd> folder = open_private_folder(path)) return Ledger(*std::move(folder), path);
    // open() would make it here, and so has not gone on to the next place.
    std::string above = path;
    while (access(above.c_str(), F_OK) != 0 && above.find('/', 1) != std::string::npos)
      above.resize(above.rfind('/'));
    if (above != path && access(above.c_str(), W_OK) == 0) break;
  }
  return std::nullopt;
}

std::string Ledger::identity() const {
  struct stat info {};
  fstat(folder_.get(), &info);
  return fmt::format("ledger {} {}", info.st_dev, info.st_ino);
}

Result<LedgerEntries> Ledger::load() const {
  const Result<std::string> bytes = read_file_at(folder_.get(), kLedgerFile);
  if (!bytes && bytes.error().code == ENOENT) return LedgerEntries();
  Result<LedgerEntries> entries = bytes ? decode_ledger(*bytes) : bytes.error();
  if (entries) return entries;
  LedgerEntries dead;
  for (const std::string& name : TRY(list_folder_at(folder_.get(), "."))) {
    if (!name.ends_with(kFifoSuffix)) continue;
    dead.push_back({.id = name.substr(0, name.size() - kFifoSuffix.size())});
    if (!is_alive(dead.back().id)) continue;
    return fail("cannot read {}/{}: {}; it is made anew once the running jobs have ended", path_, kLedgerFile,
                entries.error().message);
  }
  return dead;
}

Result<> Ledger::save(const LedgerEntries& entries) const {
  FieldWriter writer{Fields().add_integer("version", kLedgerVersion)};
  kLedgerFields(entries, writer);
  return in_context(path_, exchange_ledger(folder_.get(), writer.fields.encode()));
}

Result<Fd> Ledger::create_fifo(const std::string& id) const {
  if (mkfifoat(folder_.get(), fifo_name(id).c_str(), 0600) != 0)
    return fail_errno("cannot create a FIFO in {}", path_);
  Fd fifo = TRY(open_at(folder_.get(), fifo_name(id), O_RDWR | O_NONBLOCK));
  // With room for a single page, poll() calls a FIFO writable only while it is empty.
  fcntl(fifo.get(), F_SETPIPE_SZ, 1);
  return fifo;
}

Result<Fd> Ledger::watch(const std::string& id) const {
  return open_at(folder_.get(), fifo_name(id), O_WRONLY | O_NONBLOCK);
}

bool Ledger::is_alive(const std::string& id) const {
  const Result<Fd> fifo = watch(id);
  return fifo || (fifo.error().code != ENXIO && fifo.error().code != ENOENT);
}

void Ledger::poke(const std::string& id) const {
  // As a reader too, we cannot get SIGPIPE.
  const Result<Fd> fifo = open_at(folder_.get(), fifo_name(id), O_RDWR | O_NONBLOCK);
  if (fifo) (void)write_all(fifo->get(), "!");
}

void Ledger::keep_cleanup_record(const std::string& id, const Fields& cleanup) const {
  (void)replace_file_at(folder_.get(), traces_name(id), cleanup.encode(), 0600);
}

bool Ledger::end_remains(const std::string& id) const {
  const Result<Fields> cleanup = Fields::decode(read_file_at(folder_.get(), traces_name(id)).value_or(""));
  return !cleanup || guard::clean_up_job(*cleanup);
}

void Ledger::remove_files(const std::string& id) const {
  unlinkat(folder_.get(), traces_name(id).c_str(), 0);
  unlinkat(folder_.get(), fifo_name(id).c_str(), 0);
}

Result<std::vector<RunningJob>> running_jobs(const std::optional<std::string>& run_folder) {
  std::vector<RunningJob> jobs;
  const std::optional<Ledger> ledger = Ledger::open_existing(run_folder);
  if (!ledger) return jobs;
  for (LedgerEntry& entry : TRY(ledger->load())) {
    if (!entry.slot || !entry.outer_id.empty() || !ledger->is_alive(entry.id)) continue;
    jobs.push_back({entry.slot->name, std::move(entry.command), entry.pid, entry.slot->cpus,
                    entry.slot->devices[std::string(slots::kGpus)], *entry.slot});
  }
  return jobs;
}

}  // namespace startd::local
