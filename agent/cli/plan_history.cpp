#include "agent/cli/plan_history.h"

#include <unistd.h>

#include <algorithm>

#include "agent/cli/described_memory.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "slots/settings/site_maps.h"

namespace startd::cli {
namespace {

constexpr std::size_t kHistoryPieceBytes = std::size_t{1} << 20;

// Appends `count` bytes, or returns false at the end of the input.
Result<bool> read_more(int fd, std::string& buffer, std::size_t count) {
  std::size_t filled = buffer.size();
  buffer.resize(filled + count);
  while (filled < buffer.size()) {
    const ssize_t got = read(fd, buffer.data() + filled, buffer.size() - filled);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return fail_errno("cannot read it");
    if (got == 0) break;
    filled += static_cast<std::size_t>(got);
  }
  const bool is_full = filled == buffer.size();
  buffer.resize(filled);
  return is_full;
}

Result<replay::History> read_history(const node::Node& node, int fd, std::string buffer) {
  const slots::Layout& layout = *node.layout;
  if (layout.slots.empty()) return fail("the configuration gives no slot");
  const slots::SlotSpec& widest =
      *std::ranges::max_element(layout.slots, {}, [](const slots::SlotSpec& slot) {
        return std::tuple(!slot.backfill, slot.partitionable, slot.resources.cpus, slot.resources.memory_mib);
      });
  const slots::AdBuilder builder(node.machine, node.settings, layout, {}, {});
  replay::HistoryReader reader(node.settings, layout, widest,
                               builder.slot_ad(slots::SlotManager(node.layout), widest.name));
  for (bool has_more = true; has_more;) {
    if (buffer.size() > kMaxFileBytes)
      return fail("an ad is larger than {}, or a quote is not closed", format_size(kMaxFileBytes));
    has_more = TRY(read_more(fd, buffer, std::max(kHistoryPieceBytes, buffer.size())));
    buffer.erase(0, TRY(reader.read(buffer, !has_more)));
  }
  return std::move(reader).finish();
}

Result<std::shared_ptr<const slots::Layout>> htcondor_layout(const node::Node& node) {
  if (node.settings.sizing.slot_layout == config::SlotDomain::machine) return node.layout;
  config::Settings settings = node.settings;
  settings.sizing.slot_layout = config::SlotDomain::machine;
  return TRY(node::make_node(node.machine, std::move(settings), node.layout->inventory)).layout;
}

}  // namespace

Result<HistoryReport> replay_history(const node::Node& node, int fd, std::string start) {
  TRY(config::use_site_maps(*node.settings.config));
  HistoryReport report{TRY(read_history(node, fd, std::move(start)))};
  const replay::History& history = report.history;
  const std::int64_t unreadable = history.left_out[static_cast<std::size_t>(replay::Omission::unreadable)];
  if (unreadable > 0 && unreadable == history.ads)
    return fail("it has no job as condor_history -json prints them; {}", history.first_unreadable);
  if (unreadable > 0)
    log::warning("{} cannot be read; the first is {}", count_of(unreadable, "job"), history.first_unreadable);
  if (history.without_cpus > 0) {
    log::warning("assuming 1 CPU for {} with neither RequestCpus nor CpusProvisioned",
                 count_of(history.without_cpus, "job"));
  }
  if (history.without_memory > 0) {
    log::warning("assuming no memory for {} with neither RequestMemory nor MemoryProvisioned",
                 count_of(history.without_memory, "job"));
  }
  warn_of_borrowed_memory(node);

  report.ours = TRY(replay::replay(history.jobs, *node.layout, *replay::agent_rule(node.layout)));
  const std::shared_ptr<const slots::Layout> theirs = TRY(htcondor_layout(node));
  report.htcondor = TRY(replay::replay(history.jobs, *theirs, *replay::htcondor_rule(*theirs)));
  return report;
}

}  // namespace startd::cli
