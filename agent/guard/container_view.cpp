#include "agent/guard/container_view.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "probes/base/paths.h"
#include "probes/base/text.h"

namespace startd::guard {
namespace {

constexpr int kMostLinksInView = 40;

// The last comes first.
void push_components(std::string_view path, std::vector<std::string>& ahead) {
  const std::vector<std::string> components = path_components(path);
  ahead.insert(ahead.end(), components.rbegin(), components.rend());
}

const Bind* deepest_bind(const std::vector<Bind>& binds, std::string Bind::*side, std::string_view path) {
  const Bind* found = nullptr;
  for (const Bind& bind : binds) {
    if (is_at_or_below(path, bind.*side) && (!found || (bind.*side).size() > (found->*side).size()))
      found = &bind;
  }
  return found;
}

// The sources are the site's or the agent's, so their own links may be followed.
std::vector<Bind> real_binds(const ContainerView& view) {
  std::vector<Bind> binds{view.sandbox};
  binds.insert(binds.end(), view.others.begin(), view.others.end());
  for (Bind& bind : binds) {
    std::array<char, PATH_MAX> real;
    if (realpath(bind.outside.c_str(), real.data()) != nullptr) bind.outside = real.data();
  }
  return binds;
}

}  // namespace

bool can_be_mounted(std::string_view path) {
  const auto is_special = [](char c) {
    return static_cast<unsigned char>(c) < ' ' || c == ',' || c == ':' || c == '"' || c == '\\';
  };
  const std::string closed = std::string(path) + "/";
  const auto has = [&](std::string_view part) { return closed.find(part) != std::string::npos; };
  return path.starts_with('/') && path.size() < PATH_MAX && std::ranges::none_of(path, is_special) &&
         !is_space(path.back()) && !has("//") && !has("/./") && !has("/../");
}

Bind parse_bind(std::string_view text) {
  std::vector<std::string> parts = split(text, ":");
  for (std::string& part : parts) {
    while (part.size() > 1 && part.back() == '/') part.pop_back();
  }
  return parts.empty() ? Bind() : Bind{parts[0], parts[parts.size() > 1 ? 1 : 0]};
}

Result<std::string> resolve_in_view(const ContainerView& view, std::string_view name) {
  const std::vector<Bind> binds = real_binds(view);
  std::vector<std::string> ahead;
  // The caller walks folders by the paths that it got from here.
  if (const Bind* bind = deepest_bind(binds, &Bind::outside, name); bind && bind->outside != "/") {
    push_components(bind->inside + std::string(name.substr(bind->outside.size())), ahead);
  } else {
    push_components(name, ahead);
    if (!name.starts_with('/')) push_components(view.sandbox.inside, ahead);
  }

  std::string inside;
  const auto outside = [&]() -> std::optional<std::string> {
    const Bind* bind = deepest_bind(binds, &Bind::inside, inside);
    if (bind == nullptr) return std::nullopt;
    return bind->outside + inside.substr(bind->inside.size());
  };
  const auto is_on_the_way = [&](const Bind& bind) {
    return bind.inside != inside && is_at_or_below(bind.inside, inside);
  };
  for (int links = 0; !ahead.empty();) {
    const std::string component = std::move(ahead.back());
    ahead.pop_back();
    const std::size_t parent = component == ".." ? inside.rfind('/') : inside.size();
    if (component == "..") {
      inside.resize(parent == std::string::npos ? 0 : parent);
      continue;
    }
    inside += "/" + component;
    const bool leads_to_mount = std::ranges::any_of(binds, is_on_the_way);

    std::array<char, PATH_MAX> buffer;
    std::string target;
    if (const std::optional<std::string> path = outside()) {
      const ssize_t size = readlink(path->c_str(), buffer.data(), buffer.size());
      if (size < 0 && errno != EINVAL && !(errno == ENOENT && leads_to_mount))
        return fail_errno("{}", printable(name));
      if (size < 0) continue;
      target.assign(buffer.data(), size);
    } else if (!leads_to_mount && std::ranges::any_of(view.scratch_mounts, [&](const std::string& mount) {
                 return is_at_or_below(inside, mount);
               })) {
      target = view.sandbox.inside + inside;
    } else {
      continue;  // the image's, which only a ".." or a mount further down can leave again
    }
    if (++links > kMostLinksInView) return system_error(ELOOP, printable(name));
    inside.resize(target.starts_with('/') ? 0 : parent);
    push_components(target, ahead);
  }
  if (std::optional<std::string> path = outside()) return *std::move(path);
  return Error{printable(name) + ": leads to what the job's container does not share with this machine",
               EACCES};
}

std::optional<ContainerView>& view_of_this_job() {
  static std::optional<ContainerView> view;
  return view;
}

}  // namespace startd::guard
