#include "records/faults.h"

#include "records/fields.h"

namespace onecopy::pipeline {
namespace {

std::string message_of(const RecordFault& fault) {
  const std::string problem = concat(fault.place.describe(fault.field), ": ", fault.problem);
  return fault.place.label_file() ? problem : concat(*fault.place.file, ": ", problem);
}

}  // namespace

std::string Place::path() const {
  return concat(list, "[", row, "]", annotation < 0 ? "" : concat(".annotations[", annotation, "]"));
}

std::optional<std::string> Place::label_file() const {
  return image_record ? path_in(members_of(*image_record, "source")[0]) : std::nullopt;
}

std::string Place::describe(std::string_view field) const {
  const auto source = label_file();
  if (!source) return field.empty() ? path() : concat(path(), ".", field);
  const Found line = annotation_record ? members_of(*annotation_record, "line")[0] : std::nullopt;
  return line ? concat(*source, ": line ", line->describe()) : *source;
}

void Place::refuse(const char* kind, const char* field, const std::string& expected, const std::string& found,
                   const std::string& fix) const {
  throw BadRecord({kind, *this, field, concat("expected ", expected, ", found ", found, ". ", fix)});
}

void Place::refuse(const char* kind, const char* field, const std::string& expected, const Found& found,
                   const std::string& fix) const {
  refuse(kind, field, expected, found ? found->describe() : "nothing", fix);
}

BadRecord::BadRecord(RecordFault fault)
    : Error(Fault::kBadInput, message_of(fault)), details_(std::move(fault)) {}

void PipelineSink::spoiled(const BadRecord& error) {
  if (!skips_) fail(Fault::kBadInput, error.what(), " Or pass on_error='skip' to go on without it.");
  if (first_message_.empty()) first_message_ = error.what();
}

void PipelineSink::merge(const FaultSink& branch) {
  if (first_message_.empty()) first_message_ = dynamic_cast<const PipelineSink&>(branch).first_message_;
}

void CheckSink::merge(const FaultSink& branch) {
  for (const auto& [kind, later] : dynamic_cast<const CheckSink&>(branch).by_kind_) {
    for (const RecordFault& fault : later.first) add(fault);
    by_kind_[kind].count += later.count - later.first.size();
  }
}

void CheckSink::add(const RecordFault& fault) {
  Tally& tally = by_kind_[fault.kind];
  if (tally.count++ < kept_per_kind_) tally.first.push_back(fault);
}

}  // namespace onecopy::pipeline
