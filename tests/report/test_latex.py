"""The table for a paper."""

import shutil
import subprocess

import pytest

from graphcap.report.latex import as_latex

NAMES = ["No encoder", r"[a]* $x_1$ & 5% #1 ~^{} \input{b} <c>|", "GAT, λ≤Δ → é ±", "--"]


def system(name, bleu, cider, **comparisons):
    scores = {"bleu_1": 70, "bleu_2": 50, "bleu_4": bleu, "meteor": 25, "rouge_l": 50}
    scores |= {"cider_d": cider, "spice": 20, "chair_s": 9, "distinct": 40}
    scores = {key: {"mean": mean, "std": 0.5} for key, mean in scores.items()}
    tests = {key: {"significant": value} for key, value in comparisons.items()}
    return {"name": name.lower(), "title": name, "seeds": 3, "scores": scores, **tests}


@pytest.fixture
def result():
    systems = [
        system(NAMES[0], 30.04, 100),
        system(NAMES[1], 29.96, 110, versus_baseline=True),
        system(NAMES[2], 28, 99, versus_baseline=False, versus_intact=True),
        {"name": NAMES[3], "seeds": 0, "scores": {}},
    ]
    return {
        **{"systems": systems, "metric": "cider_d", "baseline": "no encoder", "level": 0.05},
        **{"comparisons": 3, "images": 5000, "split": "val", "notes": ["two\nlines"]},
    }


def rows_of(latex):
    return [line[:-3].split(" & ") for line in latex.splitlines() if line.endswith(r" \\")]


def test_one_table_has_the_usual_columns_the_best_in_bold_and_the_marks(result):
    latex = as_latex(result)
    header, *rows = rows_of(latex)
    assert latex.count(r"\begin{tabular}") == 1 and rows[0][0] == "No encoder"
    cider = r"\multicolumn{2}{c}{CIDEr-D}"
    assert header == ["System", "BLEU-1", "BLEU-4", "METEOR", "ROUGE-L", cider, "SPICE"]
    assert [row[2] for row in rows] == [r"\textbf{30.0}", r"\textbf{30.0}", "28.0", "--"]
    assert [row[5] for row in rows] == ["100.0", r"\textbf{110.0}", "99.0", "--"]
    marks = [row[6].removeprefix(r"{\scriptsize$\pm$0.5}") for row in rows]
    assert marks == ["", r"$^{\dagger}$", r"$^{\ddagger}$", ""]


def test_fewer_invented_objects_are_better(result):
    result["metric"], result["systems"][2]["scores"]["chair_s"]["mean"] = "chair_s", 2
    assert [row[-2] for row in rows_of(as_latex(result))[1:4]] == ["9.00", "9.00", r"\textbf{2.00}"]


@pytest.mark.parametrize("page", [r"\textwidth=6.75in", r"\usepackage{graphicx}\textwidth=4in"])
def test_it_compiles_and_fits_the_page(page, result, tmp_path):
    finder = shutil.which("pdflatex") and shutil.which("kpsewhich")
    if not finder or subprocess.run([finder, "booktabs.sty"], capture_output=True).returncode:
        pytest.skip("needs pdflatex with booktabs, as in Debian's texlive-latex-recommended")
    (tmp_path / "results.tex").write_text(as_latex(result), encoding="utf-8")
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[twocolumn]{{article}}\usepackage{{booktabs}}{page}"
        r"\begin{document}\input{results}\end{document}"
    )
    command = "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
    assert (tmp_path / "paper.pdf").read_bytes().startswith(b"%PDF")
