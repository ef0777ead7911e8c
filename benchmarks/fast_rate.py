"""The fast presets' steps per second and memory on Pong, in turn with the bare emulator."""

import statistics

from benchmarks.emulator import bare_rate_of_all_cores
from benchmarks.harness import rate, save_results

PRESETS = ("fast", "fast_acktr")
REPEATS = 3
WARMUP, STEPS = 9000, 20_000  # the first decompositions come more often


def main() -> None:
    rates: dict[str, list[float]] = {name: [] for name in ("bare", *PRESETS)}
    memory = dict.fromkeys(PRESETS, 0.0)
    for _ in range(REPEATS):
        rates["bare"].append(bare_rate_of_all_cores())
        for preset in PRESETS:
            ours, megabytes = rate(["--env=Pong", f"--preset={preset}"], WARMUP, STEPS)
            rates[preset].append(ours)
            memory[preset] = max(memory[preset], megabytes)
        print(f"steps/s: {rates}", flush=True)
    ratios = {
        name: [round(ours / bare, 2) for ours, bare in zip(rates[name], rates["bare"], strict=True)]
        for name in PRESETS
    }
    for name, values in ratios.items():
        median = statistics.median(values)
        print(f"{name} / bare emulator: median {median:.2f} of {values}; {memory[name]} MB")
    save_results("fast_rate", {"steps_per_second": rates, "ratios": ratios, "mb": memory})


if __name__ == "__main__":
    main()
