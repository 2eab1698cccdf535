#include "records/fields.h"

#include <cmath>

#include "store/number.h"

namespace onecopy::pipeline {
namespace {

std::optional<double> parsed_number(const std::string& text) {
  const size_t start = text.find_first_not_of(' ');
  if (start == std::string::npos) return std::nullopt;
  return store::parse_double(std::string_view(text).substr(start, text.find_last_not_of(' ') + 1 - start));
}

}  // namespace

std::optional<double> NumberReader::number(const store::Value& value) {
  std::optional<double> found = value.number();
  if (const auto text = found ? std::nullopt : value.string()) {
    found = parsed_number(*text);
    found_quotes |= found.has_value();
  }
  return found && std::isfinite(*found) ? found : std::nullopt;
}

bool NumberReader::numbers(const store::Value& list, std::vector<double>& into) {
  if (list.finite_numbers(into)) return true;
  const auto items = list.items();
  if (!items) return false;
  bool are_all_finite = true;
  for (size_t i = 0; i < items->size(); ++i) {
    into[i] = number((*items)[i]).value_or(NAN);
    are_all_finite &= std::isfinite(into[i]);
  }
  return are_all_finite;
}

std::optional<std::string> path_in(const Found& value) {
  if (!value) return std::nullopt;
  // Python stores a name that is not valid text as bytes.
  auto path = value->tag() == store::Tag::kBytes ? value->bytes() : value->string();
  if (path && path->find('\0') != std::string::npos) return std::nullopt;
  return path;
}

bool is_given(const Found& value) { return value && value->numbers({}) != size_t{0}; }

store::Value checked_id(const Found& id, const Place& place, const char* field, const char* fix) {
  if (!id || (!id->number() && !id->string()))
    place.refuse("malformed-record", field, "a number or a string", id, fix);
  return *id;
}

void refuse_unread(const Found& fault, const Place& place) {
  if (const auto problem = path_in(fault)) throw BadRecord({"malformed-record", place, "", *problem});
}

}  // namespace onecopy::pipeline
