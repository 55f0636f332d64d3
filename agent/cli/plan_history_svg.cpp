// A replayed history as SVG: three charts over time, and bars for split and shared jobs. No text in it comes
// from a job.
#include <algorithm>
#include <array>
#include <cmath>

#include "agent/cli/plan_history.h"

namespace startd::cli {
namespace {

// In pixels.
constexpr int kReplayWidth = 920;
constexpr int kChartLeft = 70;
constexpr int kChartWidth = 820;
constexpr int kChartHeight = 110;
constexpr int kChartStep = 4;
constexpr int kBarLeft = 400;
constexpr int kBarWidth = 440;
constexpr int kBarHeight = 13;

constexpr std::string_view kOurColour = "#1f6fc4";
constexpr std::string_view kOurFill = "#b5d4f4";
constexpr std::string_view kTheirColour = "#d9640f";
constexpr std::string_view kBoldText = R"( font-weight="bold")";
constexpr std::string_view kRightAligned = R"( text-anchor="end")";

// 2, 4, 10, 20, 40 and so on, so that half of it is a whole number too.
double axis_top(double highest) {
  const double power = std::pow(10, std::floor(std::log10(std::max(highest, 1.5))));
  return power * (highest <= 2 * power ? 2 : highest <= 4 * power ? 4 : 10);
}

class ReplayPicture {
 public:
  explicit ReplayPicture(const HistoryReport& report) : report_(report) {
    std::vector<std::int64_t> times;
    for (const replay::Outcome* outcome : {&report.ours, &report.htcondor}) {
      if (!outcome->timeline.empty())
        times.insert(times.end(), {outcome->timeline.front().time, outcome->timeline.back().time});
    }
    if (times.empty()) return;
    start_ = std::ranges::min(times);
    end_ = std::ranges::max(times);
    ours_ = replay::resampled(report.ours.timeline, start_, end_, kChartWidth / kChartStep);
    theirs_ = replay::resampled(report.htcondor.timeline, start_, end_, kChartWidth / kChartStep);
  }

  std::string draw(const node::Node& node) && {
    add_text(kChartLeft, y_ += 26, history_summary(report_.history), kBoldText);
    add_text(kChartLeft, y_ += 18, replay_machine_summary(node));
    add_text(kChartLeft, y_ += 18, replay_memory_summary(node, report_));
    add_key(kChartLeft, y_ += 24, kOurColour, "agent", report_.ours);
    add_key(kChartLeft + kChartWidth / 2, y_, kTheirColour, "HTCondor's rule", report_.htcondor);
    if (!ours_.empty()) {
      add_chart("CPUs in use", &replay::Moment::cpus, static_cast<double>(report_.ours.cpus));
      add_chart("Jobs waiting", &replay::Moment::waiting_jobs);
      add_chart("Cores that jobs share", &replay::Moment::shared_cores);
      add_dates();
    }
    y_ += 14;
    add_bars("Jobs of several CPUs on extra NUMA nodes", &replay::Locality::extra_nodes);
    add_bars("Jobs of several CPUs on extra L3 groups", &replay::Locality::extra_l3_groups);
    add_bars("Jobs of several CPUs that ever shared a core", &replay::Locality::wide_sharing);
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
        R"(font-family="DejaVu Sans, Helvetica, Arial, sans-serif" font-size="12" fill="#1b2230">)"
        "\n"
        R"(<rect width="{0}" height="{1}" fill="#ffffff"/>)"
        "\n{2}</svg>\n",
        kReplayWidth, y_ + 16, body_);
  }

 private:
  void add_text(double x, int y, std::string_view text, std::string_view attributes = "") {
    body_ += fmt::format("<text x=\"{:.0f}\" y=\"{}\"{}>{}</text>\n", x, y, attributes, text);
  }

