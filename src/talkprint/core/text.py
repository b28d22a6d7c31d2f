"""Text normalization: prompts and transcripts as words, and people's names."""

import unicodedata

from talkprint.errors import GalleryError

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
MAX_NAME_LENGTH = 200
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA")  # each character is a word


def tokenize_text(text: str | None) -> tuple[str, ...]:
    """Return the words of `text`: equal for "4 7 1", "471" and "Four, seven, one."."""
    tokens = []
    for char in unicodedata.normalize("NFKC", text or "").casefold():
        if char.isdecimal():
            tokens.append(f" {DIGITS[int(char)]} ")
        elif unicodedata.category(char)[0] not in "LMN":
            tokens.append("" if char in "'\N{RIGHT SINGLE QUOTATION MARK}" else " ")
        elif unicodedata.name(char, "").startswith(_UNSPACED_SCRIPTS):
            tokens.append(f" {char} ")
        else:
            tokens.append(char)
    return tuple("".join(tokens).split())


def normalize_name(name: str | None) -> str:
    """Return a person's name stripped and in Unicode NFC. Raises GalleryError if it is invalid."""
    if not isinstance(name, str) or not 0 < len(name.strip()) <= MAX_NAME_LENGTH:
        raise GalleryError(f"name must have 1 to {MAX_NAME_LENGTH} characters, got {name!r:.40}.")
    if name.strip() in (".", ".."):  # no URL path can hold these
        raise GalleryError(f"name must not be {name!r}. Add a letter or a digit.")
    if any(unicodedata.category(char) in ("Cc", "Cs") for char in name.strip()):
        raise GalleryError(f"name {name!r} contains a control character. Remove it.")
    return unicodedata.normalize("NFC", name.strip())


def escape_csv_formula(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
