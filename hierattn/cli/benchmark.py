import importlib.util
import json
import os
import shutil
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hierattn.system.errors import DownloadError, UserError

CASES = {
    "mle": "captions/s",
    "mle_grouped": "captions/s",
    "policy_gradient": "images/s",
    "greedy": "images/s",
    "mle_compact": "captions/s",
}
#: These download their models.
WAITING = ("extract_resnet50", "extract_detr", "extract_dinov2", "smolvlm", "first_caption", "serve")
#: The authors' own rates for each GFLOP/s, measured on a machine that reached 99.
AUTHORS = {"mle": 2.9 / 99, "greedy": 9.6 / 99}


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only one JSON object, with an entry for each case")
    parser.add_argument("--quick", action="store_true", help="the same work, timed over fewer calls")
    parser.add_argument(
        "--cases",
        nargs="+",
        choices=[*CASES, *WAITING],
        default=[*CASES, *WAITING],
        metavar="CASE",
        help=f"default: all, which are {', '.join([*CASES, *WAITING])}",
    )
    parser.add_argument(
        "--peer", metavar="PYTHON", help="a Python with PyTorch, timm and transformers, to compare with"
    )
    parser.add_argument("--optimum", metavar="PYTHON", help="a Python with optimum-intel, for smolvlm_over_optimum")
    parser.add_argument("--size", choices=["released", "narrow"], default="released", help="narrow is 256 wide")
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto", help="of our training")
    parser.add_argument("--no-xla", action="store_true", help="our side without its fused attention")
    parser.add_argument("--encoders", action="store_true", help="time ResNet-50 and DETR instead (downloads them)")


def apart(function: Callable[..., Any], *inputs: Any) -> Any:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *inputs).result()


def run(options: Namespace) -> None:
    from hierattn.benchmark.measure import large_product, processor
    from hierattn.system.cache import LIMIT_VARIABLE
    from hierattn.system.console import say, table
    from hierattn.system.processor import has_bfloat16

    for flag, python in (("--peer", options.peer), ("--optimum", options.optimum)):
        if python and not shutil.which(python):
            raise UserError(f"{flag} must be a Python program, and {python} is none")
    os.environ[LIMIT_VARIABLE] = "0"  # Each case must extract its photographs every time, as its peer does.
    peak = apart(large_product)
    say(f"{processor()}, {'with' if has_bfloat16() else 'without'} bfloat16. Large product: {peak:.0f} GFLOP/s.")
    results = time_encoders(peak) if options.encoders else time_cases(options, peak) | time_waiting(options, peak)
    if options.json:
        print(json.dumps(results, indent=1))
    else:
        rows = [
            [name, *(f"{v:.3g}" if isinstance(v, float) else v or "" for v in row.values())]
            for name, row in results.items()
        ]
        print(table([["case", *next(iter(results.values()), ())], *rows]))


def time_encoders(peak: float) -> dict[str, dict[str, Any]]:
    from hierattn.benchmark.measure import measure_encoder

    results = {}
    for kind, size in (("resnet50", 224), ("detr", 320), ("detr", 384)):
        rate, operations = apart(measure_encoder, kind, size)
        results[f"{kind}_{size}"] = {
            "images_per_second": rate,
            "gflop_per_image": operations,
            "share_of_peak": rate * operations / peak,
        }
    return results


def entry(
    ours: float,
    baseline: float | None,
    unit: str,
    memory: float | None,
    theirs: float | None,
    peak: float,
    precision: str,
) -> dict[str, Any]:
    from hierattn.benchmark.measure import processor

    speedup = baseline and (baseline / ours if unit == "s" else ours / baseline)
    return {"ours": ours, "baseline": baseline, "speedup": speedup, "unit": unit, "peak_gb": memory,
            "baseline_peak_gb": theirs, "gflops": peak, "precision": precision, "processor": processor()}  # fmt: skip


def time_waiting(options: Namespace, peak: float) -> dict[str, dict[str, Any]]:
    from hierattn.benchmark import waiting
    from hierattn.system.console import say

    results = {}
    with tempfile.TemporaryDirectory() as name:
        waiting.write_photographs(folder := Path(name))
        for case in (case for case in options.cases if case in WAITING):
            unit, memory = "images/s", None
            try:
                if case == "first_caption":
                    unit, ours = "s", waiting.first_caption(None, folder)
                    baseline = options.peer and waiting.first_caption(options.peer, folder)
                elif case != "serve":
                    apart(waiting.convert, case)
                    ours, memory = apart(waiting.ours, case, folder)
                    baseline = options.peer and waiting.peer(options.peer, case, folder)
                elif importlib.util.find_spec("fastapi"):
                    ours, baseline, memory = apart(waiting.served, folder)
                else:
                    say("Skipped serve, which needs the serve extra.")
                    continue
            except DownloadError as error:
                say(f"Skipped {case}: {error}")
                continue
            precision = waiting.precision(case)
            results[case] = entry(ours, baseline, unit, memory, None, peak, precision)
            say(f"{case}: {ours:.3g} {unit}" + (f", against {baseline:.3g}." if baseline else "."))
            if case == "smolvlm" and options.optimum:
                fastest = waiting.optimum(options.optimum, folder)
                results["smolvlm_over_optimum"] = entry(ours, fastest, unit, memory, None, peak, precision)
    return results


def time_cases(options: Namespace, peak: float) -> dict[str, dict[str, Any]]:
    from hierattn.benchmark.measure import measure
    from hierattn.config.schema import Runtime
    from hierattn.data.encoders.settings import best_precision
    from hierattn.system.console import say

    precision: Any = best_precision() if options.precision == "auto" else options.precision
    runtime = Runtime(precision=precision, xla=not options.no_xla)
    results: dict[str, dict[str, Any]] = {}
    baselines: dict[str, tuple[float, float]] = {}
    for case in (case for case in options.cases if case in CASES):
        ours, memory = apart(measure, case, options.size, runtime, options.quick)
        same = "mle" if case == "mle_grouped" else case  # One caption per row, so its rate per caption is the same.
        baseline, baseline_memory = baselines[same] = baselines.get(same) or apart(
            measure, same, options.size, None, options.quick
        )
        results[case] = entry(ours, baseline, CASES[case], memory, baseline_memory, peak, precision)
        note = ""
        if case in AUTHORS and options.size == "released":
            share = baseline / (AUTHORS[case] * peak)
            note = f" The baseline runs at {share:.2f} of the authors' rate, scaled by GFLOP/s."
        elif case == "policy_gradient":
            note = " The baseline's 321 passes are scaled from a few."
        say(f"{case}: {ours:.3g} {CASES[case]}, {ours / baseline:.1f} times the baseline.{note}")
    return results
