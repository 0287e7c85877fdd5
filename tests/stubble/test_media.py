"""The size of PDFs and clips, and reading back a PDF or a web page that has left the prompt."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import pytest
from pypdf import PdfReader, PdfWriter

from offload.pdf import Pdf
from stubble import ContextOverflow, Conversation
from stubble.formats.plain import flattened_text
from tests.loop import FORMATS, Loop, image_part, lines_of, refs_in, text_part, user_message
from tests.media import drawing_of, pdf_of, texts_of_pdf, video_of, wav_of
from tests.stubble.test_formats_content import document_part, results_in

PAGE = "<html><head><script>let token = 'zq9fk';</script></head><body>\n"
PAGE += "".join(f'<h2 class="stop">Stop {n}</h2>\n<p>The bus waits <b>here</b> a while.</p>\n' for n in range(900))


def clip_part(format, data, kind="audio/wav"):
    encoded, (sort, ending) = base64.b64encode(data).decode(), kind.split("/")
    return {
        "openai-chat": {"type": "input_audio", "input_audio": {"data": encoded, "format": ending}},
        "openai-responses": {"type": "input_audio", "input_audio": {"data": encoded, "format": ending}},
        "bedrock": {sort: {"format": ending, "source": {"bytes": data}}},
        "gemini": {"inlineData": {"mimeType": kind, "data": encoded}},
    }[format]


def request_with(config, format, *parts):
    loop = Loop(config, format)
    loop.rewrite_history([user_message(format, [text_part(format, "Look."), *parts])])
    return loop.conversation, loop.request()


def units_of(config, format, part):
    """In images, of which each is 1,100 units, so that the model's own scale does not matter."""

    def tokens(*parts):
        conversation, request = request_with(config, format, *parts)
        return conversation.dry_run(request, format).report.tokens

    return 1100 * (tokens(part) - tokens()) / (tokens(image_part(format)) - tokens())


def with_result(config, format, *parts):
    """A conversation after a call that gave these parts, and the request that was prepared."""
    loop = Loop(config, format)
    loop.use("download", {"name": "lease"}, "The lease.")
    holder, key = results_in(format, loop.history)[0]
    holder["parts" if format == "gemini" else key] = list(parts)
    return loop.conversation, loop.conversation.prepare(loop.request(), format).request


def pdfs_in(content):
    """The texts of the pages of each."""
    return [texts_of_pdf(text) for text in flattened_text(content) if "JVBERi0" in text[:40]]


@pytest.mark.parametrize("scan_bytes", [0, 200_000])
def test_a_pdf_is_sized_by_its_pages_whatever_its_bytes(config, format, scan_bytes):
    each = 560 if format == "gemini" else 1100
    assert units_of(config, format, document_part(format, pdf_of(6, scan_bytes))) == pytest.approx(6 * each, rel=0.05)


@pytest.mark.parametrize("format", [format for format in FORMATS if format != "anthropic"])
@pytest.mark.parametrize("rate", [8000, 44_100])
def test_audio_is_sized_by_its_length(config, format, rate):
    assert units_of(config, format, clip_part(format, wav_of(30, rate))) == pytest.approx(30 * 32, rel=0.05)


@pytest.mark.parametrize("format", ["gemini", "bedrock"])
def test_video_is_sized_by_its_length(config, format):
    assert units_of(config, format, clip_part(format, video_of(20), "video/avi")) == pytest.approx(20 * 263, rel=0.05)


def test_audio_with_no_header_is_sized_by_a_usual_bit_rate(config):
    assert units_of(config, "gemini", clip_part("gemini", wav_of(30)[44:], "audio/pcm")) == pytest.approx(960, rel=0.05)


@pytest.mark.parametrize("data", [pdf_of(200), b"%PDF-1.7\n" + bytes(range(256)) * 3000], ids=["long", "damaged"])
def test_a_guess_about_media_refuses_nothing_but_text_beside_it_still_does(config, format, data):
    config, parts = config.replace(budget=20_000), [document_part(format, data), *[image_part(format)] * 30]
    conversation, request = request_with(config, format, *parts)
    prepared = conversation.prepare(request, format)
    assert base64.b64encode(data).decode() in "".join(flattened_text(prepared.request))
    assert any("left to judge" in warning for warning in prepared.report.warnings)

    conversation, request = request_with(config, format, *parts, text_part(format, lines_of(60_000)))
    with pytest.raises(ContextOverflow):
        conversation.prepare(request, format)


