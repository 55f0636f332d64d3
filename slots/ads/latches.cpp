#include "slots/ads/latches.h"

namespace startd::slots {

void Latches::update(classad::Ad& ad, const std::vector<std::string>& names, std::int64_t now) {
  for (const std::string& name : names) {
    const std::optional<std::int64_t> value = ad.evaluate(name, nullptr, {now}).integer();
    Latch& latch = latches_[name];
    if (value != latch.value) latch = {value, now};
    if (!value) {
      ad.erase(name + "Value");
      ad.erase(name + "Time");
      continue;
    }
    if (!ad.find(name)->is_literal()) ad.set(name + "Value", *value);
    ad.set(name + "Time", latch.since);
  }
}

}  // namespace startd::slots
