// These functions read a record's values, in each spelling that has one plain meaning.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "records/faults.h"

namespace onecopy::pipeline {

// It reads numbers, with or without quotes, and remembers whether any had them.
struct NumberReader {
  // Returns nothing unless it is a finite number.
  std::optional<double> number(const store::Value& value);
  // Replaces `into` with a list's items, NaN for what is no finite number. Returns false if any is not, or if
  // this is no list.
  bool numbers(const store::Value& list, std::vector<double>& into);

  bool found_quotes = false;
};

// Returns nothing unless it is text or bytes, with no zero in it.
std::optional<std::string> path_in(const Found& value);

// Tells whether it is neither missing, null nor an empty list.
bool is_given(const Found& value);

// Throws unless it is a number or a string.
store::Value checked_id(const Found& id, const Place& place, const char* field, const char* fix);

// Throws what the reader of a label file could make nothing of, if `fault` has that.
void refuse_unread(const Found& fault, const Place& place);

}  // namespace onecopy::pipeline
