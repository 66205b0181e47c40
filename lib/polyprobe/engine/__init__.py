"""Units of work, their keys, their store, and the executors. It knows no study."""
