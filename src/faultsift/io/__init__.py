"""Reading what users have saved: recordings, manifests, folders and tables."""

from typing import TYPE_CHECKING

from faultsift.lazy import exports

if TYPE_CHECKING:
    from faultsift.io.channel_selection import select_channels as select_channels
    from faultsift.io.csv_output import format_csv_line as format_csv_line
    from faultsift.io.csv_output import write_csv as write_csv
    from faultsift.io.csv_output import write_frame as write_frame
    from faultsift.io.dispatch import open_data as open_data
    from faultsift.io.labels import unify_labels as unify_labels
    from faultsift.io.manifest import is_manifest as is_manifest
    from faultsift.io.manifest_template import find_sources_by_pattern as find_sources_by_pattern
    from faultsift.io.manifest_template import write_manifest as write_manifest
    from faultsift.io.names import is_label_name as is_label_name
    from faultsift.io.options import ReadOptions as ReadOptions
    from faultsift.io.source import FileSource as FileSource
    from faultsift.io.source import read as read
    from faultsift.io.tables.table import Table as Table
    from faultsift.io.tables.table import read_table as read_table
    from faultsift.io.tables.table import table_from_frame as table_from_frame
    from faultsift.text import normalize_label as normalize_label

_MODULES = {
    "Source": "source",
    "Stated": "stated",
    "Table": "table",
    "csv_line": "writing",
    "is_label_name": "names",
    "is_manifest": "manifest",
    "label_key": "labels",
    "open_data": "opening",
    "read": "source",
    "read_table": "table",
    "select_channels": "picking",
    "sources_by_pattern": "starter",
    "table_from_frame": "table",
    "unify_labels": "labels",
    "write_csv": "writing",
    "write_frame": "writing",
    "write_manifest": "starter",
}
__all__ = list(_MODULES)
__getattr__ = exports(__name__, _MODULES)
