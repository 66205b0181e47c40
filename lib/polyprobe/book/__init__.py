"""The chapters, their tables, figures and claims, and when those are current."""

from polyprobe.book.additions import standing
from polyprobe.book.chapter import Chapter
from polyprobe.book.incomplete import lacking
from polyprobe.book.wording import counted, listed, say

__all__ = ["Chapter", "counted", "lacking", "listed", "say", "standing"]
