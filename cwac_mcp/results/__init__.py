"""The files of a scan directory: their formats, the writer and the reader."""
