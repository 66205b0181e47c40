"""The chapters, their tables, figures and claims, and the report. It computes no job itself."""

from polyprobe.book.additions import standing
from polyprobe.book.chapter import Chapter
from polyprobe.book.incomplete import lacking
from polyprobe.book.wording import by_language, counted, listed, ranging, say

__all__ = ["Chapter", "by_language", "counted", "lacking", "listed", "ranging", "say", "standing"]
