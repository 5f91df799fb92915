"""A study from end to end: its settings, its file, its run and its result."""

from blresearch.study.file import StudyFile, load_study
from blresearch.study.result import Result, load_result
from blresearch.study.study import Study

__all__ = ["Result", "Study", "StudyFile", "load_result", "load_study"]
