"""The native protocol's encodings of types and values."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

INT = struct.Struct(">i")
SHORT = struct.Struct(">H")
CUSTOM, LIST, MAP, SET, USER, TUPLE = 0x00, 0x20, 0x21, 0x22, 0x30, 0x31
ASCII, BIGINT, DECIMAL, DOUBLE, FLOAT, TEXT, VARINT, TIMEUUID = 0x01, 0x02, 0x06, 0x07, 0x08, 0x0D, 0x0E, 0x0F


class WireType(NamedTuple):
    code: int
    parts: tuple["WireType", ...] = ()
    # The class of a custom type; the keyspace, name and fields of a user-defined one.
    names: tuple[str, ...] = ()


class Spec(NamedTuple):
    """A column of a result, or a bind variable."""

    keyspace: str
    table: str
    name: str
    type: WireType


def pack(value: bytes | None) -> bytes:
    return b"\xff\xff\xff\xff" if value is None else INT.pack(len(value)) + value


def pack_all(values: Iterable[bytes | None]) -> bytes:
    return b"".join(map(pack, values))


def unpack_all(data: bytes) -> list[bytes | None]:
    reader, values = Reader(data), []
    while reader.at < len(data):
        values.append(reader.value())
    return values


class Reader:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]

    def short(self) -> int:
        self.at += 2
        return self.data[self.at - 2] << 8 | self.data[self.at - 1]

    def integer(self) -> int:
        return int.from_bytes(self.take(4), signed=True)

    def string(self) -> str:
        return self.take(self.short()).decode()

    def value(self) -> bytes | None:
        size = self.integer()
        return None if size < 0 else self.take(size)

    def type(self) -> WireType:
        code = self.short()
        if code == CUSTOM:
            return WireType(code, names=(self.string(),))
        if code == USER:
            names = self.string(), self.string()
            fields = [(self.string(), self.type()) for _ in range(self.short())]
            return WireType(code, tuple(ty for _, ty in fields), (*names, *(name for name, _ in fields)))
        if code < LIST:
            return WireType(code)
        count = self.short() if code == TUPLE else 2 if code == MAP else 1
        return WireType(code, tuple(self.type() for _ in range(count)))

    def specs(self, count: int, share_table: bool) -> tuple[Spec, ...]:
        shared = (self.string(), self.string()) if share_table else None
        return tuple(
            Spec(*(shared or (self.string(), self.string())), self.string(), self.type()) for _ in range(count)
        )
