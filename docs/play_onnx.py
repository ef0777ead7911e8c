"""Play an exported Atari policy without atari-agent: python play_onnx.py pong.onnx [EPISODES]

Needs: pip install onnxruntime ale-py opencv-python-headless
"""

import json
import sys
from typing import Any

import ale_py
import cv2
import numpy as np
import onnxruntime

Y_CB_CR = np.array([[299, 587, 114], [-169, -331, 500], [500, -419, -81]]) / 1000  # BT.601


class Game:
    """The game as the model's metadata describes it. `observation` is the model's next input."""

    def __init__(self, about: dict[str, Any], seed: int) -> None:
        self.rules = rules = about["preprocessing"]
        self.color = rules.get("color", "grey") != "grey"
        self.random = np.random.default_rng(seed)
        self.ale = ale = ale_py.ALEInterface()
        ale.setInt("random_seed", seed)
        ale.setFloat("repeat_action_probability", rules["sticky"])
        ale.setInt("max_num_frames_per_episode", rules["max_frames"])
        roms = {rom.replace("_", ""): rom for rom in ale_py.roms.get_all_rom_ids()}
        ale.loadROM(str(ale_py.roms.get_rom_path(roms[about["game"].lower()])))
        if "mode" in rules:
            ale.setMode(rules["mode"])
        if "difficulty" in rules:
            ale.setDifficulty(rules["difficulty"])
        ale.reset_game()

        names = about["action_names"]
        fire = names.index("FIRE") if rules["fire_reset"] and "FIRE" in names else len(names)
        self.serve = names[fire : fire + 2]
        self.score, self.screens = 0, [self.screen()]
        if rules["noop_max"]:
            self.hold("NOOP", int(self.random.integers(1, rules["noop_max"] + 1)))
        for action in self.serve:
            self.hold(action, rules["frame_skip"])
        self.observation = np.zeros(about["observation_shape"], np.uint8)
        self.observe()

    def step(self, action: str) -> bool:
        """Returns whether the agent's frames and memory are reset, as after a lost life."""
        lives = self.ale.lives()
        self.hold(action, self.rules["frame_skip"])
        life_lost = self.ale.lives() < lives and not self.ale.game_over()
        if life_lost and self.serve:
            for hidden in ("NOOP", *self.serve):
                self.hold(hidden, self.rules["frame_skip"])
        if first := life_lost and self.rules["terminal_on_life_loss"]:
            self.observation = np.zeros_like(self.observation)
        self.observe()
        return first

    def hold(self, action: str, frames: int) -> None:
        for _ in range(frames):
            self.score += self.ale.act(getattr(ale_py.Action, action))
            self.screens = [self.screens[-1], self.screen()]

    def screen(self) -> np.ndarray:
        return self.ale.getScreenRGB() if self.color else self.ale.getScreenGrayscale()

    def observe(self) -> None:
        shown = self.random.random() >= self.rules.get("flicker", 0)
        if self.rules["ram"]:
            self.observation = self.ale.getRAM() * shown / np.float32(255)
            return
        screen = (
            np.max(self.screens, axis=0) * shown
        )  # some sprites appear only in every other frame
        frame = cv2.resize(screen, self.observation.shape[:2], interpolation=cv2.INTER_AREA)
        if self.color:
            frame = (np.rint(frame @ Y_CB_CR.T) + np.array([0, 128, 128])).clip(0, 255)
        older = self.observation[..., 1 : self.rules["frame_stack"]]
        self.observation = np.dstack([older, frame.astype(np.uint8)])


def main(path: str, episodes: str = "5") -> None:
    policy = onnxruntime.InferenceSession(path)
    about = {k: json.loads(v) for k, v in policy.get_modelmeta().custom_metadata_map.items()}
    if "noop_max" not in about["preprocessing"] or "wrappers_left_out" in about:
        sys.exit(f"This script plays Atari games without wrappers, and {path} is not for one.")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    sizes = [each.shape[1] for each in policy.get_inputs() if each.name == "memory"]
    blank = {"memory": np.zeros((1, sizes[0]), np.float32)} if sizes else {}
    outputs = [each.name for each in policy.get_outputs()]

    scores = []
    for seed in range(int(episodes)):
        game, memory = Game(about, seed), blank
        while not game.ale.game_over():
            inputs = {"observations": game.observation[None], **memory}
            results = dict(zip(outputs, policy.run(outputs, inputs), strict=True))
            (probabilities,) = results["probabilities"]
            action = game.random.choice(
                about["action_names"], p=probabilities / probabilities.sum()
            )
            first = game.step(action)
            memory = {"memory": results["next_memory"]} if blank and not first else blank
        scores.append(game.score)
    print(f"scores {scores}\nmean {np.mean(scores):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
