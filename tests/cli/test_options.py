from pkgutil import resolve_name

from raypipe.cli.options import SETTINGS_OF, inherited_rule, overlay
from raypipe.pose.settings import POSE, WHOLE_SPHERE, PoseSettings
from raypipe.settings import Settings, build
from raypipe.studies.arms import BUILT_IN, without_rule


def test_an_old_runs_config_takes_nothing_from_the_preset(tmp_path):
    file = tmp_path / "config.yaml"
    file.write_text("{raypipe_format: 1, task: pose, settings: {seed: 3}}")
    assert build(PoseSettings, POSE.presets["cpu"], overlay(file, None, {})) == PoseSettings(seed=3)
    assert all(issubclass(resolve_name(name), Settings) for name in SETTINGS_OF.values())
    grid = build(PoseSettings, overlay(file, ["buckets.elevations=6"], {}, WHOLE_SPHERE)).buckets
    assert (grid.elevation_deg, grid.elevations) == ((-90, 90), 6)


def test_a_files_rule_stays_with_its_policy(tmp_path):
    file, assigned = tmp_path / "best.yaml", ["sampler.beta=7"]
    file.write_text("sampler: {policy: adaptive, alpha: 0.2, beta: 3}")
    for arm, alpha in (("published", 0.9), ("adaptive", 0.2)):
        common = without_rule(overlay(file, assigned, {}), BUILT_IN[arm], inherited_rule(file, assigned))
        sampler = build(PoseSettings, common, BUILT_IN[arm]).sampler
        assert (sampler.alpha, sampler.beta) == (alpha, 7)
