from agent.storage.finding import checkpoint_name
from agent.study import mirror
from agent.study.mirror import Change, Mirror, apply_changes


def files(folder):
    paths = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def step(number):
    return f"checkpoints/{checkpoint_name(number)}"


def write(folder, contents):
    apply_changes(folder, [Change(name, data) for name, data in contents.items()])


def test_the_copy_follows_growth_cuts_and_pruning(tmp_path):
    run, copy = tmp_path / "run", tmp_path / "copy"
    sender = Mirror(run)

    def sync(contents):
        write(run, contents)
        apply_changes(copy, batch := sender.next_batch())
        return batch

    assert sync({"progress.csv": b"a\n"}) == []
    assert [each.name for each in sync({step(0): b"0", ".lock": b""})] == [step(0), "progress.csv"]
    assert sync({"progress.csv": b"a\nb\n"}) == [Change("progress.csv", b"b\n", 2)]
    assert sync({}) == []
    segment = "checkpoints/segment-000000000000.safetensors"
    batch = sync({step(9): b"9", step(0): None, segment: b"s", "progress.csv": b"a\nc\nd\n"})
    assert [each.name for each in batch] == [segment, "progress.csv", step(9), step(0)]
    assert files(copy) == files(run) == {step(9): b"9", segment: b"s", "progress.csv": b"a\nc\nd\n"}


def test_the_copy_keeps_its_checkpoint_until_a_later_one_has_arrived(tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "_BATCH_BYTES", 1)
    run, copy = tmp_path / "run", tmp_path / "copy"
    for folder in (run, copy):
        write(folder, {step(1): b"1"})
    sender = Mirror(run)
    sender.assume_copied()
    write(run, {step(1): None, step(2): b"2", "progress.csv": b"rows"})
    apply_changes(copy, sender.next_batch())
    write(run, {step(2): None, step(3): b"3"})  # pruned in the middle of a round
    apply_changes(copy, sender.next_batch())
    assert sender.caught_up
    assert files(copy) == {step(1): b"1", "progress.csv": b"rows"}
    while batch := sender.next_batch():
        apply_changes(copy, batch)
    assert files(copy) == files(run)
