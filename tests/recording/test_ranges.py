"""NVTX: every form of range, whose allocation is whose, and names that could break an output."""

import os

import pytest

MIB = 1 << 20
US = 1000
MS = 1000 * US


@pytest.mark.parametrize(
    "form",
    [
        "push_narrow",
        "push_wide",
        "push_attributes",
        "start_narrow",
        "start_wide",
        "start_attributes",
        "domain_push",
        "domain_start",
        "registered_narrow",
        "registered_wide",
    ],
)
def test_each_form_of_range_opens_and_closes(record, report, form):
    name = "grüß 日本 😀"
    run = record("ranges", form)
    assert run.peak_range() == name
    (device,) = report("--range", name, run.path)["devices"]
    assert (device["kernels"], device["kernel_ns"]) == (2, 20 * US)


def test_the_peaks_range_is_a_path_that_may_begin_before_cuda(record):
    run = record("ranges", "nested")
    assert (run.peak(), run.peak_range()) == (9 * MIB, "outer/inner")
    assert "outer/inner" in run.done.stderr


def test_a_pop_closes_a_range_of_its_own_domain(record):
    assert record("ranges", "crossed_domains").peak_range() == "open"


def test_unbalanced_and_nameless_ranges_do_no_harm(record):
    run = record("ranges", "unbalanced")
    assert run.peak_range() == "never closed"
    assert run.report["complete"] is True


def test_an_allocation_belongs_to_the_range_of_its_own_thread(record):
    run = record("ranges", "threads")
    assert (run.peak_range("device"), run.peak_range("pinned")) == ("worker", "main")
    assert run.peak("managed") == MIB
    assert not run.peak_range("managed")


def test_a_started_range_can_be_ended_by_another_thread(record):
    run = record("ranges", "ended_elsewhere")
    assert run.peak_range("pinned") == "request"
    assert not run.peak_range("device")


def test_range_narrows_the_report_and_inherits_what_is_live(record, report):
    run = record("ranges", "steps")
    inside = report("--range", "step", run.path)
    (device,) = inside["devices"]
    assert (device["kernels"], device["kernel_ns"]) == (3, 6 * MS)
    assert 6 * MS <= inside["wall_ns"] <= run.report["wall_ns"] - 30 * MS
    assert (run.peak(), inside["memory"]["device"]["peak_bytes"]) == (40 * MIB, 12 * MIB)
    assert inside["memory"]["device"]["peak_range"] == "step"


def test_an_unknown_range_is_an_error_that_offers_the_known_ones(nostall, only_line, record):
    done = nostall("report", "--range", "warm-up", record("ranges", "steps").path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "warm-up" in only_line(done.stderr)
    assert "step" in done.stderr


@pytest.mark.parametrize(
    "name",
    [
        'say "when", then\\stop',
        "two\nlines\r\nand\ta tab",
        "\x1b[2J\x1b]0;title\x07\x7f\x9b31m",
        "%s%n%999999d",
        "_Z" + "N1a" * 300,
    ],
    ids=["quotes", "newlines", "escapes", "formats", "mangled"],
)
def test_awkward_names_survive_json_and_csv_and_cannot_drive_a_terminal(record, name):
    run = record("ranges", "named", name)
    assert run.peak_range() == name
    on_one_line = "".join(each if each.isprintable() else " " for each in name)
    for layout in ("merged", "totals"):
        assert on_one_line in {row["nvtx_range"] for row in run.csv("--layout", layout)}
    for text in (run.done.stderr, run.text("report"), run.text("memory")):
        assert text.replace("\n", "").isprintable()
        assert "two\nlines" not in text


def test_a_finding_keeps_an_awkward_name_whole(record):
    name = 'two\n"lines"\x1b[2J'
    (finding, *_) = record("ranges", "named", name).findings("allocator")
    assert finding["range"] == name


def test_a_name_is_never_a_spreadsheets_formula(record):
    assert "'=1+1" in {row["nvtx_range"] for row in record("ranges", "named", "=1+1").csv()}


def test_names_that_are_not_utf8_still_give_valid_output(record):
    run = record("ranges", "named", os.fsdecode(b"a\xff\xc0\x80b\xed\xa0\x80c\xe6\x97"))
    assert run.peak_range().replace("\ufffd", "") == "abc"
    assert run.peak_range() in {row["nvtx_range"] for row in run.csv()}
    assert run.memory
    assert run.text("report")


def test_a_very_long_name_is_cut_and_does_not_flood_the_text(record):
    run = record("ranges", "named", "é" * 50_000)
    assert run.peak_range().startswith("é" * 400)
    for text in (run.done.stderr, run.text("report"), run.text("memory")):
        assert max(len(line) for line in text.splitlines()) < 1000
