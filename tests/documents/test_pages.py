import os
import pickle
import subprocess
import sys
from io import BytesIO
from pathlib import Path
from threading import Barrier

import pandas as pd
import pytest
from PIL import Image
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

import kedi
from kedi.errors import KediExecutionError
from kedi_lang.documents.pdf_file import PdfFile
from kedi_lang.model.media import MediaError
from tests.support.jobs import cell
from tests.support.programs import calling

PROGRAM = """> adapter: direct
@read(page: Any):
  [said] << Read <page>
  = <said>
@look(page: Any):
  [said] << Look at <<page>>
  = <said>
"""
BAD_FILES = """
import resource, sys, kedi
import kedi_lang.documents.pdf_file, kedi_lang.model.media.pictures
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for name in sys.argv[1:]:
    try:
        print([len(page.image.data) > 0 for page in kedi.pages(name)])
    except kedi.errors.KediError as error:
        print(error.message)
"""


def pdf(*pages, size=(200, 100), **options):
    """Each page is its lines of text, or a function that draws it."""
    canvas = Canvas(None, size, invariant=True, **options)
    for page in pages:
        if callable(page):
            page(canvas)
        for at, line in enumerate([] if callable(page) else page.splitlines()):
            canvas.drawString(10, 80 - 14 * at, line)
        canvas.showPage()
    return canvas.getpdfdata()


def scan(canvas):
    canvas.drawImage(ImageReader(Image.new("L", (8, 4), 90)), 0, 0, 200, 100)


def saved(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)
    return name


def drawn(page):
    return Image.open(BytesIO(page.image.data))


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_path_a_folder_a_glob_and_a_list_give_pages_in_natural_order():
    for name in ("in [1]/b-10.pdf", "in [1]/b-2.PDF", "in [1]/old/a é.pdf"):
        saved(name, pdf(name[-8:], "Two lines\nof text"))
    saved("in [1]/._b-2.pdf", b"What macOS leaves on a USB stick")
    found = kedi.pages("in [1]")
    assert [(page.source[7:], page.number) for page in found] == [
        ("b-2.PDF", 1),
        ("b-2.PDF", 2),
        ("b-10.pdf", 1),
        ("b-10.pdf", 2),
    ]
    assert [page.text for page in found[2:]] == ["b-10.pdf", "Two lines\nof text"]
    assert kedi.pages("in [1]/b-10.pdf") == kedi.pages([Path("in [1]/b-10.pdf")]) == found[2:]
    assert [str(page) for page in kedi.pages("**/*.pdf")[::2]] == ["b-10.pdf", "/a é.pdf"]


def test_files_as_people_save_them_read_like_a_clean_one():
    clean, text = pdf("A broken exam-\nple of 12 €"), "A broken exam-\nple of 12 €"
    variants = [
        clean,
        clean + b"\0" * 5000,
        b"\xef\xbb\xbf\r\n" + clean + b"<html>a footer</html>",
        pdf(text, encrypt=StandardEncryption("", "owner", canCopy=0)),
        pdf(
            lambda canvas: (
                canvas.setPageRotation(180),
                canvas.drawString(10, 80, text[:14]),
                canvas.drawString(10, 66, text[15:]),
            )
        ),
    ]
    assert [kedi.pages(saved("a.pdf", data))[0].text for data in variants[:4]] == [text] * 4
    assert "12 €" in kedi.pages(saved("a.pdf", variants[4]))[0].text


def test_what_was_typed_into_a_form_is_in_the_text_and_the_picture():
    def form(value):
        return lambda canvas: (canvas.drawString(10, 80, "Name:"), canvas.acroForm.textfield(value=value, x=10, y=20))

    filled, empty = kedi.pages([saved("a.pdf", pdf(form("Ines Okafor"))), saved("b.pdf", pdf(form("")))])
    assert filled.text.split() == ["Name:", "Ines", "Okafor"]
    assert filled.image.data != empty.image.data


