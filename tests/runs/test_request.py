import pytest

from raypipe.pose.settings import POSE, PoseSettings
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import MetricsLog, read_events
from raypipe.runs.progress import showing_progress
from raypipe.runs.request import Request
from raypipe.settings import build, parse_assignments, read_yaml
from raypipe.web.settings import WEB, WebSettings
from renderers.errors import InputError


def resolve(out=None, preset=None, chosen="cpu", **overlay):
    return POSE.resolve(PoseSettings, Request(out, preset, overlay), lambda: chosen)


@pytest.fixture
def started(tmp_path):
    run, preset, settings = resolve(tmp_path, "tiny", seed=5)
    run.store(POSE.config(preset, settings, ["no", "010", "null"], {"meshes": "a"}))
    run.model_file.touch()
    return tmp_path, settings


@pytest.mark.parametrize("preset", POSE.presets)
def test_every_preset_is_valid_and_survives_storage(preset):
    settings = build(PoseSettings, POSE.presets[preset])
    assert build(PoseSettings, settings.model_dump(mode="json")) == settings


def test_a_run_resumes_with_its_stored_settings_wherever_it_is_placed(started):
    folder, settings = started
    assert resolve(folder, chosen="gpu")[1:] == resolve(folder, "tiny", seed=5)[1:] == ("tiny", settings)
    assert resolve(folder, "tiny", placement={"workers": 2})[2].placement.workers == 2


def test_other_settings_are_refused_by_name(started):
    with pytest.raises(InputError, match=r"seed: 5 -> 6\n  training.samples: 512 -> 9"):
        resolve(started[0], "tiny", seed=6, training={"samples": 9})
    with pytest.raises(InputError, match="preset: tiny -> cpu"):
        resolve(started[0], "cpu")


def test_the_default_folder_follows_the_command_but_not_its_placement():
    assert resolve(seed=1)[0] == resolve(seed=1, placement={"workers": 2}, chosen="gpu")[0]
    assert len({resolve()[0], resolve(seed=1)[0], resolve(preset="tiny")[0]}) == 3


def test_folders_that_would_lose_data_are_refused(tmp_path):
    (tmp_path / "config.yaml").write_text("mine: true")
    with pytest.raises(InputError, match="not a raypipe run"):
        resolve(tmp_path)
    with pytest.raises(InputError, match="is a file"):
        resolve(tmp_path / "config.yaml")
    with pytest.raises(InputError, match="would be deleted"):
        resolve(tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1/run")
    (tmp_path / "config.yaml").write_text("raypipe_format: 2")
    with pytest.raises(InputError, match="Upgrade raypipe"):
        resolve(tmp_path)


def test_one_command_at_a_time(tmp_path):
    with (
        RunFolder(tmp_path).locked(),
        pytest.raises(InputError, match="Another command"),
        RunFolder(tmp_path).locked(),
    ):
        pass


def test_config_files_and_assignments(tmp_path):
    (tmp_path / "c.yaml").write_text(
        "\ufefftraining:\r\n  rate: 1e-3\r\nbackbone.name: vgg11\r\nmeshes: a b\r\n", "utf-8"
    )
    settings = build(PoseSettings, read_yaml(tmp_path / "c.yaml"), parse_assignments(["views.distance=[2, 3]"]))
    assert (settings.training.rate, settings.backbone.name, settings.views.distance) == (1e-3, "vgg11", (2, 3))
    assert settings.meshes[0].is_absolute() and settings.meshes[0].name == "a b"


def test_a_line_cut_short_by_a_crash_does_not_spoil_the_metrics(tmp_path):
    file = tmp_path / "metrics.jsonl"
    file.write_text('{"event": "ready"}\n{"event": "prog')
    with showing_progress(file):
        MetricsLog(file).add("start", samples=0)
    assert [event["event"] for event in read_events(file)[0]] == ["ready", "start"]


def test_a_run_that_trained_nothing_takes_new_settings(started):
    RunFolder(started[0]).model_file.unlink()
    assert resolve(started[0], "tiny", seed=6)[2].seed == 6


def test_stored_names_stay_text_and_changed_inputs_are_refused(started):
    run = RunFolder(started[0])
    assert run.stored()["classes"] == ["no", "010", "null"]
    run.check_inputs({"meshes": "a"})
    with pytest.raises(InputError, match=r"changed since .* meshes"):
        run.check_inputs({"meshes": "b"})


def test_yaml_has_no_octal_numbers_and_no_repeated_keys(tmp_path):
    assignments = parse_assignments(["seed=010", "antialiasing=2", "head.harmonics=null", "views.cut=no"])
    settings = build(PoseSettings, POSE.presets["cpu"], assignments)
    assert (settings.seed, settings.antialiasing, settings.head.harmonics, settings.views.cut) == (10, 2, None, False)
    (tmp_path / "c.yaml").write_text("training: {batch: 8}\ntraining: {rate: 0.1}")
    with pytest.raises(InputError, match="line 2 repeats the key 'training'"):
        read_yaml(tmp_path / "c.yaml")


@pytest.mark.parametrize(("asked", "epochs"), [({}, 9), ({"epochs": 2}, 2), ({"rounds": 1}, 1), ({"labels": None}, 1)])
def test_a_label_table_is_trained_on_for_the_preset_s_whole_budget(tmp_path, asked, epochs):
    request = Request(tmp_path, "cpu", {"labels": "labels.csv", "rounds": 0} | asked)
    assert WEB.resolve(WebSettings, request, str)[2].epochs == epochs
