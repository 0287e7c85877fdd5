"""The size of what is not plain text: an image has a flat size, a PDF goes by its pages, and a clip by its length."""

import io
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from offload.pdf import PDF_MAGIC, Pdf, decoded
from stubble.formats.plain import flattened_text

IMAGE_UNITS = 1100
# A signature encrypts the whole thinking, so its length tells the size of thinking that is not shown.
SEAL_CHARS_PER_UNIT = 7
# These are Gemini's rates, and few other models take a clip.
_AUDIO_UNITS_PER_SECOND, _VIDEO_UNITS_PER_SECOND = 32, 263
# For a clip that does not state its length. That is audio at 128 kbit/s, or video at 1 Mbit/s.
_CLIP_BYTES_PER_UNIT = 500
_UNKNOWN_CHARS_PER_UNIT = 60
_SAMPLED_PAGES = 3

_IMAGE_TYPES = ("image", "image_url", "input_image", "computer_screenshot")
_FIELDS_WITH_FILES = ("data", "bytes", "file_data", "url", "base64")
_BASE64 = re.compile(r"(?:data:[^,]{0,100},)?(?:[A-Za-z0-9+/_-]{400}|(?:[A-Za-z0-9+/]{60,76}\r?\n){6})")


class MediaMeter(NamedTuple):
    """`pdf_page_tokens` is the format's."""

    count: Callable[[str], int]
    pdf_page_tokens: int | None

    def units(self, value: Any) -> int:
        """The size of the parts of a block that stubble does not read."""
        if isinstance(value, list):
            return sum(map(self.units, value))
        if isinstance(value, dict):
            if _is_image(value):
                return IMAGE_UNITS
            return sum(self._field_units(name, value) for name in value)
        text = "".join(flattened_text(value))
        if _BASE64.match(text):
            return min(len(text) // SEAL_CHARS_PER_UNIT, IMAGE_UNITS + len(text) // _UNKNOWN_CHARS_PER_UNIT)
        return self.count(text)

    def _field_units(self, name: str, part: dict[str, Any]) -> int:
        value = part[name]
        if not _is_file(name, value):
            return self.units(value)
        data = value if isinstance(value, bytes) else decoded(value[value.find(",") + 1 :])
        # A file's kind is told from its content, since each format states it in another place.
        if PDF_MAGIC in data[:1024] and (pdf := Pdf.open(data)):
            return self._pdf_units(pdf)
        if b"\0" not in data:
            with suppress(UnicodeDecodeError):
                return self.count(data.decode())
        is_declared_clip = str(part.get("mimeType")).startswith(("audio/", "video/"))  # Raw audio has no header.
        return _clip_units(data, is_declared_clip) or self.units(value)

    def _pdf_units(self, pdf: Pdf) -> int:
        if self.pdf_page_tokens:
            return self.pdf_page_tokens * pdf.pages
        # The model is shown each page's picture and its text. Extracting text is slow, so a few pages stand for all.
        sample = {1 + (2 * place + 1) * pdf.pages // (2 * _SAMPLED_PAGES) for place in range(_SAMPLED_PAGES)}
        text_units = sum(self.count(pdf.text(page)) for page in sample) / len(sample)
        return round(pdf.pages * (IMAGE_UNITS + text_units))


def holds_media(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(holds_media, value))
    if isinstance(value, dict):
        return _is_image(value) or any(_is_file(name, item) or holds_media(item) for name, item in value.items())
    return False


def _is_image(part: dict[str, Any]) -> bool:
    return part.get("type") in _IMAGE_TYPES or "image" in part


def _is_file(name: str, value: Any) -> bool:
    if name not in _FIELDS_WITH_FILES:
        return False
    return isinstance(value, bytes) or (isinstance(value, str) and bool(_BASE64.match(value)))


def _clip_units(data: bytes, is_declared_clip: bool) -> int | None:
    """None if it is neither audio nor video."""
    from pymediainfo import MediaInfo

    is_clip = is_declared_clip
    with suppress(OSError, RuntimeError, SyntaxError, ValueError):  # Some platforms lack the library that this wraps.
        media = MediaInfo.parse(io.BytesIO(data))
        if media.video_tracks or media.audio_tracks:
            is_clip = True
            if milliseconds := media.general_tracks[0].duration:
                rate = _VIDEO_UNITS_PER_SECOND if media.video_tracks else _AUDIO_UNITS_PER_SECOND
                return math.ceil(rate * float(milliseconds) / 1000)
    if is_clip:
        return math.ceil(len(data) / _CLIP_BYTES_PER_UNIT)
    return None
