#include "io/remote.h"

#include "store/hash.h"

namespace onecopy::io {
namespace {

Version version_of_tag(const std::string& tag) {
  return tag.empty() ? kNoVersion : store::hash64(as_bytes(tag));
}

}  // namespace

std::string normal_name(std::string_view name) {
  std::string normal;
  while (!name.empty()) {
    const std::string_view part = name.substr(0, name.find_first_of("/\\"));
    name.remove_prefix(std::min(part.size() + 1, name.size()));
    if (!part.empty() && part != ".") normal.append(normal.empty() ? "" : "/").append(part);
  }
  return normal;
}

std::string RemoteStorage::path_of(const std::string& name) const { return shown_ + '/' + normal_name(name); }

Version RemoteStorage::version_of(const std::string& name) const {
  return version_of_tag(fetcher_->tag(url_, normal_name(name)));
}

Version RemoteStorage::read(const std::string& name, Buffer& content, SizeCheck check_size) const {
  return version_of_tag(fetcher_->get(url_, normal_name(name), std::nullopt, content, check_size));
}

}  // namespace onecopy::io
