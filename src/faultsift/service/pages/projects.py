"""Routes of a project: its data, settings, training and model versions."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends
from fastapi.responses import HTMLResponse

from faultsift.checks import check_choice
from faultsift.errors import FaultsiftError, InputError
from faultsift.recipes import load_recipe, recipe_names
from faultsift.service.facts import get_set_fields
from faultsift.service.limits import RequestError
from faultsift.service.pages.uploads import Redirect, UploadDependency
from faultsift.service.projects.data import get_project_view, validate_settings
from faultsift.service.projects.importing import import_upload, reread_manifests, resolve_conflicts
from faultsift.service.projects.record import (
    RECORDINGS_MODE,
    MetadataOverrides,
    ProjectSettings,
    parse_file_name,
)
from faultsift.service.projects.store import Project
from faultsift.service.projects.versions import compare_evaluations, describe_data_changes
from faultsift.service.rendering import make_url, render_page
from faultsift.service.staging import StagedUpload
from faultsift.service.state import AppState, StateDependency

router = APIRouter()

#: With more text files, none is offered as a table of cases.
_MAX_TABLES = 30


async def _get_project(app_state: StateDependency, project_id: str) -> Project:
    return app_state.projects.get(project_id)


ProjectDependency = Annotated[Project, Depends(_get_project)]


def render_project_page(
    app_state: AppState, template: str, project: Project | None, **context: Any
) -> HTMLResponse:
    """Render a page of `project`, with a notice if its data changed after training."""
    loaded_model = context.get("loaded_model")
    version = loaded_model.version if loaded_model else project and project.active_version
    changes = describe_data_changes(project, version) if project and version else ""
    return render_page(app_state, template, project=project, data_changes=changes, **context)


def list_projects_with_changes(app_state: AppState) -> list[tuple[Project, str]]:
    """Return each project, and how its data changed after its active model was trained."""
    return [
        (project, describe_data_changes(project, project.active_version or 0))
        for project in app_state.projects.list_projects()
    ]


@router.get("/projects")
def show_projects_page(app_state: StateDependency) -> HTMLResponse:
    projects = list_projects_with_changes(app_state)
    return render_page(
        app_state, "projects.html", projects=projects, default_model=app_state.default_model
    )


@router.post("/projects")
def create_project(app_state: StateDependency, settings: ProjectSettings) -> Redirect:
    validate_settings(settings)
    return _redirect_to(app_state.projects.create(settings))


@router.post("/projects/import")
def create_project_from_upload(app_state: StateDependency, form: UploadDependency) -> Redirect:
    settings = ProjectSettings(name=form.fields.get("name", "").strip())
    validate_settings(settings)
    if not form.upload.names:
        raise InputError(
            " ".join(["There is no recording or table to read.", *form.upload.warnings])
        )
    return _create_with_upload(app_state, settings, form.upload)


@router.post("/example")
def create_example(app_state: StateDependency) -> Redirect:
    from faultsift.datasets import save_recordings, simulate_fleet

    upload = app_state.staging.create_upload()
    save_recordings(simulate_fleet(), upload.directory / "simulated.csv")
    upload.scan_directory()
    settings = ProjectSettings(name="Example: simulated fleet", healthy="healthy")
    return _create_with_upload(app_state, settings, upload, simulated=True)


@router.get("/projects/{project_id}")
def show_data_page(
    app_state: StateDependency, project: ProjectDependency, upload: str = ""
) -> HTMLResponse:
    summary = app_state.import_summaries.get(project.id)
    tables = project.list_tables()
    input_modes = {RECORDINGS_MODE: "Recordings"} | {
        f"table:{name}": f"One table of cases: {name}"
        for name in tables
        if len(tables) <= _MAX_TABLES or name == project.record.table_name
    }
    return render_project_page(
        app_state,
        "data.html",
        project,
        view=get_project_view(project),
        input_modes=input_modes,
        summary=summary if summary and (summary.conflicts or summary.upload.id == upload) else None,
    )


@router.post("/projects/{project_id}/files")
def add_files(
    app_state: StateDependency, project: ProjectDependency, form: UploadDependency
) -> Redirect:
    return _import_upload(app_state, project, form.upload)


@router.post("/projects/{project_id}/conflicts")
def resolve_name_conflicts(
    app_state: StateDependency,
    project: ProjectDependency,
    action: Annotated[Literal["replace", "keep", "discard"], Body(embed=True)],
) -> Redirect:
    project.check_idle()
    if summary := app_state.import_summaries.pop(project.id, None):
        upload = app_state.staging.get_upload(summary.upload.id)
        if action != "discard":
            resolve_conflicts(project, summary, replace=action == "replace")
        app_state.staging.discard_upload(upload)
    return _redirect_to(project)


@router.post("/projects/{project_id}/remove")
def remove_files(
    project: ProjectDependency,
    keys: Annotated[frozenset[str], Body()] = frozenset(),
    name: Annotated[str, Body()] = "",
) -> Redirect:
    """Remove the recordings `keys`, and the manifest, recipe or table `name`."""
    with project.lock:
        project.check_idle()
        recordings = project.record.resolve_recordings()
        names = {name}
        for key in keys & recordings.keys():
            names |= {parse_file_name(key), *(part for part, _ in recordings[key].extra_parts)}
        project.remove_files(names)
    return _redirect_to(project)


@router.post("/projects/{project_id}/settings")
def update_settings(project: ProjectDependency, changes: ProjectSettings) -> Redirect:
    validate_settings(changes)
    with project.lock:
        project.check_idle()
        facts, encoding = dict(project.settings.facts), project.settings.encoding
        for key, overrides in changes.facts.items():
            previous = facts.get(key, MetadataOverrides())
            facts[key] = previous.model_copy(update=get_set_fields(overrides))
        facts = {
            key: overrides
            for key, overrides in facts.items()
            if parse_file_name(key) in project.record.files
        }
        if "reading" in changes.model_fields_set:
            modes = [RECORDINGS_MODE, *(f"table:{name}" for name in project.list_tables())]
            check_choice("The input mode", changes.reading, modes)
        project.update_settings(**get_set_fields(changes) | {"facts": facts})
        if project.settings.encoding != encoding:
            reread_manifests(project)
    return _redirect_to(project)


@router.post("/projects/{project_id}/delete")
def delete_project(app_state: StateDependency, project: ProjectDependency) -> Redirect:
    app_state.projects.delete(project)
    return {"next": "/projects"}


@router.get("/projects/{project_id}/train")
def show_training_page(app_state: StateDependency, project: ProjectDependency) -> HTMLResponse:
    if project.is_training:
        return render_page(app_state, "progress.html", project=project, data_changes="")
    recipes = {name: load_recipe(name).description for name in recipe_names()}
    recipes |= dict.fromkeys(project.list_recipes(), "An uploaded recipe.")
    view = get_project_view(project)
    return render_project_page(app_state, "train.html", project, view=view, recipes=recipes)


@router.post("/projects/{project_id}/train")
def start_training(
    app_state: StateDependency, project: ProjectDependency, changes: ProjectSettings
) -> Redirect:
    update_settings(project, changes)
    app_state.training_queue.start(project, _build_training_options(app_state, project))
    return _redirect_to(project, "/train")


@router.get("/projects/{project_id}/progress")
async def get_progress(app_state: StateDependency, project: ProjectDependency) -> dict[str, Any]:
    return app_state.training_queue.get_progress(project)


@router.post("/projects/{project_id}/cancel")
def cancel_training(app_state: StateDependency, project: ProjectDependency) -> Redirect:
    app_state.training_queue.cancel(project)
    return _redirect_to(project, "/train")


@router.get("/projects/{project_id}/versions")
def show_versions_page(
    app_state: StateDependency, project: ProjectDependency, old: int | None = None
) -> HTMLResponse:
    """List the versions, and compare the latest with `old`, by default the one before it."""
    models = {
        version: app_state.get_model(project.id, version)
        for version in reversed(project.list_versions())
    }
    context: dict[str, Any] = {"comparison": None}
    if len(models) > 1:
        new, *earlier = models
        active = project.active_version
        old = next(version for version in (old, active, earlier[0]) if version in earlier)
        assert old
        context = {
            "old": old,
            "new": new,
            "comparison": compare_evaluations(
                *(models[version].model.evaluation for version in (old, new))
            ),
            "changes_between": describe_data_changes(project, old, new),
        }
    return render_project_page(app_state, "versions.html", project, models=models, **context)


@router.post("/projects/{project_id}/versions/{version}/activate")
def activate_version(project: ProjectDependency, version: int) -> Redirect:
    with project.lock:
        if version not in project.list_versions():
            raise RequestError(404, f"There is no version {version} of this model.")
        project.update(active_version=version)
    return _redirect_to(project, "/versions")


def _redirect_to(project: Project, subpath: str = "") -> Redirect:
    return {"next": f"/projects/{project.id}{subpath}"}


def _create_with_upload(
    app_state: AppState, settings: ProjectSettings, upload: StagedUpload, *, simulated: bool = False
) -> Redirect:
    project = app_state.projects.create(settings, simulated=simulated)
    try:
        return _import_upload(app_state, project, upload)
    except FaultsiftError, OSError:
        app_state.projects.delete(project)
        raise


def _import_upload(app_state: AppState, project: Project, upload: StagedUpload) -> Redirect:
    summary = app_state.import_summaries[project.id] = import_upload(project, upload)
    if not summary.conflicts:
        app_state.staging.discard_upload(upload)
    return {"next": make_url(f"/projects/{project.id}", upload=upload.id)}


def _build_training_options(app_state: AppState, project: Project) -> dict[str, Any]:
    """Return the worker's options. The recipe must be built in or an uploaded file."""
    settings, view = project.settings, get_project_view(project)
    if not (view.sources or view.columns):
        raise InputError(view.error or "There is nothing to train on. Add recordings or a table.")
    uploaded_recipes = project.list_recipes()
    recipe = check_choice("recipe", settings.recipe, recipe_names() + uploaded_recipes)
    is_unlabelled = "label_column" in settings.model_fields_set and not settings.label_column
    if view.columns and is_unlabelled:  # `train` would detect a label column.
        location = project.files_directory / recipe if recipe in uploaded_recipes else recipe
        if not load_recipe(location).is_healthy_only:
            raise InputError(
                "The table has no label column. Select one with --label under Data, or use the "
                "method healthy-only."
            )
    options: dict[str, Any] = {
        "recipe": recipe,
        "healthy": view.get_healthy_label(settings) or None,
        "hold_out": settings.hold_out or None,
        "label": view.label_column or None,
        "unit": settings.unit_column if settings.unit_column in view.columns else None,
        "jobs": app_state.jobs,
        "excluded_keys": view.unreadable,
    }
    if settings.max_escape_rate:
        options["max_escape_rate"] = settings.max_escape_rate / 100
    return options
