"""Resizing Atari screens quickly, from their palette indices and only where they changed.

The emulator holds each pixel as an index into a palette of 128 colours. Resizing from those
indices gives exactly the same bytes as resizing the emulator's whole grey or RGB pictures.
"""

import functools
import math

import numpy as np

from envs.preprocess import color_preprocess, resize

# The rows and columns of a standard (NTSC) screen. The palette below is only used for this size.
SCREEN = 210, 160
# ALE's RGB colours for the even palette indices: 16 hues, each in 8 shades.
_NTSC = """
000000 4a4a4a 6f6f6f 8e8e8e aaaaaa c0c0c0 d6d6d6 ececec
484800 69690f 86861d a2a22a bbbb35 d2d240 e8e84a fcfc54
7c2c00 904811 a26221 b47a30 c3903d d2a44a dfb755 ecc860
901c00 a33915 b55328 c66c3a d5824a e39759 f0aa67 fcbc74
940000 a71a1a b83232 c84848 d65c5c e46f6f f08080 fc9090
840064 97197a a8308f b846a2 c659b3 d46cc3 e07cd2 ec8ce0
500084 68199a 7d30ad 9246c0 a459d0 b56ce0 c57cee d48cfc
140090 331aa3 4e32b5 6848c6 7f5cd5 956fe3 a980f0 bc90fc
000094 181aa7 2d32b8 4248c8 545cd6 656fe4 7580f0 8490fc
001c88 183b9d 2d57b0 4272c2 548ad2 65a0e1 75b5ef 84c8fc
003064 185080 2d6d98 4288b0 54a0c5 65b7d9 75cceb 84e0fc
004030 18624e 2d8169 429e82 54b899 65d1ae 75e7c2 84fcd4
004400 1a661a 328432 48a048 5cba5c 6fd26f 80e880 90fc90
143c00 355f18 527e2d 6e9c42 87b754 9ed065 b4e775 c8fc84
303800 505916 6d762b 88923e a0ab4f b7c25f ccd86e e0ec7c
482c00 694d14 866a26 a28638 bb9f47 d2b656 e8cc63 fce070
"""
_WORD = 8  # eight pixels are compared at once, as one uint64


@functools.cache
def _pairs(color: bool) -> np.ndarray:
    """A table with the maximum of the colours of palette indices a and b at index 256 * a + b."""
    colors = np.frombuffer(bytes.fromhex(_NTSC), np.uint8).reshape(-1, 3).repeat(2, axis=0)
    if color:  # NumPy looks up entries of four bytes much faster than entries of three
        colors = np.pad(colors, [(0, 0), (0, 1)])
    else:  # convert RGB to grey with the same weights and rounding as ALE
        colors = (colors @ [0.2989, 0.5870, 0.1140] + 0.5).astype(np.uint8)
    pairs: np.ndarray = np.maximum(colors[:, None], colors).reshape(-1, *colors.shape[1:])
    return pairs


def _look_up(earlier: np.ndarray, later: np.ndarray, color: bool) -> np.ndarray:
    return _pairs(color).take(earlier.astype(np.uint16) << 8 | later, axis=0, mode="wrap")


def brighter(earlier: np.ndarray, later: np.ndarray, color: bool) -> np.ndarray:
    """The pixel-wise maximum, in grey or RGB, of two screens of palette indices."""
    picture = _look_up(earlier, later, color)
    return picture[..., :3] if color else picture


class Shrinker:
    """Resizes the screens of several environments. Each writes its last two screens to `screens`.

    A screen is cut into blocks that shrink to a whole number of pixels, such as 5x40 to 2x21.
    Only the blocks that changed since the last call are resized again.
    """

    def __init__(self, envs: int, size: int, color: bool) -> None:
        self._color, (height, width) = color, SCREEN
        down, across = math.gcd(height, size), math.gcd(width // _WORD, size)
        self.screens = np.zeros((envs, 2, height, width), np.uint8)
        self._blocks = self.screens.reshape(envs, 2, down, height // down, across, -1)
        self._words = self.screens.view(np.uint64).reshape(envs, 2, down, -1)
        self._last_words = ~self._words  # unlike every pixel, so the first call resizes everything
        # Entry [word, block] is 1 if that word (8 pixels) of a row of blocks lies in that block.
        one_line = np.eye(across, dtype=np.float32).repeat(width // _WORD // across, axis=0)
        self._word_in_block = np.tile(one_line, (height // down, 1))
        self._block_size = size // down, size // across
        self._frames = np.zeros((envs, size, size, 3 if color else 1), np.uint8)
        self._frame_blocks = self._frames.reshape(
            envs, down, size // down, across, size // across, -1
        )

    def frames(self) -> np.ndarray:
        """The resized frames [envs, size, size, channels]. The channels are grey, or else YCbCr."""
        differs = self._words != self._last_words
        # Count the changed 8-pixel groups in each block of the screen. A matrix product does this
        # faster than `any`.
        changes = (differs[:, 0] | differs[:, 1]).astype(np.float32) @ self._word_in_block
        env, row, column = changes.nonzero()
        if len(env):
            np.copyto(self._last_words, self._words)
            blocks = self._blocks[env, :, row, :, column]
            pictures = _look_up(blocks[:, 0], blocks[:, 1], self._color)
            if self._color:
                small = color_preprocess(pictures, self._block_size)
            else:
                small = resize(pictures, self._block_size)[..., None]
            self._frame_blocks[env, row, :, column] = small
        return self._frames
