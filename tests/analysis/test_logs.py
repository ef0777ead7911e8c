import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.analysis.logs import load_runs
from agent.analysis.readers import tables
from agent.errors import BadInput
from tests.analysis.folders import SB3, load, write_monitor, write_run, write_scores
from tests.helpers import rows

HEADING = '# {"t_start": 1000.5, "env_id": "QbertNoFrameskip-v4"}\n'
BODY = "r,l,t\n-20.5,3348,9.428\n1250.0,912,1016.8\n"
GAMES = [[-20.5, 1250], [3348, 912], [9.428, 1016.8]]
SPLIT_HEADING = '"# {""t_start"": 1000.5";" ""env_id"": ""QbertNoFrameskip-v4""}";\n'


def read(tmp_path, content):
    (tmp_path / "monitor.csv").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    (run,) = load(tmp_path)
    assert run.config.env == "qbert"
    return [column.tolist() for column in (run.log.scores, run.log.lengths, run.log.seconds)]


@pytest.mark.parametrize(
    "content",
    [
        HEADING + BODY,
        (HEADING + BODY).encode("utf-8-sig"),
        (HEADING + BODY.replace(",", "\t")).encode("utf-16"),
        (HEADING + BODY).replace("\n", "\r\n"),
        (HEADING + BODY).replace("\n", "\r"),
        (HEADING + BODY).replace("\n", "\n\n,,\n"),
        HEADING + BODY.upper().replace(",", ", ").replace("\n", ",\n"),
        HEADING + re.sub(r"[^,\n]+", r'"\g<0>"', BODY),
        "sep=;\n" + SPLIT_HEADING + BODY.replace(",", ";").replace(".", ","),
        SPLIT_HEADING + "r;l;t\n\u221220,5;3.348;9,428\n1.250;912;1.016,8\n",
        HEADING + 'r,l,t\n-20.5,"3,348",9.428\n"1,250",912,"1,016.8"\n',
        HEADING + "t,r,l\n1016.8,1250,912\n9.428,-20.5,3348\n",  # sorted by score, columns moved
        HEADING + BODY.replace("-20.5", "(\uff120.5)"),
        HEADING + BODY.rstrip(),
        HEADING + BODY + "\0" * 100,
    ],
    ids=range(15),
)
@pytest.mark.parametrize("block", [7, 1 << 20])
def test_a_monitor_as_people_save_it_reads_like_the_clean_one(
    content, block, tmp_path, monkeypatch
):
    monkeypatch.setattr(tables, "BLOCK", block)
    assert read(tmp_path, content) == GAMES


@given(st.integers(0, 12))
def test_a_row_that_is_still_being_written_is_left_out(tmp_path_factory, length):
    assert (
        read(tmp_path_factory.mktemp("cut"), HEADING + BODY + "-7.0,850,1020.5"[:length]) == GAMES
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("r,l,t\n1,x,3\n", "'x' in column 'l' is not a number"),
        ("r,l,t\n#VALUE!,2,3\n", "'#VALUE!' in column 'r'"),
        ("r,l,t\n1,2\n1,2,3\n", "does not fit the header"),
        ("r,l,t\n1,5,2,3,5\n", "does not fit the header"),  # decimal commas between commas
        ("r,l,t\n,2,3\n", "r of episode 1"),
        ("r,l,t\n1,2.5,3\n", "l of episode 1"),
        ("r;l;t\n1,5;2;3.5\n", "'3.5' in column 't'"),
        ("r,t\n1,2\n", "no column 'l'"),
        ("reward,length\n1,2\n", "no header"),
    ],
)
def test_a_doubtful_monitor_is_refused(body, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, HEADING + body)


def test_files_are_merged_by_their_own_clocks_and_the_last_hundred_games_count(tmp_path):
    write_monitor(tmp_path, [(0, 10, t) for t in range(100, 200)], "0", start=1000)
    write_monitor(tmp_path, [(10, 10, t) for t in range(30)], "1", start=2000)
    (run,) = load(tmp_path)
    assert (len(run.log.scores), run.final_score, run.log.seconds[-1]) == (130, 3, 1029)


def test_a_run_with_no_games_yet_is_left_out_with_a_warning(tmp_path):
    write_scores(tmp_path / "a", 1)
    write_scores(tmp_path / "b")
    warnings = []
    assert [run.path.name for run in load_runs([str(tmp_path)] * 2, None, warnings.append)] == ["a"]
    assert len(warnings) == 1


