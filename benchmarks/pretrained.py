"""Ship the last agent of each given run as pretrained:GAME, without its training state."""

import argparse
import dataclasses
from pathlib import Path

from agent.storage.checkpoint import find_checkpoint
from benchmarks.harness import ROOT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    for run in parser.parse_args().runs:
        checkpoint = find_checkpoint(run, print)
        path = ROOT / "agent" / "pretrained" / f"{checkpoint.config.env}.safetensors"
        dataclasses.replace(checkpoint, path=path, training=None).write()
        print(f"Wrote {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