def test_a_picture_is_upright_in_its_colours_and_of_a_steady_size():
    def turned(canvas):
        canvas.setFillColorRGB(1, 0, 0)
        canvas.rect(0, 0, 20, 20, fill=1)
        canvas.setPageRotation(180)

    (page,) = kedi.pages(saved("a.pdf", pdf(turned)))
    picture = drawn(page)
    assert picture.size == (2098, 1049)
    assert picture.getpixel((2000, 100)) == pytest.approx((255, 0, 0), abs=3)
    assert page._repr_jpeg_().startswith(b"\xff\xd8")


def test_a_page_is_its_text_or_its_picture_and_a_stored_answer_draws_nothing(provider, session, monkeypatch):
    read, look = session.execute(f"{PROGRAM}= `read, look`")
    pages = kedi.pages(saved("a.pdf", pdf("One", "Two")))
    read.map(pd.DataFrame({"page": pages}), concurrency=1)
    assert [request.prompt for request in provider.requests] == ["Read One", "Read Two"]
    answers = cell(look.map)(pages[:1])
    assert pages[0].image.base64 in str(provider.requests[-1].body) and "One" not in provider.requests[-1].prompt
    monkeypatch.setattr(PdfFile, "picture", lambda *_: pytest.fail("A page was drawn."))
    assert cell(look.map)(kedi.pages(saved("moved/a.pdf", pdf("One", "Two")))[:1]) == answers
    assert len(provider.requests) == 3


def test_scans_are_named_once_and_blank_pages_are_none(caplog):
    def stamped(canvas):
        scan(canvas)
        canvas.drawString(5, 5, "Page 3")

    pages = kedi.pages(saved("a.pdf", pdf("Text", scan, stamped, "", lambda canvas: canvas.circle(50, 50, 9))))
    assert [page.is_scan for page in pages] == [False, True, True, False, True]
    assert [page.text for page in pages] == ["Text", "", "Page 3", "", ""]
    (warning,) = caplog.messages
    assert "page 2 of a.pdf, page 3 of a.pdf, page 5 of a.pdf" in warning and "<<page>>" in warning


@pytest.mark.parametrize(
    "body",
    [
        "[x] << Read <page>",
        "[x] << Read <`page.text`>",
        "[x] << Read <`[page]`>",
        "[x] << Read <`dict(text=page.text)`>",
        "[x] << Read <`__import__('pandas').DataFrame({'a': [page]})`>",
        "[text] = <page>\n  [x] << Read <text>",
        "[text] = `page.text`\n  [x] << Read <<text>>",
    ],
)
def test_a_scans_empty_text_is_never_sent(provider, session, body):
    f = session.execute(f"> adapter: direct\n@f(page: Any):\n  {body}\n  = <x>\n= `f`")
    (page,) = pickle.loads(pickle.dumps(kedi.pages(saved("a.pdf", pdf(scan)))))
    with pytest.raises(KediExecutionError, match=r"page 1 of a\.pdf is a scan"):
        f(page)
    assert provider.requests == []


def test_a_tool_that_gives_a_scan_fails(provider, session):
    provider.script = calling(("first", {}))
    saved("a.pdf", pdf(scan))
    tool = "@first() -> Any:\n  = `kedi.pages('a.pdf')[0]`\n> approval: allow\n> use: first\n"
    assert "page 1 of a.pdf is a scan" in session.execute(tool + "[r] << Read\n= <r>")


def test_scans_are_judged_for_duplicates_and_never_paired_by_chance(provider, session, monkeypatch):
    monkeypatch.setattr("kedi_lang.documents.pdf_file.PIXELS_A_PAGE", 200)
    provider.script = lambda request: True
    same = session.execute(
        "> adapter: direct\n@same(a: Any, b: Any) -> bool:\n  >> <<a>> <<b>> [x: bool]\n  = `x`\n= `same`"
    )
    scans = kedi.pages(saved("a.pdf", pdf(scan, scan, scan)))
    with pytest.raises(KediExecutionError, match="candidates=2"):
        kedi.dedupe(scans, same, candidates=1)
    assert kedi.dedupe(scans, same) == [0, 0, 0]
    assert kedi.pages(saved("a.pdf", pdf(scan)))[0] != scans[0]


