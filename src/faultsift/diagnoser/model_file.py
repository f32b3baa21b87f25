"""Loading of the model file that `Diagnoser.save` writes."""

# Importing these modules registers the fitted kinds that they define.
from faultsift.diagnoser import anomaly, escape_limit, migrations, novelty_limit, subclasses  # noqa: F401
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.diagnoser.probe import check_probe
from faultsift.files import PathLike
from faultsift.models.archive import open_archive
from faultsift.models.serialization import decode_model


def load(path: PathLike) -> Diagnoser:
    """Read a model file, migrating it if an earlier release wrote it.

    Raises
    ------
    ModelFileError
        If the file is missing, truncated, modified, oversized or from a newer release, or needs
        a feature step that is not registered.
    """
    with open_archive(
        path, "diagnoser", migrations.FORMAT_VERSION, migrations.FORMAT_MIGRATIONS
    ) as contents:
        header, arrays = contents
        migrations.migrate_steps(header, path)
        model = Diagnoser(**header["diagnoser"], judge=decode_model(header["judge"], arrays))
        check_probe(model.judge, len(model.layout.names()), *decode_model(header["probe"], arrays))
    return model
