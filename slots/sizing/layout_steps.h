// The steps of size_slots() that follow the sizing itself. Not for use outside this folder.
#pragma once

#include <vector>

#include "slots/sizing/layout.h"

namespace startd::slots {

// SLOT_LAYOUT: divides a slot into one for each part of the machine. The caller numbers them.
std::vector<SlotSpec> split_slot(const SlotSpec& whole, const Layout& layout,
                                 const config::Settings& settings, const placement::Placer& placer);

// What may surprise an administrator about slots that do fit.
std::vector<config::Finding> review_layout(const Layout& layout, const config::Settings& settings);

// Where the slots are defined, for messages.
config::Origin origin_of_type(const config::SlotType& type);

}  // namespace startd::slots
