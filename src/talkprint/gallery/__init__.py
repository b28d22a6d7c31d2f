"""The public facade: storage transactions around the recognition pipeline."""

from talkprint.gallery.gallery import Gallery

__all__ = ["Gallery"]
