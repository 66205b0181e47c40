"""The chapters, their tables, figures and claims, and the report. It computes no job itself."""

from polyprobe.book.chapter import Chapter
from polyprobe.book.wording import by_language, counted, listed, ranging, say

__all__ = ["Chapter", "by_language", "counted", "listed", "ranging", "say"]
