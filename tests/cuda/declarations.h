// This says whether our declaration of a C function is called as the real one is. test_declarations.py uses
// it.
#pragma once

#include <type_traits>

#include "os/library.h"

// Our structs are compared with theirs apart from this.
template <typename Ours, typename Theirs>
constexpr bool kStandsFor = false;

// We write an enum as an int, and a pointer to a struct that we never look into as void*.
template <typename Ours, typename Theirs>
constexpr bool is_passed_alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using Our = std::remove_pointer_t<Ours>;
    using Their = std::remove_pointer_t<Theirs>;
    return std::is_const_v<Our> == std::is_const_v<Their> &&
           is_passed_alike<std::remove_const_t<Our>, std::remove_const_t<Their>>();
  } else if constexpr (std::is_void_v<Ours>) {
    return std::is_void_v<Theirs> || std::is_class_v<Theirs>;
  } else if constexpr (std::is_enum_v<Theirs>) {
    return std::is_same_v<Ours, int> && sizeof(Theirs) == sizeof(int);
  } else if constexpr (std::is_integral_v<Ours> && std::is_integral_v<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs) && std::is_signed_v<Ours> == std::is_signed_v<Theirs>;
  } else {
    return kStandsFor<Ours, Theirs>;
  }
}

template <typename Ours, typename Theirs>
constexpr bool kIsCalledAlike = false;

template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
  requires(sizeof...(Ours) == sizeof...(Theirs))
constexpr bool kIsCalledAlike<onecopy::Symbol<OurResult(Ours...)>, TheirResult(Theirs...)> =
    is_passed_alike<OurResult, TheirResult>() && (is_passed_alike<Ours, Theirs>() && ...);
