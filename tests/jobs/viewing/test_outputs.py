import csv

import pandas as pd

from nextprobe.jobs.viewing.outputs import export


def test_no_cell_or_heading_of_an_export_is_a_formula(tmp_path):
    columns = {"note": ["=1+1", None], "mixed": ["@SUM(A1)", 2], "=name": [-1.5, 3.0]}
    export(pd.DataFrame(columns), tmp_path / "out.csv")
    assert list(csv.reader((tmp_path / "out.csv").read_text().splitlines())) == [
        ["", "note", "mixed", "'=name"],
        ["0", "'=1+1", "'@SUM(A1)", "-1.5"],
        ["1", "nan", "2", "3.0"],
    ]