def test_a_log_that_names_no_game_needs_env(tmp_path):
    write_scores(tmp_path, 1, heading='#{{"t_start": 1, "env_id": null}}\n')
    with pytest.raises(BadInput, match="give --env"):
        load(tmp_path)
    assert load(tmp_path, env="ALE/Pong-v5")[0].config.protocol["sticky"] == 0.25


def test_our_own_runs(assault_run):
    (run,) = load(assault_run, unit="frames")
    assert run.config.ours
    assert run.final_score == float(rows(assault_run / "progress.csv")[-1]["eprewmean"])
    assert run.steps_of_scores()[-1] <= 400
    assert run.metrics.series("Frames").values.tolist()[-1] == 1600


@pytest.mark.parametrize(
    ("options", "unit", "steps"),
    [
        ({}, None, 3600),  # baselines
        ({}, "frames", 3600),  # so that one plot can hold both trainers' logs
        ({"heading": SB3}, "frames", 900),
        ({"heading": SB3}, "steps", 3600),  # Stable-Baselines3's VecMonitor
        ({"heading": SB3, "env": "CartPole-v1"}, None, 3600),
    ],
)
def test_l_counts_steps_unless_the_user_says_frames(options, unit, steps, tmp_path):
    (run,) = load(write_monitor(tmp_path, [(-21, 3600, 1)], **options), unit=unit)
    assert (run.steps_of_scores().tolist(), run.logged_steps) == ([steps], steps)


@pytest.mark.parametrize("env", ["PongNoFrameskip-v4", "ALE/Pong-v5"])
def test_the_unit_of_stable_baselines3s_lengths_is_asked_for(env, tmp_path):
    (run,) = load(write_monitor(tmp_path, [(-21, 900, 1)], heading=SB3, env=env))
    with pytest.raises(BadInput, match="--length_unit"):
        run.steps_of_scores()


def test_a_file_that_a_resumed_run_appended_to_keeps_its_order(tmp_path):
    games = [(-21, 900, t) for t in range(1, 301)] + [(20, 900, t) for t in range(1, 151)]
    (run,) = load(write_monitor(tmp_path, games))
    assert (run.final_score, run.log.seconds[-1]) == (20, 450)


def test_named_files_links_and_labels(tmp_path):
    for name in "01":
        write_scores(tmp_path / "elsewhere", 1, name=name)
    (tmp_path / "all").mkdir()
    (tmp_path / "all/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "all/loop").symlink_to(tmp_path / "all")
    assert len(load(*(tmp_path / "elsewhere").iterdir())[0].log.scores) == 2
    (run,) = load(tmp_path / "all", f"best={tmp_path / 'elsewhere'}")
    assert (run.path.name, run.label) == ("link", "best")


def test_training_and_evaluation_monitors_are_not_merged(tmp_path):
    for name in ("train", "eval"):
        write_scores(tmp_path, 1, name=name)
    with pytest.raises(BadInput, match="different kinds"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("progress", "steps"),
    [
        ("x,misc/total_timesteps\n1,500\n2,10", 500),  # cut inside the step count
        ("steps,x,y\n500,1,1\n1000,2", 500),  # cut before the last column
        ("x,misc/total_timesteps\n1,500\n2,1000", 1000),  # whole, but for its line end
        ("Total Timesteps,x\n500,1\n1000,", 1000),
        ("a,b\n1,2\n", 700),  # from the monitor file instead
    ],
)
def test_a_cut_or_unfamiliar_progress_file_does_not_mislead(progress, steps, tmp_path):
    (write_monitor(tmp_path, [(1, 700, 1)]) / "progress.csv").write_text(progress)
    assert load(tmp_path)[0].logged_steps == steps


def test_our_own_progress_file_is_read_or_refused(tmp_path):
    (write_run(tmp_path, 1) / "progress.csv").write_text("total_timesteps\nabout 5\n6\n")
    with pytest.raises(BadInput, match="'about5' in column 'total_timesteps'"):
        _ = load(tmp_path)[0].logged_steps


def test_reading_holds_numbers_and_not_text(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK", 1 << 12)
    load(write_scores(tmp_path / "warm_up", 1))
    write_scores(tmp_path / "large", *range(20_000))
    tracemalloc.start()
    (run,) = load(tmp_path / "large")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert run.final_score == 19_949.5
    assert peak / 20_000 < 60  # bytes a game, of which its three numbers take 24


def test_a_label_and_its_folder_may_both_hold_an_equals_sign(tmp_path):
    (run,) = load(f"a2c lr=1={write_scores(tmp_path / 'a2c-lr=1', 1)}")
    assert run.label == "a2c lr=1"
