#pragma once

#include <memory>

#include "json/chunk.h"
#include "store/encoder.h"

namespace onecopy::json {

// Parses chunks with simdjson. One for each thread.
class FastParser {
 public:
  FastParser();
  ~FastParser();
  FastParser(const FastParser&) = delete;
  FastParser& operator=(const FastParser&) = delete;

  // Adds the chunk's rows to the encoder's block. False for whatever simdjson refuses: then start
  // the block again and ask parse_exactly. The chunk is as it was on return.
  bool parse(Chunk& chunk, store::Encoder& encoder);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onecopy::json
