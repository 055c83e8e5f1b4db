import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raypipe.tables import read_table, tab_cell, write_table
from renderers.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(content, required=("name", "size"), **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, required, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "name,size\ncafé,1.5\nb,-20\n",
        "\ufeffname,size\r\ncafé,1.5\r\nb,-20",
        "name,size\rcafé,1.5\rb,-20\r",
        "name;size\ncafé;1,5\nb;-20\n",
        "sep=;\nname;size\ncafé;1.5\nb;-2e1\n",
        "name\tsize\ncafé\t1,5\nb\t\N{MINUS SIGN}20\N{DEGREE SIGN}\n",
        ' Name , SIZE \n café , "1,5"\nb\xa0, -20 \n',
        "Sizes, by name\n,\n\nname,size\n\ncafé,1.5\n,\n  \nb,-20\n,\n",
        ',size,notes,name,\n0,1.5,"two\nlines",café,\n1,-20,,b,\n',
        "name,size,notes\ncafé,1.5\nname,size,notes\nb,-20,late\n",
        "# name,size\ncafé,1.5\nb,-20\n",
    ],
)
def test_saved_forms_give_the_clean_result(read, content):
    table = read(content)
    assert table.texts("name") == ["café", "b"]
    assert table.numbers(["size"]).tolist() == [[1.5], [-20]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("name,size\n\n", "no rows"),
        ("Title\nname,width\na,1\n", "line 2: 'name,width' has no column size"),
        ("name,size,Size\na,1,2\n", "2 columns are named 'size'"),
        ("name,size\na,1,5\n", "line 2: 'a,1,5' has more cells"),
        ("name,size,\na,1,5,\n", "line 2: .* has more cells"),
        ('name,size\na,1\n"b,2\nc,3\n', "line 3: .*quotes"),
        ("name,size\ncafé,1\n".encode("cp1252"), "not UTF-8.*caf"),
        ("name,size\na,1\n".encode("utf-16"), "not UTF-8"),
        ("name,size\n,1\n", "line 2: name is empty"),
        ("name,size\na\n", "line 2: size is empty"),
        ('Title\nname,size\n"a\nb",1\n\nc,big\n', "line 6: size is 'big'"),
        ("name,size\na,inf\n", "'inf', which is not a finite"),
        ("name,size\na,nan\n", "'nan', which is not a finite"),
        ("name,size\na,1e999\n", "'1e999', which is not a finite"),
        ("name,size\na,1_0\n", "'1_0', which is not a finite"),
        ("name;size\na;1,234\n", "line 2: size is '1,234'.*thousands"),
        ('name,size\na,1.5\nb,"1,234"\n', "line 3: size is '1,234'.*thousands"),
        ("name;size\na;1,5\nb;1.234\n", "line 3: size is '1.234'.*thousands"),
    ],
)
def test_unusable_tables_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        table = read(content)
        table.texts("name")
        table.numbers(["size"])


def test_other_columns_settle_a_doubtful_comma(read):
    table = read("a;b\n1,234;0,5\n", required=("a", "b"))
    assert table.numbers(["a", "b"]).tolist() == [[1.234, 0.5]]


def test_optional_numbers_may_be_blank_or_absent(read):
    table = read("name,size\na,\nb,NA\nc,3\n", required=["name"], optional=["size", "age"])
    np.testing.assert_equal(table.numbers([], ["size", "age"]), [[np.nan] * 2, [np.nan] * 2, [3, np.nan]])


def test_an_alias_yields_to_the_name_itself(read):
    assert read("name,bulk\na,1\n", aliases={"bulk": "size"}).texts("size") == ["1"]
    assert read("name,bulk,size\na,1,2\n", aliases={"bulk": "size"}).texts("size") == ["2"]


def test_unusable_paths_are_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: No such file"):
        read_table(tmp_path / "gone.csv", ["name"])
    with pytest.raises(InputError, match=r"out\.csv cannot be written"):
        write_table(tmp_path / "gone/out.csv", ["name"], [])


def test_formulas_are_guarded_and_numbers_are_not(tmp_path):
    rows = [("=1+1", -5), ("@home", np.float32(-0.1)), ("a;=b", None), ("'tis", np.nan), ("-x", 2)]
    write_table(tmp_path / "out.csv", ["name", "size"], rows)
    assert (tmp_path / "out.csv").read_text() == "name,size\n'=1+1,-5\n'@home,-0.1\n\"a;=b\",\n'tis,\n'-x,2\n"


@given(
    st.lists(
        st.tuples(st.text("'\"=+-@ \t\r\n,;|aé\xa0", max_size=5), st.floats(allow_nan=False, allow_infinity=False)),
        min_size=1,
        max_size=30,
    )
)
def test_written_tables_read_back_exactly(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("table") / "out.csv"
    write_table(path, ["name", "size"], rows)
    table = read_table(path, ["name", "size"])
    assert list(zip(table.columns["name"], table.numbers(["size"])[:, 0], strict=True)) == rows


def test_printed_names_stay_text_and_in_their_column():
    assert [tab_cell(x) for x in ("=1+1", "a\tb\n", "a, b.jpg")] == ["'=1+1", "a\\tb\\n", "a, b.jpg"]
