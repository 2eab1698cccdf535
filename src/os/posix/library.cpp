#include "os/library.h"

#include <dlfcn.h>

#include "os/error.h"

namespace onecopy {

Library::Library(const std::string& name)
    : name_(name), handle_(::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail(Fault::kSystem, name, " does not load (", ::dlerror(), ")");
}

void* Library::find(const char* symbol) const {
  void* address = ::dlsym(handle_, symbol);
  if (address == nullptr) fail(Fault::kSystem, name_, " has no function ", symbol);
  return address;
}

}  // namespace onecopy
