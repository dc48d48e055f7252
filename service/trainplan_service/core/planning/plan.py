"""PlanRun."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from trainplan_service.core.batch.steps import Batch
from trainplan_service.core.catalog import Catalog
from trainplan_service.core.configs.writing.launch import Launch
from trainplan_service.core.errors import RefusalError, required
from trainplan_service.core.explain import number, row
from trainplan_service.core.hardware import check_splits, data_parallel_size
from trainplan_service.core.launch_files import writable_shardings, write_configs
from trainplan_service.core.memory.estimate import memory_of
from trainplan_service.core.memory.remedies import find_remedies
from trainplan_service.core.planning.blockers import out_of_memory, over_the_limits
from trainplan_service.core.planning.frontier import explore, thinned
from trainplan_service.core.planning.offers import find_offers
from trainplan_service.core.planning.search import Candidate, Search
from trainplan_service.core.planning.sizing import check_window
from trainplan_service.core.planning.space import Space
from trainplan_service.core.schema.common import ExplanationRow, Notice
from trainplan_service.core.schema.job import Layout
from trainplan_service.core.schema.plan import Plan, PlanRunRequest, PlanRunResponse
from trainplan_service.core.throughput.estimate import read_observations, speed_of, throughput_of
from trainplan_service.core.trainers.schedule import read_run, schedule_warnings
from trainplan_service.core.workload import resolve_job

DEFAULT_MOST_GPUS, LARGEST_TARGET, MOST_RENTALS = 1024, 2**24, 20_000


def plan_run(
    request: PlanRunRequest, catalog: Catalog, check_interrupt: Callable[[], None] = lambda: None
) -> PlanRunResponse:
    """`check_interrupt` is called often, and stops the search by raising."""
    search = _prepare(request, catalog, check_interrupt)
    offers, unusable = find_offers(request, search.workload, catalog)
    if not offers:
        nothing = Notice(
            "no_offer", "No instance passes the filters. Widen gpus and providers, or give your own instances."
        )
        return PlanRunResponse(False, blockers=unusable or [nothing], warnings=search.workload.warnings)
    most_gpus = request.max_gpu_count or request.fixed.get("gpu_count", DEFAULT_MOST_GPUS)
    has_limits = request.deadline_hours or request.budget_usd
    # The batch is the caller's hyperparameter, so it is missed only when no exact layout fits, never to save time.
    for attempt in (search, replace(search, exact=False)):
        if len(rentals := list(islice(attempt.rentals(offers, most_gpus), MOST_RENTALS + 1))) > MOST_RENTALS:
            problem = f"leaves over {MOST_RENTALS:,} offers and GPU counts to search; lower it, or give fewer offers"
            raise RefusalError("LIMIT_EXCEEDED", "max_gpu_count", problem)
        best, frontier = explore(attempt, rentals, request.objective, request.deadline_hours, request.budget_usd)
        if best:
            return _feasible(attempt, best, thinned([each for each in frontier if each is not best]), catalog)
        if has_limits and (frontier := explore(attempt, rentals, "cheapest", None, None)[1]):
            return _infeasible(attempt, *over_the_limits(attempt, frontier), catalog)
    miss, blockers = out_of_memory(attempt, rentals)
    if miss is None and attempt.refusal:
        raise attempt.refusal
    return _infeasible(attempt, miss, blockers, catalog)


def _prepare(request: PlanRunRequest, catalog: Catalog, check_interrupt: Callable[[], None]) -> Search:
    workload, fixed = resolve_job(request.job, catalog), Layout(**request.fixed)
    run = replace(request.run, trainer=request.run.trainer or "transformers")
    dataset = read_run(run, workload.job.sequence_length)
    dataset = required(dataset, "run.dataset_examples", "or give run.dataset_tokens or run.max_steps")
    target = required(request.target_batch_size, "target_batch_size", "give the examples wanted in one optimizer step")
    if target > LARGEST_TARGET:
        raise RefusalError(
            "INVALID_VALUE", "target_batch_size", f"is {target:,}, but must be from 1 to {LARGEST_TARGET:,}"
        )
    check_window(request.deadline_hours, request.setup_hours)
    check_splits(fixed, workload, "fixed.")
    if "gpu_count" in request.fixed:
        data_parallel_size(fixed, "fixed.")
    space = Space(workload, run.trainer or "transformers", request.fixed, writable_shardings(request.config_formats))
    observed = read_observations(request.observations, workload, catalog, None)
    return Search(request, workload, dataset, space, observed, target, True, check_interrupt)


def _plan(search: Search, candidate: Candidate) -> Plan:
    """A candidate in full. Its figures come from the same functions as EstimateMemory's and EstimateThroughput's."""
    rental, p, option, _ = candidate
    (instance, gpu, _), workload = rental.offer, search.workload
    chosen = Layout(
        gpu_count=p.gpus,
        network_gbps=search.network_gbps(rental) if rental.nodes > 1 else None,
        per_device_batch_size=option.micro,
        gradient_accumulation_steps=option.accumulation,
        gradient_checkpointing=p.checkpointing is not None,
        checkpoint_policy=p.checkpointing,
        sharding=p.sharding,
        offload=p.offload,
        tensor_parallel_size=p.tensor,
        pipeline_parallel_size=p.pipeline,
        context_parallel_size=p.context,
    )
    layout = replace(replace(chosen, **search.space.fixed), gpu=gpu.name, gpus_per_node=p.per_node)
    batch = Batch(option.micro, option.accumulation, p.data)
    timed = speed = throughput_of(search.speed(rental.offer), layout, search.observed)
    if search.length != workload.positions:
        speed = throughput_of(speed_of(workload, gpu), layout, search.observed)
    seconds, rate = option.steps * timed.step_seconds, timed.tokens_per_second_per_gpu
    hours = search.hours(seconds)
    unpriced, cost = rental.spend(hours)
    return Plan(
        instance=instance.name or "",
        provider=instance.provider,
        node_count=rental.nodes,
        layout=layout,
        effective_batch_size=batch.size,
        schedule=search.dataset.schedule(batch),
        memory=memory_of(workload, layout, gpu),
        throughput=speed,
        hours=hours,
        hours_low=search.hours(seconds * rate / timed.tokens_per_second_per_gpu_high),
        hours_high=search.hours(seconds * rate / timed.tokens_per_second_per_gpu_low),
        cost_usd=None if unpriced else cost,
        price_date=instance.price_date,
    )


def _feasible(search: Search, best: Candidate, others: list[Candidate], catalog: Catalog) -> PlanRunResponse:
    request, workload, dataset, plan = search.request, search.workload, search.dataset, _plan(search, best)
    length, instance = workload.job.sequence_length, best.rental.offer.instance
    launch = Launch(
        plan.layout, dataset.run, plan.schedule, length, workload, instance, plan.node_count, plan.hours_high, catalog
    )
    plan.configs, notices = write_configs(launch, request.config_formats)
    batch = Batch(best.option.micro, best.option.accumulation, best.placement.data)
    warnings = plan.throughput.warnings + schedule_warnings(dataset, batch, plan.schedule) + notices
    if batch.size != search.target:
        message = f"No layout that fits makes a batch of exactly {search.target:,}; the plan's is {batch.size:,}."
        warnings.append(Notice("target_not_exact", message))
    if request.deadline_hours and plan.hours_high > request.deadline_hours:
        message = f"At the slow end of its range the run takes {plan.hours_high:,.2f} hours, and misses the deadline."
        warnings.append(Notice("deadline_at_risk", message))
    if best.placement.offload != "none" and instance.host_memory_bytes is None:
        warnings.append(
            Notice("host_memory_unknown", "The instance's host memory is not known; see memory.host_memory_bytes.")
        )
    assumptions = [*plan.memory.assumptions, "Whole nodes are paid for at the listed price, and are available."]
    if search.length != workload.positions:
        assumptions.append(f"Hours are for rows of {number(search.length)} tokens; throughput is for full rows.")
    if not request.setup_hours and request.utilization == 1:
        assumptions.append("Set-up, data loading, evaluation and saving take no time; see setup_hours and utilization.")
    answer = PlanRunResponse(
        True, plan, [_plan(search, each) for each in others], warnings=warnings, assumptions=assumptions
    )
    if request.explain:
        answer.explanation = _explain(search, plan)
    return answer


def _infeasible(search: Search, miss: Candidate | None, blockers: list[Notice], catalog: Catalog) -> PlanRunResponse:
    answer = PlanRunResponse(False, blockers=blockers, warnings=search.workload.warnings)
    if miss:
        answer.nearest_miss = plan = _plan(search, miss)
        if plan.memory.verdict != "fits":
            usable, needed = miss.rental.offer.usable, plan.memory.required_bytes
            plan.memory.remedies = find_remedies(search.workload, plan.layout, usable, needed, catalog)
    return answer


def _explain(search: Search, plan: Plan) -> list[ExplanationRow]:
    request, layout, steps = search.request, plan.layout, plan.schedule.executed_steps
    seconds = (plan.hours - request.setup_hours) * 3600 * request.utilization / steps
    ranks = data_parallel_size(layout, "")
    factors = f"{layout.per_device_batch_size} x {layout.gradient_accumulation_steps} x {ranks} ranks"
    hours = f"{number(request.setup_hours)} + {steps:,} x {number(seconds)} s / 3,600 / {number(request.utilization)}"
    rows = [
        row("effective batch", factors, plan.effective_batch_size),
        row("steps", f"as {plan.schedule.trainer} counts them", steps),
        row("step seconds", "from the speed model", seconds),
        row("hours", hours, plan.hours),
    ]
    if plan.cost_usd is not None:
        price = number(plan.cost_usd / plan.hours / plan.node_count)
        rows.append(
            row("cost in US dollars", f"{number(plan.hours)} hours x {plan.node_count} nodes x {price}", plan.cost_usd)
        )
    return rows
