"""Interlaced H.264 may store a frame as two packets, a field each. Only the slice headers tell (H.264, 7.3)."""

import re
from collections.abc import Iterator

import av

SLICES, SEQUENCE_PARAMETERS = (1, 5), 7
HIGH_PROFILES = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)
HEADER_BYTES = 1024


class _Bits:
    """A unit's payload. Reading past its end raises ValueError."""

    def __init__(self, unit: bytes) -> None:
        payload = unit[1:].replace(b"\0\0\3", b"\0\0")
        self.text, self.at = f"{int.from_bytes(payload):0{8 * len(payload)}b}", 0

    def fixed(self, count: int) -> int:
        self.at += count
        return int(self.text[self.at - count : self.at], 2)

    def golomb(self) -> int:
        return self.fixed(2 * (self.text.index("1", self.at) - self.at) + 1) - 1

    def skip(self, codes: int) -> None:
        for _ in range(codes):
            self.golomb()


class FieldPairs:
    """Follows one stream's packets, in their stored order."""

    def __init__(self, stream: av.VideoStream) -> None:
        setup = stream.codec_context.extradata or b"" if stream.codec_context.name == "h264" else b""
        # MP4 and Matroska put each unit's length before it; the others put a start code.
        self.length_bytes = (setup[4] & 3) + 1 if setup[:1] == b"\1" and len(setup) > 8 else 0
        self.awaited: tuple[int, int] | None = None
        units = [setup[8:]] if self.length_bytes else self._units(setup)
        try:
            self.number_bits = next(
                _frame_number_bits(_Bits(one)) for one in units if _kind(one) == SEQUENCE_PARAMETERS
            )
        except (StopIteration, ValueError):
            self.number_bits = None

    def starts_frame(self, packet: av.Packet) -> bool:
        """False for a packet that only completes the frame before it."""
        if self.number_bits is None:
            return True
        starts = []
        for unit in self._units(bytes(packet)):
            bits = _Bits(unit[:32])
            try:
                if _kind(unit) in SLICES and bits.golomb() == 0:  # a picture's first slice
                    bits.skip(2)
                    number, is_field, is_bottom = bits.fixed(self.number_bits), bits.fixed(1), bits.fixed(1)
                    starts.append(not is_field or (number, is_bottom) != self.awaited)
                    self.awaited = (number, 1 - is_bottom) if is_field and starts[-1] else None
            except ValueError:
                return True
        return any(starts)

    def _units(self, content: bytes) -> Iterator[bytes]:
        """The beginning of each unit."""
        if not self.length_bytes:
            yield from (content[code.end() : code.end() + HEADER_BYTES] for code in re.finditer(b"\0\0\1", content))
        end = 0
        while self.length_bytes and end < len(content):
            start = end + self.length_bytes
            end = start + int.from_bytes(content[end:start])
            yield content[start : start + HEADER_BYTES]


def _kind(unit: bytes) -> int:
    return int.from_bytes(unit[:1]) & 31


def _frame_number_bits(bits: _Bits) -> int | None:
    """From a sequence parameter set: the length of a slice's frame_num, or None if the sequence has no fields."""
    profile = bits.fixed(24) >> 16
    bits.skip(1)
    if profile in HIGH_PROFILES:
        is_444 = bits.golomb() == 3
        bits.at += is_444
        bits.skip(2)  # bit depths
        if bits.fixed(2) & 1:
            for index in range(12 if is_444 else 8):
                _skip_scaling_list(bits, 16 if index < 6 else 64)
    number_bits = bits.golomb() + 4
    order_kind = bits.golomb()
    if order_kind == 0:
        bits.skip(1)
    elif order_kind == 1:
        bits.at += 1
        bits.skip(2)
        bits.skip(bits.golomb())
    bits.skip(1)  # reference frames
    bits.at += 1
    bits.skip(2)  # width and height
    return None if bits.fixed(1) else number_bits


def _skip_scaling_list(bits: _Bits, length: int) -> None:
    scale = 8
    for _ in range(length * bits.fixed(1)):
        code = bits.golomb()
        scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
        if scale == 0:
            break
