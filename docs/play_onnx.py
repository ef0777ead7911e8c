"""Play an exported Atari policy without atari-agent: python play_onnx.py pong.onnx [GAMES]

Needs: pip install onnxruntime "gymnasium[atari]" opencv-python-headless
"""

import json
import sys

import ale_py
import gymnasium
import numpy as np
import onnxruntime


def main(path: str, games: str = "5") -> None:
    policy = onnxruntime.InferenceSession(path)
    about = {k: json.loads(v) for k, v in policy.get_modelmeta().custom_metadata_map.items()}
    rules, actions = about["preprocessing"], about["action_names"]
    gymnasium.register_envs(ale_py)
    env = gymnasium.make(
        f"ALE/{about['game']}-v5",
        frameskip=1,
        repeat_action_probability=rules["sticky"],
        full_action_space=rules["full_action_space"],
        max_num_frames_per_episode=rules["max_frames"],
    )
    env = gymnasium.wrappers.AtariPreprocessing(
        env, rules["noop_max"], rules["frame_skip"], rules["frame_size"]
    )
    fire = actions.index("FIRE") if rules["fire_reset"] and "FIRE" in actions else None
    serve = [] if fire is None else [fire, fire + 1]

    random, scores = np.random.default_rng(0), []
    for seed in range(int(games)):
        frame, info = env.reset(seed=seed)
        stack = np.zeros((1, *about["observation_shape"]), np.uint8)
        score, over, forced = 0.0, False, list(serve)
        while not over:
            if forced:
                action = forced.pop(0)
            else:
                stack = np.concatenate([stack[..., 1:], frame[None, ..., None]], axis=-1)
                (probabilities,) = policy.run(["probabilities"], {"observations": stack})
                action = random.choice(len(actions), p=probabilities[0] / probabilities.sum())
            lives = info["lives"]
            frame, reward, terminated, truncated, info = env.step(action)
            score, over = score + float(reward), terminated or truncated
            if 0 < info["lives"] < lives:
                forced = [0, *serve] if serve else []
                stack *= not rules["terminal_on_life_loss"]
        scores.append(score)
    print(f"scores {scores}\nmean {np.mean(scores):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
