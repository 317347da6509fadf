"""Prompt files, rewrite files and tables of scores, in the forms that scripts and spreadsheets save."""

import json

import pandas as pd
import pytest

from tests.support import write_suite
from vbench.errors import InputError
from vbench.results.published import read_published
from vbench.results.reading import load_run
from vbench.suite.prompt_files import read_prompts
from vbench.suite.rewrite_files import read_rewrites
from vbench.suite.samples import Prompt


@pytest.fixture
def save_file(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return path

    return save


def read_texts(path):
    return [prompt.text for prompt in read_prompts(path)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.json", {"data": [{"caption": "no", "image_path": None}, {"caption": "007"}]}),
        ("p.json", {"version": 2, "tags": ["x"], "prompts": ["no", "007"]}),
        ("p.json", {"prompt": ["no", "007"], "video": ["a.mp4", "b.mp4"]}),
        ("p.ndjson", '{"video_prompt": "no", "negative_prompt": "x"}\n{"video_prompt": "007"}\n'),
        ("p.yaml", "# shots\n- no\n- 007\n"),
        ("p.yml", "\ufeffprompts:\r\n  - {prompt: no, video: null}\r\n  - prompt: 007\r\n"),
        ("p.csv", "Prompts\nvideo,prompt\na.mp4,no\nb.mp4,007\n"),
        ("p.csv", "Caption;;\r\n;;\r\nid;text;notes\r\n1;no;\r\n2;007;\r\n"),
        ("p.csv", "Prompts\n\nprompt\nno\n007\n"),
        ("p.csv", "sep=;\nid;Video Prompt\n1;no\n2;007\n"),
        ("p.txt", "# first\r\nno --w 64 --n blurry, dark\r\n\r\n  #second\r\n007 --seed=3\r\n"),
    ],
)
def test_formats_keep_prompts_as_text(save_file, name, content):
    assert read_texts(save_file(name, content)) == ["no", "007"]


def test_a_first_prompt_that_resembles_a_column_name_is_kept(save_file):
    assert read_texts(save_file("p.csv", "prompt\na white caption\ntext\n")) == ["a white caption", "text"]


def test_comments_and_options_are_reported_and_similar_text_is_kept(save_file):
    prompts = read_prompts(save_file("p.txt", "# check\n#1 fan\na man --a tall one-- waves\na kite --f 9\n"))
    assert [prompt.text for prompt in prompts] == ["#1 fan", "a man --a tall one-- waves", "a kite"]
    assert "'# check'" in prompts[0].notes[0]
    assert "not applied: 1, such as '--f 9'" in prompts[0].notes[1]


@pytest.mark.parametrize(
    "texts", [['"a cat', "a dog", 'a ruler of 12"'], ['"a cat', "a dog"], ['"Hello", she says', 'a "red" sign']]
)
def test_quotation_marks_in_a_tsv_are_text(save_file, texts):
    rows = [f"{number}.mp4\t{text}\n" for number, text in enumerate(texts)]
    assert read_texts(save_file("p.tsv", "video\tprompt\n" + "".join(rows))) == texts


def test_a_tsv_from_a_spreadsheet_keeps_its_quoted_cells(save_file):
    path = save_file("p.tsv", 'video\tprompt\r\n0.mp4\t"a ""red""\nsign"\r\n1.mp4\ta cat, asleep\r\n')
    assert read_texts(path) == ['a "red"\nsign', "a cat, asleep"]


def test_an_excel_workbook(tmp_path):
    rows = [["Prompts", None], [None, None], ["id", "prompt"], [7, "NA"], [8, 'a "red"; sign,\nlit'], [9, 1984]]
    with pd.ExcelWriter(tmp_path / "p.xlsx") as workbook:
        pd.DataFrame([["read me"]]).to_excel(workbook, sheet_name="About", header=False, index=False)
        pd.DataFrame(rows).to_excel(workbook, sheet_name="Shots", header=False, index=False)
    prompts = read_prompts(tmp_path / "p.xlsx")
    assert {prompt.identifier: prompt.text for prompt in prompts} == {"7": "NA", "8": rows[4][1], "9": "1984"}
    assert "'About'" in prompts[0].notes[0]


