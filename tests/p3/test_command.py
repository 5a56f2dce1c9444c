import csv
import json
import subprocess
import sys

import openpyxl
import pytest

from flopline.cli.main import main

WIDE = """\
Device  , OpenMP , Kokkos , CUDA
Skylake ,    1.5 ,    3.0 ,    X
V100    ,    4.0 ,    2.0 ,  1.0
"""
LONG = """\
platform,application,fom
Skylake,OpenMP,1.5
Skylake,Kokkos,3.0
V100,OpenMP,4.0
V100,Kokkos,2.0
V100,CUDA,1.0
"""
PP = {"OpenMP": 2 / (1 + 4), "Kokkos": 2 / (2 + 2), "CUDA": 0}


@pytest.fixture
def p3(tmp_path, capsys, monkeypatch):
    """Runs the command. Gives the summary's rows and the report, or None and the error."""
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments, name="table.csv"):
        if text is not None:
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        status = main(["p3", "-o", "out.json", *arguments, name])
        streams = capsys.readouterr()
        if status:
            assert status == 2 and streams.err.count("\n") == 1
            return None, streams.err
        rows = json.loads((tmp_path / "out.json").read_text())["portability"]
        return rows, " ".join(streams.out.split())

    return run


def pp_of(rows):
    return {row["application"]: row["pp"] for row in rows}


@pytest.mark.parametrize("table", [WIDE, LONG], ids=["wide", "long"])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Run times, 2024\n\n" + text,
        lambda text: "Run times,,,\n,,,\n" + text.replace("\n", "\n\n"),
        lambda text: text + "\nMeasured in May,,\n",
        lambda text: text + "Total,,9\n",
        lambda text: text.replace("X", "-").replace(
            "platform,application,fom", "PLATFORM,Application,FOM"
        ),
        lambda text: text.replace("X", "").replace("Device", ""),
        lambda text: text.replace("X", "x").replace("V100,Kokkos", "v100,KOKKOS"),
    ],
)
def test_ways_of_writing_one_table(p3, table, change):
    rows, report = p3(change(table))
    assert rows, report
    assert pp_of(rows) == pytest.approx(PP)
    assert "Lower figures were taken as better" in report
    assert "CUDA has PP 0: no result on Skylake." in report


def test_the_devices_may_stand_in_any_column_or_have_numbers_for_names(p3):
    for text in (
        "OpenMP,Device,Kokkos\n1,a,2\n4,b,2\n",
        "Device,OpenMP,Kokkos\n7742,1,2\n8280,4,2\n",
    ):
        assert pp_of(p3(text)[0]) == pytest.approx({"OpenMP": 2 / 3, "Kokkos": 2 / 3})


def test_higher_is_better(p3):
    rows, report = p3(WIDE, "--foms", "higher")
    assert pp_of(rows) == pytest.approx({"OpenMP": 2 / 3, "Kokkos": 2 / 3, "CUDA": 0})
    assert "Higher figures" in report


@pytest.mark.parametrize(
    ("text", "flags", "warned"),
    [
        ("Triad (GB/s)\n" + WIDE, [], True),
        (WIDE.replace("Device", "MLUPS"), [], True),
        (LONG.replace("fom", "GFLOPS"), ["--fom", "gflops"], True),
        (LONG.replace("fom", "GFLOPS"), ["--fom", "gflops", "--foms", "higher"], False),
        ("Time (ms/step)\n" + WIDE, [], False),
    ],
)
def test_rates_that_were_taken_for_times_are_pointed_out(p3, text, flags, warned):
    assert ("sounds like a rate" in p3(text, *flags)[1]) == warned


