from argparse import ArgumentParser, Namespace


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="delete the images' features, which can be made again")


def run(options: Namespace) -> None:
    from hierattn import files
    from hierattn.console import table
    from hierattn.encoders import cache

    rows, total = [["encoder", "entries", "GB"]], 0
    for folder in sorted(cache.features_folder().glob("*/")):
        identity, entries = files.read_or_empty(folder / cache.IDENTITY, dict).get("encoder", {}), cache.entries(folder)
        total += (size := sum(entry.size for entry in entries))
        name = " ".join(str(value) if key == "kind" else f"{key}={value!s:.16}" for key, value in identity.items())
        rows.append([name or folder.name, f"{len(entries):,}", f"{size / 1e9:.3f}"])
    if options.clear:
        cache.clear()
        print(f"Deleted {total / 1e9:.3f} GB of features from {cache.features_folder()}.")
        return
    print(table(rows))
    print(f"{total / 1e9:.3f} GB in {cache.features_folder()}.", end=" ")
    print(f"The limit is {cache.limit_in_bytes() / 1e9:g} GB, which {cache.LIMIT_VARIABLE} sets.")