def test_unknown_dimensions_are_ignored_and_reported(save_file):
    listed = [["i2v_subject", "scene"], ["Dynamic Spatial Relationship"], "['color', 'camera_motion']"]
    prompts = read_prompts(save_file("p.json", [{"prompt": "a", "dimension": names} for names in listed]))
    assert [prompt.dimensions for prompt in prompts] == [("scene",), (), ("color",)]
    assert "ignored: 3, such as 'i2v_subject'" in prompts[0].notes[0]


YAML_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", {"id": 1, "scene": "x" * 5000}, r"prompt, prompt_en.*found \['id', 'scene'\]"),
        ("p.json", {"0.mp4": ["x" * 5000] * 50}, "expected a prompt"),
        ("p.json", {"train": [{"prompt": "a"}], "test": [{"prompt": "b"}]}, "one list of prompts"),
        ("p.json", [{"prompt": "a", "dimension": ["temporal_flickring"]}], "Did you mean temporal_flickering"),
        ("p.json", "[" + "9" * 5000 + "]", "too many digits"),
        ("p.csv", 'video,prompt\n0.mp4,"a cat\n1.mp4,"a dog"\n', "line 2: a quote is opened"),
        ("p.csv", "prompt,description\na cat,first\n,second\n", "line 3: expected a prompt"),
        ("p.yaml", "a.mp4: x\na.mp4: y\n", "given twice"),
        ("p.yaml", "- a\n- [b\n", "not YAML"),
        ("p.yaml", YAML_BOMB, "aliases"),
        ("p.xlsx", "prompt\na\n", "as an Excel workbook"),
        ("p.toml", 'prompt = "a"', "not read"),
    ],
    ids=range(12),
)
def test_a_refusal_is_short_and_names_the_file(save_file, name, content, message):
    path = save_file(name, content)
    with pytest.raises(InputError, match=message) as error:
        read_prompts(path)
    assert str(path) in str(error.value)
    assert len(str(error.value)) < len(str(path)) + 600


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.txt", "\ufefftwo cats\r\ntwo dogs\r\nmore cats\r\n\r\n"),
        ("r.json", ["two cats", "two dogs", "more cats"]),
        *(
            (
                "r.json",
                [
                    {"prompt_en": prompt, "dimension": ["scene"], "kind": "a", field: rewrite}
                    for prompt, rewrite in [("dog", "two dogs"), ("cat", "two cats"), ("cat", "more cats")]
                ],
            )
            for field in ("refined_prompt", "gpt_enhanced")
        ),
    ],
)
def test_rewrites_by_row_or_in_a_copy_of_the_suite(save_file, name, content):
    rewrites = read_rewrites(save_file(name, content), [Prompt("cat"), Prompt("dog"), Prompt("cat")])
    assert rewrites.texts == {"cat": "two cats", "dog": "two dogs"}
    assert "take their first rewrite: 1, such as 'cat'" in rewrites.notes[0]


def test_line_rewrites_reach_the_generator_and_follow_the_suites_order(vbench, tmp_path, save_file):
    save_file("longer.txt", "first, at dusk\nsecond, at dusk\n")
    flags = ["--generator", "shapes", "--generator_args", '{"frames": 2, "width": 32, "height": 32}']
    flags += ["--samples_per_prompt", 1, "--dimension", "temporal_flickering", "--rewrite_file", "longer.txt"]

    def evaluate(prompts):
        return vbench("evaluate", *flags, "--full_json_dir", write_suite(tmp_path / "suite.json", prompts))

    for prompts, expected in (("ab", "first, at dusk"), ("ba", "second, at dusk")):
        call = evaluate(prompts)
        assert call.code == 0, call.err
        assert load_run(call.results_file).generation["videos"]["a-0.mp4"]["rewritten"] == expected
    assert "2 rewrites for 3 prompts" in evaluate("abc").refusal()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("model,dynamic degree\nA,41.5\nB,0.83\n", 0.0083),
        ("model,dynamic degree (%)\nB,0.83\n", 0.0083),
        ("Scene\nmodel,dynamic degree\nA,0.415\nB,0.83\n", 0.83),
        ("model,dynamic degree,color,scene,imaging quality\nA,41.5,80,50,60\nB,0.83,0.8,0.5,0.6\n", 0.83),
    ],
)
def test_a_table_of_scores_has_one_unit(save_file, text, expected):
    assert read_published(save_file("t.csv", text))[-1].scores["dynamic_degree"] == pytest.approx(expected)