def test_a_workbook_and_its_uncalculated_formula(p3):
    book = openpyxl.Workbook()
    for row in (["Times"], [], ["Device", *PP], ["Skylake", 1.125, 2.25], ["V100", 4, 2, 1]):
        book.active.append(row)
    book.create_sheet("notes").append(["Measured in May"])
    book.save("table.xlsx")
    assert pp_of(p3(None, name="table.xlsx")[0]) == pytest.approx(PP)
    book.active["C5"] = "=1+1"
    book.save("table.xlsx")
    assert "row 5, column 3 (Kokkos): '=1+1'" in p3(None, name="table.xlsx")[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.replace("2.0", "2 ms"), "row 3, column 3 (Kokkos): '2 ms' is not a number"),
        (WIDE.replace("2.0", "-2"), "row 3, column 3 (Kokkos)"),
        (WIDE.replace("2.0", "0"), "row 3, column 3 (Kokkos): 0 cannot be a time"),
        (WIDE.replace("2.0", '"2,5"'), "does not fit the decimal point"),
        (WIDE.replace("2.0", "2,5"), "row 3, column 5"),
        (WIDE.replace("V100", "skylake"), "stands twice"),
        (WIDE.replace("CUDA", "Kokkos"), "several columns 'Kokkos'"),
        ('d,a,b\nx,"1,234",900\n', "decimals or thousands"),
        ("d;a;b\nx;1.234;900\n", "decimals or thousands"),
        ("\n" + LONG.replace("V100,CUDA", ",CUDA"), "row 7, column 1 (platform): it is empty"),
        (LONG.replace("fom", "time"), "no column 'fom'"),
        ("model,machine,time\na,cpu,1\n", "--application"),
        ("d,a\nx,X\n", "no figure"),
        ("d,a\n", "no rows"),
        ("a,b\n1.5,2.5\n", "start each row with its device"),
        ("", "no table"),
        (WIDE.encode("utf-16"), "UTF-8"),
        (None, "cannot read"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(p3, text, message):
    rows, error = p3(text)
    assert rows is None and message in error


def test_flags_name_the_columns_and_the_best_repeat_counts(p3, tmp_path):
    text = "k,n,model,cpu,time,coverage_key\n" + "".join(
        f"mm,8,{row}\n" for row in ("a,x,1,one", "a,x,9,one", "b,x,2,one", "a,y,2,two", "b,y,1,one")
    )
    with open(tmp_path / "coverage.csv", "w") as file:
        rows = [
            [key, json.dumps([{"file": "f", "id": "", "lines": list(range(size))}])]
            for key, size in (("one", 10_000), ("two", 40_000))
        ]
        csv.writer(file).writerows([["coverage_key", "coverage"], *rows])
    flags = "--problem k,n --application model --platform CPU --fom time --coverage coverage.csv"
    rows, _ = p3(text, *flags.split(), "--charts", "charts")
    assert [(row["problem"], row["pp"], row["divergence"]) for row in rows] == [
        ("mm-8", pytest.approx(2 / 3), 0.75),
        ("mm-8", pytest.approx(2 / 3), 0),
    ]
    assert {path.name for path in (tmp_path / "charts").iterdir()} == {
        f"mm-8-{kind}.svg" for kind in ("cascade", "navchart", "boxplot")
    }


def test_each_wide_table_has_its_own_devices(p3, tmp_path):
    (tmp_path / "other.csv").write_text("Device,OpenMP\nPower9,1\n")
    rows, _ = p3(WIDE, "other.csv")
    assert [row["pp"] for row in rows if row["application"] == "OpenMP"] == [1, PP["OpenMP"]]


def test_names_stay_text_in_html_and_csv(p3, tmp_path):
    p3("Device,=1+1,<script>a&b</script>\n=x,X,2\ny,1,1\n", "-o", "out.html", "-o", "out.csv")
    page = (tmp_path / "out.html").read_text()
    assert "<script>a" not in page and "&lt;script&gt;a&amp;b" in page
    with open(tmp_path / "out.csv") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=1+1" in cells and not any(cell.startswith("=") for cell in cells)


def test_an_input_is_never_overwritten(p3, tmp_path):
    assert "files to read" in p3(WIDE, "-o", "table.csv")[1]
    assert (tmp_path / "table.csv").read_text() == WIDE


def test_without_pandas_it_names_the_extra():
    code = (
        "import sys; sys.modules['pandas'] = None\n"
        "from flopline.cli.main import main; sys.exit(main(['p3', 'table.csv']))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2 and "pip install 'flopline[p3]'" in done.stderr


@pytest.mark.parametrize("place", range(5))
@pytest.mark.parametrize("remarks", [("new driver", ""), ("2 sockets used", "-"), ("old", "new")])
def test_a_column_of_remarks_is_left_out_with_a_note(p3, place, remarks):
    rows = [line.split(",") for line in WIDE.splitlines()]
    for row, text in zip(rows, ("Remarks", *remarks), strict=True):
        row.insert(place, text)
    rows, report = p3("\n".join(map(",".join, rows)))
    assert pp_of(rows) == pytest.approx(PP)
    assert "'Remarks' in table.csv is text" in report


def test_a_column_of_figures_with_units_is_not_taken_for_remarks(p3):
    rows, error = p3(WIDE.replace("3.0", "3.0 s").replace("2.0", "2.0 s"))
    assert rows is None and "without a unit" in error
