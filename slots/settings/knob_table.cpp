// Every knob that the agent honours, gathered from the knobs_of_*.cpp files and the job features. compile(),
// check() and docs/admin/knobs.md all come from here.
#include "slots/settings/knob_table.h"

#include <algorithm>
#include <array>

namespace startd::config {
namespace {

struct KnobTable {
  KnobTable() {
    for (const std::span<const KnobSection> subject :
         {knobs::of_slots(), knobs::of_policy(), knobs::of_jobs(), knobs::of_pool(), knobs::of_daemon()})
      sections.insert(sections.end(), subject.begin(), subject.end());
    for (const KnobSection& section : sections) index(section);
  }

  void index(const KnobSection& section) {
    for (const Knob& knob : section.knobs) bucket_of(knob.name).push_back(&knob);
  }

  // By length alone, since reading every name would cost a short command more than it saves.
  std::vector<const Knob*>& bucket_of(std::string_view name) { return buckets[name.size() % buckets.size()]; }

  std::vector<Knob> added;
  std::vector<KnobSection> sections;
  std::array<std::vector<const Knob*>, 64> buckets;
};

KnobTable& knob_table() {
  static KnobTable table;
  return table;
}

}  // namespace

void add_knobs(std::vector<Knob> knobs) {
  KnobTable& table = knob_table();
  if (!table.added.empty()) return;
  table.added = std::move(knobs);
  const auto jobs = std::ranges::find(table.sections, "Jobs", &KnobSection::title);
  table.index(*table.sections.insert(
      jobs + 1, {"Job features", KnobSection::Scope::starter, jobs->introduction, table.added}));
}

std::span<const KnobSection> knob_sections() { return knob_table().sections; }

const Knob* find_knob(std::string_view name) {
  for (const Knob* knob : knob_table().bucket_of(name)) {
    if (equals_nocase(knob->name, name)) return knob;
  }
  return nullptr;
}

}  // namespace startd::config
