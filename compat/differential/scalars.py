"""Random values of the scalar types, with a liking for their edges."""

import datetime
import decimal
import ipaddress
import json
import math
import struct
import uuid
import zoneinfo
from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

from .wire import INT


class Value(NamedTuple):
    cql: str
    json: str
    raw: bytes
    # Sorts as the value does in CQL, among those of its type.
    rank: Any


EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
DAY_MILLIS = 86_400_000
TEXTS = ["", "a", "A", "ab", "b", "a b", "it's", 'q"', "\\", "a\tb", "12", "null", "z" * 70, "a:b", "\x7f"]
WIDE_TEXTS = ["é", "ß", "日本", "\uffee", "😀"]
REALS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1.5, 0.1, 1e-5, 1e7, 123456.75, 3e10, math.inf, -math.inf, math.nan]
ADDRESSES = ["0.0.0.0", "10.0.0.1", "127.0.0.1", "255.255.255.255", "::1", "::", "2001:db8::ff00:42:8329", "fe80::1"]
ZONES = {"UTC": "UTC", "PST": "America/Los_Angeles", "CET": "Europe/Paris", "Asia/Kolkata": "Asia/Kolkata"}
DURATIONS = {
    "0s": (0, 0, 0),
    "1d": (0, 1, 0),
    "-3d": (0, -3, 0),
    "2w": (0, 14, 0),
    "1mo": (1, 0, 0),
    "1y2mo3d": (14, 3, 0),
    "P1Y": (12, 0, 0),
    "1h": (0, 0, 3_600 * 10**9),
    "90m": (0, 0, 5_400 * 10**9),
    "PT10S": (0, 0, 10**10),
    "-1d12h": (0, -1, -43_200 * 10**9),
    "250ms": (0, 0, 250 * 10**6),
    "1us5ns": (0, 0, 1_005),
}


def quoted(text: str, raw: bytes, rank: Any) -> Value:
    return Value("'" + text.replace("'", "''") + "'", json.dumps(text), raw, rank)


