"""The chapters, their tables, figures and claims, and the report. It computes no unit itself."""

from polyprobe.book.chapter import Chapter, say

__all__ = ["Chapter", "say"]
