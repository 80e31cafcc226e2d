"""Data sets, histories and lists of problems, in every kind of file."""

import csv
import datetime
import io
import json
import math
from contextlib import suppress

import openpyxl
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from nextprobe import InputError
from nextprobe.evaluators.datasets import read_examples
from nextprobe.evaluators.domains.cant_be_late import scenarios
from nextprobe.evaluators.domains.prompt.problems import from_file
from nextprobe.jobs.earlier import read_earlier

KINDS = "csv", "tsv", "xlsx", "yaml", "json", "jsonl", "parquet"
HEADER = ["question", "answer"]
VERBS = "cancel", "refund", "ship"


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    """Saves a text as it is, or rows with the library that is usual for the suffix."""
    folder = tmp_path_factory.mktemp("tables")

    def saved(kind, content):
        path = folder / f"table.{kind}"
        if isinstance(content, str):
            path.write_text(content, "utf-8")
        elif kind == "xlsx":
            book = openpyxl.Workbook()
            for row in content:
                book.active.append(row)
            book.save(path)
        elif kind in ("csv", "tsv"):
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, delimiter="," if kind == "csv" else "\t").writerows(content)
        elif kind == "parquet":
            pd.DataFrame(records(content)).to_parquet(path)
        elif kind == "jsonl":
            return saved(kind, "\n".join(map(json.dumps, records(content))))
        else:
            return saved(kind, (json.dumps if kind == "json" else yaml.safe_dump)(records(content)))
        return path

    return saved


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


@pytest.mark.parametrize(
    "lines",
    [
        ["Well, why?", "So, what?", "Yes, no"],
        ["question,answer", "a,b"],
        ['"Open, and never closed', "  indented; too", "Total"],
        ["[draft] one", "{name}, two"],
        ["one\ttab", "two", "three"],
        ["alone"],
    ],
)
def test_plain_text_is_one_example_a_line(save, lines):
    assert read_examples(save("txt", "\n\n".join(lines) + "\n")) == lines


@pytest.mark.parametrize("text", ['{"q": "a, b"}\n', '[{"q": "a, b"}]', "q\tb\na, b\tc\n"])
def test_a_txt_file_may_hold_json_or_tabs(save, text):
    assert [example["q"] for example in read_examples(save("txt", text))] == ["a, b"]


@pytest.mark.parametrize("kind", ["csv", "tsv", "xlsx"])
@pytest.mark.parametrize(
    "rows",
    [
        [["What is 2+2?", "four"], ["Who wrote Emma?", "Austen"]],
        [["Paris", "France"], ["Rome", "Italy"], ["Oslo", "Norway"]],
        [["cat", "animal"], ["oak", "plant"], ["dog", "animal"]],
        [["one", "1"], ["two", "2"]],
        [["I love it", "comment"], ["Buy it now", "spam"]],
        [["Largest ocean", "A"], ["Longest river", "B"]],
        [["apple", "fruit"], ["Leek", "Vegetable"]],
        [["Write a poem about rain"], ["Sort this list of names"]],
        [["apple"], ["pear"], ["plum"]],
        [["Hi there"], ["How are you?"], ["What is it?"], ["Where is it?"]],
        [["hello", "greeting"], *([f"please {verb} my order", verb] for verb in VERBS)],
        [["great", "positive"], *([word, "negative"] for word in ("bad", "poor", "awful"))],
    ],
)
def test_a_table_with_no_header_is_refused(save, kind, rows):
    with pytest.raises(InputError, match=r"no header\. Add a header"):
        read_examples(save(kind, rows))


@pytest.mark.parametrize(
    "text",
    [
        "Frage,Zahl\nWie viele?,3\n",
        "tweet,label\nhello,good\n",
        "src_lang,tgt_lang\nen,de\nfr,it\nes,pt\n",
        "stadt,land\nParis,Frankreich\nRom,Italien\nOslo,Norwegen\n",
        "ticket,team\nPrinter is broken again,IT\nWhere is my pay,HR\n",
        "complaint\n" + "it came too late\n" * 2 + "".join(f"box {c} is wet\n" for c in "abcdefgh"),
        "# header\nWort,Mot\nHund,Chien\n",
    ],
)
def test_a_header_is_known_by_its_names_its_cells_or_a_mark(save, text):
    wanted = list(csv.DictReader(io.StringIO(text.removeprefix("# header\n"))))
    assert read_examples(save("csv", text)) == wanted


@pytest.mark.parametrize("cell", ['"Open', '"Hi" he said', '5" nail'])
def test_a_stray_quote_in_a_tsv_is_kept(save, cell):
    rows = [HEADER, [cell, "a"], ["next", "b"], ["last", "c"]]
    assert read_examples(save("tsv", "\n".join(map("\t".join, rows)))) == records(rows)


@pytest.mark.parametrize("kind", ["tsv", "txt"])
@pytest.mark.parametrize("body", ['"Open\ta\nnext\tb\n5"\tc\n', 'one\t"a\ntwo\tb"\n'])
def test_stray_quotes_that_would_join_rows_are_refused(save, kind, body):
    with pytest.raises(InputError, match=r"line 2: a stray quote.*Put the whole cell in quotes"):
        read_examples(save(kind, "question\tanswer\n" + body))


