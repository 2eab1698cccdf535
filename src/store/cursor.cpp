#include "store/cursor.h"

#include "os/error.h"
#include "store/hex.h"
#include "store/reader.h"

namespace onecopy::store {

void Cursor::malformed() const {
  if (store_ == nullptr) fail(Fault::kDamagedStore, "an encoded record is malformed.");
  store_->damaged(concat("the value before byte ", store_->offset_of(at_), " is malformed"));
}

void Cursor::skip(int depth) {
  if (depth > kMaxDepth) malformed();
  const Tag found = tag();
  if (found >= Tag::kSmallInt) return;
  size_t children = 0;
  switch (found) {
    case Tag::kNull:
    case Tag::kFalse:
    case Tag::kTrue:
      return;
    case Tag::kInt:
    case Tag::kTable:
      varint();
      return;
    case Tag::kFloat:
      real();
      return;
    case Tag::kHexString:
      take(kHexBytes);
      return;
    case Tag::kBigInt:
    case Tag::kString:
    case Tag::kBytes:
    case Tag::kPickle:
      sized();
      return;
    case Tag::kIntRun:
    case Tag::kDecimalRun:
    case Tag::kMixedRun:
    case Tag::kFloatRun:
      run(found);
      return;
    case Tag::kList:
    case Tag::kTuple:
    case Tag::kSet:
    case Tag::kFrozenSet:
    case Tag::kArray:
    case Tag::kArrayScalar:
      children = count();
      break;
    case Tag::kDict:
      children = 2 * count();
      break;
    case Tag::kShapedDict:
      children = store_->shape_keys(shape()).count();
      break;
    default:
      malformed();
  }
  for (size_t i = 0; i < children; ++i) skip(depth + 1);
}

}  // namespace onecopy::store
