"""A study's summary as tables of text, and those as Markdown, LaTeX and CSV."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from hierattn.data.text.cleaning import one_line, to_cell
from hierattn.metrics.evidence import ERROR_TITLES
from hierattn.studies.summary import METRIC_TITLES, Summary, mean_and_deviation

NOTE = (
    "Scores are times 100, with 95% bootstrap intervals. A row with several seeds has their mean and standard "
    "deviation, and its interval covers both seeds and images. With one seed, it covers only the images."
)
COURSE_HEADER = (
    "Last phase, first seed",
    "Validation CIDEr: before, best, last",
    "Words: before, last",
    "Reward: first and last tenth",
    "D's accuracy",
    "D on real, generated, mismatched",
    "The same on training images, last tenth",
    "Weights' gradient norm: mean, deviation",
    "The same for the logits",
)
PROBE_HEADER = (
    "Pre-trained D, on validation",
    "Pairs matched to their images, %",
    "Samples' score: mean, deviation within an image",
    "Its correlation with CIDEr",
    "With length",
)
LATEX_CHARACTERS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # After a line break, these would be its options.
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "≤": r"$\leq$", "≥": r"$\geq$", "−": "$-$"},
}


class TextTable(NamedTuple):
    """A table whose cells are text."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def title_of(metric: str) -> str:
    return METRIC_TITLES.get(metric, metric)


def _digits(metric: str) -> int:
    """A user's own metric is not multiplied by 100."""
    return 1 if metric in METRIC_TITLES else 3


def _spread(values: Sequence[float], digits: int) -> str:
    mean, deviation = mean_and_deviation(values)
    return f"{mean:.{digits}f}" + ("" if deviation is None else f" ± {deviation:.{digits}f}")


def _cell(row: Mapping[str, Any], source: str, metric: str, intervals: bool = True) -> str:
    if source == "published":
        return f"{row['paper'][metric]:.1f}" if metric in row["paper"] else ""
    if (key := f"{source}/{metric}") not in row["scores"]:
        return ""
    (_, low, high), digits = row["scores"][key], _digits(metric)
    return _spread(row["by_seed"][key], digits) + (f" [{low:.{digits}f}, {high:.{digits}f}]" if intervals else "")


def scores_grid(summary: Summary, intervals: bool = True) -> TextTable:
    rows, lines = summary["rows"], []
    has_sources = summary["protocols"] != ["standard"] or any(row["paper"] for row in rows)
    # A score that no row has, such as METEOR without Java, gets no column.
    metrics = [x for x in summary["metrics"] if any(x in row["paper"] or _cell(row, "standard", x) for row in rows)]
    for row in rows:
        sources = [*(summary["protocols"] if row["experiment"] else []), *(["published"] if row["paper"] else [])]
        seeds = str(len(row["seeds"]) or "not run") if row["experiment"] else ""
        for source in sources if row["scores"] else dict.fromkeys([sources[0], sources[-1]]):
            start = [row["label"], seeds] if source == sources[0] else ["", ""]
            lines.append(
                [*start, *([source] if has_sources else []), *(_cell(row, source, x, intervals) for x in metrics)]
            )
    return TextTable(
        [f"{summary['split']} split", "Seeds", *([""] if has_sources else []), *map(title_of, metrics)], lines
    )


def claims_grid(summary: Summary) -> TextTable:
    lines, has_published = [], any(claim["published"] is not None for claim in summary["claims"])
    for claim in summary["claims"]:
        digits = _digits(claim["metric"])
        figures = [f"{value:+.{digits}f}" for value in claim.get("difference", ())]
        line = [claim["claim"], title_of(claim["metric"]), str(claim.get("seeds", ""))]
        if has_published:
            line.append("" if claim["published"] is None else f"{claim['published']:+.{digits}f}")
        lines.append([*line, "{} [{}, {}]".format(*figures) if figures else "", claim["verdict"]])
    published = ["Published"] if has_published else []
    return TextTable(["Claim", "Metric", "Seeds", *published, "Difference", "Verdict"], lines)


def choices_grid(summary: Summary) -> TextTable:
    lines = []
    for row in summary["rows"]:
        for point in row["grid"] if len(row["grid"]) > 1 else ():
            settings = ", ".join(f"{key}={value}" for key, value in point["settings"].items())
            scores = [run["validation"] for run in point["runs"]]
            lines.append(
                [
                    row["label"],
                    settings,
                    _spread(scores, _digits(row["chosen_by"] or "cider")) if scores else "",
                    "chosen" if point["chosen"] else "",
                ]
            )
    return TextTable(["Grid", "Settings", "Validation", ""], lines)


