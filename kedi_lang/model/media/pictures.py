"""All that is done with Pillow. Importing this module imports it."""

from __future__ import annotations

import struct
from io import BytesIO

from PIL import ExifTags, GifImagePlugin, Image, ImageFile, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from kedi_lang.model.limits import MAX_PICTURE_PIXELS
from kedi_lang.model.media.errors import MediaError

# Not `Image.open`, which warns of large pictures or refuses them by a global limit that is the user's to set.
_READERS: dict[str, type[ImageFile.ImageFile]] = {
    "image/png": PngImagePlugin.PngImageFile,
    "image/jpeg": JpegImagePlugin.JpegImageFile,
    "image/gif": GifImagePlugin.GifImageFile,
    "image/webp": WebPImagePlugin.WebPImageFile,
}
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error, Image.DecompressionBombError)
_TURNS_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def opened(data: bytes, media_type: str) -> ImageFile.ImageFile:
    return _READERS[media_type](BytesIO(data))


def checked_and_upright(data: bytes, media_type: str, subject: str) -> bytes:
    """The same bytes, unless a camera noted that the picture lies on its side. Models ignore that note."""
    try:
        picture = opened(data, media_type)
        check_pixels(picture.size, subject)
        if (upright := _turned_upright(picture)) is not None:
            return encoded(upright, media_type)
        if media_type == "image/png":
            picture.verify()
        else:
            picture.draft(None, (1, 1))
            picture.load()
    except MediaError:
        raise
    except _DAMAGE as error:
        hint = "Copy or export the picture again."
        raise MediaError(f"{subject} is cut short or damaged: {error}", hint=hint) from None
    return data


def _turned_upright(picture: Image.Image) -> Image.Image | None:
    """Not `ImageOps.exif_transpose`, which writes the other notes back, and fails on one of the wrong type."""
    try:
        # The plain method looks in the header alone. PNG's own decodes every pixel first.
        turn = _TURNS_UPRIGHT.get(Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1))
    except _DAMAGE:
        return None
    if turn is None:
        return None
    upright = picture.transpose(turn)
    upright.info = {name: note for name, note in picture.info.items() if name in ("transparency", "icc_profile")}
    return upright


def check_pixels(size: tuple[int, int], subject: str) -> None:
    width, height = size
    if width * height > MAX_PICTURE_PIXELS:
        raise MediaError(
            f"{subject} has {width:,} by {height:,} pixels, past the limit of {MAX_PICTURE_PIXELS // 10**6} million",
            hint="Scale it down. Models see a few million at most.",
        )
    if not width * height:
        raise MediaError(f"{subject} has no pixels")


def encoded(picture: Image.Image, media_type: str, quality: int = 90) -> bytes:
    file = BytesIO()
    picture.save(file, media_type.removeprefix("image/"), quality=quality)
    return file.getvalue()


def snapshot(picture: Image.Image) -> Image.Image:
    """An upright copy, in a mode that PNG holds."""
    upright = _turned_upright(picture) or picture.copy()
    if upright.mode in ("1", "L", "RGB", "RGBA", "I;16"):
        return upright
    return upright.convert("RGBA" if upright.has_transparency_data else "RGB")


def on_white(picture: Image.Image) -> Image.Image:
    """In RGB. Dropping the alpha channel would leave black ink on black."""
    if picture.mode == "I;16":
        picture = picture.point(lambda level: level / 256)
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert("RGB")


def thumbnail(data: bytes, media_type: str, longest_side: int) -> bytes:
    """A JPEG."""
    return encoded(scaled_down(data, media_type, longest_side), "image/jpeg", quality=75)


def scaled_down(data: bytes, media_type: str, longest_side: int) -> Image.Image:
    """In RGB."""
    picture = opened(data, media_type)
    picture.draft(None, (longest_side, longest_side))
    small = on_white(picture)
    small.thumbnail((longest_side, longest_side))
    return small