@pytest.mark.parametrize("wire", FORMATS)
def test_an_offloaded_pdf_reads_back_by_page(config, wire):
    conversation, request = with_result(config.replace(budget=20_000), wire, document_part(wire, pdf_of(100)))
    (ref,) = refs_in(request)
    assert "PDF of 100 pages\\npage 1: Clause 1 of the lease" in json.dumps(request, default=repr)
    content = conversation.read_output_content({"ref": ref, "pages": "41-42"}, wire)
    if wire == "openai-chat":  # Its results hold only text.
        assert content.endswith("--- page 41 ---\nClause 41 of the lease\n--- page 42 ---\nClause 42 of the lease")
    else:
        assert pdfs_in(content) == [["Clause 41 of the lease", "Clause 42 of the lease"]]
    assert conversation.read_page({"ref": ref})[1] == ()  # Its callers take each URL for an image.


@pytest.mark.parametrize("wire", [format for format in FORMATS if format != "openai-chat"])
def test_masking_takes_pages_that_were_read_back_and_leaves_a_tools_own_document(config, wire):
    loop = Loop(config.replace(budget=40_000, spare=0), wire)
    for tool, pages in (("download", 1), ("read_output", 4)):
        loop.use(tool, {"pages": f"1-{pages}"}, "The pages.")
        holder, key = results_in(wire, loop.history)[-1]
        holder["parts" if wire == "gemini" else key] = [document_part(wire, pdf_of(pages))]
    [edit] = loop.read_until_edit().edits
    assert (edit.kind, pdfs_in(loop.prepared.request)) == ("mask", [["Clause 1 of the lease"]])
    shutil.rmtree(config.directory)  # So the pages must be found again in the history.
    assert "Clause 4 of the lease" in loop.conversation.retrieve(edit.refs[0], pages="4")


def test_following_each_answer_gives_every_page_of_several_pdfs_once(config):
    parts = [document_part("anthropic", pdf_of(pages)) for pages in (11, 9)]
    conversation, request = with_result(config.replace(budget=12_000), "anthropic", *parts)
    arguments, seen = {"ref": refs_in(request)[0]}, []
    for _ in range(20):
        text, document = conversation.read_output_content(arguments)
        seen += pdfs_in(document)[0]
        if not (more := re.search(r'pages="(.*?)"', text["text"])):
            break
        arguments["pages"] = more[1]
    assert seen == [f"Clause {n} of the lease" for n in (*range(1, 12), *range(1, 10))]
    assert 'within pages="1-20"' in conversation.retrieve(arguments["ref"], pages="21")


def test_a_scan_says_that_it_has_no_text_and_can_be_seen(config):
    conversation, request = with_result(
        config.replace(budget=12_000), "bedrock", document_part("bedrock", pdf_of(20, scan_bytes=1000))
    )
    assert "may be a scan" in str(request)
    one, other = (conversation.read_output_content({"ref": refs_in(request)[0]}, "bedrock")[1] for _ in range(2))
    assert pdfs_in(one) == [[""]]
    assert one["document"]["name"] != other["document"]["name"]


@pytest.mark.parametrize("how", ["search", "grep"])
def test_a_pdf_that_a_cut_took_is_found_by_its_page_and_line(config, how):
    loop = Loop(config.replace(budget=30_000))
    first, second = (document_part("anthropic", pdf_of(pages)) for pages in (10, 40))
    said = ["Hello.", [first, second, text_part("anthropic", "Both are signed.")], "Go on.", "Go on."]
    turns = [[{"role": "user", "content": each}, {"role": "assistant", "content": "I see."}] for each in said]
    loop.conversation.prepare({**loop.request(), "messages": [each for turn in turns for each in turn][:-1]})
    for words, page in (("Clause 33 of the lease", ", page 43"), ("Both are signed", "")):
        found = loop.conversation.retrieve(**{how: words})
        ref, line = re.search(rf"ref=(\w+): [\w ]+{page}]\n(\d+): {words}", found).groups()
        assert words in loop.conversation.retrieve(ref, lines=line)
    assert pdfs_in(loop.conversation.read_output_content({"ref": ref, "pages": "43"})) == [["Clause 33 of the lease"]]


def line_named(conversation, shown, heading):
    ref, number = refs_in(shown)[0], re.search(rf"(\d+): {heading}\b", shown)[1]
    return conversation.retrieve(ref, lines=number).partition("\n")[2].partition(": ")[2]


