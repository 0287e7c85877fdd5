"""Real PDFs and sound files, made on the spot."""

import base64
import io
import random
import wave

from pypdf import PdfReader, PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def pdf_of(pages, scan_bytes=0):
    """Each page names its own number. With `scan_bytes` it has no text, and is that large."""
    writer, file = PdfWriter(), io.BytesIO()
    font = _dictionary(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for number in range(1, pages + 1):
        page, content = writer.add_blank_page(600, 800), DecodedStreamObject()
        content.set_data(b"BT /F 12 Tf 50 700 Td (Clause %d of the lease) Tj ET" % number)
        if scan_bytes:
            content.set_data(b"% " + random.Random(number).randbytes(scan_bytes // 2).hex().encode())
        page[NameObject("/Resources")] = _dictionary(Font=_dictionary(F=font))
        page.replace_contents(content)
    writer.write(file)
    return file.getvalue()


def drawing_of(strokes, as_figure):
    """One page of text, with the strokes in a figure or among the page's own content."""
    writer, file = PdfWriter(clone_from=io.BytesIO(pdf_of(1))), io.BytesIO()
    page, content, figure = writer.pages[0], DecodedStreamObject(), DecodedStreamObject()
    if as_figure:
        figure.set_data(strokes)
        figure.update(_dictionary(Subtype=NameObject("/Form"), Resources=_dictionary(Font=page["/Resources"]["/Font"])))
        page["/Resources"][NameObject("/XObject")] = _dictionary(Map=writer._add_object(figure))
        strokes = b"/Map Do"
    content.set_data(page.get_contents().get_data() + b"\n" + strokes)
    page.replace_contents(content)
    writer.write(file)
    return file.getvalue()


def texts_of_pdf(data):
    """It takes bytes, base64 or a data URL."""
    if isinstance(data, str):
        data = base64.b64decode(data.rpartition(",")[2])
    return [page.extract_text() for page in PdfReader(io.BytesIO(data)).pages]


def wav_of(seconds, rate=8000):
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        sound.writeframes(random.Random(0).randbytes(2 * rate * seconds))
    return file.getvalue()


def video_of(seconds):
    """The headers of an AVI file, at one frame a second."""

    def chunk(name, *fields):
        data = b"".join(field if isinstance(field, bytes) else field.to_bytes(4, "little") for field in fields)
        return name + len(data).to_bytes(4, "little") + data

    main = chunk(b"avih", 1_000_000, 0, 0, 0, seconds, 0, 1, 0, 64, 48, bytes(16))
    stream = chunk(b"strh", b"vidsMJPG", 0, 0, 0, 1, 1, 0, seconds, bytes(20))
    picture = chunk(b"strf", 40, 64, 48, b"\1\0\x18\0MJPG", bytes(20))
    frames = chunk(b"LIST", b"movi", *[chunk(b"00dc", bytes(100))] * seconds)
    return chunk(b"RIFF", b"AVI ", chunk(b"LIST", b"hdrl", main, chunk(b"LIST", b"strl", stream, picture)), frames)


def _dictionary(**fields):
    return DictionaryObject({NameObject(f"/{name}"): value for name, value in fields.items()})
