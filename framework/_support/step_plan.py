"""An optimizer's step, worked out once: which parameters go to one kernel together, and which to their own rules."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from chainer import backend
from chainer.variable import Parameter
from chainerx import _core


def _device_name(param: Parameter) -> str:
    return backend.get_device_from_array(param).name


class _Group(NamedTuple):
    """Parameters on one device, whose rules would all make the same call of a kernel."""

    params: list[Parameter]
    members: list[tuple[int, dict[str, Any], dict[str, Any]]]  # A place in the batch, a rule's attributes, its state.


class StepPlan:
    """It holds until the model's parameters change, which ``roster`` notices, or a rule does and empties ``valid``."""

    def __init__(self, params: Iterable[Parameter]) -> None:
        listed = list(params)
        self.roster = _core.Roster(listed)
        self.valid = [True]
        self.others: list[Parameter] = []
        distinct = {id(param): param for param in listed}.values()
        places = {id(param): i for i, param in enumerate(p for p in distinct if p.is_initialized)}
        devices = {_device_name(param) for param in distinct if param.is_initialized}
        self.one_device = len(devices) == 1
        rules = [id(param.update_rule) for param in distinct]
        shares_rules = len(set(rules)) < len(rules)

        groups: dict[object, _Group] = {}
        for param in distinct:
            rule = param.update_rule
            key = rule._join_plan_(param, self.valid) if hasattr(rule, "_join_plan_") else None
            if key is None or shares_rules:
                self.others.append(param)
                continue
            group = groups.setdefault((key, _device_name(param)), _Group([], []))
            group.params.append(param)
            group.members.append((places[id(param)], vars(rule), rule.state))
        self.groups = list(groups.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def step(self, batch: _core.Batch) -> None:
        """Updates the parameters that are in groups."""
        for params, members in self.groups:
            rule = params[0].update_rule
            t = members[0][1]["t"] = rule.t + 1
            if (kernel := rule._kernel_()) is not None:
                batch.step(members, t, kernel[0], rule._state_names_, kernel[1])
                continue
            for param, (_, attributes, _) in zip(params, members):
                attributes["t"] = t
                param.update_rule.update_core(param)
