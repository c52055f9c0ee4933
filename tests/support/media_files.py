"""Small files of each kind of media."""

import base64
import io
import wave

from PIL import Image, ImageDraw, ImageFont


def picture(colour="red", size=(32, 24), file_format="PNG", **options):
    Image.new("RGB", size, colour).save(file := io.BytesIO(), file_format, **options)
    return file.getvalue()


def sign(words, size=(384, 192)):
    drawn = Image.new("RGB", size, "white")
    ImageDraw.Draw(drawn).text((size[0] / 2, size[1] / 2), words, "black", ImageFont.load_default(64), anchor="mm")
    return drawn


def _silence():
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(64))
    return file.getvalue()


# Kedi reads no further than the first bytes of audio and video.
FILES = {
    "leaf.png": picture(),
    "deed.pdf": picture(file_format="PDF"),
    "dawn.wav": _silence(),
    "dawn.mp3": b"ID3\x04" + bytes(32),
    "dawn.flac": b"fLaC\x00" + bytes(32),
    "tide.mp4": b"\x00\x00\x00\x18ftypmp42" + bytes(32),
    "notes.md": b"# Tides\nHigh at six.",
}


def encoded(name):
    return base64.b64encode(FILES[name]).decode()


def attaching(name, head=""):
    """A program that sends one of the files as `x`."""
    return f'> import: media\n{head}\n[x: Media] = `Media.coerce("{name}")`\n[r] << List <<x>>\n= <r>'


def write_files(folder):
    for name, data in FILES.items():
        (folder / name).write_bytes(data)
