"""Attacks and robustness curves, as jobs."""

from dataclasses import asdict

from pellucid.api import Queue
from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.explain.attacks import attack, plan_attack
from pellucid.explain.robustness import measure_robustness, plan_robustness
from pellucid.handlers.context import Handler
from pellucid.handlers.explain import QUICK_PASSES
from pellucid.handlers.fields import given
from pellucid.handlers.vision_evaluation import MAX_EXAMPLES, read_example
from pellucid.progress import Progress
from pellucid.status import to_item_error
from pellucid.v1 import attack_pb2 as pb
from pellucid.v1.vision_pb2 import Prediction


class AttackHandler(Handler):
    service = pb.DESCRIPTOR.services_by_name["AttackService"]

    def admit_attack(self, request: pb.AttackRequest) -> Queue:
        plan = plan_attack(**given(request, "method", "epsilon", "steps", "step_size"))
        return "quick" if plan.step_count <= QUICK_PASSES else "long"

    def attack(self, request: pb.AttackRequest, progress: Progress) -> pb.AttackResponse:
        loaded = self.context.vision_model(request.model, request.card)
        options = given(request, "method", "epsilon", "target", "steps", "step_size")
        found = attack(loaded.model, self.context.read(request.image), **options, progress=progress)
        return pb.AttackResponse(
            model=loaded.name,
            method=found.plan.method,
            epsilon=found.plan.epsilon,
            steps=found.plan.step_count,
            succeeded=found.succeeded,
            before=Prediction(**asdict(found.before)),
            after=Prediction(**asdict(found.after)),
            remaining=found.remaining,
            target=Prediction(**asdict(found.target)) if found.target else None,
            largest_change=found.largest_change,
            graph=found.graph,
            png=found.png,
        )

    def admit_measure_robustness(self, request: pb.MeasureRobustnessRequest) -> Queue:
        if not request.examples:
            raise InvalidInputError("There are no labelled photos. Give at least one.")
        if len(request.examples) > MAX_EXAMPLES:
            raise LimitExceededError(f"A job attacks at most {MAX_EXAMPLES:,} photos. Use fewer.")
        plan_robustness(**given(request, "method", "epsilons", "steps"))
        return "long"

    def measure_robustness(
        self, request: pb.MeasureRobustnessRequest, progress: Progress
    ) -> pb.MeasureRobustnessResponse:
        context = self.context
        loaded, other = context.vision_model(request.model, request.card), None
        if request.other_model:
            other = context.vision_model(request.other_model, request.other_card)
        found = measure_robustness(
            loaded.model,
            [read_example(context, example) for example in request.examples],
            **given(request, "method", "epsilons", "steps"),
            other_model=other.model if other else None,
            progress=progress,
        )
        return pb.MeasureRobustnessResponse(
            model=loaded.name,
            other_model=other.name if other else "",
            method=found.method,
            photos=found.photos,
            points=[pb.RobustnessPoint(**asdict(point)) for point in found.points],
            graph=found.graph,
            skipped={name: to_item_error(error) for name, error in found.skipped.items()},
            plot=found.plot(),
        )
