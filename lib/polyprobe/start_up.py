"""What every process of ours sets before it imports torch."""

# Importing makes many objects and no garbage, so collecting less often takes a fifth off its time.
GC_THRESHOLD = 100_000
