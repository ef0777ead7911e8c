"""Drawing one step of play as an RGB image."""

import cv2
import numpy as np

from agent.display.scene import Scene, frames_of

Color = tuple[int, int, int]

_BACKGROUND, TRACK = (22, 24, 29), (44, 48, 57)
TEXT, DIM, BAR, CHOSEN = (235, 237, 240), (150, 157, 168), (88, 140, 215), (250, 184, 64)
_SALIENCY = (0, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_HEIGHT, _GAME_WIDTH, _COLUMN, MARGIN = 630, 480, 360, 20
_LEFT = _GAME_WIDTH + MARGIN
_MAX_ACTIONS, _MAX_FRAMES, _MAX_FEATURES = 18, 4, 12


def draw_panel(scene: Scene) -> np.ndarray:
    caption = scene.caption
    canvas = empty_column(_LEFT + _COLUMN + MARGIN)
    if scene.picture.size:
        scale = min(_GAME_WIDTH / scene.picture.shape[1], _HEIGHT / scene.picture.shape[0])
        game = draw_game(scene, scale)
        top, left = (_HEIGHT - game.shape[0]) // 2, (_GAME_WIDTH - game.shape[1]) // 2
        canvas[top : top + game.shape[0], left : left + game.shape[1]] = game
    else:
        draw_text(canvas, "this environment draws no picture", 120, _HEIGHT // 2)
    draw_text(canvas, f"score {caption.score:,.10g}", _LEFT, 36, TEXT, 0.8)
    draw_text(canvas, ", ".join(filter(None, [caption.title, caption.status])), _LEFT, 60)
    if not scene.values.size:  # a person is playing, so there is no policy to show
        for line, text in enumerate(caption.keys):
            draw_text(canvas, text, _LEFT, 170 + 28 * line, TEXT, 0.5)
        draw_text(canvas, caption.action_names[caption.action], _LEFT, 115, CHOSEN, 0.7)
        return canvas
    draw_text(canvas, "what the agent sees", _LEFT, 90)
    _draw_observation(canvas, scene.observation, caption.color, top=98)
    draw_text(canvas, f"value {scene.values[-1]:.2f}", _LEFT, 210)
    _draw_curve(canvas, scene.values, top=218, height=48)
    draw_text(canvas, "action probabilities", _LEFT, 290)
    _draw_actions(canvas, scene, top=298, height=290)
    for line, text in enumerate(reversed(caption.keys)):
        draw_text(canvas, text, _LEFT, _HEIGHT - 9 - 17 * line)
    return np.hstack([_draw_goal(scene.goal), canvas]) if scene.goal.size else canvas


def _draw_goal(goal: np.ndarray) -> np.ndarray:
    """An extra column for the panel, showing the goal that a FeUdal agent's manager has set."""
    width, height, top = _GAME_WIDTH * 2 // 3, _HEIGHT * 2 // 3, _HEIGHT // 6
    canvas = empty_column(width + 2 * MARGIN)
    draw_text(canvas, "the manager's goal", MARGIN, top - 8)
    picture = cv2.resize(goal.copy(), (width, height), interpolation=cv2.INTER_NEAREST)
    canvas[top : top + height, MARGIN : MARGIN + width] = picture[..., None]
    return canvas


def draw_game(scene: Scene, scale: float) -> np.ndarray:
    """The environment's picture, resized, with the saliency map on top if there is one."""
    size = int(scene.picture.shape[1] * scale), int(scene.picture.shape[0] * scale)
    method = cv2.INTER_NEAREST if scale >= 1 else cv2.INTER_AREA
    picture = cv2.resize(scene.picture, size, interpolation=method)
    if not scene.saliency.size:
        return picture
    heat = cv2.resize(scene.saliency.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
    opacity = 0.6 * heat.clip(0, 1)
    return cv2.blendLinear(np.full_like(picture, _SALIENCY), picture, opacity, 1 - opacity)


def _draw_observation(canvas: np.ndarray, observation: np.ndarray, color: bool, top: int) -> None:
    if observation.ndim == 1:
        for index, feature in enumerate(observation[:_MAX_FEATURES]):
            row, column = divmod(index, 4)
            draw_text(canvas, f"{feature:+.3g}", _LEFT + 92 * column, top + 20 + 24 * row, TEXT)
        return
    side, frames = 84, frames_of(observation, color)[-_MAX_FRAMES:]
    for index, frame in enumerate(frames):
        left = _LEFT + index * (side + 8)
        resized = cv2.resize(frame, (side, side), interpolation=cv2.INTER_NEAREST)
        canvas[top : top + side, left : left + side] = resized


def _draw_curve(canvas: np.ndarray, values: np.ndarray, top: int, height: int) -> None:
    draw_box(canvas, _LEFT, top, _COLUMN, height, TRACK)
    levels = (values - (values.max() + values.min()) / 2) / max(np.ptp(values), 1e-3)
    xs = np.linspace(_LEFT, _LEFT + _COLUMN - 1, len(values))
    points = np.stack([xs, top + height / 2 - levels * (height - 8)], axis=1)
    cv2.polylines(canvas, [points.round().astype(np.int32)], False, BAR, 1, cv2.LINE_AA)


def _draw_actions(canvas: np.ndarray, scene: Scene, top: int, height: int) -> None:
    shown = np.sort(np.argsort(-scene.probabilities, kind="stable")[:_MAX_ACTIONS])
    row_height, left, width = min(26, height // len(shown)), _LEFT + 130, _COLUMN - 175
    for row, action in enumerate(shown):
        y, probability = top + row * row_height, float(scene.probabilities[action])
        chosen, baseline = action == scene.caption.action, y + row_height // 2 + 3
        text_color, bar_color = (CHOSEN, CHOSEN) if chosen else (TEXT, BAR)
        draw_text(canvas, scene.caption.action_names[action], _LEFT, baseline, text_color)
        draw_box(canvas, left, y, width, row_height - 4, TRACK)
        draw_box(canvas, left, y, round(width * probability), row_height - 4, bar_color)
        draw_text(canvas, f"{probability:.0%}", left + width + 8, baseline)


def empty_column(width: int) -> np.ndarray:
    canvas = np.empty((_HEIGHT, width, 3), np.uint8)
    cv2.rectangle(canvas, (0, 0), (width, _HEIGHT), _BACKGROUND, cv2.FILLED)
    return canvas


def draw_box(
    canvas: np.ndarray, left: int, top: int, width: int, height: int, color: Color
) -> None:
    canvas[top : top + height, left : left + width] = color


def draw_text(
    canvas: np.ndarray,
    text: str,
    x: int,
    baseline: int,
    color: Color = DIM,
    size: float = 0.45,
    align: float = 0,
) -> None:
    """`align` is the share of the text that lies left of `x`: 0.5 centres it, and 1 ends it."""
    if align:
        x -= round(align * cv2.getTextSize(text, _FONT, size, 1)[0][0])
    cv2.putText(canvas, text, (x, baseline), _FONT, size, color, 1, cv2.LINE_AA)
