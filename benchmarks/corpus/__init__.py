"""The production corpus: real web applications, served on loopback from the directory in CWAC_CORPUS_DIR."""

from benchmarks.corpus.serving import CorpusError, RunningSite, serve_corpus

__all__ = ["CorpusError", "RunningSite", "serve_corpus"]
