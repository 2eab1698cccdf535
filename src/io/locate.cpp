#include "io/locate.h"

#include <algorithm>

#include "os/folder.h"

namespace onecopy::io {

std::string locate(const std::string& folder, std::string name) {
  const auto joined = [&] {
    if (name.starts_with('/')) return name;
    return folder.ends_with('/') ? folder + name : folder + '/' + name;
  };
  if (name.find('\\') != std::string::npos && !is_readable_file(joined()))
    std::ranges::replace(name, '\\', '/');
  return joined();
}

}  // namespace onecopy::io
