"""`ser cache`."""

from typing import Annotated

import typer


def cache(
    names: Annotated[
        list[str] | None, typer.Argument(help="Only these features, by name or by folder.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Delete them.")] = False,
) -> None:
    """Show the cached features and their sizes, or clear them."""
    from rich.console import Console
    from rich.filesize import decimal
    from rich.table import Column, Table
    from rich.text import Text

    from ser_plugins.training.inventory import (
        clear_cache_folders,
        features_folder,
        select_cache_folders,
    )

    folders = select_cache_folders(names or [])
    total = decimal(sum(folder.size for folder in folders))
    if clear:
        clear_cache_folders(folders)
        print(f"Cleared {total} from {features_folder()}")
        return
    numbers = (Column(title, justify="right", no_wrap=True) for title in ("Entries", "Size"))
    table = Table(
        Column("Features", overflow="fold"), *numbers, Column("Folder", no_wrap=True), box=None
    )
    for folder in folders:
        table.add_row(
            Text(folder.name), f"{folder.entries:,}", decimal(folder.size), folder.path.name
        )
    if folders:
        Console().print(table)
    print(f"{total} in {features_folder()}")
