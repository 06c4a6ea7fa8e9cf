import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from w2v import CorpusSettings, W2VError, count_words

PROTOCOL = {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}
DELETION_VECTOR = {"storageType": "u", "pathOrInlineDv": "ab", "cardinality": 1}
FILES = {
    "lang=en/old.parquet": "removed",
    "lang=en/new.parquet": "current",
    "lang=en/failed.parquet": "uncommitted",
    "lang=a%3Ab c/part.parquet": "escaped",
    "lang=fr/old.parquet": "deleted",
    "_change_data/cdc.parquet": "changed",
}
CURRENT_WORDS = ["current", "escaped"]


def add(path, **fields):
    return {"add": {"path": path, **fields}}


def remove(path):
    return {"remove": {"path": path}}


def write_commit(table, version, *actions):
    lines = (f"{json.dumps(action)}\n" for action in actions)
    (table / f"_delta_log/{version:020}.json").write_text("".join(lines))


def read_words(source):
    return sorted(count_words(source, CorpusSettings(field="text"), min_count=1).words[1:])


@pytest.fixture
def table(tmp_path):
    table = tmp_path / "lake/table"
    (table / "_delta_log").mkdir(parents=True)
    for path, text in FILES.items():
        (table / path).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"text": [text]}), table / path)
    old_paths = ["lang=en/old.parquet", "lang=fr/old.parquet"]
    write_commit(table, 0, PROTOCOL, add("lang=a%253Ab%20c/part.parquet"), *map(add, old_paths))
    write_commit(table, 1, {"commitInfo": {}}, add("lang=en/new.parquet"), *map(remove, old_paths))
    return table


def test_only_the_current_version_is_read_however_it_is_reached(table, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(table)
    shell_expansions = [list(table.glob("*")), list(table.glob("*/*.parquet"))]
    patterns = [table / "*", table / "**/*.parquet", table.parent / "*"]
    for source in (table, table.parent, tmp_path / "link", *patterns, *shell_expansions):
        assert read_words(source) == CURRENT_WORDS
    monkeypatch.chdir(table / "lang=en")
    assert read_words(".") == read_words("*.parquet") == ["current"]


def test_explicitly_named_files_are_read(table):
    assert read_words(table / "lang=fr/old.parquet") == ["deleted"]
    files = [table / "lang=en/old.parquet", table / "lang=en/new.parquet"]
    assert read_words(files) == ["current", "removed"]


def test_files_beside_a_table_are_read(table):
    pq.write_table(pa.table({"text": ["other"]}), table.with_name("table.parquet"))
    assert read_words(table.parent) == [*CURRENT_WORDS, "other"]


def test_a_restored_file_is_read(table):
    write_commit(table, 2, add("lang=fr/old.parquet"))
    assert read_words(table) == ["current", "deleted", "escaped"]


def test_unused_features_and_redundant_checkpoints_change_nothing(table):
    features = ["deletionVectors", "columnMapping", "timestampNtz"]
    write_commit(table, 2, {"protocol": {"minReaderVersion": 3, "readerFeatures": features}})
    for name in (f"{2:020}.checkpoint.parquet", f"{2:020}.crc", "_last_checkpoint"):
        (table / "_delta_log" / name).touch()
    assert read_words(table) == CURRENT_WORDS


@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        (
            [
                add("lang=en/new.parquet", deletionVector=DELETION_VECTOR),
                remove("lang=en/new.parquet"),
            ],
            "deletion vectors",
        ),
        ([{"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}}], "column mapping"),
        ([{"protocol": {"minReaderVersion": 4}}], "reader version"),
        ([{"protocol": {"minReaderVersion": 3, "readerFeatures": ["future"]}}], "features future"),
        ([add("s3://bucket/a.parquet")], "external files"),
        ([add("../a.parquet")], "external files"),
        ([add("absent.parquet")], "absent.parquet is missing"),
        ([{"add": {}}], "2.json is damaged"),
        ([{"protocol": 1}], "2.json is damaged"),
        ([[]], "2.json is damaged"),
        ([], "2.json is damaged"),
    ],
)
def test_a_log_that_is_not_understood_is_refused(table, actions, cause):
    write_commit(table, 2, *actions)
    with pytest.raises(W2VError, match=rf"is a Delta Lake table .*{cause}.*; export"):
        read_words(table)


@pytest.mark.parametrize(
    ("deleted", "created", "version"),
    [
        ([0], [f"{1:020}.checkpoint.{1:010}.{2:010}.parquet"], 0),
        ([], [f"{2:020}.checkpoint.parquet"], 2),
        ([], [f"{3:020}.json"], 2),
        ([0, 1], [], 0),
    ],
)
def test_a_missing_commit_is_refused(table, deleted, created, version):
    for deleted_version in deleted:
        (table / f"_delta_log/{deleted_version:020}.json").unlink()
    for name in created:
        (table / "_delta_log" / name).touch()
    with pytest.raises(W2VError, match=f"Delta Lake .* lacks commit {version}"):
        read_words(table)


def test_a_partition_without_current_files_is_refused(table):
    with pytest.raises(W2VError, match="holds no files of the Delta Lake table"):
        read_words(table / "lang=fr")


@pytest.mark.parametrize("archive_format", ["zip", "tar"])
def test_a_table_in_an_archive_is_refused(table, tmp_path, archive_format):
    archive = shutil.make_archive(tmp_path / "archive", archive_format, table.parent)
    with pytest.raises(W2VError, match="holds a Delta Lake table; unpack it"):
        read_words(archive)


@pytest.mark.parametrize(
    ("metadata_path", "product"),
    [
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("metadata/00001-12345678-1234-1234-1234-123456789abc.metadata.json", "Iceberg"),
    ],
)
def test_other_table_formats_are_refused(table, metadata_path, product):
    shutil.rmtree(table / "_delta_log")
    (table / metadata_path).parent.mkdir()
    (table / metadata_path).touch()
    for source in (table, table / "lang=en"):
        with pytest.raises(W2VError, match=f"is an Apache {product} table"):
            read_words(source)


def test_a_checkpoint_replaces_expired_commits(table):
    def write_checkpoint(**options):
        configuration = pa.array([options, None], pa.map_(pa.string(), pa.string()))
        metadata = pa.StructArray.from_arrays(
            [configuration], ["configuration"], mask=pa.array([False, True])
        )
        columns = {"metaData": metadata, "add": [None, {"path": "lang=en/new.parquet"}]}
        pq.write_table(pa.table(columns), table / f"_delta_log/{1:020}.checkpoint.parquet")

    (table / f"_delta_log/{0:020}.json").unlink()
    write_commit(table, 2, add("lang=fr/old.parquet"))
    write_checkpoint()
    assert read_words(table) == ["current", "deleted"]
    write_checkpoint(**{"delta.columnMapping.mode": "name"})
    with pytest.raises(W2VError, match="column mapping"):
        read_words(table)
