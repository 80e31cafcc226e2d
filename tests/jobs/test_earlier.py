import math

import pandas as pd
import pytest

from nextprobe import InputError
from nextprobe.jobs.earlier import read_earlier

WANTED = [[1.5, -20.0], [0.25, 1200.0]], [3.5, 0.004]


@pytest.fixture
def read(tmp_path):
    def from_text(text, column=None):
        (tmp_path / "e.csv").write_bytes(text.encode())
        return read_earlier(tmp_path / "e.csv", ["wall_depth", "angle"], column)

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        "wall_depth,angle,value\n1.5,-20,3.5\n0.25,1200,0.004\n",
        "\ufeffWall Depth (mm), ANGLE [°] ,Drag\r\n1.5, −20 ,3.5\r\n\r\n,,\r\n0.25,1200,4E-3",
        "sep=;\nRuns of May, angle study\n\nwall_depth;angle;cost\n1,5;-20;3,5\n0,25;1.200;0,004\n",
        "note\tfun\tangle\twall-depth\t\nfine, good\t3.5\t-20\t1.5\t\n\t0.004\t1 200\t0.25\t\n",
        "wall_depth,angle,value\n[mm],1/s,-\n1.5,-20,3.5\n0.25,1200,0.004\n",
        'wall_depth,angle,value\n1.5,-20,3.5\n7,7,\n0.25,"1,200",0.004\n',
        'wall_depth,angle,value\r"1,5",-20,"3,5"\rwall_depth,angle,value\r"0,25",1200,"0,004"\r',
    ],
)
def test_files_as_people_save_them_read_the_same(read, text):
    assert read(text) == WANTED


def test_parquet_reads_the_same(tmp_path):
    columns = {"Angle": [-20, 1200], "wall_depth": [1.5, 0.25], "drag": WANTED[1]}
    pd.DataFrame(columns, index=[7, 3]).to_parquet(tmp_path / "e.parquet")
    assert read_earlier(tmp_path / "e.parquet", ["wall_depth", "angle"], None) == WANTED


@pytest.mark.parametrize("cell", ["NaN", "#DIV/0!", "failed"])
def test_a_spreadsheets_errors_are_failed_evaluations(read, cell):
    assert math.isnan(read(f"wall_depth,angle,value\n1,2,{cell}")[1][0])


def test_the_value_column_can_be_named(read):
    assert read("wall_depth,angle,lift,drag\n1,2,3,4", "DRAG")[1] == [4]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,2,3\n", "no header line"),
        ("wall_depth,angle,value\n1,2,\n", "no row with a value"),
        ("wall_depth,value\n1,2\n", "no column 'angle'"),
        ("wall_depth,angle,Angle,value\n1,2,3,4\n", "more than one column"),
        ("wall_depth,angle,lift,drag\n1,2,3,4\n", "value_column"),
        ("wall_depth;angle;value\n1,200;2;3\n", "1,200 may be a decimal or a thousand"),
        ("wall_depth;angle;value\n1,5;2.5;3\n", "mixes decimal marks"),
        ("wall_depth,angle,value\n1,5,2,3\n", "line 2: 4 cells under a header of 3"),
        ("wall_depth,angle,value\n\n1,two,3\n", "line 3: 'two'"),
        ("wall_depth,angle,value\n1,nan,3\n", "line 2: a variable is not finite"),
    ],
)
def test_what_is_unclear_is_named(read, text, words):
    with pytest.raises(InputError, match=words):
        read(text)
