"""What the two commands that serve a page need before they start."""

import importlib.util
import socket

from hierattn.system.errors import UserError


def require_serve_extra(command: str) -> None:
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise UserError(
            f'{command} needs the serve extra; in the folder that you installed from, run pip install ".[serve]"'
        )


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen on {host}, port {port} ({error}); choose with --port") from None
    # Connections inherit this. Without it, a small answer waits 40 ms for the receipt of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
