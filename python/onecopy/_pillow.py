"""Says how the installed Pillow acts, where its releases differ."""

import functools


@functools.cache
def _release() -> tuple[int, ...]:
    import PIL  # not at the top: importing onecopy loads no image library

    return tuple(map(int, PIL.__version__.split(".")[:2]))


def blend_rounds() -> bool:
    """Releases before 13.1 truncate a blend, and so the result of every enhancer."""
    return _release() >= (13, 1)


def resizes_down_first(before: tuple[int, int], after: tuple[int, int]) -> bool:
    """From release 13 on, Pillow resizes down the columns first if far more rows go than columns."""
    fewer_columns, fewer_rows = before[0] - after[0], before[1] - after[1]
    return _release() >= (13, 0) and fewer_rows > max(0, 2 * fewer_columns)


def is_whole(box: object, size: tuple[int, int]) -> bool:
    """Tells whether a tile's box covers its image. From release 13.1 on, such a tile has none."""
    return box is None or box == (0, 0, *size)
