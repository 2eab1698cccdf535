"""What a pipeline's batches hold, in forms that compare."""

import itertools

from support import exact


def contents(batches, count=None):
    return [exact(vars(batch)) for batch in itertools.islice(batches, count)]


def ids(batches):
    return [image_id for batch in batches for image_id in batch.image_ids]
