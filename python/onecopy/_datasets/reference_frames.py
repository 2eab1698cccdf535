"""Chooses the reference frames of a key frame, with the same calls to `random` as mmtracking."""

import random
from dataclasses import dataclass
from typing import Any

from onecopy._errors import InputError, checked_choice, checked_integer

_METHODS = ("uniform", "bilateral_uniform", "test_with_adaptive_stride", "test_with_fix_stride")


@dataclass
class ReferenceSampler:
    before: int  # frames that the window has on each side of the key
    after: int
    stride: int
    count: int
    leaves_key_out: bool
    method: str

    @classmethod
    def checked(
        cls, window: Any, stride: int, count: int, leaves_key_out: bool, method: str
    ) -> "ReferenceSampler":
        checked_choice("method", method, *_METHODS)
        if not isinstance(window, list | tuple):
            before = after = checked_integer("frame_range", window, 0)
        elif len(window) == 2:
            before = -checked_integer("frame_range[0]", window[0], -(2**31), 0)
            after = checked_integer("frame_range[1]", window[1], 0)
        else:
            raise InputError(f"frame_range must be an integer or a pair such as [-9, 9], not {window!r}.")
        return cls(before, after, stride, checked_integer("num_ref_imgs", count, 0), leaves_key_out, method)

    def _draw(self, candidates: list[Any], key: Any, count: int) -> list[Any]:
        if self.leaves_key_out and key in candidates:
            candidates.remove(key)
        return random.sample(candidates, min(count, len(candidates)))

    def _fixed_frames(self, frame: int) -> list[int]:
        if frame == 0:
            return [0] * self.before + [round(i * self.stride) for i in range(self.after + 1)]
        return [round(frame + self.after * self.stride)] if frame % self.stride == 0 else []

    def choose(self, ids: list[Any], key: Any, frame: int) -> list[Any]:
        """`ids` are those of the video's images, by frame. `key` is the key frame's."""
        first, end = max(0, frame - self.before), frame + self.after + 1
        if self.method == "uniform":
            return self._draw(ids[first:end], key, self.count)
        if self.method == "bilateral_uniform":
            if self.count % 2:
                raise InputError(f"bilateral_uniform needs an even num_ref_imgs, not {self.count}.")
            halves = (ids[first : frame + 1], ids[frame:end])
            return [chosen for half in halves for chosen in self._draw(half, key, self.count // 2)]
        if self.method == "test_with_fix_stride":
            return [ids[min(chosen, len(ids) - 1)] for chosen in self._fixed_frames(frame)]
        if frame != 0:
            return []
        if self.count == 1:
            raise InputError("test_with_adaptive_stride needs num_ref_imgs of 2 or more, not 1.")
        return [ids[round(i * ((len(ids) - 1) / (self.count - 1)))] for i in range(self.count)]