def _diagnostic_grids(summary: Summary) -> Iterator[TextTable]:
    def cells(statistics: Mapping[str, list[float]]) -> tuple[str, ...]:
        digits = {name: 1 if name in ("validation_cider", "length", "matched") else 2 for name in statistics}
        return tuple(", ".join(f"{x:.{digits[name]}f}" for x in values) for name, values in statistics.items())

    rows = [row for row in summary["rows"] if row["scores"]]
    if errors := [
        x for x in ERROR_TITLES if x not in summary["metrics"] and any(_cell(r, "standard", x) for r in rows)
    ]:
        lines = [[row["label"], *(_cell(row, "standard", metric) for metric in errors)] for row in rows]
        yield TextTable(["Hallucination and image-text scores", *map(title_of, errors)], lines)
    yield TextTable(COURSE_HEADER, [[row["label"], *cells(row["course"])] for row in rows if row["course"]])
    probes: dict[tuple[str, ...], list[str]] = {}  # Rows that share their pre-training share a line.
    for row in (row for row in rows if row["probe"]):
        probes.setdefault(cells(row["probe"]), []).append(row["label"])
    yield TextTable(PROBE_HEADER, [["; ".join(labels), *line] for line, labels in probes.items()])


def grids(summary: Summary) -> list[TextTable]:
    found = [scores_grid(summary), claims_grid(summary), choices_grid(summary), *_diagnostic_grids(summary)]
    return [grid for grid in found if grid.rows]


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\|*`<&~$]|(?<![^\W_])_|_(?![^\W_])|(?<=])\()", r"\\\1", one_line(text))


def markdown_table(grid: TextTable) -> str:
    lines = [grid.header, ["---"] * len(grid.header), *grid.rows]
    return "\n".join(f"| {' | '.join(map(_markdown_text, line))} |" for line in lines)


def markdown(summaries: Sequence[Summary]) -> str:
    parts = [NOTE]
    for summary in summaries:
        parts += [f"## {_markdown_text(summary['title'])}", *map(markdown_table, grids(summary))]
    return "\n\n".join(parts) + "\n"


def _latex_text(text: str) -> str:
    def escape(character: str) -> str:
        if greek := re.fullmatch(r"GREEK SMALL LETTER (?!OMICRON)(\w+)", unicodedata.name(character, "")):
            return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
        return LATEX_CHARACTERS.get(character, character)

    return re.sub(r"(?<![\w.-])-(?=\d)", "$-$", "".join(map(escape, one_line(text))))


def _latex_table(grid: TextTable, caption: str) -> str:
    header, *rows = (" & ".join(map(_latex_text, line)) + r" \\" for line in (grid.header, *grid.rows))
    start = [r"\begin{table}", r"\centering\small", rf"\caption{{{_latex_text(caption)}}}"]
    columns = "l" + "c" * (len(grid.header) - 1)
    body = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*start, *body, r"\end{tabular}", r"\end{table}"])


def latex(summaries: Sequence[Summary]) -> str:
    parts = [r"% Written by hierattn. It needs \usepackage{booktabs}, and goes into a paper with \input."]
    for summary in summaries:
        captioned = {
            "mean and standard deviation over seeds": scores_grid(summary, intervals=False),
            "differences, with 95% intervals over seeds and images": claims_grid(summary),
            "the grid, on validation": choices_grid(summary),
        }
        parts += [_latex_table(grid, f"{summary['title']}: {text}.") for text, grid in captioned.items() if grid.rows]
    return "\n\n".join(parts) + "\n"


def run_rows(summaries: Mapping[str, Summary]) -> list[dict[str, Any]]:
    """One for each run. Only the point that validation chose has scores on the study's split."""
    found = []
    for name, summary in summaries.items():
        for row in summary["rows"]:
            for point in row["grid"]:
                for number, run in enumerate(point["runs"]):
                    scores = {
                        key.removeprefix("standard/"): x[number] for key, x in row["by_seed"].items() if point["chosen"]
                    }
                    found.append({"study": name, "variant": row["variant"], **point["settings"], **run,
                                  "chosen": point["chosen"], "split": summary["split"], **scores})  # fmt: skip
    return found


def as_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: to_cell(x) if isinstance(x, str) else x for key, x in row.items()} for row in rows)
    return text.getvalue()
