"""ARS's steps per second on Pong, locally and on Ray, in turn with the bare emulator's."""

import statistics

from benchmarks.emulator import bare_rate_of_all_cores
from benchmarks.harness import rate, save_results

REPEATS = 3
WARMUP, STEPS = 1, 70_000  # the first iteration is left out
FLAGS = ["--env=Pong", "--alg=ars"]


def main() -> None:
    rates: dict[str, list[float]] = {"bare": [], "local": [], "ray": []}
    for _ in range(REPEATS):
        rates["local"].append(rate(FLAGS, WARMUP, STEPS)[0])
        rates["bare"].append(bare_rate_of_all_cores())
        rates["ray"].append(rate([*FLAGS, "--ray_address=local"], WARMUP, STEPS)[0])
        print(f"steps/s: {rates}", flush=True)
    ratios = {
        name: [round(ours / bare, 2) for ours, bare in zip(rates[name], rates["bare"], strict=True)]
        for name in ("local", "ray")
    }
    for name, values in ratios.items():
        print(f"ars {name} / bare emulator: median {statistics.median(values):.2f} of {values}")
    save_results("search", {"steps_per_second": rates, "ratios": ratios})


if __name__ == "__main__":
    main()
