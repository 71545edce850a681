import codecs
import gzip
import json
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from belated import BelatedError
from belated.live.ingest.events import MAX_EVENT_BYTES
from belated.live.options import Options
from belated.live.sources.lines import LineSplitter
from belated.live.sources.pipe import OutputClosedError, Pipe
from belated.live.sources.runner import Runner, StopSignal
from belated.live.store import Store
from benchmarks.journal_entries import read_journal


def rows(ids):
    return b"".join(b'{"id": %d, "features": {"x": 1}}\n' % row for row in ids)


def json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


class Site:
    def __init__(self, folder):
        self.folder, self.dead_letters = folder, folder / "dead.jsonl"

    def run(self, source, sink, is_new=False):
        options = Options(self.folder / "state", learner="dogd", keep_journal=True, retry_window=1)
        with Store(options) as store:
            pipe = Pipe(self.folder, self.dead_letters, is_new, (source, sink))
            Runner(store, pipe, StopSignal()).run()

    def pipe(self, content, **options):
        """The ids that are answered."""
        source, sink = self.folder / "in", self.folder / "out"
        source.write_bytes(content)
        with source.open("rb") as lines, sink.open("wb") as answers:
            self.run(lines.fileno(), answers.fileno(), **options)
        return [answer["id"] for answer in json_lines(sink)]

    def learned(self):
        return [entry.event["id"] for entry in read_journal(self.folder / "state")]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@given(st.lists(st.sampled_from([b"a", b"\n", b"\r\n", b"\r", codecs.BOM_UTF8])), st.integers(1, 5))
def test_lines_do_not_depend_on_how_the_bytes_come(parts, size):
    content, splitter, whole = b"".join(parts), LineSplitter(), LineSplitter()
    pieces = [content[at : at + size] for at in range(0, len(content), size)]
    lines = [line for piece in pieces for line in splitter.feed(piece)]
    assert [*lines, splitter.finish()] == [*whole.feed(content), whole.finish()]


def test_a_bom_crlf_blank_lines_and_no_last_newline(site):
    content = codecs.BOM_UTF8 + (rows([1]) + b"\n  \n" + rows([2, 3])).replace(b"\n", b"\r\n")
    assert site.pipe(content.rstrip()) == [1, 2, 3]
    assert not site.dead_letters.exists()
    assert site.pipe(content + rows([4])) == [4]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(rows([1]).decode().encode("utf-16"), "UTF-16"), (gzip.compress(rows([1])), "compressed")],
)
def test_input_that_is_not_utf8_text_is_named(site, content, cause):
    with pytest.raises(BelatedError, match=cause):
        site.pipe(content)


def test_a_bad_line_is_a_dead_letter_with_its_number(site):
    site.dead_letters.write_bytes(b'{"torn by a kil')
    assert site.pipe(rows([1]) + b"\n{oops\n" + rows([2])) == [1, 2]
    letter = json.loads(site.dead_letters.read_bytes().splitlines()[1])
    assert (letter["origin"].split("@")[0], letter["message"]) == ("stdin/3", "{oops")
    assert "JSON" in letter["error"]


@pytest.mark.parametrize("last", [b'"\xff"', b'{"id": "\xc3', b"[" * 100_000], ids="abc")
def test_a_bad_last_line_without_a_newline_is_a_dead_letter(site, last):
    assert site.pipe(rows([1]) + last) == [1]
    assert len(json_lines(site.dead_letters)) == 1


def test_a_long_input_of_the_wrong_kind_is_not_read_to_its_end(site):
    with pytest.raises(BelatedError, match=r"Every message was refused.*stdin/1@"):
        site.pipe(b"id,%s\n" % (b"x" * 100) * 10_000)
    assert 1000 <= len(json_lines(site.dead_letters)) < 10_000


def test_an_endless_line_is_cut(site):
    assert site.pipe(rows([1]) + b"x" * (5 * MAX_EVENT_BYTES) + b"\n" + rows([2])) == [1, 2]
    (letter,) = json_lines(site.dead_letters)
    assert letter["message"] == "x" * (MAX_EVENT_BYTES + 1)
    assert "only its start" in letter["error"]


@pytest.mark.parametrize("read", [1, 16, 17, 64, 100, 12_000])
def test_the_same_input_goes_on_where_it_stopped(site, read):
    site.pipe(rows(range(read)))
    assert site.pipe(rows(range(read))) == []
    assert site.pipe(rows(range(read + 7))) == list(range(read, read + 7))
    assert site.learned() == list(range(read + 7))


@pytest.mark.parametrize("shared", [0, 1, 20, 11_999])
def test_a_different_input_is_read_from_its_start(site, shared):
    site.pipe(rows(range(12_000)))
    other = [*range(shared), *range(20_000, 20_100)]
    assert site.pipe(rows(other)) == other


def test_earlier_inputs_are_known_too(site):
    for content in (rows(range(30)), rows(range(100, 130)), rows(range(200, 230))):
        site.pipe(content)
    assert site.pipe(rows(range(31))) == [30]
    assert site.pipe(rows(range(100, 130))) == []


def test_a_line_cut_short_by_the_writer_does_not_make_the_input_new(site):
    content = rows(range(10))
    assert site.pipe(content[:-9]) == list(range(9))
    assert site.pipe(content[:100]) == []
    assert site.pipe(content) == [9]
    assert len(json_lines(site.dead_letters)) == 2


def test_an_input_that_may_or_may_not_be_old_is_refused(site):
    site.pipe(rows(range(100)))
    unclear = [*range(70), 500]
    with pytest.raises(BelatedError, match="--new-input"):
        site.pipe(rows(unclear))
    assert site.pipe(rows(unclear), is_new=True) == unclear


def test_predictions_that_met_a_closed_pipe_come_with_the_next_run(site, write):
    reader, writer = os.pipe()
    os.close(reader)
    with write(rows(range(5))).open("rb") as lines, pytest.raises(OutputClosedError):
        site.run(lines.fileno(), writer)
    os.close(writer)
    assert site.pipe(b"") == list(range(5))
    assert site.pipe(b"") == []


def test_slow_output_stops_the_reading(site, write):
    reader, writer = os.pipe()
    source = write(rows(range(60_000)))
    with source.open("rb") as lines, os.fdopen(reader, "rb") as answers:
        running = threading.Thread(target=site.run, args=(lines.fileno(), writer))
        running.start()
        for answered in range(60_000):
            assert json.loads(answers.readline())["id"] == answered
            ahead = os.lseek(lines.fileno(), 0, os.SEEK_CUR) - answered * len(rows([answered]))
            assert ahead < source.stat().st_size / 4
        running.join()
    os.close(writer)


def test_a_place_for_dead_letters_is_checked_first(site):
    site.dead_letters = site.folder / "absent" / "dead.jsonl"
    with pytest.raises(BelatedError, match="Cannot write dead letters"):
        site.pipe(rows([1]))
    assert site.learned() == []


def test_the_dead_letters_cannot_be_their_own_input(site):
    site.dead_letters = site.folder / "in"
    with pytest.raises(BelatedError, match="grow for ever"):
        site.pipe(b"oops\n")
