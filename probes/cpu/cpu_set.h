// A set of hardware threads, by the kernel's CPU numbers. Also serves for sets of NUMA nodes.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"

namespace startd {

class CpuSet {
 public:
  static constexpr int kMaxCpus = 65536;

  // Walks the members in ascending order.
  class Iterator {
   public:
    using value_type = int;
    using difference_type = int;

    Iterator() = default;
    Iterator(const CpuSet* set, int cpu) : set_(set), cpu_(cpu) {}
    int operator*() const { return cpu_; }
    Iterator& operator++() {
      cpu_ = set_->next_from(cpu_ + 1);
      return *this;
    }
    Iterator operator++(int) { return {set_, std::exchange(cpu_, set_->next_from(cpu_ + 1))}; }
    bool operator==(const Iterator& other) const { return cpu_ == other.cpu_; }

   private:
    const CpuSet* set_ = nullptr;
    int cpu_ = -1;
  };

  CpuSet() = default;
  CpuSet(std::initializer_list<int> cpus);
  // Reads the kernel's list form, such as "0-3,8". Blank text is the empty set.
  static Result<CpuSet> parse(std::string_view list);
  std::string to_string() const;

  void insert(int cpu);
  void erase(int cpu);
  bool contains(int cpu) const;
  bool includes(const CpuSet& other) const;
  bool intersects(const CpuSet& other) const;
  bool empty() const { return words_.empty(); }
  int size() const;
  // The lowest and the highest member; -1 if there is none.
  int first() const { return next_from(0); }
  int last() const;

  Iterator begin() const { return {this, first()}; }
  Iterator end() const { return {this, -1}; }

  CpuSet& operator|=(const CpuSet& other);
  CpuSet& operator&=(const CpuSet& other);
  CpuSet& operator-=(const CpuSet& other);
  friend CpuSet operator|(CpuSet a, const CpuSet& b) { return std::move(a |= b); }
  friend CpuSet operator&(CpuSet a, const CpuSet& b) { return std::move(a &= b); }
  friend CpuSet operator-(CpuSet a, const CpuSet& b) { return std::move(a -= b); }
  bool operator==(const CpuSet& other) const = default;

 private:
  int next_from(int cpu) const;
  void drop_empty_words();

  std::vector<std::uint64_t> words_;  // the last one is never zero
};

}  // namespace startd
