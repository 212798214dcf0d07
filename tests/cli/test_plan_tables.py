"""`dunnage plan` reads tables as spreadsheets save them and people type them."""

import csv

import pytest
from onnx_support import assert_one_line_failure, cli

PLAIN = "id,lower,upper,size\na,0,3,1024\nb,2,1500,2000000\nc,3,9,700\n"
BUFFERS = [("a", 0, 3, 1024), ("b", 2, 1500, 2000000), ("c", 3, 9, 700)]


def plan(folder, content):
    source, output = folder / "in.csv", folder / "out.csv"
    source.write_bytes(content if isinstance(content, bytes) else content.encode())
    return cli("plan", source, "--output", output), output


def rows_of(folder, content):
    finished, output = plan(folder, content)
    assert finished.returncode == 0, finished.stderr
    with output.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


SAME = {
    "plain": PLAIN,
    "byte-order mark": "\ufeff" + PLAIN,
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.strip(),
    "UTF-16 with tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "UTF-16 unmarked": PLAIN.encode("utf-16-be"),
    "semicolons": "sep=;\n" + PLAIN.replace(",", ";"),
    "aligned with blanks": PLAIN.replace(",", "  \t "),
    "padded": PLAIN.replace(",", " ,\u00a0"),
    "quotes": '"' + PLAIN.strip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "other titles": PLAIN.replace("id,lower,upper,size", "Buffer ID,START,Upper,Size (bytes)"),
    "other order": "size,note,upper,id,lower\n1024,x,3,a,0\n2000000,,1500,b,2\n700,y,9,c,3\n",
    "blank rows": PLAIN.replace("\n", ",,\n\n,,,\n"),
    "titles": '"Run 7\nThe lower and upper time and the size of each buffer\n\n' + PLAIN,
    "comments": PLAIN.replace("b,2", "# the large one, twice\nb,2"),
    "repeated header": PLAIN.replace("c,3", "id,lower,upper,size\nc,3"),
    "thousands": PLAIN.replace("1024", '"1,024"').replace("2000000", "2 000 000"),
    "decimal commas": PLAIN.replace(",", ";").replace("2000000", "2.000.000,00"),
    "other notations": PLAIN.replace("1024", "0x400").replace("2000000", "2e6"),
    "exact exponents": PLAIN.replace("1024", "1.024E+03").replace("700", "+700.0"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_table_gives_the_same_plan(tmp_path, name):
    rows = rows_of(tmp_path, SAME[name])
    lower = "lower" if "lower" in rows[0] else "start"
    names = [row.get("id") or row["buffer_id"] for row in rows]
    numbers = [tuple(int(row[key]) for key in (lower, "upper", "size", "offset")) for row in rows]
    offsets = [2000000, 0, 2000000]
    assert names == [buffer[0] for buffer in BUFFERS]
    assert numbers == [(*b[1:], offset) for b, offset in zip(BUFFERS, offsets, strict=True)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", ["no header"]),
        (b"PK\x03\x04\x14\x00\x00\x00", ["not text"]),
        ("title\nid,lower,upper\na,0,1\n", ["line 2", "no column 'size'"]),
        ("id,lower,upper,size (KB)\n", ["line 1", "no column 'size'"]),
        ("id,lower,upper,end,size\n", ["line 1", "'end' means the same"]),
        (PLAIN.replace("1024", "1,024"), ["line 2", "more cells"]),
        (PLAIN.replace("1024", "1.024"), ["line 2", "'1.024'", "thousands or a fraction"]),
        (PLAIN.replace("2000000", "2.00E+06"), ["line 3", "rounded by a spreadsheet"]),
        (PLAIN.replace("700", "7.5"), ["line 4", "not a whole number"]),
        (PLAIN.replace("700", "4KB"), ["line 4", "not a whole number"]),
        (PLAIN.replace("700", "-700"), ["line 4", "negative"]),
        (PLAIN.replace("700", "9" * 20), ["line 4", "too large"]),
        (PLAIN.replace(",700", ""), ["line 4", "size is missing"]),
        (PLAIN.replace("3,9", "9,3"), ["line 4", "upper 3 is before lower 9"]),
        (PLAIN.replace("b,", '"b,'), ["line 3", "never closed"]),
        (PLAIN + "b,20,30,8\n", ["line 5", "'b' repeats line 3"]),
        ("version https://git-lfs.github.com/spec/v1\nsize 9\n", ["Git LFS pointer"]),
        (PLAIN + "Total,5,1512,2001724\n", ["line 5", "row of sums"]),
        ("id,lower,upper,size,gaps\na,0,9,4,3\n", ["line 2", "gaps '3'"]),
        ("id,lower,upper,size,gaps\na,0,9,4,2-5 4-6\n", ["line 2", "overlaps another"]),
        ("id,lower,upper,size,offset\na,0,2,4,0\nb,1,3,4,2\n", ["pins", "'a'", "'b'"]),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(tmp_path, content, words):
    finished, output = plan(tmp_path, content)
    assert_one_line_failure(finished, "in.csv", *words)
    assert not output.exists()


def test_end_is_inclusive_also_in_gaps(tmp_path):
    rows = rows_of(tmp_path, "id,start,end,size,gaps\na,0,9,8,3-5\nb,3,5,8,\nc,9,9,1,\n")
    assert [(row["end"], row["offset"]) for row in rows] == [("9", "0"), ("5", "0"), ("9", "8")]


def test_optional_columns(tmp_path):
    header = "id,lower,upper,size,alignment,gaps,offset,hint\n"
    rows = rows_of(tmp_path, header + "a,0,9,8,,2-4@0:3,4,\nb,2,4,6,7,,,-1\n")
    assert list(rows[0]) == header.strip().split(",")
    assert [row["offset"] for row in rows] == ["4", "7"]


def test_align_is_not_taken_for_an_extra_column(tmp_path):
    rows = rows_of(tmp_path, "id,lower,upper,size,Align\na,0,3,4,64\nb,0,3,4,64\n")
    assert {row["offset"] for row in rows} == {"0", "64"}


def test_names_stay_text(tmp_path):
    names = ['say "a, b"\nc', "=1+1", "-1", "#7", "größe😀"]
    rows = "".join('"{}",0,1,1\n'.format(name.replace('"', '""')) for name in names)
    written = rows_of(tmp_path, ("id,lower,upper,size\n" + rows).encode("utf-16"))
    assert [row["id"] for row in written] == [names[0], "'=1+1", *names[2:]]