def unsigned_vint(number: int) -> bytes:
    extra = min(8, max(0, number.bit_length() - 1) // 7)
    return (number | (0xFF00 >> extra & 0xFF) << 8 * extra).to_bytes(extra + 1)


def shortest_bytes(number: int) -> bytes:
    return number.to_bytes((number if number >= 0 else ~number).bit_length() // 8 + 1, signed=True)


def whole(rng: Random, bits: int) -> int:
    most = 2 ** (bits - 1)
    if rng.random() < 0.7:
        return rng.randint(-3, 9)
    return rng.choice([-most, most - 1, rng.randrange(-most, most), rng.randrange(-128, 128)])


def integer(size: int | None) -> Callable[[Random], Value]:
    def draw(rng: Random) -> Value:
        number = whole(rng, 8 * (size or 11))
        raw = number.to_bytes(size, signed=True) if size else shortest_bytes(number)
        return Value(str(number), rng.choice([str(number), f'"{number}"']), raw, number)

    return draw


def real(layout: str) -> Callable[[Random], Value]:
    def draw(rng: Random) -> Value:
        number = rng.choice(REALS) if rng.random() < 0.6 else round(rng.uniform(-100, 100), rng.randrange(4))
        text = json.dumps(number)
        rank = (math.inf, 2.0) if math.isnan(number) else (number, math.copysign(1, number))
        return Value(text, text if math.isfinite(number) else f'"{text}"', struct.pack(layout, number), rank)

    return draw


def exact(rng: Random, padded: bool = True) -> Value:
    unscaled, scale = whole(rng, 72) * rng.choice([1, 1, 10]), rng.choice([0, 0, 1, 2, 5, 12, -2])
    if not padded:
        unscaled, scale = unscaled + (unscaled % 10 == 0), max(scale, 0)
    number = decimal.Decimal(f"{unscaled}e{-scale}")
    return Value(str(number), f'"{number}"', INT.pack(scale) + shortest_bytes(unscaled), number)


def text(choices: list[str]) -> Callable[[Random], Value]:
    def draw(rng: Random) -> Value:
        chosen = rng.choice(choices)
        return quoted(chosen, chosen.encode(), chosen.encode())

    return draw


def blob(rng: Random) -> Value:
    raw = bytes(rng.choices([0, 0, 1, 0x7F, 0x80, 0xFF], k=rng.choice([0, 1, 1, 2, 3, 4, 8])))
    return Value(f"0x{raw.hex()}", f'"0x{raw.hex()}"', raw, raw)


def boolean(rng: Random) -> Value:
    truth = rng.random() < 0.5
    return Value(json.dumps(truth), json.dumps(truth), bytes([truth]), truth)


def inet(rng: Random) -> Value:
    address = rng.choice(ADDRESSES)
    raw = ipaddress.ip_address(address).packed
    return quoted(address, raw, raw)


def millis(rng: Random) -> int:
    around = rng.choice([0, 1_709_164_800_000, 1_709_164_800_000, 1_706_659_200_000, 4_102_444_800_000])
    at = around + rng.choice([0, 1, -1, 1000, 3_600_000, DAY_MILLIS, rng.randrange(-400, 400) * 21_600_500])
    # Before 1970, Cassandra takes any later time of day for the next date.
    return at if at >= 0 else at - at % DAY_MILLIS


def timestamp(rng: Random) -> Value:
    at = millis(rng)
    raw = at.to_bytes(8, signed=True)
    if rng.random() < 0.3:
        # In JSON, Cassandra refuses a number of milliseconds that would fit an int.
        return Value(str(at), str(at) if at >= 2**31 else f'"{at}"', raw, at)
    if rng.random() < 0.1 and at % 1000 == 0 and at < 2**41:
        name, place = rng.choice(list(ZONES.items()))
        local = (EPOCH + datetime.timedelta(milliseconds=at)).astimezone(zoneinfo.ZoneInfo(place))
        return quoted(f"{local:%Y-%m-%d %H:%M:%S} {name}", raw, at)
    zone = datetime.timezone(datetime.timedelta(minutes=rng.choice([0, 0, 60, -330])))
    local = (EPOCH + datetime.timedelta(milliseconds=at)).astimezone(zone)
    written = local.isoformat(
        rng.choice(" T"), "milliseconds" if at % 1000 else rng.choice(["milliseconds", "seconds"])
    )
    return quoted(written.replace("+00:00", rng.choice(["Z", "+0000", "+00"])), raw, at)


def date(rng: Random) -> Value:
    day = millis(rng) // DAY_MILLIS
    return quoted(str(EPOCH.date() + datetime.timedelta(day)), (day + 2**31).to_bytes(4), day)


def time(rng: Random) -> Value:
    nanos = rng.choice([0, 1, 43_200 * 10**9, 86_400 * 10**9 - 1, rng.randrange(86_400_000) * 10**6])
    seconds, fraction = divmod(nanos, 10**9)
    written = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}" + (
        f".{fraction:09}" if fraction else ""
    )
    return quoted(written, nanos.to_bytes(8), nanos)


def timeuuid(rng: Random) -> Value:
    ticks = abs(millis(rng)) * 10_000 + rng.choice([0, 0, 9_999]) + 0x01B21DD213814000
    node = int.from_bytes(bytes(rng.choices([0, 0x7F, 0x80, 0xFF], k=6)))
    made = uuid.UUID(
        fields=(ticks & 0xFFFFFFFF, ticks >> 32 & 0xFFFF, ticks >> 48, 0, rng.randrange(256), node), version=1
    )
    return Value(str(made), f'"{made}"', made.bytes, (ticks, struct.unpack("8b", made.bytes[8:])))


def any_uuid(rng: Random) -> Value:
    made = uuid.UUID(bytes=timeuuid(rng).raw) if rng.random() < 0.4 else uuid.UUID(int=rng.getrandbits(128))
    version = made.bytes[6] >> 4
    return Value(str(made), f'"{made}"', made.bytes, (version, made.time if version == 1 else 0, made.bytes))


def duration(rng: Random) -> Value:
    written, parts = rng.choice(list(DURATIONS.items()))
    raw = b"".join(unsigned_vint(part << 1 ^ part >> 63) for part in parts)
    return Value(written, f'"{written}"', raw, raw)


SCALARS: dict[str, Callable[[Random], Value]] = {
    "tinyint": integer(1),
    "smallint": integer(2),
    "int": integer(4),
    "bigint": integer(8),
    "varint": integer(None),
    "decimal": exact,
    "float": real(">f"),
    "double": real(">d"),
    "text": text(TEXTS + WIDE_TEXTS),
    "ascii": text(TEXTS),
    "blob": blob,
    "boolean": boolean,
    "inet": inet,
    "timestamp": timestamp,
    "date": date,
    "time": time,
    "timeuuid": timeuuid,
    "uuid": any_uuid,
    "duration": duration,
}
NUMBERS = ["tinyint", "smallint", "int", "bigint", "varint", "decimal", "float", "double"]
