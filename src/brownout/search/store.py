"""A study in Optuna's database storage, which any number of workers may share.

Nothing has to notice that a worker died. An outcome depends only on the trial's parameters, so
whoever finds a trial unfinished may do it again, and the first result counts.
"""

import hashlib
import json
import random
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import optuna
from optuna.exceptions import ExperimentalWarning, StorageInternalError, UpdateFinishedTrialError
from optuna.samplers import PartialFixedSampler
from optuna.trial import Trial, TrialState
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from brownout.errors import InputError
from brownout.search.figures import FIGURES
from brownout.search.outcome import Outcome
from brownout.search.problem import Problem
from brownout.search.spaces import first_guesses

POPULATION = 20

_OPENING_TRIES = 4


class Store:
    """The trials of one problem. A database holds a study for each problem that it has seen."""

    def __init__(self, storage: optuna.storages.RDBStorage, problem: Problem) -> None:
        self._storage, self._problem = storage, problem
        self._settings = problem.settings()
        digest = hashlib.sha256(json.dumps(self._settings).encode()).hexdigest()
        self.name = f"brownout-{digest[:12]}"
        self._study = optuna.create_study(
            storage=storage,
            study_name=self.name,
            directions=[
                "maximize" if FIGURES[name].maximise else "minimize" for name in problem.objectives
            ],
            load_if_exists=True,
        )
        self._study.set_user_attr("settings", self._settings)
        self._outcomes: dict[int, Outcome] = {}
        self._open: list[int] = []
        self.refresh()

    def refresh(self) -> None:
        """Read what other workers have done."""
        trials = self._study.get_trials(deepcopy=False)
        self.started = len(trials)
        self._open = [each.number for each in trials if each.state == TrialState.RUNNING]
        for each in trials:
            if each.state == TrialState.COMPLETE and each.number not in self._outcomes:
                self._outcomes[each.number] = Outcome.from_json(each.user_attrs["outcome"])

    def outcomes(self, limit: int) -> list[Outcome]:
        """Return the finished ones among the first `limit` trials, in order."""
        return [self._outcomes[number] for number in sorted(self._outcomes) if number < limit]

    def unfinished(self, limit: int) -> list[int]:
        return [number for number in self._open if number < limit]

    def differences(self) -> list[str]:
        """Return the settings in which the database's most similar other study differs."""
        others = (
            study.user_attrs.get("settings", {})
            for study in self._storage.get_all_studies()
            if study.study_name != self.name and study.study_name.startswith("brownout-")
        )
        changes = ([k for k, v in self._settings.items() if each.get(k) != v] for each in others)
        return min(changes, key=len, default=[])

    def take(self, number: int | None = None) -> Trial:
        """Start a new trial, or take over an unfinished one. Suggest its parameters at once."""
        if number is None:
            trial = self._study.ask()
        else:
            study_id = self._storage.get_study_id_from_name(self.name)
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, number)
            trial = Trial(self._study, trial_id)
        # A seed per trial makes a resumed study go on as it would have, and keeps workers apart.
        seed = random.Random(f"{self._problem.seed} {trial.number}").getrandbits(32)
        self._study.sampler = optuna.samplers.NSGAIISampler(population_size=POPULATION, seed=seed)
        if trial.number < len(guesses := first_guesses(self._problem.space)):
            # Trials that are enqueued instead would belong to no generation, and have no children.
            with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
                self._study.sampler = PartialFixedSampler(
                    guesses[trial.number], self._study.sampler
                )
        return trial

    def finish(self, trial: Trial, outcome: Outcome) -> Outcome:
        """Store an outcome, without its model if another trial has beaten it already."""
        objectives = self._problem.objectives
        beaten = any(
            other.status == "feasible"
            and other.number < trial.number
            and other.matches_or_beats(outcome, (*objectives, "loss"))
            for other in self._outcomes.values()
        )
        outcome = replace(outcome, number=trial.number, model=b"" if beaten else outcome.model)
        badness = zip(objectives, outcome.badness(objectives), strict=True)
        with suppress(UpdateFinishedTrialError):
            trial.set_user_attr("outcome", outcome.to_json())
            if "violation" not in trial.constraints:
                trial.set_constraint("violation", outcome.violation)
            values = [FIGURES[name].badness(value) for name, value in badness]
            self._study.tell(trial, values, skip_if_finished=True)
        self.refresh()
        return outcome


@contextmanager
def open_store(url: str, problem: Problem) -> Iterator[Store]:
    """Open or start the problem's study. No message holds the URL's password."""
    try:
        address = make_url(url)
    except (ArgumentError, ValueError):
        raise InputError(
            "the storage is not a database URL. Write it like postgresql://USER@HOST/DATABASE."
        ) from None
    shown = address.set(query={}).render_as_string(hide_password=True)
    if address.drivername == "postgresql":
        # Older releases of SQLAlchemy would look for a driver that the extra does not bring.
        url = address.set(drivername="postgresql+psycopg").render_as_string(hide_password=False)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        storage = _connect(url, shown)
        try:
            yield Store(storage, problem)
        finally:
            storage.remove_session()
            storage.engine.dispose()
    except (SQLAlchemyError, StorageInternalError) as error:
        cause = getattr(error.__cause__ or error, "orig", None) or error.__cause__ or error
        raise InputError(
            f"the study's database {shown} cannot be used: {str(cause).splitlines()[0]}. "
            "Mend that and run the same command again; finished trials are kept."
        ) from None
    finally:
        optuna.logging.set_verbosity(verbosity)


def _connect(url: str, shown: str) -> optuna.storages.RDBStorage:
    try:
        # Workers that start together on an empty database collide in creating its tables.
        for _ in range(_OPENING_TRIES - 1):
            with suppress(SQLAlchemyError, StorageInternalError):
                return optuna.storages.RDBStorage(url)
            time.sleep(random.SystemRandom().uniform(0.1, 0.5))
        return optuna.storages.RDBStorage(url)
    except ImportError:
        raise InputError(
            f"there is no driver for the database {shown}. "
            "For PostgreSQL, run `pip install 'brownout[postgres]'`."
        ) from None