def test_a_web_page_reads_back_as_text_unless_its_source_is_asked_for(config, format):
    loop = Loop(config, format)
    loop.use("fetch_url", {"url": "https://example.com"}, PAGE)
    loop.ask()
    conversation, ref = loop.conversation, refs_in(loop.seen[0])[0]
    assert line_named(conversation, loop.seen[0], "Stop 0") == "## Stop 0"
    assert "3: The bus waits here a while." in conversation.retrieve(ref)
    assert '2: <h2 class="stop">Stop 0</h2>' in conversation.retrieve(ref, source=True)
    for found in (conversation.retrieve(ref, grep="zq9fk"), conversation.retrieve(search="zq9fk")):
        assert "source=true" in found
        assert "1: <html><head><script>let token" in found


def test_a_file_reads_back_as_it_came_since_an_edit_will_quote_it(config):
    conversation = Conversation("c", config.replace(retrieval="tool"))
    shown = conversation.on_tool_result("read_file", {"path": "stops.html"}, PAGE)
    assert line_named(conversation, shown, "Stop 0") == '<h2 class="stop">Stop 0</h2>'


def test_the_line_numbers_in_a_preview_of_an_earlier_version_still_hold(config):
    conversation = Conversation("c", config.replace(retrieval="tool"))
    ref = refs_in(conversation.on_tool_result("fetch_url", {}, PAGE))[0]
    [event] = conversation.log()
    stored = event.replacements[0].model_dump(exclude={"is_laid_out"})
    earlier = event.model_copy(update={"replacements": (type(event.replacements[0])(**stored),)})
    with conversation._loaded.live.synced() as ledger:
        ledger.add([earlier])
    assert conversation.retrieve(ref, lines="2").endswith('2: <h2 class="stop">Stop 0</h2>')


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_pdf_from_the_base64_command_reads_back_by_page(config, newline):
    conversation = Conversation("wrapped", config)
    output = (base64.encodebytes(pdf_of(60)).decode() + "Exit code 0").replace("\n", newline)
    shown = conversation.on_tool_result("shell", {}, output)
    assert "PDF of 60 pages" in shown
    assert conversation.retrieve(refs_in(shown)[0], pages="7").count("Clause 7 of the lease") == 1
    assert "Exit code 0" in conversation.retrieve(refs_in(shown)[0], grep="Exit")


def test_a_pdf_that_cannot_be_opened_says_so_and_is_kept(config):
    encoded = base64.b64encode(pdf_of(100)).decode()[:30_000]
    loop = Loop(config)
    loop.use("download", {}, encoded)
    request = loop.conversation.prepare(loop.request()).request
    (ref,) = refs_in(request)
    for text in (json.dumps(request), loop.conversation.retrieve(ref, pages="2")):
        assert ("cannot be opened" in text, "JVBERi0" in text) == (True, False)
    assert encoded[:500] in loop.conversation.read_output({"ref": ref, "source": True})


def test_a_pdf_that_is_locked_only_against_changes_is_read():
    writer, file = PdfWriter(clone_from=io.BytesIO(pdf_of(2))), io.BytesIO()
    writer.encrypt(user_password="", owner_password="secret", algorithm="AES-256")
    writer.write(file)
    assert Pdf(file.getvalue()).text(2) == "Clause 2 of the lease"


def test_a_detailed_drawing_is_not_searched_for_text():
    strokes = b"1 2 m 3 4 l S\n" * 100_000 + b"BT /F 12 Tf (Legend) Tj ET"
    with_figure, drawn = (Pdf(drawing_of(strokes, as_figure)) for as_figure in (True, False))
    assert with_figure.text(1) == "Clause 1 of the lease"
    assert "too detailed" in drawn.text(1)
    assert list(PdfReader(io.BytesIO(with_figure.part(1, 1))).pages[0]["/Resources"]["/XObject"]) == ["/Map"]


def test_a_model_with_only_file_tools_can_grep_a_pdf(config):
    loop = Loop(config.replace(retrieval="path"))
    loop.use("download", {}, base64.b64encode(pdf_of(120)).decode())
    shown = json.dumps(loop.conversation.prepare(loop.request()).request)
    transcript = Path(re.search(r"The text is in (\S+),", shown)[1]).read_text()
    assert "--- page 41 ---\nClause 41 of the lease" in transcript
    assert ("Only 100 of this PDF's 120 pages" in transcript, "JVBERi0" in transcript) == (True, False)
