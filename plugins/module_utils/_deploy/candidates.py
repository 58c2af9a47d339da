"""Create the new containers (`<name>.next`) in the background, while the run waits for a canary or a stop."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from .._base.errors import BrainError
from .._docker.engine import Engine
from .._docker.fleet import CANDIDATE
from .._plan.model import ContainerStep, Plan


class Candidates:
    """Leaving the context removes the candidates that no swap took. After a kill, the next run removes them."""

    def __init__(self, engine: Engine, plan: Plan) -> None:
        self._engine, self._plan = engine, plan
        self._pool = ThreadPoolExecutor(2)
        self._ahead: dict[str, Future[str]] = {}

    def __enter__(self) -> Candidates:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        for future in self._ahead.values():
            with suppress(BrainError):
                if not future.cancelled():
                    self._engine.remove(future.result())

    def create_ahead(self, steps: Iterable[ContainerStep]) -> None:
        self._ahead.update({step.name: self._pool.submit(self._create, step) for step in steps})

    def take(self, step: ContainerStep) -> str:
        """The id of the step's new container, which is the caller's to remove from here on."""
        future = self._ahead.pop(step.name, None)
        return self._create(step) if future is None or future.cancel() else future.result()

    def _create(self, step: ContainerStep) -> str:
        if not (step.desired and step.record):
            raise ValueError(f"the step for {step.name} needs no new container")
        engine, plan, spec = self._engine, self._plan, step.desired.spec
        name = plan.layout.container(step.name) + CANDIDATE

        def create(image: str) -> str:
            return engine.create(name, replace(spec, image=image).create_request(plan.host.prefix, step.name))

        new = create(plan.request.images.get(step.name, spec.image))
        if (made := engine.inspect(new)) and made.image_id != step.record.image_id:
            # The tag has moved since the plan, which judged the need for a snapshot by the image that it saw.
            engine.remove(new)
            return create(step.record.image_id)
        return new
