import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raypipe.tables import stream_table, write_columns, write_table
from raypipe.web import label_table
from raypipe.web.label_table import read_label_table, write_label_table
from raypipe.web.lists import ImageList
from renderers.errors import InputError

IMAGES = ImageList(("cat", "dog", "cow, brown"), pa.array(["a", "b", "c", "-d"]), np.zeros(4, np.int32), None)
HEADER = "id,given,label,action,confidence\n"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(label_table, "WRITE_ROWS", 3)
    path = tmp_path / "labels.csv"
    write_label_table(path, IMAGES, np.array([0, 1, -1, 2]), np.array([0.9, 0.25, np.nan, 1], np.float32))
    return path


def edited(path, rows, header=HEADER):
    path.write_text(header + rows + "\n")
    return read_label_table(path, IMAGES).tolist()


def test_the_written_table(table):
    rows = ["a,cat,cat,keep,0.9", "b,cat,dog,relabel,0.25", "c,cat,,drop,", '\'-d,cat,"cow, brown",relabel,1', ""]
    assert table.read_text() == HEADER + "\n".join(rows)
    assert read_label_table(table, IMAGES).tolist() == [0, 1, -1, 2]


def test_rows_may_be_sorted_repeated_and_deleted(table):
    assert edited(table, "c,cat,,Drop\nb,CAT,Dog,relabel\nc,cat,,drop") == [0, 1, -1, 0]
    assert edited(table, "b;\na;dog", header="ID;Label\n") == [1, -1, 0, 0]


@pytest.mark.parametrize("name", ["labels.csv", "saved as.csv"])
@pytest.mark.parametrize(
    ("row", "label"),
    [
        ("a,cat,dog,keep", 1),
        ("a,cat,,keep", -1),
        ("a,cat,cat,drop", -1),
        ("b,cat,dog,keep", 0),
        ("b,cat,dog,drop", -1),
        ("b,cat,cat,relabel", 0),
        ("b,cat,,relabel", -1),
        ("b,cat,,keep", 0),
        ("c,cat,dog,drop", 1),
        ("c,cat,cat,drop", 0),
        ("c,cat,,keep", 0),
        ("c,cat,,", 0),
        ("c,cat,dog,keep", 1),
    ],
)
def test_the_edited_cell_counts(table, name, row, label):
    assert edited(table.with_name(name), row)["abc".index(row[0])] == label


def test_without_the_record_a_warning_gives_the_rule(tmp_path, caplog):
    assert edited(tmp_path / "moved.csv", "a,cat,dog,keep\nb,cat,dog,drop\nc,cat,,keep") == [1, -1, 0, 0]
    assert "disagree in 3 row(s), first on line 2" in caplog.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,cat,dog,drop", "line 2: 'a' has a new label and is also dropped"),
        ("a,cat,cat,relabel", "line 2: 'a' is to be relabelled but has no new label"),
        ("c,cat,,relabel", "line 2: 'c' is to be relabelled"),
        ("a,cat,cat,keep\n\nz,cat,cat,keep", "line 4: 'z' is not an id"),
        ("a,cat,owl,relabel", "line 2: label is 'owl'. Use one of cat, dog"),
        ("a,cat,cat,maybe", "line 2: action is 'maybe'"),
        ("a,dog,dog,keep", "line 2: 'a' is 'cat' in the data, but given is 'dog'"),
        ("a,cat,cat,keep\na,cat,,drop", "line 2: 'a' is listed again"),
    ],
)
def test_mistakes_name_their_line(table, rows, message):
    with pytest.raises(InputError, match=message):
        edited(table, rows)


@given(texts=st.lists(st.text("a1'=-@ \t\n\",;é\xa0", min_size=1, max_size=4), min_size=1, max_size=9, unique=True))
def test_any_ids_survive(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    images = ImageList(("=x", " y"), pa.array(texts), np.zeros(len(texts), np.int32), None)
    labels = np.arange(len(texts)) % 3 - 1
    write_label_table(path, images, labels, np.ones(len(texts)))
    assert read_label_table(path, images).tolist() == labels.tolist()
    assert [text for piece in stream_table(path, ["id"], rows=2) for text in piece.columns["id"]] == texts

    write_columns(path, ["text", "number"], [[pa.array(texts), pa.array(labels)]])
    by_columns = path.read_bytes()
    write_table(path, ["text", "number"], zip(texts, labels, strict=True))
    assert by_columns == path.read_bytes()
