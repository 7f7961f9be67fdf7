"""Writes a study's tables and curves, and never over a file that a person has made or edited."""

import hashlib
import html
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabulate import tabulate

from hierattn.studies import report
from hierattn.studies.plan import StudyPlan
from hierattn.studies.score_files import read_scores
from hierattn.studies.summary import Summary, summarize
from hierattn.system import destinations, files

#: It has the digests of the files that were last written.
INDEX = ".written.json"
NAMES = ("tables.md", "tables.tex", "results.csv", "curves.pdf", "curves.png")


@dataclass(frozen=True)
class StudyResults:
    """What a study has found so far. A notebook shows its tables."""

    folder: Path
    summaries: Mapping[str, Summary]

    @property
    def runs(self) -> list[dict[str, Any]]:
        """The rows of results.csv."""
        return report.run_rows(self.summaries)

    @property
    def claims(self) -> list[dict[str, Any]]:
        return [claim for summary in self.summaries.values() for claim in summary["claims"]]

    def __repr__(self) -> str:
        return report.markdown(list(self.summaries.values()))

    def _repr_html_(self) -> str:
        parts = []
        for summary in self.summaries.values():
            parts.append(f"<h4>{html.escape(summary['title'])}</h4>")
            parts += [tabulate(x.rows, x.header, "html", disable_numparse=True) for x in report.grids(summary)]
        return "\n".join([*parts, f"<p>{report.NOTE}</p>"])


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def check_outputs(plan: StudyPlan) -> None:
    destinations.check_destination(plan.out, destinations.ANY_FOLDER)
    written = files.read_or_empty(plan.out / INDEX, dict).get("files", {})
    # A folder with no index may still hold tables, which are then known by how they begin.
    by_content = {"tables.md": destinations.TABLES_PAGE} | {f"{name}.json": destinations.TABLE for name in plan.studies}
    unchanged = destinations.Output(
        "an unchanged result of a study", lambda path: _digest(path.read_bytes()) in written.get(path.name, ())
    )
    for name in {*NAMES, *by_content}:
        destinations.check_destination(
            plan.out / name, unchanged if name in written else by_content.get(name, unchanged)
        )


def _curves(summaries: Mapping[str, Summary]) -> dict[str, bytes]:
    from hierattn.plots.curves import Panel, learning_curves, saved

    panels = []
    for summary in summaries.values():
        if rows := [row for row in summary["rows"] if row["curves"]]:
            curves = {
                row["label"]: ([x["step"] for x in row["curves"][0]], [[x["score"] for x in c] for c in row["curves"]])
                for row in rows
            }
            scores = dict.fromkeys(report.title_of(row["chosen_by"]) for row in rows)
            panels.append(Panel(summary["title"], " or ".join(scores), curves))
    return {f"curves.{kind}": saved(learning_curves(panels), kind) for kind in ("pdf", "png") if panels}


def write_outputs(plan: StudyPlan, with_curves: bool = True) -> StudyResults:
    """From the runs that have been scored."""
    with files.lock(plan.out / ".lock"):
        scored = {run.key: found for run in plan.runs if (found := read_scores(run))}
        summaries = {name: summarize(name, study, plan.points[name], scored) for name, study in plan.studies.items()}
        results = StudyResults(plan.out, summaries)
        texts = {f"{name}.json": files.json_text({"format_version": 1, **x}) for name, x in summaries.items()}
        texts |= {"tables.md": repr(results), "tables.tex": report.latex(list(summaries.values()))}
        contents = {name: text.encode() for name, text in texts.items()} | (_curves(summaries) if with_curves else {})
        contents["results.csv"] = report.as_csv(results.runs).encode("utf-8-sig")  # Excel needs the mark.
        check_outputs(plan)
        # The index goes first, with the present digests beside the new ones, so that a kill leaves it true.
        written = files.read_or_empty(plan.out / INDEX, dict).get("files", {})
        for name, content in contents.items():
            present = [(plan.out / name).read_bytes()] if (plan.out / name).exists() else []
            written[name] = [_digest(x) for x in (*present, content)]
        files.write_json(plan.out / INDEX, {"format_version": 1, "files": written})
        for name, content in contents.items():
            with files.replacing(plan.out / name) as scratch:
                scratch.write_bytes(content)
    return results