@pytest.mark.parametrize("kind", ["csv", "tsv", "xlsx"])
@pytest.mark.parametrize("title", ["Total", "TOTAL:", "Grand total", "Total points"])
def test_a_closing_total_is_no_example(save, kind, title):
    rows = [HEADER, ["one", "1"], ["two", "2"]]
    assert read_examples(save(kind, [*rows, [title, "3"]])) == records(rows)
    for cell in ("7", "", "2 questions"):
        with pytest.raises(InputError, match=r" 4: .*looks like a summary.*Delete it"):
            read_examples(save(kind, [*rows, [title, cell]]))


def test_a_total_may_have_words_beside_its_sums(save):
    rows = [["item", "count", "unit"], ["apple", "2", "kg"], ["pear", "4", "kg"]]
    assert read_examples(save("csv", [*rows, ["Total", "6", "kg"]])) == records(rows)


@pytest.mark.parametrize(
    "end",
    [",,6", "3,Total,6", "All,,6", "Total,fruit,7", "Total,,6\nPrinted on Monday,,"],
)
def test_other_forms_of_a_closing_total_are_refused(save, end):
    with pytest.raises(InputError, match=r"looks like a (summary|footnote).*Delete it"):
        read_examples(save("csv", f"id,item,count\n1,apple,2\n2,pear,4\n{end}\n"))


def test_a_list_of_problems_in_a_txt_file_may_have_commas(save):
    text = "question,answer\n1 + 1,2\n2 + 2,4\n3 + 3,6\n"
    found, wanted = (from_file(save(kind, text), None, None, 0) for kind in ("txt", "csv"))
    assert found == wanted


def test_a_spreadsheets_error_is_no_answer(save):
    rows = [HEADER, ["1 + 1", "2"], ["1 / 0", "#DIV/0!"], ["2 + 2", "4"]]
    with pytest.raises(InputError, match=r"example 2: .* a spreadsheet's error"):
        from_file(save("xlsx", rows), None, None, 0)


def test_an_example_called_total_is_kept_where_it_cannot_be_one(save):
    rows = [HEADER, ["Total", "3"], ["one", "1"], ["total", "the whole"]]
    assert read_examples(save("csv", rows)) == records(rows)


def test_a_workbooks_cells_become_text(save):
    cells = [3, 0.25, True, datetime.datetime(2024, 5, 1), None]
    found = read_examples(save("xlsx", [["My quiz"], [], list("abcde"), cells]))
    assert found == records([list("abcde"), ["3", "0.25", "TRUE", "2024-05-01", ""]])


def test_a_formula_without_a_result_is_refused(save):
    with pytest.raises(InputError, match="B2 has no saved result"):
        read_examples(save("xlsx", [HEADER, ["one", "=1+1"]]))


def test_of_several_sheets_only_one_that_stands_out_is_read(save):
    book = openpyxl.load_workbook(path := save("xlsx", [["x", "value"], [1, 2]]))
    book.create_sheet("Notes", 0).append(["Measured in May"])
    book.save(path)
    assert read_earlier(path, ["x"], None) == ([[1]], [2])
    with pytest.raises(InputError, match="Hide or delete all but one"):
        read_examples(path)


def test_yaml_has_only_the_types_of_json(save):
    text = "- &a {q: no, n: 007, t: 1:30}\n- {<<: *a, n: 2, t: [1e3, true, ~, 2024-05-01, '1']}"
    assert read_examples(save("yml", text)) == [
        {"q": "no", "n": "007", "t": "1:30"},
        {"q": "no", "n": 2, "t": [1000.0, True, None, "2024-05-01", "1"]},
    ]
    assert read_examples(save("yaml", "q: 1\n---\nq: 2\n---\n")) == [{"q": 1}, {"q": 2}]


