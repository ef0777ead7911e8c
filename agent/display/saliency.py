"""Where a policy looks: how much blurring each region changes it (Greydanus et al. 2018)."""

import numpy as np

from agent.interfaces import Policy

GRID = 12  # regions a side


def saliency(policy: Policy, observation: np.ndarray, memory: np.ndarray) -> np.ndarray:
    """[GRID, GRID], scaled so that the most influential region is 1; all 0 if none matters."""
    from scipy.ndimage import gaussian_filter

    side, frames = len(observation), observation.astype(np.float32)
    cell = side / GRID
    blur_change = gaussian_filter(frames, (cell / 2, cell / 2, 0)) - frames
    distances = np.arange(side) + 0.5 - (np.arange(GRID)[:, None] + 0.5) * cell
    gaussians = np.exp(-0.5 * (distances / (0.7 * cell)) ** 2, dtype=np.float32)
    masks = np.einsum("iy,jx->ijyx", gaussians, gaussians).reshape(-1, side, side, 1)
    batch = np.concatenate(
        [observation[None], (frames + 0.5 + masks * blur_change).astype(np.uint8)]
    )

    memories, first = np.tile(memory, (len(batch), 1)), np.zeros(len(batch), bool)
    logits = policy.act(batch, memories, first, None).logits
    logits = logits - logits.mean(axis=1, keepdims=True)
    change = np.square(logits[1:] - logits[0]).sum(axis=1).reshape(GRID, GRID)
    return change / max(change.max(), 1e-9)
