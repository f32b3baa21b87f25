"""``faultsift cache``."""

from typing import Annotated

from typer import Argument, Option

from faultsift.cli import options as o
from faultsift.cli.output import print_json, print_text


def command(
    action: Annotated[str, Argument(help="'info' or 'clear'.")] = "info",
    clear: Annotated[bool, Option("--clear", help="The same as 'clear'.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Show or clear the feature cache."""
    from faultsift.checks import check_choice
    from faultsift.features.cache import FeatureCache

    cache = FeatureCache.from_environment()
    if check_choice("The action", action, ("info", "clear")) == "clear" or clear:
        cache.evict_entries(0)
    entry_count, size_bytes = cache.get_usage()
    directory = cache.directory and str(cache.directory)
    if as_json:
        print_json(
            {
                "folder": directory,
                "entries": entry_count,
                "bytes": size_bytes,
                "limit_bytes": cache.limit_bytes,
            }
        )
    elif directory:
        print_text(
            f"{directory}: {entry_count} entries, "
            f"{size_bytes / 2**20:.1f} of {cache.limit_bytes >> 20} MiB"
        )
    else:
        print_text("The cache is disabled.")
