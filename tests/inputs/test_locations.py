"""Folders, partitions and patterns, on this machine and in S3."""

import gzip

import pandas as pd
import pytest
from support import run
from support.inputs import NOW, chunks, read, refusal

from rocmonitor.config import MonitorConfig
from rocmonitor.errors import InputError
from rocmonitor.inputs.locations import WholeLines, canonical_name
from rocmonitor.inputs.reader import read_labels
from rocmonitor.sources.patterns import list_files

pytestmark = pytest.mark.xdist_group("s3")  # a new server takes 15 seconds to accept its first file


class Folder:
    def __init__(self, path):
        self._path, self.uri = path, str(path)

    def write(self, key, content):
        (self._path / key).parent.mkdir(parents=True, exist_ok=True)
        (self._path / key).write_bytes(content)
        return f"{self.uri}/{key}"


@pytest.fixture(params=["local", "s3"])
def place(request, tmp_path):
    return Folder(tmp_path) if request.param == "local" else request.getfixturevalue("s3")


def write_partitions(place):
    place.write("log/date=2026-03-01/city=S%C3%A3o Paulo/0", pd.DataFrame({"score": [0.1], "label": [0]}).to_parquet())
    place.write("log/date=2026-03-02/city=__HIVE_DEFAULT_PARTITION__/0.gz", gzip.compress(b"score,label\n0.9,1\n"))
    for other in ("_SUCCESS", "_temporary/0/1.csv", ".hidden.csv", "date=2026-03-02/1.csv.tmp"):
        place.write(f"log/{other}", b"not data")
    return f"{place.uri}/log"


def test_partition_values_are_columns(place):
    folder = write_partitions(place)
    assert read(folder + "/", time="date", segments="city") == {
        "score": [0.1, 0.9],
        "label": [0, 1],
        "time": ["2026-03-01 00:00:00", "2026-03-02 00:00:00"],
        "city": ["São Paulo", "(missing)"],
    }
    assert 'set time = "date"' in chunks(folder)[0].notes[0]
    bad = place.write("log/date=2026-03-03/city=Bern/0.csv", b"score,label\n1,1\nx,1\n")
    assert refusal(folder).startswith(f'{bad}, row 3: score "x"')


def test_a_files_own_column_comes_first_and_a_folder_gives_no_id(tmp_path):
    file = Folder(tmp_path).write("id=7/label=1/city=Bern/a.csv", b"score,city\n0.5,Rome\n")
    assert read(file, segments="city") == {"score": [0.5], "label": [1], "city": ["Rome"]}


def test_a_folder_gives_late_labels_no_time(tmp_path):
    file = Folder(tmp_path).write("date=2026-04-01/a.csv", b"id,label\n7,1\n")
    assert next(read_labels(file, MonitorConfig(time="date"), NOW)).times is None


def test_patterns(place):
    for key in ("a.csv", "b.json", "x/c.csv", "x/y/d.csv", "_temporary/e.csv", "x/.f.csv", "_day=1/g.csv", "h.part"):
        place.write(f"in/{key}", b"score\n1\n")

    def names(pattern):
        return "".join(sorted(file.path.rpartition("/")[2][0] for file in list_files(f"{place.uri}/in/{pattern}")))

    patterns = ("*", "*.csv", "*/*.csv", "**/*.csv", "x/**", "a.csv", "z.csv")
    assert list(map(names, patterns)) == ["ab", "a", "cg", "acdg", "cd", "a", ""]
    assert list_files(f"{place.uri}/in/a.csv")[0].size == 8
    with pytest.raises(InputError, match="There is no folder"):
        list_files(f"{place.uri}/out/*.csv")
    assert "no such file" in refusal(f"{place.uri}/absent.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_growing_file_gives_its_whole_rows_wherever_it_is_cut(tmp_path, encoding):
    lines = ["score,s\n", "10,中\n", '20,"a\nb"\n', "30,c\n"]
    ends = [len("".join(lines[:count]).encode(encoding)) for count in (2, 3, 4)]
    path = Folder(tmp_path).write("a.csv", "".join(lines).encode(encoding))
    for size in range(2, ends[-1] + 1):
        assert read(WholeLines(path, size)).get("score", []) == [10, 20, 30][: sum(end <= size for end in ends)]


def test_canonical_names(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert canonical_name("~/a.csv") == canonical_name("x/../a.csv") == str(tmp_path / "a.csv")
    assert canonical_name("s3://bucket/log/") == "s3://bucket/log"
    assert "no such file" in refusal("~nobody-at-all/a.csv")


def test_keys_in_a_uri_are_refused_and_not_repeated():
    assert "hunter2" not in refusal("s3://key:hunter2@bucket/a.csv")


def test_a_wrong_key_is_refused_in_our_words(s3, monkeypatch):
    file = s3.write("a.csv", b"score\n1\n")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert refusal(file).startswith(f"{file}: it cannot be read: ")


def test_the_commands_read_from_s3(s3, tmp_path):
    scores = s3.write("scores.csv", b"id,score\n1,0.1\n2,0.2\n3,0.8\n4,0.9\n")
    labels = s3.write("labels.csv", b"id,label\n1,0\n2,1\n3,0\n4,1\n")
    assert "1.000" in run("check", write_partitions(s3), "--time", "date", cwd=tmp_path).stdout
    for command in (["init", "m"], ["ingest", "m", scores], ["labels", "m", labels], ["evaluate"]):
        done = run(*command, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert "0.750" in run("roc", "m", cwd=tmp_path).stdout
