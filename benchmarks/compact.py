"""Steps per second and memory of the compact presets and `fast` on Seaquest, in turn."""

from benchmarks.harness import rate, save_results

PRESETS = [f"{name}_compact" for name in ("a2c", "lstm", "dqn", "feudal", "meta")] + ["fast"]
WARMUP, STEPS, REPEATS = 3200, 6400, 2


def main() -> None:
    results: dict[str, list[tuple[float, float]]] = {preset: [] for preset in PRESETS}
    for preset in PRESETS * REPEATS:
        flags = [
            "--env=Seaquest",
            f"--preset={preset}",
            *["--learning_starts=0"] * ("dqn" in preset),
        ]
        results[preset].append(rate(flags, WARMUP, STEPS))
        print(f"{preset}: steps/s and MB {results[preset]}", flush=True)
    save_results("compact", results)


if __name__ == "__main__":
    main()
