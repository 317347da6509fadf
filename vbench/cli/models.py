"""List, download or verify the weights and data files."""

import argparse
from typing import TYPE_CHECKING

from vbench.cli import flags
from vbench.errors import InputError, VBenchError
from vbench.names import parse_dimensions

if TYPE_CHECKING:
    from vbench.assets.table import Asset
    from vbench.dimensions.base import Dimension


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("list", "download", "verify"))
    parser.add_argument("--dimension", nargs="+", action="extend", help="only what these need")
    flags.add_profile(parser)
    flags.add_hardware(parser)


def run(arguments: argparse.Namespace) -> int:
    from vbench import dimensions
    from vbench.assets import cache, table

    everything = arguments.action != "download" and not arguments.profile and not arguments.dimension
    names = parse_dimensions(arguments.dimension or "all")
    profiles = ("official", "lite") if everything else (arguments.profile or "official",)
    chosen = [dimension for profile in profiles for dimension in dimensions.needed_by(profile, names)]
    suites = (
        [table.OFFICIAL_SUITE, *table.CATEGORY_PROMPTS.values()] if names is None and "official" in profiles else []
    )
    assets = list(table.ALL) if everything else list(dict.fromkeys([*(a for d in chosen for a in d.assets), *suites]))
    if arguments.action == "verify":
        return _verify(assets, chosen, arguments)
    if arguments.action == "download":
        cache.fetch_all(assets)
    print(f"In {cache.cache_dir()}:")
    for asset in assets:
        path = cache.path_of(asset)
        state = f"{path.stat().st_size / 1e6:.1f} MB" if path.is_file() else "absent"
        print(
            f"\n{asset.name} ({state})\n  licence: {asset.licence}\n  from:    {asset.url}\n  "
            f"SHA-256: {asset.sha256 or 'none is known'}"
        )
    return 0


def _verify(assets: "list[Asset]", chosen: "list[Dimension]", arguments: argparse.Namespace) -> int:
    from vbench import files
    from vbench.assets import cache
    from vbench.self_check import try_model

    present = [asset for asset in assets if cache.path_of(asset).is_file()]
    if not present:
        raise InputError(f"There is nothing to verify in {cache.cache_dir()}. Run vbench models download first.")
    problems = 0
    for asset in present:
        published = cache.is_published(asset, files.content_hash(cache.path_of(asset)))
        print(
            f"{asset.name}: {'has the published hash' if published else 'DIFFERS from the published hash'}", flush=True
        )
        problems += not published
    for model in dict.fromkeys(model for dimension in chosen for model in dimension.reads.needs):
        if model.assets and set(model.assets) <= set(present):
            try:
                try_model(model, arguments.device, arguments.precision)
                print(f"{model.home}: loads whole, and its output is finite and follows its input", flush=True)
            except VBenchError as error:
                print(f"{model.home}: FAILS: {error}", flush=True)
                problems += 1
    print(f"{len(present)} files checked, {len(assets) - len(present)} not downloaded, {problems} problems.")
    return 1 if problems else 0
