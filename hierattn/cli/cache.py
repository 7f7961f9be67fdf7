import shutil
from argparse import ArgumentParser, Namespace


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--clear", action="store_true", help="delete the features and networks, which can be made again"
    )


def run(options: Namespace) -> None:
    from hierattn import files
    from hierattn.console import table
    from hierattn.encoders import cache
    from hierattn.engine.cache import networks_folder, size_of

    rows, total = [["encoder", "entries", "GB"]], 0
    for folder in sorted(cache.features_folder().glob("*/")):
        identity, entries = files.read_or_empty(folder / cache.IDENTITY, dict).get("encoder", {}), cache.entries(folder)
        total += (size := sum(entry.size for entry in entries))
        name = " ".join(str(value) if key == "kind" else f"{key}={value!s:.16}" for key, value in identity.items())
        rows.append([name or folder.name, f"{len(entries):,}", f"{size / 1e9:.3f}"])
    networks = sum(map(size_of, networks_folder().glob("[!.]*"))) / 1e9
    if options.clear:
        cache.clear()
        shutil.rmtree(networks_folder(), ignore_errors=True)
        print(f"Deleted {total / 1e9:.3f} GB of features from {cache.features_folder()}.")
        print(f"Deleted {networks:.3f} GB of the engine's networks from {networks_folder()}.")
        return
    print(table(rows))
    print(f"{total / 1e9:.3f} GB in {cache.features_folder()}.", end=" ")
    print(f"The limit is {cache.limit_in_bytes() / 1e9:g} GB, which {cache.LIMIT_VARIABLE} sets.")
    print(f"{networks:.3f} GB of the engine's networks in {networks_folder()}.")
