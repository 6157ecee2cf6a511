"""Run NSGA-II until a stored study has its trials."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait

from optuna.exceptions import StorageInternalError, UpdateFinishedTrialError
from optuna.trial import Trial
from sqlalchemy.exc import SQLAlchemyError

from brownout.errors import InputError
from brownout.search import spaces
from brownout.search.candidate import failure, seeded
from brownout.search.outcome import Outcome
from brownout.search.problem import Problem
from brownout.search.store import POPULATION, Store, open_store
from brownout.search.workers import Submit, finished, workers


def run_study(
    problem: Problem,
    storage: str,
    trials: int,
    *,
    jobs: int = 1,
    note: Callable[[str], None] = lambda _: None,
) -> list[Outcome]:
    """Return the outcomes of the first `trials` trials, doing those that `storage` lacks.

    On one machine they are the same for any number of `jobs`, with or without interruptions.
    """
    if trials < 1 or jobs < 1:
        raise InputError(f"trials and jobs must be at least 1, but they are {trials} and {jobs}.")
    with open_store(storage, problem) as store, workers(problem, jobs) as submit:
        if store.started:
            note(
                f"resuming {store.name}: {len(store.outcomes(trials))} of {trials} trials are done"
            )
        elif changes := store.differences():
            note(f"starting {store.name} beside a stored study with other {', '.join(changes)}")
        running: dict[Future[Outcome], Trial] = {}
        orphans = store.unfinished(trials)
        while running or orphans or store.started < trials:
            while len(running) < jobs and (orphans or _may_start(store, trials, bool(running))):
                try:
                    trial = store.take(orphans.pop(0) if orphans else None)
                    if trial.number < trials:
                        running[_start(problem, store, trial, submit)] = trial
                except UpdateFinishedTrialError:
                    pass  # Its first worker was alive after all.
                store.refresh()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                outcome = store.finish(running.pop(future), future.result())
                done = len(store.outcomes(trials))
                note(
                    f"[{done}/{trials}] trial {outcome.number}: "
                    f"{outcome.describe(problem.objectives)}"
                )
            if not running and store.started >= trials:
                orphans = store.unfinished(trials)
        return store.outcomes(trials)


def _may_start(store: Store, trials: int, busy: bool) -> bool:
    """A generation waits for all of its parents, or it would depend on who finishes first."""
    return store.started < trials and not (busy and store.started % POPULATION == 0)


def _start(problem: Problem, store: Store, trial: Trial, submit: Submit) -> Future[Outcome]:
    try:
        with seeded(problem.seed, {}):
            spaces.build(problem.space, trial, problem.dataset)
    except (UpdateFinishedTrialError, StorageInternalError, SQLAlchemyError):
        raise
    except Exception as error:
        return finished(failure(trial.params, error))
    params = trial.params
    twin = next((each for each in store.outcomes(trial.number) if each.params == params), None)
    return finished(twin) if twin else submit(params)
