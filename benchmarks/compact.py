"""Steps per second and memory of the compact presets on Seaquest, in turn."""

from benchmarks.harness import rate, save_results

PRESETS = [f"{name}_compact" for name in ("a2c", "lstm", "dqn", "feudal", "meta")]
WARMUP, STEPS = 3200, 6400


def main() -> None:
    results: dict[str, tuple[float, float]] = {}
    for preset in PRESETS:
        flags = [
            "--env=Seaquest",
            f"--preset={preset}",
            *["--learning_starts=0"] * ("dqn" in preset),
        ]
        results[preset] = rate(flags, WARMUP, STEPS)
        print(f"{preset}: steps/s and MB {results[preset]}", flush=True)
    save_results("compact", results)


if __name__ == "__main__":
    main()
