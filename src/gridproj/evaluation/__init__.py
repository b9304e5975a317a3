"""Scores of models on labelled data."""


class NothingToScoreError(ValueError):
    pass
