"""The README and the manual give the figures that the kept results give."""

from benchmarks import headline
from benchmarks.harness import ROOT


def test_the_headline_is_what_was_measured():
    ours = headline.our_scores()
    readme, manual = ((ROOT / name).read_text() for name in ("README.md", "docs/benchmarks.md"))
    assert "\n".join(headline.table(ours)) in manual
    assert f"| {headline.aggregates(ours, ours)} |" in readme
    assert headline.median_interval(ours) in readme
    for name in ("BBF at 500k steps", "DQN with Adam at 50M steps", "Rainbow at 50M steps"):
        theirs = headline.published(*headline.RIVALS[name])
        wins = sum(ours[game] > theirs[game] for game in ours)
        assert f"| {headline.aggregates(theirs, ours)} | {wins} |" in readme