  void add_rectangle(int x, int y, double width, int height, std::string_view fill) {
    body_ += fmt::format("<rect x=\"{}\" y=\"{}\" width=\"{:.1f}\" height=\"{}\" fill=\"{}\"/>\n", x, y,
                         width, height, fill);
  }

  void add_key(int x, int y, std::string_view colour, std::string_view name, const replay::Outcome& outcome) {
    add_rectangle(x, y - 11, kBarHeight, kBarHeight, colour);
    add_text(x + 20, y,
             fmt::format("{}: {} run, {:.1f}% of the CPUs used", name, count_of(outcome.jobs, "job"),
                         100 * outcome.cpu_use));
  }

  // Ours is an area and theirs a line, since the two are often the same.
  void add_chart(std::string_view title, double replay::Moment::*value,
                 std::optional<double> limit = std::nullopt) {
    const auto highest = [&](const auto& parts) { return std::ranges::max(parts, {}, value).*value; };
    const double top = std::max(limit.value_or(axis_top(std::max(highest(ours_), highest(theirs_)))), 1.0);
    add_text(kChartLeft, y_ += 30, title, kBoldText);
    y_ += 10 + kChartHeight;
    for (const int halves : {0, 1, 2}) {
      add_rectangle(kChartLeft, y_ - halves * kChartHeight / 2, kChartWidth, 1, "#d5d9e0");
      add_text(kChartLeft - 8, y_ - halves * kChartHeight / 2 + 4, fmt::format("{:.12g}", top * halves / 2),
               kRightAligned);
    }
    const auto steps = [&](const std::vector<replay::Moment>& parts) {
      std::string path = fmt::format("M{} {}", kChartLeft, y_);
      for (const replay::Moment& part : parts)
        path += fmt::format("V{:.1f}h{}", y_ - part.*value / top * kChartHeight, kChartStep);
      return path + fmt::format("V{}", y_);
    };
    body_ += fmt::format("<path d=\"{}\" fill=\"{}\" stroke=\"{}\"/>\n", steps(ours_), kOurFill, kOurColour);
    body_ += fmt::format("<path d=\"{}\" fill=\"none\" stroke=\"{}\"/>\n", steps(theirs_), kTheirColour);
  }

  void add_dates() {
    constexpr std::array<std::string_view, 5> kAnchors{"start", "middle", "middle", "middle", "end"};
    for (int quarter = 0; quarter <= 4; ++quarter) {
      const int x = kChartLeft + kChartWidth * quarter / 4;
      add_rectangle(x, y_, 1, 5, "#8a93a3");
      add_text(x, y_ + 20, date_and_minute(start_ + (end_ - start_) * quarter / 4),
               fmt::format(" text-anchor=\"{}\"", kAnchors[quarter]));
    }
    y_ += 24;
  }

  void add_bars(std::string_view title, std::int64_t replay::Locality::*count) {
    add_text(kChartLeft, (y_ += 10) + kBarHeight + 5, title, kBoldText);
    for (const auto& [outcome, colour] :
         {std::pair{&report_.ours, kOurColour}, {&report_.htcondor, kTheirColour}}) {
      const double percent = percent_of(outcome->locality.*count, outcome->locality.wide);
      const double width = std::max(percent / 100 * kBarWidth, 1.0);
      add_rectangle(kBarLeft, y_, width, kBarHeight, colour);
      add_text(kBarLeft + width + 6, y_ + kBarHeight - 2, fmt::format("{:.1f}%", percent));
      y_ += kBarHeight + 2;
    }
  }

  const HistoryReport& report_;
  std::int64_t start_ = 0;
  std::int64_t end_ = 0;
  std::vector<replay::Moment> ours_;
  std::vector<replay::Moment> theirs_;
  std::string body_;
  int y_ = 0;  // the bottom of what is drawn so far
};

}  // namespace

std::string history_svg(const node::Node& node, const HistoryReport& report) {
  return ReplayPicture(report).draw(node);
}

}  // namespace startd::cli
