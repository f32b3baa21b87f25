from dataclasses import replace

import pytest

import faultsift as fs
from faultsift.datasets import save_recordings, simulate_fleet
from faultsift.errors import OutputError, ReadError


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    fleet = simulate_fleet(
        faults=["healthy", "outer"],
        units_per_class=1,
        recordings_per_unit=1,
        seconds=2,
        severity=(1, 1),
    )
    return save_recordings(fleet, tmp_path_factory.mktemp("analyze") / "fleet.csv")


def test_json_has_documented_keys_in_input_order(cli, manifest):
    healthy, faulty = cli(
        "analyze", manifest, "--physical-unit", "g", "--machine-class", "group2-rigid", "--json"
    ).json
    assert (healthy["unit"], healthy["findings"]) == ("healthy-01", [])
    assert (faulty["status"], faulty["findings"][0]["fault"]) == ("fault", "outer-race")
    assert {"file", "reason", "velocity_rms_mm_s", "skipped_checks"} <= faulty.keys()
    assert faulty["iso_zone"] in "ABCD"
    assert {"rpm", "min_rpm", "max_rpm", "source"} <= faulty["speed"].keys()
    keys = {"confidence", "channel", "frequency_hz", "order", "level_db", "amplitude"}
    assert keys <= faulty["findings"][0].keys()


def test_text_names_findings_and_skipped_checks(cli, manifest):
    text = cli("analyze", manifest).out
    assert "FAULT" in text
    assert "outer-race impacts" in text
    assert text.count("needs a machine_class") == 1


def test_unreadable_file_is_refused_among_others(manifest, tmp_path):
    broken = tmp_path / "broken.wav"
    broken.write_bytes(b"RIFF")
    assert [item.status for item in fs.analyze([broken, manifest])] == [
        "refused",
        "normal",
        "fault",
    ]
    with pytest.raises(ReadError, match="broken"):
        fs.analyze(broken)


def test_report_cannot_overwrite_an_input(manifest):
    with pytest.raises(OutputError):
        fs.analyze(manifest, report=manifest)


def test_report_plots_the_evidence_and_escapes_names(tmp_path):
    recording = simulate_fleet(
        faults=["inner"], units_per_class=1, seconds=3, speed_profile="run-up", severity=(1, 1)
    )[0]
    fs.analyze(replace(recording, name="<script>"), report=tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    for title in (
        "Envelope spectrum of",
        "Spectrum",
        "Waveform",
        "Kurtogram",
        "Speed",
        "Order map",
    ):
        assert f'alt="{title}' in html
    assert "<script>" not in html


def test_make_report_accepts_analyses_without_spectra(manifest):
    html = fs.make_report(fs.analyze(manifest)).html
    assert html.index("outer-01") < html.index("healthy-01")


def test_manifest_names_the_tacho_channel(tmp_path):
    fleet = simulate_fleet(
        faults=["outer"], units_per_class=1, seconds=2, speed_profile="run-up", tacho=True
    )
    analysis = fs.analyze(save_recordings(fleet[:1], tmp_path / "fleet.csv"))[0]
    assert (analysis.speed.source, len(analysis.channels)) == ("tacho", 1)
