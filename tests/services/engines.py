"""Reads one table with lakeload, Trino and Spark, as values that compare."""

import re
import socket
import socketserver
import threading
from contextlib import suppress

import pyarrow as pa


def plain(value, kind):
    """A value from any of the readers: structs as tuples, and maps as sorted pairs."""
    if value is None:
        return None
    if pa.types.is_struct(kind):
        fields = value.values() if isinstance(value, dict) else value
        return tuple(plain(inner, field.type) for inner, field in zip(fields, kind, strict=True))
    if pa.types.is_map(kind):
        return sorted((key, plain(item, kind.item_type)) for key, item in dict(value).items())
    if pa.types.is_list(kind):
        return [plain(item, kind.value_type) for item in value]
    if pa.types.is_timestamp(kind):
        return value.replace(tzinfo=None)
    return bytes(value) if isinstance(value, bytearray) else value


def canonical(rows, schema):
    return sorted((plain(row, pa.struct(schema)) for row in rows), key=repr)


def agreed(lakeload, table, trino=None, spark=None, catalog="hive"):
    """The table as `lakeload read` gives it, once the engines have given the same."""
    ours = lakeload.arrow(table)
    expected = (ours.column_names, canonical(ours.to_pylist(), ours.schema))
    if trino:
        names, rows = trino.query_with_names(f"SELECT * FROM {table}", catalog)
        assert (names, canonical(rows, ours.schema)) == expected
    if spark:
        spark.catalog.refreshTable(table)
        frame = spark.table(table)
        names = [name.lower() for name in frame.columns]
        assert (names, canonical(frame.collect(), ours.schema)) == expected
    return ours


class Relay(socketserver.ThreadingTCPServer):
    """Stands before a server on loopback. It keeps what clients send, and can hang up on them."""

    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), Passage)
        self.upstream = int(re.search(r"127\.0\.0\.1:(\d+)", url)[1])
        self.url = url.replace(f":{self.upstream}", f":{self.server_address[1]}")
        self.sent = bytearray()
        self.hang_up_on = None  # A pattern of bytes.
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Passage(socketserver.BaseRequestHandler):
    def handle(self):
        relay = self.server
        with socket.create_connection(("127.0.0.1", relay.upstream)) as server, suppress(OSError):
            threading.Thread(target=self.pass_back, args=(server,), daemon=True).start()
            while data := self.request.recv(1 << 16):
                if relay.hang_up_on and re.search(relay.hang_up_on, data):
                    break
                relay.sent += data
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def pass_back(self, server):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                self.request.sendall(data)
