"""Media values: what they are read from, and what is refused by name."""

import hashlib
import io
import os
import pickle
import struct
import tracemalloc
import zlib

import PIL.Image
import pypdfium2
import pytest
from pydantic import TypeAdapter, ValidationError
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.pdfgen.canvas import Canvas

from kedi.media import Audio, Document, Image, Media, MediaError, Video
from tests.support.media_files import FILES, encoded, picture
from tests.support.programs import failure, run


def opened(data):
    return PIL.Image.open(io.BytesIO(data))


def pdf(**options):
    canvas = Canvas(None, invariant=True, **options)
    canvas.drawString(10, 10, "Total 12")
    return canvas.getpdfdata()


def noise(file_format):
    PIL.Image.effect_noise((200, 200), 50).save(file := io.BytesIO(), file_format)
    return file.getvalue()


def png_that_claims(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + FILES["leaf.png"][24:29]
    return FILES["leaf.png"][:12] + header + struct.pack(">I", zlib.crc32(header)) + FILES["leaf.png"][33:]


def jpeg_that_claims(width, height):
    head, mark, rest = picture(file_format="JPEG").partition(b"\xff\xc0")
    return head + mark + rest[:3] + struct.pack(">HH", height, width) + rest[7:]


@pytest.mark.parametrize(
    ("data", "kind", "media_type"),
    [
        *((picture(file_format=name), Image, f"image/{name}") for name in ("png", "jpeg", "gif", "webp")),
        (FILES["dawn.wav"], Audio, "audio/wav"),
        (b"\xff\xfb\x90\x00", Audio, "audio/mpeg"),
        (b"\xff\xf1\x50\x80", Audio, "audio/aac"),
        (b"OggS\x00\x02", Audio, "audio/ogg"),
        (b"FORM\x00\x00\x00\x20AIFF", Audio, "audio/aiff"),
        (b"\x00\x00\x00\x14ftypqt  ", Video, "video/quicktime"),
        (b"\x00\x00\x00\x14ftyp3gp4", Video, "video/3gpp"),
        (b"\x1aE\xdf\xa3\x9fB\x82\x84webm", Video, "video/webm"),
        (b"\x1aE\xdf\xa3\xa3B\x82\x88matroska", Video, "video/x-matroska"),
        (FILES["deed.pdf"], Document, "application/pdf"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_content_decides_the_format_whatever_the_name(tmp_path, data, kind, media_type):
    (tmp_path / "saved.png").write_bytes(data)
    value = Media.from_path("saved.png")
    assert (type(value), value.media_type, value.data) == (kind, media_type, data)


BAD_FILES = [
    (Image, "empty.png", b"", "is empty"),
    (Image, "login.png", b"<!DOCTYPE html><html>Sign in", "is not a picture: it starts with b'<!DOCTYPE"),
    (Image, "deed.jpg", FILES["deed.pdf"], "holds PDF, is a document, not a picture"),
    (Image, "phone.jpg", b"\x00\x00\x00\x18ftypheic" + bytes(20), "is a HEIC picture"),
    (Image, "fax.png", picture(file_format="TIFF"), "is a TIFF picture"),
    *((Image, f"cut.{name}", noise(name)[:2000], "is cut short") for name in ("png", "jpeg", "gif", "webp")),
    (Image, "huge.png", png_that_claims(60_000, 60_000), "60,000 by 60,000 pixels, past the limit of 80 million"),
    (Image, "large.png", png_that_claims(9_000, 9_000), "past the limit of 80 million"),
    (Image, "huge.jpg", jpeg_that_claims(60_000, 60_000), "past the limit of 80 million"),
    (Document, "leaf.pdf", FILES["leaf.png"], "is a picture, not a document"),
    (Document, "login.pdf", b"<html>Sign in", "is not a PDF"),
    (Document, "cut.pdf", FILES["deed.pdf"][:-200], "is cut short"),
    (Document, "locked.pdf", pdf(encrypt="secret"), "is encrypted"),
    (Document, "cut-step.pdf", FILES["deed.pdf"] + b"9 0 obj\n<< /Type", "is cut short"),
    (Document, "hollow.pdf", b"%PDF-1.4\n%%EOF", "is damaged"),
    (Document, "letter.docx", b"PK\x03\x04" + bytes(20), "an Office file"),
    (Document, "latin.txt", "café".encode("cp1252"), "is not UTF-8 text"),
    (Document, "program.txt", b"\x7fELF\x00\x00", "neither text nor"),
    (Audio, "tide.mp3", FILES["tide.mp4"], "is a video, not audio"),
    (Document, ".env", b"A=1", "may hold secrets"),
    (Document, ".env.local", b"A=1", "may hold secrets"),
]


@pytest.mark.parametrize(("kind", "name", "data", "cause"), BAD_FILES, ids=[case[1] for case in BAD_FILES])
def test_a_bad_file_is_refused_by_name(tmp_path, kind, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(MediaError) as caught:
        kind.from_path(name)
    assert caught.value.message.startswith(name)
    assert cause in caught.value.message


def test_no_pixel_is_decoded_and_no_byte_read_past_the_limits(tmp_path, monkeypatch):
    monkeypatch.setattr("PIL.Image.core.new", None)
    with pytest.raises(MediaError, match="past the limit of 80 million"):
        Image.from_bytes(png_that_claims(60_000, 60_000))
    with open(tmp_path / "long.mp4", "wb") as file:
        file.truncate(2**32)
    tracemalloc.start()
    with pytest.raises(MediaError, match=r"long\.mp4 is past the limit of 20 MB"):
        Video.from_path("long.mp4")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_what_is_no_file_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.png")
    for name, cause in (("pipe.png", "is not a file"), (".", "is not a file"), ("gone.png", "No such file")):
        with pytest.raises(MediaError, match=cause):
            Image.coerce(name)
    for source in ("", "a\0b", "http://[x"):
        with pytest.raises(MediaError, match="is not a"):
            Image.coerce(source)
    with pytest.raises(MediaError, match="nan is not a source of media"):
        Image.coerce(float("nan"))


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    ("orientation", "turn"), [(3, "ROTATE_180"), (6, "ROTATE_90"), (8, "ROTATE_270"), (2, "FLIP_LEFT_RIGHT")]
)
def test_a_phones_rotated_photo_is_upright(file_format, orientation, turn):
    scene = PIL.Image.new("RGB", (40, 80), "blue")
    scene.paste("red", (0, 0, 20, 20))
    (exif := PIL.Image.Exif())[0x0112] = orientation
    scene.transpose(PIL.Image.Transpose[turn]).save(file := io.BytesIO(), file_format, exif=exif)
    for source in (file.getvalue(), opened(file.getvalue())):
        upright = opened(Image.coerce(source).data)
        assert upright.size == (40, 80)
        assert upright.getpixel((8, 8))[0] > 200 > upright.getpixel((32, 8))[0]
        assert upright.getexif().get(0x0112) is None


def test_a_cameras_faulty_notes_do_not_spoil_a_photo():
    def notes(*entry):
        entries = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHII", *entry)
        return b"Exif\0\0II*\0\x08\0\0\0\x02\0" + entries + bytes(4)

    for exif, file_format, size in (
        (notes(0x011A, 2, 3, 0x6261), "JPEG", (24, 32)),
        (notes(0x0128, 5, 1, 8), "JPEG", (24, 32)),
        (b"Exif\0\0not what it should be", "PNG", (32, 24)),
    ):
        data = picture(file_format=file_format, exif=exif)
        assert [opened(Image.coerce(source).data).size for source in (data, opened(data))] == [size] * 2


def test_a_pdf_as_people_save_it_is_sent_unencrypted_and_known_by_its_file(tmp_path):
    for data in (pdf(encrypt=StandardEncryption("", "owner")), pdf() + b" " * 5000, b"Content-Type: a\r\n\r\n" + pdf()):
        (tmp_path / "bill.pdf").write_bytes(data)
        bill = Document.from_path("bill.pdf")
        assert b"/Encrypt" not in bill.data and bill.fingerprint == hashlib.sha256(data).hexdigest()
        with pypdfium2.PdfDocument(bill.data) as sent:
            assert sent[0].get_textpage().get_text_bounded() == "Total 12"


def test_texts_become_utf8(tmp_path):
    for encoding, named in (("utf-8-sig", None), ("utf-16", None), ("cp1252", "cp1252")):
        (tmp_path / "menu.csv").write_bytes("café,2".encode(encoding))
        menu = Document.from_path("menu.csv", encoding=named)
        assert (menu.data, menu.media_type) == ("café,2".encode(), "text/csv")


def test_equal_content_is_one_value_whatever_it_came_from():
    leaf = Image.from_path("leaf.png", name="front")
    sources = ["leaf.png", FILES["leaf.png"], f"data:image/png;base64,{encoded('leaf.png')}", leaf]
    assert {*map(Image.coerce, sources), pickle.loads(pickle.dumps(leaf))} == {leaf}
    assert leaf != Image.from_bytes(picture("blue"), "image/png")
    assert str(leaf) == f"<image leaf.png · image/png · {len(FILES['leaf.png'])} B>"


def test_video_options_count_in_equality_and_not_in_json():
    whole = Video.from_path("tide.mp4")
    clip = whole.with_settings(start=5, fps=2).with_settings(end=9, fps=None)
    assert (clip.options, whole.options) == ({"start": 5, "end": 9}, {})
    assert clip != whole
    assert TypeAdapter(Video).dump_json(clip) == TypeAdapter(Video).dump_json(whole)
    for wrong in ({"fps": 0}, {"fps": 25}, {"start": -1}, {"start": 5, "end": 5}, {"resolution": "best"}):
        with pytest.raises(MediaError):
            whole.with_settings(**wrong)


def test_neither_text_nor_json_becomes_media():
    with pytest.raises(ValidationError):
        TypeAdapter(Image).validate_json(TypeAdapter(Image).dump_json(Image.from_path("leaf.png")))
    assert isinstance(failure("> import: media\n[p: Image] = leaf.png"), TypeError)
    assert isinstance(failure("> import: media\n@f(p: Image):\n  = ok\n= <f(leaf.png)>"), TypeError)


def test_paths_stay_in_the_workspace(tmp_path, monkeypatch):
    (inner := tmp_path / "inner").mkdir()
    (inner / "link.png").symlink_to(tmp_path / "leaf.png")
    monkeypatch.chdir(inner)
    copying = '> import: media\n= `save(image("{}"), "{}")`'
    own = f"data:image/png;base64,{encoded('leaf.png')}"
    for source, target in (("../leaf.png", "a.png"), ("link.png", "a.png"), (own, "../a.png")):
        assert "outside the working directory" in failure(copying.format(source, target)).message
    for reach_out in (Image.from_path, Image.coerce(own).save):
        with pytest.raises(MediaError, match="outside the working directory"):
            reach_out("../leaf.png")
    assert "has no bytes" in failure(copying.format("https://example.invalid/a.png", "a.png")).message
    monkeypatch.setenv("KEDI_WORKSPACE_POLICY", "none")
    assert run(copying.format("../leaf.png", "new/a.png")) == "new/a.png"
    assert (inner / "new" / "a.png").read_bytes() == FILES["leaf.png"]
    assert "may hold secrets" in failure(copying.format(own, ".env")).message
