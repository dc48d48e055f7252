"""PlanRun."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from trainplan_service.core.catalog import Catalog
from trainplan_service.core.errors import RefusalError, required
from trainplan_service.core.hardware import check_splits, data_parallel_size
from trainplan_service.core.launch_files import writable_shardings
from trainplan_service.core.planning.answers import feasible, infeasible
from trainplan_service.core.planning.blockers import out_of_memory, over_the_limits
from trainplan_service.core.planning.frontier import Limits, explore, thinned
from trainplan_service.core.planning.offers import find_offers
from trainplan_service.core.planning.rentals import Rental
from trainplan_service.core.planning.search import Search
from trainplan_service.core.planning.sizing import check_window
from trainplan_service.core.planning.space import Offer, Space
from trainplan_service.core.schema.common import Notice
from trainplan_service.core.schema.job import Layout
from trainplan_service.core.schema.plan import PlanRunRequest, PlanRunResponse
from trainplan_service.core.throughput.estimate import read_observations
from trainplan_service.core.trainers.registry import USUAL_TRAINER
from trainplan_service.core.trainers.schedule import read_run
from trainplan_service.core.workload import resolve_job

MOST_RENTALS = 20_000
NO_OFFER = "No instance passes the filters. Widen gpus and providers, or give your own instances."


def plan_run(
    request: PlanRunRequest, catalog: Catalog, check_interrupt: Callable[[], None] = lambda: None
) -> PlanRunResponse:
    """`check_interrupt` is called often, and stops the search by raising."""
    exact = _prepare(request, catalog, check_interrupt)
    offers, objections = find_offers(request, exact.workload, catalog)
    if not offers:
        blockers = objections or [Notice("no_offer", NO_OFFER)]
        return PlanRunResponse(feasible=False, blockers=blockers, warnings=exact.workload.warnings)

    limits = Limits(request.deadline_hours, request.budget_usd)
    # The batch is the caller's hyperparameter, so it is missed only when no exact layout fits, never to save time.
    for search in (exact, replace(exact, exact=False)):
        rentals = _list_rentals(search, offers)
        best, frontier = explore(search, rentals, request.objective, limits)
        if best:
            return feasible(search, best, thinned([each for each in frontier if each is not best]), catalog)
        if limits != Limits():
            without_limits = explore(search, rentals, "cheapest", Limits()).frontier
            if without_limits:
                return infeasible(search, over_the_limits(limits, without_limits), catalog)

    blocked = out_of_memory(search, rentals)
    if blocked.nearest_miss is None and search.refusal:
        raise search.refusal
    return infeasible(search, blocked, catalog)


def _prepare(request: PlanRunRequest, catalog: Catalog, check_interrupt: Callable[[], None]) -> Search:
    workload = resolve_job(request.job, catalog)
    trainer = request.run.trainer or USUAL_TRAINER
    dataset = read_run(replace(request.run, trainer=trainer), workload.job.sequence_length)
    dataset = required(dataset, "run.dataset_examples", "or give run.dataset_tokens or run.max_steps")
    target = required(request.target_batch_size, "target_batch_size", "give the examples wanted in one optimizer step")
    check_window(request.deadline_hours, request.setup_hours)
    fixed = Layout(**request.fixed)
    check_splits(fixed, workload, "fixed.")
    if "gpu_count" in request.fixed:
        data_parallel_size(fixed, "fixed.")
    return Search(
        request=request,
        workload=workload,
        dataset=dataset,
        space=Space(workload, trainer, request.fixed, writable_shardings(request.config_formats)),
        observed=read_observations(request.observations, workload, catalog, default_gpu=None),
        target=target,
        exact=True,
        check_interrupt=check_interrupt,
    )


def _list_rentals(search: Search, offers: list[Offer]) -> list[Rental]:
    request = search.request
    most_gpus = request.max_gpu_count or request.fixed.get("gpu_count", PlanRunRequest.DEFAULT_MAX_GPU_COUNT)
    rentals = list(islice(search.rentals(offers, most_gpus), MOST_RENTALS + 1))
    if len(rentals) > MOST_RENTALS:
        problem = f"leaves over {MOST_RENTALS:,} offers and GPU counts to search; lower it, or give fewer offers"
        raise RefusalError("LIMIT_EXCEEDED", "max_gpu_count", problem)
    return rentals
