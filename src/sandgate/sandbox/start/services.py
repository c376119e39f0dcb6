"""Starts a sandbox's throwaway services, waits until each is ready, and loads its seed."""

from __future__ import annotations

import threading
import time
from concurrent.futures import Future, wait
from contextlib import ExitStack

from sandgate.backends.base import Instance, ServiceWatch
from sandgate.base import logs
from sandgate.base.errors import EngineRefusal, SandboxError
from sandgate.base.report import Reporter
from sandgate.git.commands import Runner
from sandgate.sandbox.start.plan import StartPlan
from sandgate.services.throwaway import PlannedService

# Seconds to wait for a readiness probe, before checking whether the service has stopped.
_PROBE_TIMEOUT = 1


def _is_ready(planned: PlannedService, instance: Instance, runner: Runner) -> bool:
    if not planned.ready:  # The image may have no shell, so look from the sandbox.
        return not runner.run(["bash", "-c", f": </dev/tcp/127.0.0.1/{planned.port}"]).code
    with logs.ignoring(EngineRefusal):
        argv = ["sh", "-c", planned.ready]
        return not instance.run_in_service(planned.name, argv, planned.client_env).code
    return False


def _ask_if_ready(planned: PlannedService, instance: Instance, runner: Runner) -> Future[bool]:
    """Start one readiness probe.

    It runs in a thread, since an engine may never end a command whose container has stopped.
    """
    answer = Future[bool]()

    def ask() -> None:
        try:
            answer.set_result(_is_ready(planned, instance, runner))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return answer


def _failure(planned: PlannedService, watch: ServiceWatch, what: str, hint: str) -> SandboxError:
    return SandboxError(
        f"the service '{planned.name}' {what}. Its log ends:\n{watch.last_output()}", hint
    )


def _wait_for(
    planned: PlannedService, watch: ServiceWatch, instance: Instance, runner: Runner
) -> None:
    deadline, setting = time.monotonic() + planned.service.timeout, f"services.{planned.name}"
    probe = _ask_if_ready(planned, instance, runner)
    while not (wait([probe], _PROBE_TIMEOUT).done and probe.result()):
        was_answered = probe.done() and not probe.result()
        if watch.has_stopped(0.15):
            raise _failure(planned, watch, "stopped", f"check {setting}, and its `memory`")
        if time.monotonic() > deadline:
            raise _failure(planned, watch, "did not become ready", f"raise {setting}.timeout")
        if was_answered:
            probe = _ask_if_ready(planned, instance, runner)


def _load_seed(planned: PlannedService, instance: Instance) -> None:
    seed = planned.service.seed
    if not seed:
        return
    with seed.open("rb") as file:
        argv = ["sh", "-c", planned.load]
        result = instance.run_in_service(planned.name, argv, planned.client_env, file)
    if result.code:
        raise SandboxError(f"the seed {seed} did not load: {result.message}", "correct the file")


def start(plan: StartPlan, runner: Runner, reporter: Reporter) -> None:
    for planned in plan.services:
        plan.backend.ensure_service_image(planned.service.image, planned.service.platform, reporter)
    instance = plan.backend.instance(plan.spec.name)
    names = ", ".join(planned.name for planned in plan.services)
    with reporter.progress(f"Starting {names}"), ExitStack() as stack:
        watches = []
        for spec in plan.spec.services:
            watches.append(instance.start_service(spec))
            stack.callback(watches[-1].close)
        for planned, watch in zip(plan.services, watches, strict=True):
            _wait_for(planned, watch, instance, runner)
            _load_seed(planned, instance)
