from polyprobe.book.provenance import record as record
