"""A blocking client for version 4 of the native protocol. It leaves values as the bytes that were sent."""

import socket
import struct
from collections.abc import Generator
from typing import NamedTuple, Self, TypeVar

from nodes import PATIENCE

from .script import Statement
from .wire import INT, SHORT, Reader, Spec, pack, unpack_all

T = TypeVar("T")

ONE, QUORUM, ALL = 1, 4, 5
ERROR, STARTUP, QUERY, PREPARE, EXECUTE = 0x00, 0x01, 0x07, 0x09, 0x0A
ROWS, UNPREPARED = 2, 0x2500
HEADER = struct.Struct(">BBHBi")
HAS_WARNINGS = 0x08
HAS_VALUES, HAS_PAGE_SIZE, HAS_PAGING_STATE = 0x01, 0x04, 0x08
SHARE_TABLE, HAS_MORE_PAGES = 0x01, 0x02


class Answer(NamedTuple):
    error: int | None = None
    message: str = ""
    # What preparing told: the bind variables, and which of them make the partition key.
    variables: tuple[tuple[Spec, ...], tuple[int, ...]] | None = None
    columns: tuple[Spec, ...] = ()
    # The values of all rows of all pages, as they were sent.
    cells: bytes = b""

    @property
    def took_effect(self) -> bool:
        """Of a write."""
        return self.error is None and (not self.columns or self.cells.startswith(pack(b"\x01")))

    def rows(self) -> list[list[bytes | None]]:
        values, width = unpack_all(self.cells), len(self.columns) or 1
        return [values[at : at + width] for at in range(0, len(values), width)]


class Refusal(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


# Yields when it has sent a request, so that others can send theirs before it waits for the answer.
Exchange = Generator[None, None, T]


def abreast(exchanges: list[Exchange[T]]) -> list[T]:
    results: dict[int, T] = {}
    while len(results) < len(exchanges):
        for number, exchange in enumerate(exchanges):
            if number not in results:
                try:
                    next(exchange)
                except StopIteration as end:
                    results[number] = end.value
    return [results[number] for number in range(len(exchanges))]


class Client:
    def __init__(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        self.socket = socket.create_connection((host, int(port)), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        # Most results have the columns of an earlier one, and parsing them costs more than the rest.
        self.known_columns: dict[bytes, tuple[bytes, tuple[Spec, ...]]] = {}
        abreast([self.request(STARTUP, b"\x00\x01\x00\x0bCQL_VERSION\x00\x053.0.0")])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.input.close()
        self.socket.close()

    def request(self, opcode: int, body: bytes) -> Exchange[Reader]:
        self.socket.sendall(HEADER.pack(4, 0, 0, opcode, len(body)) + body)
        yield
        header = self.input.read(HEADER.size)
        if not header:
            raise ConnectionError("the server closed the connection")
        _, flags, _, opcode, size = HEADER.unpack(header)
        reader = Reader(self.input.read(size))
        for _ in range(reader.short() if flags & HAS_WARNINGS else 0):
            reader.string()
        if opcode == ERROR:
            raise Refusal(reader.integer(), reader.string())
        return reader

    def must(self, cql: str) -> Answer:
        [answer] = abreast([self.run(Statement(cql), ONE)])
        if answer.error is not None:
            raise Refusal(answer.error, f"{cql}: {answer.message}")
        return answer

    def run(self, statement: Statement, level: int, tries: int = 20) -> Exchange[Answer]:
        opcode, head, variables = QUERY, pack(statement.cql.encode()), None
        try:
            if statement.values:
                reader = yield from self.request(PREPARE, head)
                reader.integer()
                opcode, name = EXECUTE, reader.take(reader.short())
                head = SHORT.pack(len(name)) + name
                flags, count = reader.integer(), reader.integer()
                key = tuple(reader.short() for _ in range(reader.integer()))
                variables = reader.specs(count, bool(flags & SHARE_TABLE)), key
            columns, cells = yield from self.pages(opcode, head + SHORT.pack(level), statement)
            return Answer(None, "", variables, columns, cells)
        except Refusal as refusal:
            if refusal.code == UNPREPARED and tries > 1:
                return (yield from self.run(statement, level, tries - 1))
            return Answer(refusal.code, str(refusal), variables)

    def pages(self, opcode: int, head: bytes, statement: Statement) -> Exchange[tuple[tuple[Spec, ...], bytes]]:
        options, tail = 0, b""
        if statement.values:
            values = (pack(value) if not isinstance(value, str) else INT.pack(-2) for value in statement.values)
            options, tail = HAS_VALUES, SHORT.pack(len(statement.values)) + b"".join(values)
        if statement.page_size:
            options, tail = options | HAS_PAGE_SIZE, tail + INT.pack(statement.page_size)
        state, cells = b"", []
        while True:
            body = head + bytes([options | (HAS_PAGING_STATE if state else 0)]) + tail + state
            reader = yield from self.request(opcode, body)
            if reader.integer() != ROWS:
                return (), b""
            flags, count = reader.integer(), reader.integer()
            state = pack(reader.value()) if flags & HAS_MORE_PAGES else b""
            columns, rows = self.columns(reader, count, flags), reader.integer()
            if statement.page_size and rows > statement.page_size:
                raise Refusal(-1, f"a page has {rows} rows")
            cells.append(reader.data[reader.at :])
            if not state:
                return columns, b"".join(cells)

    def columns(self, reader: Reader, count: int, flags: int) -> tuple[Spec, ...]:
        start = reader.at
        hint = reader.data[start : start + 24]
        encoded, columns = self.known_columns.get(hint, (b"", ()))
        if len(columns) == count and reader.data.startswith(encoded, start):
            reader.at += len(encoded)
        else:
            columns = reader.specs(count, bool(flags & SHARE_TABLE))
            self.known_columns[hint] = reader.data[start : reader.at], columns
        return columns
