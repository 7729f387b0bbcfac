"""Whether a node is ready, asked in Kafka's own wire format so that no client need be installed.

An open port proves little: Kafka makes its internal topics on first use, and then loads them. So
a node is ready when it knows every running broker, and both coordinators have served a request.
"""

import socket
import struct

HOST = "127.0.0.1"

METADATA, OFFSET_FETCH, FIND_COORDINATOR, INIT_PRODUCER_ID = 3, 9, 10, 22
GROUP, TRANSACTION = 0, 1
NAME = struct.pack(">h", 5) + b"probe"  # serves as client id, group and transactional id


class _NotReadyError(Exception):
    pass


def is_ready(port: int, running_ports: set[int]) -> bool:
    try:
        # Asked too early, a young cluster would have too few brokers for the internal topics.
        if not running_ports <= _broker_ports(port):
            return False
        all_topics, timeout_ms = struct.pack(">i", -1), struct.pack(">i", 1000)
        offsets = _ask(_coordinator(port, GROUP), OFFSET_FETCH, 2, NAME + all_topics)
        _require_success(offsets[-2:])
        producer = _ask(_coordinator(port, TRANSACTION), INIT_PRODUCER_ID, 1, NAME + timeout_ms)
        _require_success(producer[4:6])
    except (OSError, struct.error, _NotReadyError):
        return False
    return True


def _broker_ports(port: int) -> set[int]:
    answer = _ask(port, METADATA, 1, struct.pack(">i", 0))
    (count,) = struct.unpack_from(">i", answer)
    broker = struct.Struct(f">ih{len(HOST)}sih")  # id, host, port, no rack
    return {broker.unpack_from(answer, 4 + n * broker.size)[3] for n in range(count)}


def _coordinator(port: int, kind: int) -> int:
    answer = _ask(port, FIND_COORDINATOR, 1, NAME + bytes([kind]))
    _require_success(answer[4:6])
    return int.from_bytes(answer[-4:], "big")


def _require_success(error_code: bytes) -> None:
    if error_code != b"\0\0":
        raise _NotReadyError


def _ask(port: int, api: int, version: int, body: bytes) -> bytes:
    request = struct.pack(">hhi", api, version, 0) + NAME + body
    with socket.create_connection((HOST, port), timeout=2) as link, link.makefile("rb") as answers:
        link.sendall(struct.pack(">i", len(request)) + request)
        size, _correlation_id = struct.unpack(">ii", answers.read(8))
        return answers.read(size - 4)