@pytest.mark.parametrize(
    ("kind", "text", "words"),
    [
        ("txt", '{"q": 1}\n{"q": }', "line 2, column 7: not valid JSON"),
        ("yaml", "- q: a\n  q: b\n", "line 2: the key 'q' is repeated"),
        ("yaml", "examples:\n- a\n", "one YAML value"),
        ("yaml", "- q: a: b\n", "valid YAML.*line 1"),
        ("yaml", "- !!python/name:len\n", "valid YAML"),
        ("yaml", "- !!binary YQ==\n", "valid YAML"),
        ("yaml", "&a [*a]", "nested too deeply"),
        ("yaml", f"- &a {'x' * 10_000}\n" + "- *a\n" * 2000, "aliases expanded"),
        ("xlsx", "question,answer\n", "Save it again as .xlsx"),
        ("xls", "", "save it as .xlsx"),
        ("parquet", "question,answer\n", "not a Parquet file"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_file_is_refused_with_the_cause(save, kind, text, words):
    with pytest.raises(InputError, match=words):
        read_examples(save(kind, text))


@pytest.mark.parametrize("kind", KINDS)
def test_a_history_with_two_possible_values_needs_the_flag(save, kind):
    path = save(kind, [["x", "stress", "cost"], [1, 5.5, 2], [2, 4.5, 3]])
    with pytest.raises(InputError, match="--value-column") as refusal:
        read_earlier(path, ["x"], None)
    assert all(name in str(refusal.value) for name in ("'stress'", "'cost'"))
    assert read_earlier(path, ["x"], "stress") == ([[1], [2]], [5.5, 4.5])


@pytest.mark.parametrize(
    "text",
    [
        "run,date,x,drag,note\n1,2024-05-01,1,5,fine\n2,2024-05-02,2,4,\n",
        "x,drag\n1,5\n2,4\nTotal,9\n",
        "case,x,drag,by\na,1,5,me\nb,2,4,me\nTotal,3,9,us\n",
        "Unnamed: 0,x,drag,date\n0,1,5,1 May 2024\n1,2,4,2 May 2024\n",
        "case,x,drag\na,1,5\nb,2,4\nTotal,3,9\n",
        "case,x,drag\na,1,5\nb,2,4\n\nMean,,4.5\nSource: the wind tunnel\n",
        "evaluation,x,fun,failed,tool,call,chosen_by,error,clean\n"
        "1,1.0,5.0,False,start,0,user,,4.9\n2,2.0,4.0,False,nm,1,autopilot,,4.1\n",
    ],
)
def test_a_history_with_one_possible_value_needs_no_flag(save, text):
    assert read_earlier(save("csv", text), ["x"], None) == ([[1], [2]], [5, 4])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,stress,cost\n1,to do,2\n2,to do,3\n3,5,4\n", "'stress' or 'cost'"),
        ("x,drag,seconds\n1,failed,2\n", "'drag' or 'seconds'"),
        ("x,drag,seconds\n1,inf,2\n", "'drag' or 'seconds'"),
        ("x,price,seconds\n1,USD 3,2\n", "'price' or 'seconds'"),
        ("x,stress,\n1,5,2\n", "column 3 has no heading"),
        ("run,x\n1,5\n2,4\n", "no column for the value"),
        ("x,drag,note\n", "no row below its header"),
        ("x,drag,note\n1,5,\n2,4,\n3,9,Total\n", "line 4: .* a summary"),
        ("x,value\none,5\n2,4\n", "line 2: 'one' is not a number"),
        ("case,x,value\na,1,5\nb,2,4\nMean,1.5,4.5\n", "line 4: .* a summary"),
        ("x,value\n1,5,2\n", "Decimal commas need semicolons"),
    ],
)
def test_a_doubtful_history_is_refused(save, text, words):
    with pytest.raises(InputError, match=words):
        read_earlier(save("csv", text), ["x"], None)


def test_a_null_in_parquet_is_a_failed_evaluation(save):
    path = save("parquet", [["x", "value"], [1, math.nan], [2, 3]])
    assert math.isnan(read_earlier(path, ["x"], None)[1][0])


@pytest.mark.parametrize("kind", KINDS)
def test_lists_of_problems_and_of_scenarios_take_every_kind(save, kind):
    rows = [HEADER, *([f"What is {k} + 1?", str(k + 1)] for k in range(6))]
    found, wanted = (from_file(save(k, rows), None, None, 0) for k in (kind, "jsonl"))
    assert found == wanted
    traces = save("traces", json.dumps({"gap_seconds": 600, "available": {"a": "1" * 20}}))
    rows = [scenarios.COLUMNS, *([split, "a", 0, 1, 2, 0.5] for split in scenarios.SPLITS)]
    found, wanted = (scenarios.load(traces, save(k, rows), None, 0, True) for k in (kind, "csv"))
    assert found == wanted


CELLS = st.text("ab é,;|\"'\n", max_size=8).map("w{}z".format)
NUMBERS = st.floats(-1e12, 1e12).map(lambda number: float(f"{number:.12g}"))


@given(st.sampled_from(KINDS), st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5))
def test_what_a_library_wrote_is_read_back(save, kind, body):
    assert read_examples(save(kind, [HEADER, *body])) == records([HEADER, *body])


@given(st.sampled_from(KINDS), st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=5))
def test_a_historys_numbers_are_read_back(save, kind, body):
    found = read_earlier(save(kind, [["x", "drag"], *body]), ["x"], None)
    assert found == ([[x] for x, _ in body], [value for _, value in body])


@given(st.lists(st.tuples(*[st.text('w" ', min_size=1, max_size=3)] * 2), min_size=1, max_size=5))
def test_no_quotes_in_a_tsv_lose_a_row_unnoticed(save, body):
    text = "\n".join(map("\t".join, [HEADER, *((f"{a}w", f"w{b}") for a, b in body)]))
    with suppress(InputError):
        assert len(read_examples(save("tsv", text))) == len(body)


@given(st.sampled_from([*KINDS, "txt"]), st.text('xa1,;\t"\n-:[{ #.', max_size=30))
def test_any_text_is_read_or_refused(save, kind, text):
    with suppress(InputError):
        read_examples(save(kind, text))
    with suppress(InputError):
        read_earlier(save(kind, text), ["x"], None)