def test_pages_in_a_list_are_sent_as_their_texts(provider, session):
    f = session.execute("> adapter: direct\n@f(pages: list):\n  [x] << Read <pages>\n  = <x>\n= `f`")
    f(kedi.pages(saved("a.pdf", pdf("One", "Two"))))
    assert provider.requests[0].prompt == "Read ['One', 'Two']"


def test_pages_are_read_and_drawn_from_64_rows_at_once(session, monkeypatch):
    monkeypatch.setattr("kedi_lang.documents.pdf_file.PIXELS_A_PAGE", 20_000)
    pages = kedi.pages(saved("a.pdf", pdf(*(f"Page {n}" for n in range(64)))))
    small, together = saved("b.pdf", pdf("One", "Two")), Barrier(64)

    def work(page):
        together.wait(60)
        return page.image.data, [one.text for one in kedi.pages(small)]

    f = session.execute("@f(page: Any, work: Any) -> tuple:\n  = `work(page)`\n= `f`")
    found = f.map(pages, work=work, concurrency=64)
    assert found == [(page.image.data, ["One", "Two"]) for page in pages]
    assert len({picture for picture, _ in found}) == 64


def test_a_picture_is_never_drawn_from_a_file_that_has_changed(monkeypatch, tmp_path):
    (page,) = kedi.pages(saved("in/a.pdf", pdf("One")))
    monkeypatch.chdir("in")
    image = pickle.loads(pickle.dumps(page.image))
    assert image.data == page.image.data
    saved("a.pdf", pdf("Another"))
    with pytest.raises(MediaError, match=r"in/a\.pdf has changed"):
        image.loaded()
    os.remove("a.pdf")
    with pytest.raises(MediaError, match=r"in/a\.pdf cannot be read"):
        image.loaded()


@pytest.mark.skipif(sys.platform != "linux", reason="The cap is Linux's.")
def test_a_bad_file_is_named_quickly_under_a_cap_on_memory():
    whole = pdf("One", "Two")
    os.mkfifo("pipe.pdf")
    os.mkdir("bare")
    for name, head in (("vast.pdf", b"PK\3\4"), ("vast-cut.pdf", whole[:200])):
        os.truncate(saved(name, head), 2**35)
    wanted = {
        saved("locked.pdf", pdf("One", encrypt="secret")): "locked.pdf is encrypted",
        saved("cut.pdf", whole[:-40]): "cut.pdf is cut short",
        saved("cut-step.pdf", whole + b"9 0 obj\n<< /Type"): "cut-step.pdf is cut short",
        saved("empty.pdf", b""): "empty.pdf is empty",
        saved("page.pdf", b"<!DOCTYPE html>"): "page.pdf is not a PDF: it starts with b'<!DOCTYPE",
        saved("hollow.pdf", b"%PDF-1.4\n%%EOF"): "hollow.pdf is damaged",
        saved("lost.pdf", whole.replace(b"/Count 2", b"/Count 3")): "page 3 of lost.pdf is damaged",
        "vast.pdf": "vast.pdf is not a PDF",
        "vast-cut.pdf": "vast-cut.pdf is cut short",
        "pipe.pdf": "pipe.pdf is not a file",
        "absent.pdf": "absent.pdf cannot be read",
        "none/*.pdf": "no file matches none/*.pdf",
        "bare": "the folder bare has no PDF",
        saved(
            "pixels.pdf", pdf(scan).replace(b"/Height 4 ", b"/Height 90000 ").replace(b"/Width 8", b"/Width 90000")
        ): "a picture on page 1 of pixels.pdf has 90,000 by 90,000 pixels",
        saved("poster.pdf", pdf("One", size=(900_000, 900_000))): "[True]",
    }
    done = subprocess.run([sys.executable, "-c", BAD_FILES, *wanted], capture_output=True, text=True, timeout=100)
    said = done.stdout.splitlines()
    assert [line[: len(start)] for line, start in zip(said, wanted.values(), strict=False)] == list(wanted.values()), (
        done.stderr
    )


def test_start_up_imports_neither_library():
    libraries = {"pypdfium2", "semantic_text_splitter", "PIL"}
    code = f"import sys, kedi; kedi.Page, kedi.chunks; print({libraries} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
