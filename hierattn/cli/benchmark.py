import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

CASES = {
    "mle": "captions/s",
    "mle_grouped": "captions/s",
    "policy_gradient": "images/s",
    "greedy": "images/s",
    "mle_compact": "captions/s",
}
#: The authors' own rates for each GFLOP/s, measured on a machine that reached 99.
AUTHORS = {"mle": 2.9 / 99, "greedy": 9.6 / 99}


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only one JSON object, with an entry for each case")
    parser.add_argument("--quick", action="store_true", help="the same work, timed over fewer calls")
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES), help="default: all")
    parser.add_argument("--size", choices=["released", "narrow"], default="released", help="narrow is Flickr8k's")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32", help="of our side")
    parser.add_argument("--no-xla", action="store_true", help="our side without its fused attention")
    parser.add_argument("--encoders", action="store_true", help="time ResNet-50 and DETR instead (downloads them)")


def apart(function: Callable[..., Any], *inputs: Any) -> Any:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *inputs).result()


def run(options: Namespace) -> None:
    from hierattn.benchmark.measure import large_product
    from hierattn.console import say, table

    peak = apart(large_product)
    say(f"Large product: {peak:.0f} GFLOP/s.")
    results = time_encoders(peak) if options.encoders else time_cases(options, peak)
    if options.json:
        print(json.dumps(results, indent=1))
    else:
        rows = [
            [name, *(v if isinstance(v, str) else f"{v:.3g}" for v in row.values())] for name, row in results.items()
        ]
        print(table([["case", *next(iter(results.values()))], *rows]))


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


def time_cases(options: Namespace, peak: float) -> dict[str, dict[str, Any]]:
    from hierattn.benchmark.measure import measure
    from hierattn.config.schema import Runtime
    from hierattn.console import say

    runtime = Runtime(precision=options.precision, xla=not options.no_xla)
    results: dict[str, dict[str, Any]] = {}
    baselines: dict[str, tuple[float, float]] = {}
    for case in options.cases:
        ours, memory = apart(measure, case, options.size, runtime, options.quick)
        same = "mle" if case == "mle_grouped" else case  # One caption per row, so its rate per caption is the same.
        baseline, baseline_memory = baselines[same] = baselines.get(same) or apart(
            measure, same, options.size, None, options.quick
        )
        results[case] = {"ours": ours, "baseline": baseline, "speedup": ours / baseline, "unit": CASES[case],
                         "peak_gb": memory, "baseline_peak_gb": baseline_memory, "gflops": peak}  # fmt: skip
        note = ""
        if case in AUTHORS and options.size == "released":
            share = baseline / (AUTHORS[case] * peak)
            note = f" The baseline runs at {share:.2f} of the authors' rate, scaled by GFLOP/s."
        elif case == "policy_gradient":
            note = " The baseline's 321 passes are scaled from a few."
        say(f"{case}: {ours:.3g} {CASES[case]}, {ours / baseline:.1f} times the baseline.{note}")
    return results
