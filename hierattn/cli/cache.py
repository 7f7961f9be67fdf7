from argparse import ArgumentParser, Namespace
from collections import defaultdict


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="delete all that can be made again; records stay")


def run(options: Namespace) -> None:
    from hierattn.data.encoders.cache import IDENTITY
    from hierattn.system import cache, files
    from hierattn.system.console import table

    def row(name: str, entries: list[cache.CacheEntry], purpose: str) -> list[str]:
        return [name, f"{len(entries):,}", f"{sum(entry.size for entry in entries) / 1e9:.3f}", purpose]

    if options.clear:
        size = sum(entry.size for kind in cache.DISPOSABLE for entry in cache.entries(kind))
        cache.clear()
        size -= sum(entry.size for kind in cache.DISPOSABLE for entry in cache.entries(kind))
        print(f"Deleted {size / 1e9:.3f} GB from {cache.cache_folder()}. The records of runs stay.")
        return
    rows = [["kind", "entries", "GB", "content"]]
    by_encoder = defaultdict(list)
    for entry in cache.entries(cache.FEATURES):
        by_encoder[entry.path.parent].append(entry)
    for folder, entries in sorted(by_encoder.items()):
        identity = files.read_or_empty(folder / IDENTITY, dict).get("encoder", {})
        name = " ".join(str(value) if key == "kind" else f"{key}={value!s:.16}" for key, value in identity.items())
        rows.append(row(cache.FEATURES.name, entries, name or folder.name))
    for kind in (*cache.DISPOSABLE, cache.RECORDS):
        if kind is not cache.FEATURES or not by_encoder:
            rows.append(row(kind.name, cache.entries(kind), kind.purpose))
    print(table(rows, text_columns=(0, 3)))
    print(
        f"The cache is {cache.cache_folder()}. Features may take {cache.limit_in_bytes(cache.FEATURES) / 1e9:g} GB, "
        f"which {cache.LIMIT_VARIABLE} sets, and each other kind {cache.USUAL_LIMIT_GIGABYTES:g} GB. Records have no "
        "limit, and only you delete them."
    )
