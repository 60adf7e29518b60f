import csv
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellfathom.io.tables import read_table

REQUIRED = {"barcode": ["cell id", ""], "label": ["cell type"]}
CLEAN = {"barcode": ["AAC-1", "007"], "label": ["T cell", "NA"], "age": ["3", ""]}


def read(folder, text, required=REQUIRED):
    (folder / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(folder / "table.csv", required)


@pytest.mark.parametrize(
    "text",
    [
        "barcode,label,age\nAAC-1,T cell,3\n007,NA,\n",
        "\ufeffCell_ID ;CELL.TYPE;age\r\nAAC-1; T cell ;3\r\n;;\r\n007;NA\r\n",
        "My cells, by type\n\nage\tlabel\tbarcode\t\n3\tT cell\tAAC-1\t\n  \n\tNA\t007\t",
        "Exported,,\n,,\n,label,age\rAAC-1,T cell,3\r007,NA,\r",
        'sep=;\n"label";"age"\n"AAC-1";"T cell";3\n"007";"NA";\n',
        "barcode,label,age\nAAC-1,T cell,3,\n007,NA,,\n",
    ],
)
def test_tables_as_saved_read_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text).to_dict("list") == CLEAN


def test_unnamed_row_names_under_a_title(tmp_path):
    table = read(tmp_path, "Donors,,\n,age,sex\nAAC-1,3,f\n,4,m\n", {"barcode": [""]})
    assert table.to_dict("index") == {
        3: {"barcode": "AAC-1", "age": "3", "sex": "f"},
        4: {"barcode": "", "age": "4", "sex": "m"},
    }


def test_gzip(tmp_path):
    (tmp_path / "t.tsv.gz").write_bytes(gzip.compress(b"barcode\tlabel\na\tb\n"))
    assert read_table(tmp_path / "t.tsv.gz", REQUIRED).to_numpy().tolist() == [["a", "b"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("barcode,label\n", "no rows"),
        ("barcode,kind\na,b\n", "no column 'label'"),
        ("barcode,label\na,b\nc,T cell, naive\n", "Line 3 .* has 3 values"),
        ("barcode,label\nc,T cell, naive\n", "Line 2 .* has 3 values"),
        ("barcode,label,label\na,b,c\n", "several columns named 'label'"),
        ("barcode,label\na,naïve\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, text)


@given(st.lists(st.text('ab,;\t"\n é', max_size=6).map(lambda text: f"x{text}x"), min_size=1), st.sampled_from("\t,;"))
def test_any_text_survives(tmp_path_factory, labels, separator):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("barcode", "label"), *enumerate(labels)])
    assert read_table(path, REQUIRED)["label"].tolist() == labels
