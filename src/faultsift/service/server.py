"""`serve`: opens the listening socket and runs the application in Uvicorn."""

import socket
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path

from faultsift.errors import InputError
from faultsift.extras import import_extra
from faultsift.files import PathLike, hold_lock
from faultsift.service.access import AccessPolicy

#: Time that shutdown waits for requests in progress.
_SHUTDOWN_TIMEOUT_SECONDS = 5


def serve(
    model: PathLike | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    allowed_hosts: Iterable[str] = (),
    directory: PathLike = "faultsift-projects",
    fleet: PathLike | None = None,
    jobs: int | None = None,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Run the web app and its JSON API until the process is interrupted.

    Parameters
    ----------
    model : path, optional
        The API's default model.
    host, port
        The address to listen on. Port 0 selects any free port.
    token : str, optional
        The bearer token that clients must send. Required with a non-loopback `host` or with
        `allowed_hosts`.
    allowed_hosts : list of str
        Additional values to accept in the Host header.
    directory : path
        The directory in which projects and results are stored.
    fleet : path or URL, optional
        The fleet database. The default is ``fleet.db`` in `directory`.
    jobs : int, optional
        The number of threads for training and diagnosis. The default is all cores.
    on_ready : callable
        Called with the server's URL once it accepts connections.
    """
    access = AccessPolicy.from_options(host, token, allowed_hosts)
    *_, uvicorn = (
        import_extra(module, extra="serve", purpose="The web app")
        for module in ("fastapi", "plotly", "python_multipart", "uvicorn")
    )
    from faultsift.service.app import create_app
    from faultsift.service.state import AppState

    busy_message = (
        f"Another 'faultsift serve' is using {directory}. Stop it, or name another with --dir."
    )
    with _open_listener(host, port) as listener, hold_lock(Path(directory, ".lock"), busy_message):
        app_state = AppState(Path(directory), Path(model) if model else None, access, jobs, fleet)
        config = uvicorn.Config(
            create_app(app_state),
            log_config=None,  # Uvicorn's default would reconfigure the process's logging.
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
            ws="none",
        )
        name = socket.gethostname() if host in ("0.0.0.0", "::") else host
        on_ready(f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}")
        with suppress(KeyboardInterrupt), closing(app_state):  # A second Ctrl+C skips the shutdown.
            uvicorn.Server(config).run([listener])


def _open_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"The server cannot listen on {host}, port {port}: {error}. "
            "Pick another with --port or --host."
        ) from error
    # Connections inherit this option. Without it, Nagle's algorithm delays each body by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
