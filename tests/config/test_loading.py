import pytest

from baserate.config import load_config
from baserate.config.time import DAY, parse_instant
from baserate.errors import BaserateError

VALID = """\
models:
  fraud:
    segments: [region]
    reference: {from: 2026-03-01, to: 2026-03-20}
    labels:
      horizon: 14d
      missing: negative
"""
RULE = "    rules: [{when: alert_rate > 5%%, segment: '%s'}]\n"
HOOK = "webhooks: {team: {url: 'http://127.0.0.1:1', %s}}\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "monitor.yaml").write_bytes(text.encode())
        return load_config(tmp_path / "monitor.yaml")

    return write_and_load


@pytest.mark.parametrize("text", [VALID, "\ufeff" + VALID.replace("\n", "\r\n"), "---\n" + VALID])
def test_a_file_loads_however_it_was_saved(load, text):
    model = load(text).models["fraud"]
    assert (model.labels.horizon, model.reference.start) == (14 * DAY, parse_instant("2026-03-01"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID.replace("segments", "segmnets"), r"3: `models.fraud.segmnets` .* mean `segments`\?"),
        (VALID.replace("horizon", "Horizon"), r"6: `models.fraud.labels.Horizon` .* `horizon`\?"),
        (VALID + "    horizon: 2d\n", r"8: .* belongs under `models.<name>.labels`"),
        (VALID + "    zzz: 1\n", r"8: .* the keys here are: labels, segments"),
        (VALID.replace("      missing: negative\n", ""), r"5: .*missing` is required; write"),
        (VALID.replace("negative", "{allow: nope}"), r"7: .*missing.allow` must be 'negative' or"),
        (VALID.replace("14d", "14"), r"6: .*horizon` .* as 6h or 14d"),
        (VALID.replace("[region]", "region"), r"3: .*segments` must be a list"),
        (VALID.replace("[region]", ""), r"3: .*segments` is empty"),
        (VALID.replace("03-20", "02-30"), r"4: `models.fraud.reference.to`"),
        (VALID + "    threshold: 0,5\n", r"8: .*threshold` must be a number"),
        (VALID + "    segments: []\n", r"8: `segments` is also on line 3"),
        (VALID + "\tbeta: 1\n", r"8: .* spaces, not tabs"),
        (VALID + "inputs: {labels: {time_zone: Berlin}}\n", r"8: .* like Europe/Berlin"),
        (VALID + "inputs: {labels: {fields: {ts: $now}}}\n", r"8: .* \$timestamp or \$arrival"),
        (VALID + RULE % "region=eu.*", r"2: .* wildcard must be the whole value"),
        (VALID + RULE % "region=", r"2: .* must be written as one of"),
        (VALID + RULE % "region=eu,region=us", r"2: .* must be written as one of"),
        (VALID + RULE % "region= eu", r"2: .* write ' eu' as 'eu'"),
        (VALID + RULE % "region=True", r"2: .* write 'True' as 'true'"),
        (VALID + HOOK % "kinds: [concept-shift]", r"8: .*kinds` .* try concept_shift"),
        (VALID + HOOK % "kinds: retrain, severities: page", r"8: .* a trigger counts as a notice"),
        (VALID + HOOK % "models: [fraud/spam]", r"1: .*models must be among \['fraud'\]"),
        ("", r"1: the file is empty"),
        ("- a\n", r"1: the file must be a mapping"),
    ],
)
def test_an_error_names_the_file_the_line_the_key_and_the_fix(load, text, message):
    with pytest.raises(BaserateError, match=f"monitor.yaml, line {message}"):
        load(text)


def test_an_error_does_not_repeat_a_secret(load):
    kafka = "kafka: {bootstrap_servers: a, sasl: {mechanism: PLAIN, password: hunter2}}\n"
    for text in (VALID + kafka, VALID + kafka.replace("}}", "")):
        with pytest.raises(BaserateError) as raised:
            load(text)
        assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("value", ["5*", "SQ *CAFE", "Acme, Inc", "(missing)", "a\\,region=b"])
def test_a_rule_may_name_any_value_that_a_segment_can_have(load, value):
    [rule] = load(VALID + RULE % f"region={value}").models["fraud"].rules
    assert rule.segment == f"region={value}"


def test_words_stay_words(load):
    model = load(VALID + "    alert_actions: [no, on, 010, 12:30]\n").models["fraud"]
    assert model.alert_actions == ("no", "on", "010", "12:30")


def test_a_model_can_extend_another(load):
    text = VALID.replace("fraud:", "fraud: &base") + "  shadow: {<<: *base, segments: [tier]}\n"
    shadow = load(text).models["shadow"]
    assert (shadow.segment_fields, shadow.labels.horizon) == (("tier",), 14 * DAY)


def test_a_relative_path_starts_at_the_files_folder(load, tmp_path):
    config = load(VALID.replace("from: 2026-03-01, to: 2026-03-20", "file: valid.csv"))
    assert config.classifiers["fraud"].model.reference.file == tmp_path / "valid.csv"


def test_a_missing_file_is_a_plain_error(tmp_path):
    with pytest.raises(BaserateError, match=r"cannot read .*none\.yaml"):
        load_config(tmp_path / "none.yaml")
