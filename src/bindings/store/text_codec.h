#pragma once

#include "json/text_source.h"

namespace onecopy::bindings {

// A json::ChooseTranscoder that reads what json.loads reads, with Python's codecs.
json::Transcoder python_transcoder(Bytes start);

}  // namespace onecopy::bindings
