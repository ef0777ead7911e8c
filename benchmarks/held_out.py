"""What the fast preset learns on games that it was not tuned on.

They are the two others for which baselines published curves. The same command resumes the runs.
"""

from benchmarks.fast_scores import SEEDS, run_all

RUNS = {
    f"{game.lower()}-{seed}": f"--preset fast --env {game} --num_timesteps 500000 --seed {seed}"
    for seed in SEEDS
    for game in ("BeamRider", "Enduro")
}

if __name__ == "__main__":
    run_all("held_out", __doc__, RUNS)
