import socket
import threading
import time

import uvicorn

from hierattn.app.server import connections


def test_a_client_that_never_finishes_its_headers_is_dropped_and_a_slow_answer_is_not(monkeypatch):
    monkeypatch.setattr(connections, "HEADER_SECONDS", 0.1)

    async def slow_app(scope, receive, send):
        await connections.asyncio.sleep(0.35)
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    server = uvicorn.Server(
        uvicorn.Config(slow_app, http=connections.ImpatientProtocol, lifespan="off", log_config=None)
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            while thread.is_alive() and not server.started:
                time.sleep(0.01)
            with socket.create_connection(address, timeout=20) as client:
                client.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
                assert client.recv(1000).startswith(b"HTTP/1.1 204")
                client.sendall(b"GET / HTTP/1.1\r\nHo")
                assert client.recv(1000) == b""
        finally:
            server.should_exit = True
            thread.join()
